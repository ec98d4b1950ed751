"""Turns features' WKB into outlines."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from nearwise_server.kernel.structs import Bytes, Floats, Ints
from nearwise_server.model.extras import geo_library
from nearwise_server.model.shapes import EDGE_DEGREES
from nearwise_server.spatial.forest import cell_boxes, item_boxes, plant
from nearwise_server.spatial.geometry import EARTH_RADIUS, to_space
from nearwise_server.spatial.outlines import LINE, NOTHING, RING, SAG, Outlines


def trace_outlines(wkb: pa.ChunkedArray, planar: bool) -> Outlines:
    if wkb.null_count == len(wkb):
        return _no_outlines(planar)
    has_shape = wkb.is_valid().to_numpy()
    coordinates, joins, owners = _vertices(wkb.drop_null().to_numpy(), planar)
    starts = np.searchsorted(owners, np.arange(has_shape.sum() + 1))
    vertices = to_space(coordinates[:, 0], coordinates[:, 1], planar)
    edge_ends = vertices[np.arange(len(vertices)) + (joins != NOTHING)]
    edges = item_boxes(np.minimum(vertices, edge_ends), np.maximum(vertices, edge_ends), np.float32)
    forest = plant(starts)
    return Outlines(
        planar=planar,
        shape_count=len(starts) - 1,
        shapes=np.where(has_shape, np.cumsum(has_shape) - 1, -1).astype(np.int32),
        corners=_corners(vertices, coordinates[:, 0], starts[:-1], planar).reshape(-1),
        forest=forest,
        boxes=cell_boxes(forest, edges),
        vertices=vertices.reshape(-1),
        joins=joins,
    )


@cache
def _no_outlines(planar: bool) -> Outlines:
    return Outlines(
        planar=planar,
        shape_count=0,
        shapes=np.empty(0, np.int32),
        corners=np.empty(0),
        forest=plant(np.zeros(1, np.int64)),
        boxes=np.empty(0, np.float32),
        vertices=np.empty(0),
        joins=np.empty(0, np.uint8),
    )


def _vertices(wkb: Any, planar: bool) -> tuple[Floats, Bytes, Ints]:
    """Every vertex, with what joins it to the next and the shape that it belongs to."""
    shapely = geo_library("shapely")
    parts, owners = shapely.from_wkb(wkb), np.arange(len(wkb))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, parents = shapely.get_parts(parts, return_index=True)
        owners = owners[parents]
    if not planar:
        bounds = shapely.bounds(parts)
        for wide in np.flatnonzero(bounds[:, 2] - bounds[:, 0] > 180):
            parts[wide] = _over_date_line(shapely, parts[wide])

    is_area = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    # Holes must wind against their shells.
    rings, areas = shapely.get_rings(shapely.orient_polygons(parts[is_area]), return_index=True)
    owners = np.concatenate([owners[is_area][areas], owners[~is_area]])
    order = np.argsort(owners, kind="stable")
    paths = np.concatenate([rings, parts[~is_area]])[order]
    coordinates, path = shapely.get_coordinates(paths, return_index=True)
    if not planar:
        coordinates, path = _cut_long_edges(coordinates, path)
    joins = np.where(order[path] < len(rings), RING, LINE).astype(np.uint8)
    joins[np.diff(path, append=-1) != 0] = NOTHING
    return coordinates, joins, owners[order][path]


def _cut_long_edges(coordinates: Floats, path: Ints) -> tuple[Floats, Ints]:
    """shapely's `segmentize` would do, but it fails on paths that have no length."""
    edges = np.diff(coordinates, axis=0, append=coordinates[-1:])
    edges[np.diff(path, append=-1) != 0] = 0
    pieces = 1 + (np.hypot(*edges.T) / EDGE_DEGREES).astype(np.int64)
    start = np.repeat(np.arange(len(pieces)), pieces)
    piece = np.arange(len(start)) - (np.cumsum(pieces) - pieces)[start]
    return coordinates[start] + edges[start] * (piece / pieces[start])[:, None], path[start]


def _over_date_line(shapely: Any, part: Any) -> Any:
    """An edge from 179° to -179° takes the short way. One from -180° to 180° circles the globe."""
    path = part.exterior if part.geom_type == "Polygon" else part
    jumps = np.abs(np.diff(shapely.get_coordinates(path)[:, 0]))
    if not ((jumps > 180) & (jumps < 360)).any():
        return part
    return shapely.transform(
        part, lambda points: np.column_stack([np.unwrap(points[:, 0], period=360), points[:, 1]])
    )


def _corners(vertices: Floats, longitudes: Floats, starts: Ints, planar: bool) -> Floats:
    low, high = np.minimum.reduceat(vertices, starts), np.maximum.reduceat(vertices, starts)
    if not planar:
        # Within a hemisphere, the ground bulges by at most this above the hull of its outline.
        bulge = ((high - low) ** 2).sum(axis=1) / (4 * EARTH_RADIUS) + SAG
        span = np.maximum.reduceat(longitudes, starts) - np.minimum.reduceat(longitudes, starts)
        bulge[span > 180] = 2 * EARTH_RADIUS
        low, high = low - bulge[:, None], high + bulge[:, None]
    return np.hstack([low, high])
