"""The reference itself, against walks that can be added up on paper."""

import math

import shapely
from pytest import approx

from benchmarks.walking.extract import segments_of
from benchmarks.walking.reference import Network, Walks
from tests.street_maps import PATH, osm_xml
from tests.walking.riverside import FLATS, ON_FOOT, STEP, write_streets


def walks(path, spots, feature):
    lon, lat = ([spot[axis] / 1000 for spot in spots] for axis in (0, 1))
    return Walks(Network(segments_of(path)), lon, lat).to(feature).tolist()


def test_a_walk_joins_on_the_ground_and_ends_at_the_best_door(tmp_path):
    path, shop = write_streets(tmp_path / "streets.osm"), {"x": 0.0, "y": 0.0011}
    assert walks(path, FLATS.values(), shop) == approx(list(ON_FOOT.values()))
    # On the bridge, and so joined to the nearer bank.
    assert walks(path, [(10, 0.4)], shop) == approx([11.5 * STEP])
    park = {"x": 0.0015, "y": 0.002, "shape": shapely.box(0.001, 0.0015, 0.002, 0.0025)}
    assert walks(path, [(4, 1), (1.5, 2), (2.1, 2)], park) == approx([2.5 * STEP, 0, 0.1 * STEP])


def test_a_short_island_is_dropped_and_a_long_one_is_cut_off(tmp_path):
    ends = [(0, 0), (20, 0), (0, 1), (8, 1), (0, 5), (10, 5)]
    nodes = {id_: (east / 1000, north / 1000) for id_, (east, north) in enumerate(ends, 1)}
    path = tmp_path / "islands.osm"
    path.write_text(osm_xml(nodes, [([first, first + 1], PATH) for first in (1, 3, 5)]))
    assert walks(path, [(3, 1), (3, 5)], {"x": 0.0, "y": 0.0}) == approx([4 * STEP, math.inf])
