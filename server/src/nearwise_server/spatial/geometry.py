"""Positions are 3-D points: on the sphere, or at z = 0 when planar."""

import math
from typing import NamedTuple

import numpy as np

from nearwise_server.kernel.compiler import inline
from nearwise_server.kernel.lanes import Lanes, either
from nearwise_server.kernel.structs import Floats

EARTH_RADIUS = 6_371_008.8


class Point(NamedTuple):
    x: float
    y: float
    z: float


class Bounds(NamedTuple):
    """A box, by its corners. A point is a box with no size."""

    low: Point
    high: Point


def to_space(x: Floats, y: Floats, planar: bool) -> Floats:
    """One row of x, y and z for each position."""
    positions = np.zeros((len(x), 3))
    if planar:
        positions[:, 0], positions[:, 1] = x, y
        return positions
    lon, lat = np.radians(x), np.radians(y)
    from_axis = EARTH_RADIUS * np.cos(lat)
    positions[:, 0] = from_axis * np.cos(lon)
    positions[:, 1] = from_axis * np.sin(lon)
    positions[:, 2] = EARTH_RADIUS * np.sin(lat)
    return positions


def places_to_space(x: Floats, y: Floats, planar: bool) -> Floats:
    """As `to_space`, but two spellings of one place give the very same point, and so tie."""
    if not planar:
        x = np.where(np.abs(y) == 90, 0.0, np.where(x == -180, 180.0, x))
    return to_space(x, y, planar)


@inline
def from_space(point: Point, planar: bool) -> tuple[float, float]:
    x, y, z = point
    lon, lat = _degrees(y, x), _degrees(z, math.sqrt(x * x + y * y))
    return x if planar else lon, y if planar else lat


@inline
def _degrees(up: float, across: float) -> float:
    """`atan2` to ten decimals, a hundredth of a millimetre, which drops a round trip's noise.

    It calls nothing, so a loop over it is vectorised.
    """
    is_steep = abs(up) > abs(across)
    short, long = (abs(across), abs(up)) if is_steep else (abs(up), abs(across))
    slope = short / larger(long, 1e-300)
    # Halved twice, the angle is small enough for ten terms of the series to be exact.
    for _ in range(2):
        slope /= 1 + math.sqrt(1 + slope * slope)
    series = 0.0
    for term in range(10):
        series = 1 / (19 - 2 * term) - slope * slope * series
    angle = 4 * slope * series * (180 / math.pi)
    angle = 90 - angle if is_steep else angle
    angle = 180 - angle if across < 0 else angle
    return float(np.rint((-angle if up < 0 else angle) * 1e10) / 1e10)


@inline
def point_at(positions: Floats, index: int) -> Point:
    return Point(positions[3 * index], positions[3 * index + 1], positions[3 * index + 2])


@inline
def bounds_at(positions: Floats, index: int) -> Bounds:
    point = point_at(positions, index)
    return Bounds(point, point)


@inline
def part_way(a: Point, b: Point, share: float) -> Point:
    return Point(a.x + share * (b.x - a.x), a.y + share * (b.y - a.y), a.z + share * (b.z - a.z))


@inline
def dot(origin: Point, a: Point, b: Point) -> float:
    x, y, z = origin
    return (a.x - x) * (b.x - x) + (a.y - y) * (b.y - y) + (a.z - z) * (b.z - z)


@inline
def between(a: Point, b: Point) -> float:
    return math.sqrt(dot(a, b, b))


@inline
def on_the_ground(point: Point) -> Point:
    """Straight above or below it."""
    scale = EARTH_RADIUS / between(point, Point(0.0, 0.0, 0.0))
    return Point(point.x * scale, point.y * scale, point.z * scale)


@inline
def enclosing(box: Bounds, point: Point) -> Bounds:
    low, high = box
    return Bounds(
        Point(min(low.x, point.x), min(low.y, point.y), min(low.z, point.z)),
        Point(max(high.x, point.x), max(high.y, point.y), max(high.z, point.z)),
    )


@inline
def larger[Number: (float, Lanes)](a: Number, b: Number | float) -> Number:
    """`max` without its care for NaN, which makes this one instruction."""
    return either(a > b, a, b)


@inline
def smaller[Number: (float, Lanes)](a: Number, b: Number | float) -> Number:
    return either(a < b, a, b)
