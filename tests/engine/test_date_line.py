"""Shapes over the date line, against shapely on the same shapes before they were wrapped."""

import random

import numpy as np
import pytest
import shapely
from shapely import affinity

from nearwise_server.model import shapes
from tests.engine.test_shapes import distances

METRES_PER_DEGREE = 111_195.08


def wrapped(geometry):
    def wrap(xy):
        return np.column_stack([xy[:, 0] - 360 * (xy[:, 0] > 180), xy[:, 1]])

    return shapely.transform(geometry, wrap)


def star(rng, x, y, least, most):
    angles = (np.arange(9) + [rng.random() * 0.8 for _ in range(9)]) * rng.choice([-1, 1]) / 9
    reach = np.array([rng.uniform(least, most) for _ in angles])
    points = x + y * 1j + reach * np.exp(2j * np.pi * angles)
    return np.roll(np.column_stack([points.real, points.imag]).round(2), rng.randrange(9), axis=0)


def random_shape(rng):
    x, y = rng.uniform(179.6, 180.4), rng.uniform(-60, 60)
    area = shapely.Polygon(star(rng, x, y, 0.5, 1), [star(rng, x, y, 0.1, 0.3)])
    line = shapely.LineString(star(rng, x, y + 2, 0.2, 1))
    twins = shapely.MultiPolygon([area, affinity.translate(area, 2.5)])
    return rng.choice([area, area, line, twins, shapely.GeometryCollection([line, twins])])


def metres(spot, points):
    (lon, lat), (lons, lats) = np.radians(spot), np.radians(points).T
    half = (
        np.sin((lats - lat) / 2) ** 2 + np.cos(lat) * np.cos(lats) * np.sin((lons - lon) / 2) ** 2
    )
    return np.degrees(2 * np.arcsin(np.sqrt(half.min()))) * METRES_PER_DEGREE


def outline_points(shape):
    parts = shapely.get_parts(shapely.get_parts(shape))
    lines = [part.boundary if part.area else part for part in parts]
    return shapely.get_coordinates(shapely.segmentize(lines, 5e-4))


@pytest.mark.parametrize("seed", range(40))
def test_shapes_are_located_and_measured_as_if_there_were_no_date_line(seed):
    rng = random.Random(seed)
    shape = random_shape(rng)
    written = wrapped(shape)
    _, x, y = shapes.parse_shape(written.wkt)
    assert abs(x) <= 180
    assert shape.distance(shapely.Point(x % 360, y)) < 1e-9

    west, south, east, north = shape.bounds
    spots = [(rng.uniform(west, east), rng.uniform(south, north)) for _ in range(20)]
    spots += [(180.0, rng.uniform(south, north)), (0.0, (south + north) / 2)]
    inside = shapely.intersects_xy(shape, spots)
    on_map = shapely.get_coordinates(wrapped(shapely.points(spots)))
    covered = shapes.covers(np.full(len(spots), written), *on_map.T, planar=False)
    assert covered.tolist() == inside.tolist()
    outline = outline_points(shape)
    expected = [
        0 if held else metres(spot, outline) for spot, held in zip(spots, inside, strict=True)
    ]
    assert distances(written, on_map.tolist()) == pytest.approx(expected, abs=30)


@pytest.mark.parametrize(
    ("text", "inside", "outside", "degrees"),
    [
        ("((179.92 -17,-179.5 -17,-179.5 -16,179.32 -16,179.92 -17))", (180, -16.5), (180, -15), 1),
        (
            "((179 0,180 0,-180 0,-179 0,-179 1,-180 1,180 1,179 1,179 0))",
            (180, 0.5),
            (0, 0),
            178.59,
        ),
        ("((0 80,120 80,-120 80,0 80))", (0, 85), (0, 79), 1),
        ("((0 80,-120 80,120 80,0 80))", (60, 89.9), (180, 0), 80),
        ("((0 -80,120 -80,-120 -80,0 -80))", (0, -85), (0, -79), 1),
        ("((0 70,120 70,-120 70,0 70),(5 80,125 80,-115 80,5 80))", (0, 75), (0, 88), 8),
        ("((0 70,120 70,-120 70,0 70),(-40 79,40 79,40 81,-40 81,-40 79))", (0, 88), (0, 80), 1),
        ("((-180 -90,180 -90,180 -60,-180 -60,-180 -90))", (30, -89), (30, -59), 1),
        ("((-180 0,180 0,0 50,-180 0))", (0, 25), (0, -1), 1),
        ("((-100 0,0 0,100 0,-170 0,-170 9,100 9,0 9,-100 9,-100 0))", (0, 5), (-135, 0), 34.5),
    ],
)
def test_areas_over_the_date_line_and_round_the_poles(text, inside, outside, degrees):
    area = shapely.from_wkt("POLYGON" + text)
    _, *located = shapes.parse_shape(area.wkt)
    *within, beyond = distances(area, [located, inside, outside])
    assert within == [0, 0]
    assert beyond / METRES_PER_DEGREE == pytest.approx(degrees, rel=0.02)
    x, y = np.array([inside, outside], float).T
    assert shapes.covers(np.full(2, area), x, y, planar=False).tolist() == [True, False]
