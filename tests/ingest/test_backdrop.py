"""What a map draws under its hits. Positions here are in metres from one place."""

from itertools import count

import numpy as np
import osmium
import pytest
import shapely

from nearwise_server.ingest.backdrop import drawing
from nearwise_server.model.errors import UserError
from nearwise_server.model.maps import Mercator, Scene
from tests.street_maps import osm_xml

STREET = {"highway": "residential", "name": "Long Lane"}
COAST, LAKE = {"natural": "coastline"}, {"natural": "water"}
# They mark how far the extract goes.
CORNERS = [([(-1000, -1000), (-990, -1000)], STREET), ([(990, 1000), (1000, 1000)], STREET)]
TOWN = [([(-900, y), (900, y)], STREET) for y in range(300, 900, 100)]


@pytest.fixture
def backdrop(tmp_path):
    """None stands for a node beyond the extract's edge."""
    files = count()

    def backdrop(ways, hits=((0, 0),), relations="", lon=7.0, extension="osm"):
        plane = Mercator(lon, 50.0)
        points = dict.fromkeys(point for line, _ in ways for point in line)
        ids = {point: id for id, point in enumerate(points, 1)}
        nodes = {ids[at]: plane.degrees(np.array([at]))[0].round(7) for at in ids if at}
        xml = osm_xml(nodes, [([ids[point] for point in line], tags) for line, tags in ways])
        path = tmp_path / f"{next(files)}.osm"
        path.write_text(xml.replace("</osm>", f"{relations}</osm>"))
        if extension == "pbf":
            with osmium.SimpleWriter(path.with_suffix(".pbf")) as writer:
                osmium.apply(str(path), writer)
        best = np.array(hits, float)
        scene = Scene(plane, (*best.min(axis=0), *best.max(axis=0)), best)
        return drawing.read_backdrop(path.with_suffix(f".{extension}"), scene)

    return backdrop


def paths(backdrop, layer):
    own = backdrop.layers.get(layer)
    return np.split(own.points, np.cumsum(own.sizes)[:-1]) if own else []


def is_wet(backdrop, x, y):
    rings = paths(backdrop, "water")
    return sum(shapely.contains_xy(shapely.Polygon(ring), x, y) for ring in rings) % 2 == 1


@pytest.mark.parametrize("lon", [7.0, 180.0])
def test_the_sea_lies_right_of_a_coast_that_stops_short_and_round_its_islands(backdrop, lon):
    coast = [([(-950, 0), (0, 100)], COAST), ([(0, 100), (950, 0), None], COAST)]
    island = [(0, -500), (100, -500), (100, -400), (0, -400), (0, -500)], COAST
    drawn = backdrop([*CORNERS, *TOWN, *coast, island], lon=lon)
    assert is_wet(drawn, 0, 50) and is_wet(drawn, 990, -900)
    assert not is_wet(drawn, 0, 150) and not is_wet(drawn, 50, -450)
    assert drawn.layers["water"].holes.tolist() == [False, True]
    assert set(drawn.names) == {"Long Lane"}


def test_the_sea_goes_past_the_streets_only_where_its_coast_is_known(backdrop):
    assert is_wet(backdrop([*TOWN, ([(-5000, 0), (5000, 0)], COAST)]), 0, -900)
    drawn = backdrop([*CORNERS, ([(-950, 0), (950, 0)], COAST)], hits=[(0, 0), (0, -90_000)])
    assert is_wet(drawn, 0, -900) and not is_wet(drawn, 0, -1100)


def test_a_coast_that_runs_the_wrong_way_floods_no_town(backdrop):
    drawn = backdrop([*CORNERS, *TOWN, ([(950, 0), (-950, 0)], COAST)])
    assert "water" not in drawn.layers and "coast" in drawn.layers


def test_a_river_that_is_cut_at_both_ends_is_closed_between_its_banks(backdrop):
    banks = [([(-900, y), (0, y + 200), (900, y)], {}) for y in (-400, -300)]
    members = "".join(f'<member type="way" ref="{ref}" role="outer"/>' for ref in (1, 2, 999))
    tags = '<tag k="type" v="multipolygon"/><tag k="natural" v="water"/>'
    drawn = backdrop([*banks, *CORNERS], relations=f'<relation id="1">{members}{tags}</relation>')
    assert is_wet(drawn, 0, -150) and not is_wet(drawn, 0, -250)


def test_a_cut_lake_is_closed_unless_that_covers_streets(backdrop):
    shore = [None, (-950, 950), (-950, 200), (950, 200), (950, 950), None], LAKE
    assert is_wet(backdrop([shore, *CORNERS]), 0, 500)
    assert not is_wet(backdrop([shore, *CORNERS, *TOWN]), 0, 500)
    bridges = [(line, tags | {"bridge": "yes"}) for line, tags in TOWN]
    assert is_wet(backdrop([shore, *CORNERS, *bridges]), 0, 500)


def test_tunnels_and_scraps_are_left_out_and_roundabouts_are_lines(backdrop):
    ring = [(0, 0), (50, 0), (50, 50), (0, 0)]
    tunnel = [(0, 0), (0, 500)], {"railway": "rail", "tunnel": "yes"}
    scraps = [([None, (5, 5), None], tags) for tags in (LAKE, COAST, STREET)]
    drawn = backdrop([(ring, STREET), tunnel, *scraps, ([None, None], LAKE)])
    assert list(drawn.layers) == ["street"]
    np.testing.assert_allclose(paths(drawn, "street"), [ring], atol=0.02)


def test_a_country_gives_detail_only_round_the_hits(backdrop):
    towns = [([(x, 0), (x + 300, 0)], STREET) for x in (0, 100_000, 200_000, 900_000)]
    motorway = [(0, 5000), (90_000, 9000), (900_000, 5000)], {"highway": "motorway"}
    drawn = backdrop([*towns, motorway], hits=[(0, 0), (200_000, 0)], extension="pbf")
    assert [round(line[0, 0]) for line in paths(drawn, "street")] == [0, 200_000]
    assert paths(drawn, "highway")[0][-1, 0] == pytest.approx(280_000)
    assert backdrop(towns, hits=[(50_000, 0)], extension="pbf") is None


def test_a_backdrop_is_simplified_until_it_fits_its_budget(backdrop, monkeypatch):
    zigzag = [(x, 3 * (x % 20 == 0)) for x in range(0, 1000, 10)], STREET
    assert len(backdrop([zigzag]).layers["street"].points) == 100
    monkeypatch.setattr(drawing, "MAX_POINTS", 10)
    [line] = paths(backdrop([zigzag]), "street")
    assert len(line) <= 10 and line[-1, 0] == pytest.approx(990, abs=0.1)


def test_a_damaged_extract_is_named(tmp_path):
    (tmp_path / "a.pbf").write_text("<html>Not found</html>")
    with pytest.raises(UserError, match=r"a\.pbf: it cannot be read"):
        drawing.read_backdrop(tmp_path / "a.pbf", Scene(Mercator(0, 0), (0,) * 4, np.zeros((1, 2))))
