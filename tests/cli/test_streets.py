"""Streets on the command line: from files, through the cache, and in and out of a store."""

import pickle
from pathlib import Path

import osmium
import pytest

from nearwise import Client, NotFoundError
from nearwise_server import cache_folder
from nearwise_server.index import streets as street_index
from nearwise_server.ingest.osm.streets import read_streets
from nearwise_server.serving import worker
from nearwise_server.serving.server import local_server
from nearwise_server.settings import Settings
from nearwise_server.store import open_store
from tests.street_maps import BLOCK, PATH, osm_xml, riverside

LENGTH = "2.3 km to walk on; dropped 111 m in 1 part cut off from the rest"
UNCOVERED = "warning: the streets do not cover 'flats': 1 of 2 objects lie more than 200 m"


@pytest.fixture(autouse=True)
def town(workplace, monkeypatch):
    monkeypatch.setenv("NEARWISE_STORE", "data")
    Path("town.osm").write_text(riverside())
    Path("flats.csv").write_text("id,lat,lon\nnear,0,10\nfar,0.011,10\n")


def test_info_lists_streets_and_loading_tells_what_they_miss(nearwise):
    _, out, err = nearwise("info", "--objects", "flats=flats.csv", "--streets", "city=town.osm")
    assert "city: 21 segments of streets at revision" in out and "lon 10 to 10.01" in out
    assert "town.osm: loaded 4 walkable ways" in err and f"city: {LENGTH}" in err
    assert "flats: 1 of 2 lie more than 200 m from any street (the farthest 1.1 km)" in err
    assert UNCOVERED in err


def test_an_import_tells_what_the_streets_miss_whichever_comes_first(nearwise):
    assert "streets" not in nearwise("import", "objects", "flats", "flats.csv").err
    assert nearwise("import", "features", "places", "town.osm").status == 0
    err = nearwise("import", "streets", "city", "town.osm").err
    assert f"city: {LENGTH}" in err and "places: all lie within 200 m" in err and UNCOVERED in err
    assert err.endswith("imported the streets as 'city' at revision 3\n")
    assert UNCOVERED in nearwise("import", "objects", "flats", "flats.csv", "--replace").err
    assert "warning" not in nearwise("import", "objects", "hotels", "town.osm").err


@pytest.mark.parametrize("file", ["out.osm", "out.osm.gz", "out.osm.bz2"])
def test_an_export_of_streets_reads_back_the_same(nearwise, file):
    nodes = {-5: (-0.1 - 0.2, 1e-7), 2**40: (1 / 3, 0), 7: (0.5, -0.25), 8: (0.6, 0)}
    ways = [([-5, 2**40, 7], PATH), ([7, 8], PATH | {"tunnel": "yes"}), ([-5, 8], PATH)]
    Path("odd.osm").write_text(osm_xml(nodes, ways))
    nearwise("import", "streets", "city", "odd.osm")
    assert f"exported the streets to {file}" in nearwise("export", "city", file).err
    assert read_streets(file) == read_streets("odd.osm") and len(read_streets(file)) == 4
    assert [len(way.nodes) for way in osmium.FileProcessor(file, osmium.osm.WAY)] == [3, 2, 2]


def test_an_export_of_streets_names_the_formats_that_it_has(nearwise):
    nearwise("import", "streets", "city", "town.osm")
    assert "one of .osm .osm.gz .osm.bz2, as streets" in nearwise("export", "city", "out.csv").err
    assert not Path("out.csv").exists()


def test_streets_are_replaced_only_when_told_and_only_by_streets(nearwise):
    Path("new.osm").write_text(riverside(bridge=1))
    nearwise("import", "streets", "city", "town.osm")
    nearwise("import", "objects", "flats", "flats.csv")
    for words, message in {
        "import streets city new.osm": "already exists; add --replace",
        "import streets flats new.osm --replace": "holds objects with lat and lon, and the file st",
        "import objects city flats.csv --replace": "it holds streets, and the file objects",
        "import streets city flats.csv --replace": "load streets from an OpenStreetMap extract",
        "import streets city new.osm --replace --tag highway": "--tag is not for streets",
        "update city flats.csv": "'city' holds streets",
        "export city city.parquet": "it must be one of .osm",
    }.items():
        status, _, err = nearwise(*words.split())
        assert status and message in err, words
    assert "at revision 3" in nearwise("import", "streets", "city", "new.osm", "--replace").err
    with open_store("data", create=False) as store:
        assert store.read_rows("city") == read_streets("new.osm")


def test_streets_of_another_place_replace_only_by_force(nearwise):
    Path("away.osm").write_text(osm_xml({1: (0, 0), 2: (0.1, 0)}, [([1, 2], PATH)]))
    for words in "streets city town.osm", "objects hotels town.osm", "objects flats flats.csv":
        nearwise("import", *words.split())
    status, _, err = nearwise("import", "streets", "city", "away.osm", "--replace")
    assert status == 1 and "replaced: it covers 'hotels', and the file does not. Mend" in err
    forced = nearwise("import", "streets", "city", "away.osm", "--replace", "--force")
    assert "do not cover 'hotels'" in forced.err and "at revision 4" in forced.err


def test_streets_that_no_server_could_use_leave_no_store(nearwise):
    nodes = {1: (0, 0), 2: (0.1, 0), 3: (0, 1), 4: (0.001, 1)}
    Path("a.osm").write_text(osm_xml(nodes, [([1, 2], PATH | {"bridge": "yes"}), ([3, 4], PATH)]))
    status, _, err = nearwise("import", "streets", "city", "a.osm")
    assert status == 1 and "no street on the ground" in err and not Path("data").exists()


@pytest.fixture
def blocks(nearwise):
    """How far each hotel is from the supermarket, the nearest first."""

    def blocks(*words):
        hits = nearwise("query", "supermarket", *words, "--format", "jsonl").records
        return [round(hit["matches"][0]["distance"] / BLOCK, 2) for hit in hits]

    return blocks


def test_a_query_walks_on_the_extract_that_it_has_unless_given_another(nearwise, blocks):
    Path("new.osm").write_text(riverside(bridge=2))
    Path("shops.csv").write_text("lat,lon,text\n0.001,10,supermarket\n")
    town = "--objects", "town.osm", "--features", "town.osm"
    assert blocks(*town) == [1, 3] and "walkable" not in nearwise("query", "hotel", *town).err
    assert blocks(*town, "--walk") == blocks("--with", "walk", *town) == [3, 21]
    assert blocks("--objects", "town.osm", "--features", "shops.csv", "--walk") == [3, 21]
    assert blocks("--objects", "town.osm", "--features", "new.osm", "--walk") == [3, 5]
    assert blocks(*town, "--walk", "--streets", "new.osm") == [3, 5]
    both = "--streets", "old=town.osm", "--streets", "new=new.osm"
    assert blocks(*town, *both, "--streets", "new", "--walk") == [3, 5]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--objects flats.csv --features places.csv", "as in --streets city.osm.pbf"),
        ("--objects flats.csv --features a=town.osm --features b=new.osm", "with --streets"),
        ("--objects flats.csv --features town.osm new.osm", "merge them into one"),
        ("--objects streets=flats.csv --features town.osm", "give --streets NAME=FILE"),
        ("--objects flats.csv --features town.osm --streets town.osm --with tag=a", "of region"),
        ("--streets town.osm", "a server takes --streets NAME"),
    ],
)
def test_a_walk_is_told_which_streets_it_lacks(nearwise, words, message):
    Path("new.osm").write_text(riverside())
    status, _, err = nearwise("query", "supermarket", "--walk", *words.split())
    assert status and message in err


def test_the_cache_keeps_streets_until_their_file_changes(nearwise, blocks, tmp_path, monkeypatch):
    monkeypatch.delenv("NEARWISE_NO_CACHE")
    monkeypatch.setattr(cache_folder, "cache_folder", lambda: tmp_path / "cache")
    Path("ways.osm").write_text(riverside())
    words = "--objects", "town.osm", "--features", "town.osm", "--streets", "ways.osm", "--walk"
    first = nearwise("query", "supermarket", *words)
    with monkeypatch.context() as patch:
        patch.delattr(street_index, "build_network")
        patch.delattr(street_index, "join")
        assert nearwise("query", "supermarket", *words) == first and LENGTH in first.err
    Path("ways.osm").write_text(riverside(bridge=2))
    assert blocks(*words) == [3, 5]


def test_serve_takes_streets_from_the_environment(nearwise, blocks, monkeypatch):
    loads = []
    monkeypatch.setattr("nearwise_server.serving.server.serve", lambda _, load: loads.append(load))
    monkeypatch.setenv("NEARWISE_STREETS", "city=town.osm")
    assert "either --store or files" in nearwise("serve").err
    nearwise("serve", "--objects", "town.osm", "--features", "town.osm")
    # Several workers are given their load through a pipe.
    with local_server(pickle.loads(pickle.dumps(*loads))) as server:
        assert blocks("--server", server.address, "--walk", "--streets", "city") == [3, 21]


def test_a_running_server_walks_on_what_is_imported(nearwise, blocks, monkeypatch):
    events = []
    monkeypatch.setattr(worker, "log", lambda _, *level, **fields: events.append(fields))
    Path("new.osm").write_text(riverside(bridge=2))
    for words in "objects flats flats.csv", "features places town.osm", "streets city town.osm":
        nearwise("import", *words.split())
    with local_server(settings=Settings(store="data")) as server, Client(server.address) as client:
        assert LENGTH in events[0]["summary"] and "cover 'flats'" in events[1]["warning"]
        client.delete("flats", ["far"])
        client.upsert("flats", [{"id": "along", "lat": 0.001, "lon": 10.003}])
        assert blocks("--server", server.address, "--walk") == [3, 21]
        nearwise("import", "streets", "city", "new.osm", "--replace")
        client.collections(min_revision=6)
        assert blocks("--server", server.address, "--walk") == [3, 5]
        client.drop_collection("city")
        with pytest.raises(NotFoundError, match="import streets"):
            list(client.search("supermarket", walk=True))
