"""Which ways of an extract are walked, and what is said of a file that has none."""

import bz2
import gzip

import osmium
import pytest

from nearwise_server.ingest.osm.streets import read_streets
from nearwise_server.ingest.region import Region
from nearwise_server.ingest.summary import StreetSummary
from nearwise_server.model.errors import UserError
from tests.street_maps import PATH, osm_xml, segments


def tags_of(text):
    return dict(tag.split("=") for tag in text.split())


def in_a_row(count):
    return {id: (id / 1000, 50) for id in range(1, count + 1)}


@pytest.fixture
def read(tmp_path):
    def read(nodes, ways, **options):
        (tmp_path / "a.osm").write_text(osm_xml(nodes, ways))
        return read_streets(tmp_path / "a.osm", **options)

    return read


@pytest.fixture
def read_each(read):
    """Reads a way for each set of tags. Returns whether those that are walked are on the ground."""

    def read_each(tags):
        ways = [([2 * n + 1, 2 * n + 2], tags_of(text)) for n, text in enumerate(tags)]
        found = segments(read(in_a_row(2 * len(tags)), ways))
        return {tags[first // 2]: on_ground for (first, _), on_ground in found.items()}

    return read_each


def test_tags_say_which_ways_are_walked(read_each):
    highways = """trunk primary secondary tertiary trunk_link primary_link secondary_link
        tertiary_link unclassified residential living_street service road track path footway
        pedestrian steps corridor elevator platform cycleway bridleway"""
    walked = [
        *(f"highway={value}" for value in highways.split()),
        "railway=platform",
        "man_made=pier",
        "highway=motorway foot=yes",
        "highway=busway foot=designated",
        "highway=trunk motorroad=yes foot=permissive",
        "highway=service access=private foot=yes",
        "highway=service access=no foot=customers",
        "highway=service access=customers",
        "highway=primary foot=use_sidepath oneway=yes",
        "highway=pedestrian area=yes",
    ]
    closed = [
        "highway=motorway",
        "highway=motorway_link",
        "highway=busway access=yes",
        "highway=trunk motorroad=yes",
        "highway=service access=private",
        "highway=service access=no",
        "highway=cycleway access=yes foot=no",
        "highway=path foot=private",
        "highway=construction foot=yes",
        "highway=proposed foot=designated",
        "railway=platform highway=construction",
        "man_made=pier access=private",
        "railway=rail foot=yes",
        "barrier=fence foot=yes",
    ]
    assert list(read_each(closed + walked)) == walked


def test_bridges_and_tunnels_are_off_the_ground(read_each):
    on = ["", "bridge=no", "tunnel=no", "tunnel=building_passage", "layer=1"]
    off = ["bridge=yes", "bridge=viaduct", "tunnel=yes", "tunnel=culvert", "bridge=yes tunnel=no"]
    found = read_each([f"highway=path {tags}" for tags in on + off])
    assert list(found.values()) == [True] * len(on) + [False] * len(off)


@pytest.mark.parametrize(
    ("tags", "bars"),
    [
        ("barrier=wall", True),
        ("barrier=fence", True),
        ("barrier=gate access=private", True),
        ("barrier=bollard access=yes foot=no", True),
        ("barrier=gate", False),
        ("barrier=gate access=no foot=yes", False),
        ("barrier=fence access=customers", False),
        ("barrier=wall foot=yes", False),
        ("highway=crossing access=no", False),
    ],
)
def test_a_barrier_removes_the_segments_that_meet_it(read, tags, bars):
    nodes = in_a_row(5) | {3: (0.003, 50, tags_of(tags))}
    # The fence has the id of a node, which it must not bar.
    found = segments(read(nodes, [([1, 2], {"barrier": "fence"}), ([1, 2, 3, 4, 5], PATH)]))
    assert list(found) == ([(1, 2), (4, 5)] if bars else [(1, 2), (2, 3), (3, 4), (4, 5)])


def test_a_segment_needs_two_nodes_of_the_file_and_what_is_left_out_is_counted(read):
    nodes = in_a_row(6) | {7: (0.007, 50, {"barrier": "wall"})}
    ways = [([1, 2, 2, 99, 3, 4], PATH), ([5], PATH), ([6, 7], PATH), ([4, 5], {"highway": "no"})]
    streets = read(nodes, ways, summary=(summary := StreetSummary("a.osm")))
    assert streets.table.to_pylist()[1] == {
        **{"from_node": 3, "from_lon": 0.003, "from_lat": 50},
        **{"to_node": 4, "to_lon": 0.004, "to_lat": 50, "on_ground": True},
    }
    assert list(segments(streets)) == [(1, 2), (3, 4)]
    assert str(summary).splitlines() == [
        "a.osm: loaded 1 walkable way",
        "  skipped 1: ways closed to walkers",
        "  skipped 2: segments that leave the extract",
        "  skipped 1: segments at a barrier",
    ]


def test_every_format_gives_the_same_streets(read, tmp_path):
    nodes = in_a_row(5) | {6: (0.006, 50, {"barrier": "wall"})}
    expected = read(nodes, [([1, 2, 3], PATH), ([3, 4, 5, 6], PATH | {"bridge": "yes"})])
    xml = (tmp_path / "a.osm").read_bytes()
    (tmp_path / "a.osm.gz").write_bytes(gzip.compress(xml))
    (tmp_path / "a.osm.bz2").write_bytes(bz2.compress(xml))
    for name, format in ("a.osm.pbf", "pbf"), ("inline.pbf", "pbf,locations_on_ways"):
        with osmium.SimpleWriter(osmium.io.File(str(tmp_path / name), format)) as writer:
            for element in osmium.FileProcessor(tmp_path / "a.osm").with_locations():
                if element.tags or format == "pbf":
                    writer.add(element)
    assert len(expected) == 4
    for name in "a.osm.gz", "a.osm.bz2", "a.osm.pbf", "inline.pbf":
        assert read_streets(tmp_path / name) == expected, name


@pytest.mark.parametrize(
    "position", ['lon="200" lat="50"', 'lon="0" lat="95"', 'lon="inf" lat="0"']
)
def test_a_way_ends_at_a_position_of_its_own_that_is_off_the_globe(tmp_path, position):
    xml = osm_xml(in_a_row(2), [([1, 2, 3], PATH)]).replace('ref="3"', f'ref="3" {position}')
    (tmp_path / "a.osm").write_text(xml)
    assert list(segments(read_streets(tmp_path / "a.osm"))) == [(1, 2)]


def test_a_region_keeps_the_streets_around_it_too(read):
    # They lie 1,112 m apart, and the region holds only the fifth.
    nodes = {id: (7, 50 + id / 100) for id in range(1, 11)}
    found = segments(read(nodes, [(list(nodes), PATH)], region="6.9,50.049,7.1,50.051"))
    assert list(found) == [(3, 4), (4, 5), (5, 6), (6, 7)]
    with pytest.raises(UserError, match="no walkable way in --region"):
        read(nodes, [(list(nodes), PATH)], region="50,6.9,50.1,7.1")


def test_a_region_is_widened_over_the_date_line_and_the_poles():
    assert Region(179.5, 0, 180, 0).widened(11_119.5) == pytest.approx((179.4, -0.1, -179.9, 0.1))
    assert Region(10, 89, 11, 90).widened(111_195) == (-180, 88, 180, 90)
    assert Region(-180, 0, 180, 1).widened(111_195) == (-180, -1, 180, 2)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("a.osm", osm_xml({}, []), "it has no walkable way; load streets from an OpenStreetMap"),
        ("a.osm", osm_xml(in_a_row(2), [([1, 2], {"highway": "motorway"})]), "no walkable way"),
        ("a.osm", osm_xml({}, [([1, 2], PATH)]), "no walkable way"),
        ("a.osm", osm_xml(in_a_row(2), [([1, 2], PATH | {"tunnel": "yes"})]), "tunnels; load"),
        ("a.csv", "lat,lon\n1,2", "load streets from an OpenStreetMap extract"),
        ("a.osm", "<gpx/>", "not readable OpenStreetMap data"),
        ("a.pbf", "lat,lon\n1,2", "not readable OpenStreetMap data"),
        ("a.osm.gz", "<osm/>", "cannot be read"),
        ("a.pbf", None, "No such file"),
    ],
)
def test_a_file_without_streets_is_refused(tmp_path, file, content, cause):
    if content:
        (tmp_path / file).write_text(content)
    with pytest.raises(UserError, match=f"{file}: .*{cause}"):
        read_streets(tmp_path / file)
