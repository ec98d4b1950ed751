"""Areas and lines: parsing them, finding a point on them, and printing them."""

import json
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.model.child_process import run_apart
from nearwise_server.model.errors import UserError, invalid
from nearwise_server.model.extras import geo_library
from nearwise_server.model.shape_nesting import is_shallow_text, is_shallow_wkb
from nearwise_server.model.shape_paths import (
    Geometries,
    Paths,
    lies_on,
    may_wrap,
    paths_of,
    point_on,
)

# The index cuts longer geographic edges into pieces of this length.
EDGE_DEGREES = 0.05
# GEOS keeps the GIL, for up to 40 ms a megabyte. So columns are parsed in batches, and a shape that
# is far larger than a batch is left to another process.
_BATCH_ROWS, _BATCH_BYTES = 1 << 16, 1 << 19
_LARGE_TEXT, _LARGE_WKB = 1 << 20, 2 << 20
# Points are most of the data, and are too simple to need shapely.
_POINT_PREFIX = b"\x01\x01\x00\x00\x00"
_POINT = np.dtype([("prefix", "V5"), ("x", "<f8"), ("y", "<f8")])


def parse_shape(
    text: str, field: str = "shape", planar: bool = False
) -> tuple[bytes | None, float, float]:
    """WKT or a GeoJSON geometry as WKB (None for a point), then x and y of a point on it."""
    if len(text) > _LARGE_TEXT:
        return run_apart(_parse_shape, text, field, planar)
    return _parse_shape(text, field, planar)


def _parse_shape(text: str, field: str, planar: bool) -> tuple[bytes | None, float, float]:
    geometries = parse(pa.array([text]))
    if geometries[0] is None or geometries[0].is_empty:
        raise invalid(field, text, "a geometry in WKT or GeoJSON, and not empty")
    wkb, x, y = locate(geometries, planar)
    return wkb[0].as_py(), float(x[0]), float(y[0])


def to_wkt(wkb: pa.Array | pa.ChunkedArray) -> list[str | None]:
    return [text for texts in _for_batches(_to_wkt, wkb) for text in texts]


def _to_wkt(geometries: Geometries) -> list[str | None]:
    return list(geo_library("shapely").to_wkt(geometries, rounding_precision=-1))


def to_paths(wkb: pa.ChunkedArray, planar: bool) -> list[Paths]:
    """In batches, each of which numbers its shapes from 0. No shape may be missing."""
    return _for_batches(partial(paths_of, planar=planar), wkb)


def _for_batches[T](work: Callable[[Geometries], T], wkb: pa.Array | pa.ChunkedArray) -> list[T]:
    if _sizes(wkb).max(initial=0) > _LARGE_WKB:
        # A slice would be pickled with all of the array that it is cut from.
        return run_apart(_work_through, work, wkb.take(np.arange(len(wkb))))
    return _work_through(work, wkb)


def _work_through[T](work: Callable[[Geometries], T], wkb: pa.Array | pa.ChunkedArray) -> list[T]:
    return [work(parse(batch)) for batch in batches(wkb)]


def batches(column: pa.Array | pa.ChunkedArray) -> Iterator[pa.Array | pa.ChunkedArray]:
    """At least one, so that an empty column needs no case of its own."""
    shares = np.cumsum(_sizes(column) + _BATCH_BYTES // _BATCH_ROWS) // _BATCH_BYTES
    starts = (np.flatnonzero(np.diff(shares)) + 1).tolist()
    for start, end in pairwise([0, *starts, len(column)]):
        yield column.slice(start, end - start)


def _sizes(column: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    return np.asarray(pc.binary_length(column).fill_null(0), np.int64)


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
    values = column.to_numpy(zero_copy_only=False)
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            if column.type in (pa.binary(), pa.large_binary()):
                return _parse_wkb(values)
            return _parse_texts(values)
    except NotImplementedError as error:
        raise UserError("a shape has curves; it must have only straight edges") from error


def _parse_wkb(values: Iterable[bytes | None]) -> Geometries:
    safe = np.array([wkb if wkb and is_shallow_wkb(wkb) else None for wkb in values], object)
    return np.asarray(geo_library("shapely").from_wkb(safe, on_invalid="fix"))


def _parse_texts(values: Iterable[str | None]) -> Geometries:
    shapely = geo_library("shapely")
    safe = np.array([text if text and is_shallow_text(text) else None for text in values], object)
    first = np.array([(text or "").lstrip()[:1] for text in safe], str)
    is_json, is_hex = first == "{", first == "0"
    geometries = np.full(len(safe), None, object)
    geometries[is_hex] = _parse_wkb(map(_from_hex, safe[is_hex]))
    for parser, chosen in (shapely.from_geojson, is_json), (shapely.from_wkt, ~(is_json | is_hex)):
        geometries[chosen] = parser(safe[chosen], on_invalid="fix")
    return geometries


def _from_hex(text: str) -> bytes | None:
    try:
        return bytes.fromhex(text)
    except ValueError:
        return None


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
    for wrapping in _wrapping(coordinates, owners, planar):
        position[wrapping] = point_on(paths_of(geometries[[wrapping]], planar))
        measurable[wrapping] = False
    # A vertex that is large enough to overflow is refused later too.
    with np.errstate(invalid="ignore", over="ignore"):
        on_surface = shapely.point_on_surface(geometries[measurable])
    inner, found = shapely.get_coordinates(on_surface, return_index=True)
    position[np.flatnonzero(measurable)[found]] = inner
    wkb = np.full(len(geometries), None, object)
    wkb[is_shape] = shapely.to_wkb(geometries[is_shape], output_dimension=2)
    return pa.array(wkb, pa.large_binary()), position[:, 0], position[:, 1]


def covers(
    geometries: Geometries, x: NDArray[np.float64], y: NDArray[np.float64], planar: bool
) -> NDArray[np.bool_]:
    """Whether each point lies on its geometry."""
    shapely = geo_library("shapely")
    covered = np.asarray(shapely.intersects_xy(geometries, x, y))
    coordinates, owners = shapely.get_coordinates(geometries, return_index=True)
    for at in _wrapping(coordinates, owners, planar):
        covered[at] = np.isfinite(x[at] + y[at]) and lies_on(
            paths_of(geometries[[at]], planar), x[at], y[at]
        )
    return covered


def _wrapping(
    coordinates: NDArray[np.float64], owners: NDArray[np.int64], planar: bool
) -> NDArray[np.int64]:
    """The geometries that shapely may misread, as it knows no date line."""
    if planar:
        return owners[:0]
    off_earth = ~(np.abs(coordinates).max(axis=1) <= 180)
    wrapping = may_wrap(np.where(off_earth[:, None], 0, coordinates), owners)
    return np.setdiff1d(wrapping, owners[off_earth])


class Measures(NamedTuple):
    """For each shape. One that is missing or cannot be read has no vertices."""

    vertices: NDArray[np.int64]
    # The vertices that the index adds, by cutting long edges.
    cuts: NDArray[np.int64]
    # The coordinates of greatest size, or NaN.
    x: NDArray[np.float64]
    y: NDArray[np.float64]


def measure(wkb: pa.ChunkedArray, planar: bool) -> Measures:
    measured = _for_batches(partial(_measure, planar=planar), wkb)
    return Measures(*map(np.concatenate, zip(*measured, strict=True)))


def _measure(geometries: Geometries, planar: bool) -> Measures:
    shapely = geo_library("shapely")
    coordinates, owners = shapely.get_coordinates(geometries, return_index=True)
    count = np.bincount(owners, minlength=len(geometries))
    starts = (np.cumsum(count) - count)[count > 0]
    low = np.minimum.reduceat(coordinates, starts)
    high = np.maximum.reduceat(coordinates, starts)
    extreme = np.zeros((len(geometries), 2))
    extreme[count > 0] = np.where(-low > high, low, high)
    lengths = np.zeros(len(geometries))
    if not planar:
        on_earth = (count > 0) & (np.abs(extreme) <= 180).all(axis=1)
        lengths[on_earth] = shapely.length(geometries[on_earth])
        wrapping = _wrapping(coordinates, owners, planar)
        paths = paths_of(geometries[wrapping], planar)
        # A ring round the pole gains a twin at the pole itself.
        path_lengths = paths.total(np.hypot(*paths.steps.T))
        path_lengths += 360 * np.abs(paths.turns()) * (paths.poles() > 0)
        lengths[wrapping] = np.bincount(paths.owners, path_lengths, len(wrapping))
    return Measures(count, (lengths / EDGE_DEGREES).astype(np.int64), *extreme.T)
