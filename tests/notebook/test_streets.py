"""An engine's streets: loading them, what is said of them, and saving them."""

import warnings

import dask.dataframe as dd
import pyarrow as pa
import pytest

from nearwise import InvalidArgumentError, Near
from nearwise_server import Engine, Input, dask
from nearwise_server.index import files, streets
from nearwise_server.ingest.osm import documents
from tests.street_maps import BLOCK, PATH, osm_xml, riverside

FAR = pa.table({"id": ["near", "far"], "lat": [0.0, 0.011], "lon": [10.0, 10.0]})


def blocks(hits):
    return (hits.match1_distance / BLOCK).round(2).tolist()


@pytest.fixture
def town(tmp_path):
    (tmp_path / "town.osm").write_text(riverside())
    return tmp_path / "town.osm"


def test_one_extract_is_read_once_and_its_streets_are_described(town, monkeypatch):
    reads, read_xml = [], documents.read_xml
    monkeypatch.setattr(documents, "read_xml", lambda *all: reads.append(1) or read_xml(*all))
    with warnings.catch_warnings(action="error"):
        engine = Engine(town, town, streets=town)
    assert len(reads) == 1
    assert str(engine.summaries["streets"]).splitlines() == [
        f"{town}: loaded 4 walkable ways",
        "  streets: 2.3 km to walk on; dropped 111 m in 1 part cut off from the rest",
        "  objects: all lie within 200 m of a street",
        "  features: all lie within 200 m of a street",
    ]
    assert repr(engine).endswith("features: 3 features, streets: 2.3 km of streets)")
    listed = engine.collections()[-1]
    assert (listed.kind, listed.size, listed.extent) == ("streets", 21, (10, 0, 10.01, 0.001))


def test_objects_that_no_streets_cover_are_warned_of(town, tmp_path):
    with pytest.warns(UserWarning, match="do not cover 'objects': 1 of 2 objects lie more than"):
        engine = Engine(FAR, town, streets=town)
    assert "1 of 2 lie more than 200 m from any street (the farthest 1.1 km)" in str(
        engine.summaries["streets"]
    )
    (tmp_path / "north.osm").write_text(osm_xml({1: (10, 0), 2: (10, 0.02)}, [([1, 2], PATH)]))
    with warnings.catch_warnings(action="error"):
        Engine(FAR, town, streets={"town": town, "north": tmp_path / "north.osm"})
        # Features often come from a larger area.
        Engine(town, FAR, streets=town)
    with pytest.warns(UserWarning, match="do not cover 'features'"):
        Engine(town, FAR[1:], streets=town)
    with pytest.warns(UserWarning, match="'objects' is planar, so no walk .* with crs"):
        Engine(Input(pa.table({"x": [1], "y": [2]}), planar=True), town, streets=town)


def test_the_revision_tells_streets_apart(town, tmp_path):
    (tmp_path / "other.osm").write_text(riverside(bridge=1))
    given = None, town, town, tmp_path / "other.osm"
    revisions = [Engine(town, town, streets=one).collections()[0].revision for one in given]
    assert revisions[1] == revisions[2] and len(set(revisions)) == 3


def test_streets_that_cannot_be_loaded_are_refused(town, tmp_path):
    (tmp_path / "empty.osm").write_text("<osm/>")
    with pytest.raises(InvalidArgumentError, match="no walkable way; load") as caught:
        Engine(town, town, streets={"old": tmp_path / "empty.osm"})
    assert caught.value.field == "streets['old']"
    with pytest.raises(InvalidArgumentError, match="no walkable way in region"):
        Engine(town, town, streets=Input(town, region="0,10,1,11"))
    with pytest.raises(InvalidArgumentError, match="no other collection has"):
        Engine(town, town, streets={"objects": town})
    with pytest.raises(TypeError, match="the path of an OpenStreetMap extract"):
        Engine(town, town, streets=FAR)
    with pytest.raises(TypeError, match="'tag'; it must be region"):
        Engine(town, town, streets=Input(town, tag="highway"))


def test_a_saved_engine_keeps_its_streets(town, tmp_path, monkeypatch):
    engine = Engine(town, town, streets=town)
    engine.save(tmp_path / "index")
    with monkeypatch.context() as patch:
        patch.delattr(streets, "join")
        mapped = Engine.open(tmp_path / "index")
    monkeypatch.setattr(files, "code_version", lambda: b"later")
    with pytest.warns(UserWarning, match="being built again"):
        rebuilt = Engine.open(tmp_path / "index")
    for opened in mapped, rebuilt:
        assert opened.collections() == engine.collections()
        assert blocks(opened.search("supermarket", walk=True).to_pandas()) == [3, 21]


def test_objects_that_a_search_brings_join_the_streets_only_to_walk(town, monkeypatch):
    engine = Engine(features=town, streets=town)
    assert blocks(engine.search("supermarket", objects=town, walk=True).to_pandas()) == [3, 21]
    with pytest.warns(UserWarning, match="do not cover 'the objects'"):
        engine.search(Near("supermarket", walk=True), objects=FAR)
    monkeypatch.delattr(streets, "join")
    assert blocks(engine.search("supermarket", objects=town).to_pandas()) == [1, 3]


def test_dask_walks(town, tmp_path):
    Engine(features=town, streets=town).save(tmp_path / "index")
    hotels = pa.table({"id": ["a", "b"], "lat": [0, 0.001], "lon": [10, 10.003]}).to_pandas()
    partitions = dd.from_pandas(hotels, npartitions=2)
    hits = dask.search(partitions, tmp_path / "index", "supermarket", walk=True, k=2)
    assert blocks(hits.compute(scheduler="synchronous")) == [3, 21]
