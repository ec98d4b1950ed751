"""Areas and lines: parsing them, finding a point on them, and printing them."""

import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.model.errors import UserError, invalid
from nearwise_server.model.extras import geo_library

# An array of shapely geometries, with None where there is none.
Geometries = NDArray[Any]

# The index cuts longer geographic edges into pieces of this length.
EDGE_DEGREES = 0.05
# A parsed geometry is several times the size of its WKB, so columns are parsed in pieces.
_BATCH_ROWS = 1 << 16
_MAX_DEPTH = 64
# Points are most of the data, and are too simple to need shapely.
_POINT_PREFIX = b"\x01\x01\x00\x00\x00"
_POINT = np.dtype([("prefix", "V5"), ("x", "<f8"), ("y", "<f8")])


def parse_shape(
    text: str, field: str = "shape", planar: bool = False
) -> tuple[bytes | None, float, float]:
    """WKT or a GeoJSON geometry as WKB (None for a point), then x and y of a point on it."""
    geometries = parse(pa.array([text]))
    if geometries[0] is None or geometries[0].is_empty:
        raise invalid(field, text, "a geometry in WKT or GeoJSON, and not empty")
    wkb, x, y = locate(geometries, planar)
    return wkb[0].as_py(), float(x[0]), float(y[0])


def to_wkt(wkb: pa.Array | pa.ChunkedArray) -> list[str | None]:
    return list(geo_library("shapely").to_wkt(parse(wkb), rounding_precision=-1))


def batches(column: pa.Array | pa.ChunkedArray) -> Iterator[pa.Array | pa.ChunkedArray]:
    """At least one, so that an empty column needs no case of its own."""
    for start in range(0, max(len(column), 1), _BATCH_ROWS):
        yield column.slice(start, _BATCH_ROWS)


def point_wkb(x: float, y: float) -> bytes:
    return _POINT_PREFIX + struct.pack("<dd", x, y)


def geojson_to_wkb(geometry: object) -> bytes | None:
    """An unreadable geometry comes back as its own text, to be refused in its row's name."""
    match geometry:
        case None | {"coordinates": [] | None | [None | "", _] | [_, None | ""]}:
            return None
        case {"type": "Point", "coordinates": [x, y, *_]}:
            # Files made from spreadsheets often quote their numbers.
            with suppress(TypeError, ValueError):
                return point_wkb(float(x), float(y))
    text = json.dumps(geometry)
    parsed = geo_library("shapely").from_geojson(text, on_invalid="fix")
    return text.encode() if parsed is None else bytes(parsed.wkb)


def as_points(column: pa.ChunkedArray) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """x and y (NaN for a null), if the column holds nothing but plain WKB points."""
    if column.type != pa.large_binary():
        return None
    filled = column.fill_null(point_wkb(np.nan, np.nan))
    is_point = pc.and_(
        pc.starts_with(filled, _POINT_PREFIX), pc.equal(pc.binary_length(filled), _POINT.itemsize)
    )
    if not pc.all(is_point).as_py():
        return None
    packed = filled.combine_chunks().cast(pa.binary(_POINT.itemsize))
    points = np.frombuffer(packed.buffers()[1], _POINT, len(packed))
    return points["x"].copy(), points["y"].copy()


def parse(column: pa.Array | pa.ChunkedArray) -> Geometries:
    """WKB, or text in WKT, GeoJSON or hexadecimal WKB. What cannot be read becomes None."""
    shapely = geo_library("shapely")
    values = column.to_numpy(zero_copy_only=False)
    if column.type in (pa.binary(), pa.large_binary()):
        parsers = [(shapely.from_wkb, np.ones(len(values), bool))]
    else:
        values = np.array([None if _too_deep(text or "") else text for text in values], object)
        first = np.array([(text or "").lstrip()[:1] for text in values], str)
        is_json, is_hex = first == "{", first == "0"
        parsers = [
            (shapely.from_geojson, is_json),
            (shapely.from_wkb, is_hex),
            (shapely.from_wkt, ~(is_json | is_hex)),
        ]
    geometries = np.full(len(values), None, object)
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            for parser, chosen in parsers:
                geometries[chosen] = parser(values[chosen], on_invalid="fix")
    except NotImplementedError as error:
        raise UserError("a shape has curves; it must have only straight edges") from error
    return geometries


def _too_deep(text: str) -> bool:
    """GEOS parses by recursion with no limit, so deep enough nesting crashes the process."""
    if text.count("(") + text.count("[") + text.count("{") <= _MAX_DEPTH:
        return False
    # Brackets within JSON's strings close nothing.
    brackets = re.sub(r'(?s)"(?:[^"\\]|\\.)*+"?|[^"()\[\]{}]+', "", text)
    return max(accumulate(1 if mark in "([{" else -1 for mark in brackets), default=0) > _MAX_DEPTH


def locate(
    geometries: Geometries, planar: bool
) -> tuple[pa.Array, NDArray[np.float64], NDArray[np.float64]]:
    """WKB of all but single points, and a point on each geometry: NaN where it is empty."""
    shapely = geo_library("shapely")
    coordinates, owners = shapely.get_coordinates(geometries, return_index=True)
    is_shape = np.bincount(owners, minlength=len(geometries)) > 1
    # Any vertex will do for a point. A shape with one that is not finite is refused later.
    position = np.full((len(geometries), 2), np.nan)
    position[owners] = coordinates
    measurable = is_shape.copy()
    measurable[owners[~np.isfinite(coordinates).all(axis=1)]] = False
    unwrapped = geometries.copy()
    jumps = (np.abs(np.diff(coordinates[:, 0])) > 180) & (np.diff(owners) == 0) & (not planar)
    wraps = np.unique(owners[1:][jumps])
    unwrapped[wraps] = shapely.transform(geometries[wraps], _east_of_date_line)
    inner, found = shapely.get_coordinates(
        shapely.point_on_surface(unwrapped[measurable]), return_index=True
    )
    position[np.flatnonzero(measurable)[found]] = inner
    position[wraps, 0] -= 360 * (position[wraps, 0] > 180)
    wkb = np.full(len(geometries), None, object)
    wkb[is_shape] = shapely.to_wkb(geometries[is_shape], output_dimension=2)
    return pa.array(wkb, pa.large_binary()), position[:, 0], position[:, 1]


def _east_of_date_line(coordinates: NDArray[np.float64]) -> NDArray[np.float64]:
    """Longitudes from 0 to 360, in which a shape across the date line is in one piece."""
    return np.column_stack([coordinates[:, 0] % 360, coordinates[:, 1]])


def measure(wkb: pa.ChunkedArray, planar: bool) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each shape's vertices once indexed, then its x and its y of greatest size (or NaN)."""
    shapely = geo_library("shapely")
    counts, extremes = [], []
    for batch in batches(wkb):
        geometries = parse(batch)
        coordinates, owners = shapely.get_coordinates(geometries, return_index=True)
        count = np.bincount(owners, minlength=len(batch))
        starts = (np.cumsum(count) - count)[count > 0]
        low = np.minimum.reduceat(coordinates, starts)
        high = np.maximum.reduceat(coordinates, starts)
        extreme = np.zeros((len(batch), 2))
        extreme[count > 0] = np.where(-low > high, low, high)
        if not planar:
            on_earth = (count > 0) & (np.abs(extreme) <= 180).all(axis=1)
            count[on_earth] += (shapely.length(geometries[on_earth]) / EDGE_DEGREES).astype(int)
        counts.append(count)
        extremes.append(extreme)
    return np.concatenate(counts), np.concatenate(extremes).T
