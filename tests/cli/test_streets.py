"""Streets on the command line: from files, through the cache, and in and out of a store."""

from pathlib import Path

import osmium
import pytest

from nearwise_server.ingest.osm.streets import read_streets
from nearwise_server.store import open_store
from tests.street_maps import PATH, osm_xml, riverside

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
    assert "exported 4 segments of streets" in nearwise("export", "city", file).err
    assert read_streets(file) == read_streets("odd.osm")
    assert [len(way.nodes) for way in osmium.FileProcessor(file, osmium.osm.WAY)] == [3, 2, 2]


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
