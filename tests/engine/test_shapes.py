"""Geographic shapes. Planar ones are exact, and are covered with the other promises."""

import random
from dataclasses import replace

import numpy as np
import pytest
import shapely

from benchmarks import oracle
from nearwise_server.model.query import Algorithm, Neighborhood, Preference, Query
from tests.engine.running import FEATURE_DRIVEN, OBJECT_DRIVEN, SWEPT, run, snapshot_of


def parks(shapes, spots):
    objects = [{"id": str(n), "x": x, "y": y} for n, (x, y) in enumerate(spots)]
    features = [
        {"id": f"p{n}", "x": 0.0, "y": 0.0, "text": "park", "shape": shape}
        for n, shape in enumerate(shapes)
    ]
    return snapshot_of(objects, features)


def distances(shape, spots):
    hits = run(parks([shape], spots), Query([Preference("park")], k=None)).hits
    return [hit.matches[0].distance for hit in sorted(hits, key=lambda hit: int(hit.id))]


def wrap(longitudes):
    return (longitudes + 180) % 360 - 180


@pytest.mark.parametrize(
    ("lon", "lat", "size"), [(13, 52, 0.01), (180, -17, 0.02), (-70, -80, 0.2)]
)
def test_distance_is_to_the_outline_and_zero_inside(lon, lat, size):
    rng = random.Random(1)
    centre = shapely.Point(lon, lat)
    area = centre.buffer(size, quad_segs=2).difference(centre.buffer(size / 3, quad_segs=1))
    spots = [(rng.gauss(lon, size), rng.gauss(lat, size)) for _ in range(30)]
    outline = shapely.get_coordinates(shapely.segmentize(area.boundary, 1e-4))
    inside = [area.contains(shapely.Point(spot)) for spot in spots]
    assert 0 < sum(inside) < len(spots)

    written = shapely.transform(area, lambda xy: np.column_stack([wrap(xy[:, 0]), xy[:, 1]]))
    found = distances(written, [(wrap(x), y) for x, y in spots])
    for spot, is_inside, distance in zip(spots, inside, found, strict=True):
        if is_inside:
            assert distance == 0
        else:
            truth = min(oracle.between(*spot, x, y, planar=False) for x, y in outline)
            assert distance == pytest.approx(truth, abs=6)


@pytest.mark.parametrize(
    ("area", "inside", "outside"),
    [
        (shapely.box(-20, -30, 50, 35), (10, 0), (-170, 0)),
        (shapely.box(-180, -90, 180, -60), (30, -89), (30, -59)),
        (shapely.box(-180, 80, 180, 90), (-100, 89.99), (0, 0)),
    ],
)
def test_huge_areas(area, inside, outside):
    within, beyond = distances(area, [inside, outside])
    assert within == 0
    assert beyond > 100_000


def test_a_closed_line_has_no_inside():
    (distance,) = distances(shapely.LineString(shapely.box(0, 0, 1, 1).exterior), [(0.5, 0.1)])
    assert distance == pytest.approx(11_119.5, abs=2)


@pytest.mark.parametrize(
    "text",
    [
        "LINESTRING (0 0, 0 0)",
        "POLYGON ((0 0, 0 0, 0 0, 0 0))",
        "GEOMETRYCOLLECTION (POLYGON EMPTY, MULTIPOINT (0 0, 9 9))",
    ],
)
def test_shapes_with_no_extent(text):
    assert distances(shapely.from_wkt(text), [(0.0, 0.1)]) == [pytest.approx(11_119.5, abs=0.1)]


@pytest.mark.parametrize("seed", range(6))
def test_the_plans_agree_on_shapes(seed):
    rng = random.Random(seed)

    def spot():
        return rng.gauss(24.9, 0.05), rng.gauss(60.2, 0.03)

    shapes = [shapely.Point(spot()).buffer(rng.expovariate(150)) for _ in range(20)]
    shapes += [shapely.LineString([spot(), spot(), spot()]) for _ in range(4)]
    snapshot = parks(shapes, [spot() for _ in range(600)])
    for wish in (
        *(Preference("park", radius=200, neighborhood=kind) for kind in Neighborhood),
        Preference("park", away=True),
        Preference("park", away=True, neighborhood=Neighborhood.RANGE),
    ):
        query = Query([wish], k=rng.choice([5, 300]))
        expected = run(snapshot, replace(query, algorithm=Algorithm.IFA)).hits
        assert expected
        for budget in (OBJECT_DRIVEN, FEATURE_DRIVEN, SWEPT):
            assert run(snapshot, query, budget=budget).hits == expected


def test_shapes_keep_their_owners_across_batches():
    areas = [
        shapely.Point(n, 0).buffer(0.1, quad_segs=q) for n, q in enumerate([9000, 2, 40_000, 2])
    ]
    hits = run(parks(areas, [(n, 0) for n in range(4)]), Query([Preference("park")])).hits
    found = [(hit.matches[0].feature_id, hit.matches[0].distance) for hit in hits]
    assert found == [(f"p{n}", 0) for n in range(4)]
