import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely

import nearwise
from nearwise import Away, Client, InvalidArgumentError, Near
from nearwise_server import Engine, Input, demo
from nearwise_server.index import files
from nearwise_server.ingest import read_rows
from nearwise_server.model.rows import Kind
from tests.client.support import file_server

PLACES = pd.DataFrame(
    {"name": ["Lidl", "Volkspark"], "lat": [52.5, 52.51], "lon": 13.4, "category": ["shop", "park"]}
)


@pytest.fixture(scope="module")
def client():
    sources = {Kind.OBJECTS: demo.OBJECTS, Kind.FEATURES: demo.FEATURES}
    rows = {kind.value: read_rows(path, kind)[0] for kind, path in sources.items()}
    with file_server(rows) as server, Client(server.address) as client:
        yield client


@pytest.fixture(scope="module")
def crowd():
    rng = np.random.default_rng(1)
    flats = {"lat": rng.uniform(60.16, 60.18, 50_000), "lon": rng.uniform(24.93, 24.96, 50_000)}
    return Engine(pa.table(flats), demo.FEATURES)


def test_it_answers_as_a_server_on_the_same_files_does(helsinki, client):
    wishes = ["cofee wifi kofe", Away("bar")]
    ours, theirs = (one.search(wishes, k=4) for one in (helsinki, client))
    assert list(ours) == list(theirs)
    for name in "revision", "readings", "unknown_keywords", "suggestions", "resume_token":
        assert getattr(ours, name) == getattr(theirs, name) != []
    assert ours.stats.plan == theirs.stats.plan
    assert ours.stats.features_pruned == theirs.stats.features_pruned
    page = helsinki.search(wishes, k=2, resume_token=theirs.resume_token)
    assert [hit.rank for hit in page] == [5, 6]
    assert helsinki.collections(words=3) == client.collections(words=3)


@pytest.mark.parametrize(
    ("wishes", "options"),
    [
        ("bar", {"radius": -1}),
        ("bar", {"radios": 1}),
        ("bar", {"k": "ten"}),
        ("bar", {"objects": "flats"}),
        ("bar", {"where": [("price", "<", 1)]}),
        ("bar", {"resume_token": "nonsense"}),
        ("bar", {"timeout": -1}),
        ([], {}),
        ([Near("bar", label="a"), Near("park", label="a")], {}),
        ([Near("bar", label="match2"), "park"], {}),
    ],
)
def test_its_errors_are_the_clients(helsinki, client, wishes, options):
    errors = []
    for searcher in helsinki, client:
        with pytest.raises(nearwise.NearwiseError) as caught:
            searcher.search(wishes, **options)
        error = caught.value
        errors.append((type(error), str(error), error.code, error.reason, error.field))
    assert errors[0] == errors[1]


def test_a_timeout_and_a_token_of_other_data_are_refused(helsinki, crowd):
    with pytest.raises(nearwise.DeadlineExceededError):
        helsinki.search("bar", timeout=0)
    page = crowd.search("bar")
    list(page)
    with pytest.raises(nearwise.RevisionExpiredError):
        helsinki.search("bar", resume_token=page.resume_token)


def test_every_kind_of_table_gives_the_same_hits(tmp_path):
    flats = pd.DataFrame({"id": [7, 8], "latitude": [52.501, 52.6], "longitude": 13.4})
    flats["price"] = [50, np.nan]
    points = gpd.points_from_xy(flats.longitude, flats.latitude, crs=4326)
    located = gpd.GeoDataFrame(flats[["id", "price"]], geometry=points)
    flats.to_csv(tmp_path / "flats.csv", index=False)
    for objects in (
        flats,
        flats.set_index("id"),
        flats.astype({"id": float, "price": "Float64"}),
        flats.assign(id=pd.Categorical(["7", "8"])),
        pa.Table.from_pandas(flats),
        located,
        located.to_crs(25833).rename_geometry("place"),
        located.to_crs(3857).to_arrow(),
        pd.DataFrame(located).astype({"geometry": object}),
        tmp_path / "flats.csv",
        {"flats": str(tmp_path / "flats.csv")},
    ):
        hits = list(Engine(objects, PLACES).search("shop"))
        assert [(hit.id, hit.attributes) for hit in hits] == [("7", {"price": 50}), ("8", {})]
        assert hits[0].matches[0].distance == pytest.approx(111.195, abs=0.001)


def test_shapes_are_kept_and_an_index_stands_for_missing_ids():
    parks = gpd.GeoDataFrame({"text": ["park"]}, geometry=[shapely.box(13, 52, 14, 53)], crs=4326)
    flats = pd.DataFrame({"lat": [52.9, 54], "lon": 13.9, "mixed": [1, "two"]}, index=[40, 0])
    inside, outside = Engine(flats, parks).search("park")
    assert (inside.id, inside.score, outside.id) == ("40", 1, "0")
    assert (inside.attributes, outside.attributes) == ({"mixed": "1"}, {"mixed": "two"})


@pytest.mark.parametrize(
    ("objects", "options", "advice"),
    [
        (pd.DataFrame({"a": [1], "b": [2]}), {}, "with lat_column and lon_column"),
        (pd.DataFrame({"x": [4e5], "y": [5e6]}), {}, "crs='EPSG:25833', or use planar=True"),
        (
            pd.DataFrame({"id": [1, 1], "lat": 1, "lon": 1}),
            {},
            "row 2: id is '1'.*id_column='none'",
        ),
        (PLACES, {"decimal": ";"}, "decimal is ';'"),
        (PLACES, {"colour": "red"}, "'colour'; it must be one of planar"),
        (PLACES, {"planar": "yes"}, "planar is 'yes'"),
        ([1, 2], {}, "objects is <class 'list'>; it must be a path"),
        ({"my flats": PLACES}, {}, r"objects\['my flats'\]"),
        ("missing.csv", {}, "missing.csv: it cannot be read"),
    ],
)
def test_errors_name_arguments_and_not_flags(objects, options, advice):
    with pytest.raises(InvalidArgumentError, match=advice) as caught:
        Engine(objects, PLACES, **options)
    assert "--" not in str(caught.value)


def test_an_input_has_options_of_its_own_and_skipped_rows_are_told():
    flats = pd.DataFrame({"up": [52.5, None], "across": 13.4})
    with pytest.warns(UserWarning, match=r"objects: skipped 1 \(no position\)"):
        engine = Engine(Input(flats, lat_column="up", lon_column="across"), PLACES)
    assert "text: category" in str(engine.summaries["features"])
    assert repr(engine) == "Engine(objects: 1 objects, features: 2 features)"


def test_zeros_come_last_by_id_with_their_matches_and_can_be_paged():
    flats = pd.DataFrame({"id": list("dcba"), "lat": [52.5, 52.501, 52.52, 52.6], "lon": 13.4})
    engine, wishes = Engine(flats, PLACES), [Near("shop", required=True, label="shop")]
    table = engine.search(wishes, k=None, zeros=True).to_pandas()
    assert list(table["id"]) == list("dcab")
    assert list(table["score"] > 0) == [True, True, False, False]
    assert list(table["shop_name"]) == ["Lidl"] * 4
    paged, token = [], None
    for _ in range(5):
        page = engine.search(wishes, k=1, zeros=True, resume_token=token)
        paged += [hit.id for hit in page]
        token = page.resume_token
    assert paged == list("dcab")


def test_a_table_has_the_unread_hits_and_makes_no_object_for_them(crowd, monkeypatch):
    stream = crowd.search(["bar", "park"], k=None)
    first = next(stream)
    monkeypatch.delattr(nearwise.Hit, "__init__")
    table = stream.to_arrow()
    assert table["rank"].to_pylist() == list(range(2, 50_001))
    assert "object" not in set(map(str, stream.to_pandas().dtypes))
    assert list(stream) == []
    assert pickle.loads(pickle.dumps(first)) == first


def test_threads_share_an_engine(crowd):
    def ask(number):
        wishes = ["bar", "park", "tram", "sushi"][: number % 4 + 1]
        return crowd.search(wishes, k=[10, 3000, None][number % 3]).to_arrow()

    expected = list(map(ask, range(12)))
    with ThreadPoolExecutor(6) as pool:
        assert all(map(pa.Table.equals, pool.map(ask, range(36)), expected * 3, strict=True))


def test_other_threads_run_while_a_kernel_does(crowd, monkeypatch):
    """With switching turned off, only a thread that lets go of the GIL gives another its turn."""
    monkeypatch.setattr("nearwise_server.search.search.SLICE_WORK", 10**12)
    slices = sys.modules["nearwise_server.search.plans.slices"]
    run_slice, inside, seen, stop = slices._run_slice, [], [], threading.Event()

    def noted(*arguments):
        inside.append(True)
        try:
            return run_slice(*arguments)
        finally:
            inside.clear()

    def watch():
        while not stop.wait(0.001):
            seen.extend(inside)

    crowd.search("bar")
    monkeypatch.setattr(slices, "_run_slice", noted)
    watcher, interval = threading.Thread(target=watch), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    watcher.start()
    try:
        crowd.search("bar", algorithm="ifa")
    finally:
        sys.setswitchinterval(interval)
        stop.set()
    assert seen


def test_it_is_a_good_guest():
    script = """
import gc, json, logging, os, sys, numba
def settings():
    return [
        {name: repr(getattr(numba.config, name)) for name in dir(numba.config) if name.isupper()},
        logging.root.level, logging.root.handlers, gc.get_threshold(), sys.getswitchinterval(),
        dict(os.environ),
    ]
before = json.dumps(settings())
from nearwise_server import Engine, demo
assert Engine(demo.OBJECTS, demo.FEATURES).search("bar", k=None, zeros=True).to_arrow()
assert json.dumps(settings()) == before
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_folder_saved_by_another_version_is_indexed_again(helsinki, tmp_path, monkeypatch):
    helsinki.save(tmp_path / "index")
    monkeypatch.setattr(files, "code_version", lambda: b"later")
    with pytest.warns(UserWarning, match="being built again"):
        opened = Engine.open(tmp_path / "index")
    opened.save(tmp_path / "index")
    for engine in opened, Engine.open(tmp_path / "index"):
        assert list(engine.search("coffee", k=None)) == list(helsinki.search("coffee", k=None))
        assert engine.collections() == helsinki.collections()


def test_saving_replaces_nothing_but_a_saved_engine(helsinki, tmp_path):
    helsinki.save(tmp_path / "index")
    (tmp_path / "index" / "notes.txt").write_text("mine")
    for path in tmp_path, tmp_path / "index", tmp_path / "index" / "notes.txt":
        with pytest.raises(InvalidArgumentError, match="path is"):
            helsinki.save(path)
    assert (tmp_path / "index" / "notes.txt").read_text() == "mine"
    with pytest.raises(InvalidArgumentError, match=r"Engine\.save wrote"):
        Engine.open(tmp_path)


def test_one_input_settles_the_order_of_anothers_pairs():
    flats = pa.table({"id": ["a"], "position": ["13.40, 52.50"]})
    cafes = pa.table({"lat": [52.501], "lon": [13.4], "text": ["cafe"]})
    assert next(Engine(flats, cafes).search("cafe")).lat == 52.5
