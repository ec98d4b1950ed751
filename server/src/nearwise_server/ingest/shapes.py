"""Areas and lines: parsing them, finding a point on them, and printing them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearwise_server.errors import invalid
from nearwise_server.ingest.extras import geo_library

# An array of shapely geometries, with None where there is none.
Geometries = NDArray[Any]

# A parsed geometry is several times the size of its WKB, so columns are parsed in pieces.
_BATCH_ROWS = 1 << 16


def parse_shape(text: str, field: str = "shape") -> tuple[bytes | None, float, float]:
    """WKT or a GeoJSON geometry as WKB (None for a point), then x and y of a point on it."""
    geometries = parse(pa.array([text]))
    if geometries[0] is None or geometries[0].is_empty:
        raise invalid(field, text, "a geometry in WKT or GeoJSON, and not empty")
    wkb, x, y = locate(geometries)
    return wkb[0].as_py(), float(x[0]), float(y[0])


def to_wkt(wkb: pa.Array | pa.ChunkedArray) -> list[str | None]:
    return list(geo_library("shapely").to_wkt(parse(wkb), rounding_precision=-1))


def batches(column: pa.Array | pa.ChunkedArray) -> Iterator[pa.Array | pa.ChunkedArray]:
    """At least one, so that an empty column needs no case of its own."""
    for start in range(0, max(len(column), 1), _BATCH_ROWS):
        yield column.slice(start, _BATCH_ROWS)


def parse(column: pa.Array | pa.ChunkedArray) -> Geometries:
    """WKB, or text in WKT, GeoJSON or hexadecimal WKB. What cannot be read becomes None."""
    shapely = geo_library("shapely")
    values = column.to_numpy(zero_copy_only=False)
    with np.errstate(invalid="ignore", over="ignore"):
        if column.type in (pa.binary(), pa.large_binary()):
            return np.asarray(shapely.from_wkb(values, on_invalid="fix"))
        first = np.array([(text or "").lstrip()[:1] for text in values])
        geometries = np.full(len(values), None, object)
        is_json, is_hex = first == "{", first == "0"
        geometries[is_json] = shapely.from_geojson(values[is_json], on_invalid="ignore")
        geometries[is_hex] = shapely.from_wkb(values[is_hex], on_invalid="ignore")
        is_wkt = ~(is_json | is_hex)
        geometries[is_wkt] = shapely.from_wkt(values[is_wkt], on_invalid="ignore")
    return geometries


def locate(geometries: Geometries) -> tuple[pa.Array, NDArray[np.float64], NDArray[np.float64]]:
    """WKB of all but single points, and a point on each geometry: NaN where it is empty."""
    shapely = geo_library("shapely")
    geometries = np.where(shapely.is_empty(geometries), None, geometries)
    coordinates, owners = shapely.get_coordinates(geometries, return_index=True)
    is_shape = np.bincount(owners, minlength=len(geometries)) > 1
    # Any vertex will do for a point. A shape with one that is not finite is refused later.
    position = np.full((len(geometries), 2), np.nan)
    position[owners] = coordinates
    measurable = is_shape.copy()
    measurable[owners[~np.isfinite(coordinates).all(axis=1)]] = False
    inner, found = shapely.get_coordinates(
        shapely.point_on_surface(geometries[measurable]), return_index=True
    )
    position[np.flatnonzero(measurable)[found]] = inner
    wkb = shapely.to_wkb(np.where(is_shape, geometries, None), output_dimension=2)
    return pa.array(wkb, pa.large_binary()), position[:, 0], position[:, 1]


def measure(wkb: pa.ChunkedArray) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each shape's number of vertices, then its x and its y of greatest size (or NaN)."""
    shapely = geo_library("shapely")
    counts, extremes = [], []
    for batch in batches(wkb):
        coordinates, owners = shapely.get_coordinates(parse(batch), return_index=True)
        count = np.bincount(owners, minlength=len(batch))
        starts = (np.cumsum(count) - count)[count > 0]
        low = np.minimum.reduceat(coordinates, starts)
        high = np.maximum.reduceat(coordinates, starts)
        extreme = np.zeros((len(batch), 2))
        extreme[count > 0] = np.where(-low > high, low, high)
        counts.append(count)
        extremes.append(extreme)
    return np.concatenate(counts), np.concatenate(extremes).T
