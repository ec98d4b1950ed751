"""Areas from what an extract has left of them: the sea from coastlines, and shapes cut at its edge.

Each is a guess where the extract ends. One that would cover streets is not made.
"""

from typing import Any

import numpy as np

from nearwise_server.ingest.backdrop.reading import Geometries
from nearwise_server.ingest.osm.elements import Mask
from nearwise_server.model.extras import geo_library
from nearwise_server.model.maps import Box, Points

shapely = geo_library("shapely")

# Metres of street to a square metre. A town has ten times as much.
_MOST_STREET = 0.001
# The share of a face's shore that must have water on the face's side.
_LEAST_AGREEMENT = 0.95
_MOST_LOOSE_ENDS = 200
# In metres: how far from a shore its sides are probed, and a line runs past the box.
_STEP = 0.05


class Land:
    """Known by its streets, without their bridges and tunnels."""

    def __init__(self, streets: Geometries):
        self._streets, self._tree = streets, shapely.STRtree(streets)

    def is_clear_of(self, areas: Geometries) -> Mask:
        area, street = self._tree.query(areas, "contains")
        covered = np.bincount(area, shapely.length(self._streets[street]), len(areas))
        return np.asarray(covered <= _MOST_STREET * shapely.area(areas))


def whole_areas(geometries: Geometries, land: Land) -> Geometries:
    """Valid polygons. An area that was cut comes as lines, and is closed across its gaps."""
    dimensions = shapely.get_dimensions(geometries)
    mended = np.array([_closed(lines) for lines in geometries[dimensions == 1]], object)
    mended = parts_of(mended, dimensions=2)
    whole = geometries[dimensions == 2]
    invalid = ~shapely.is_valid(whole)
    whole[invalid] = shapely.make_valid(whole[invalid])
    return np.concatenate([parts_of(whole, dimensions=2), mended[land.is_clear_of(mended)]])


def sea(coasts: Geometries, box: Box, land: Land) -> Geometries:
    """A coastline has the water on its right. One that stops short goes on to the nearest side."""
    frame, ends = shapely.box(*box), loose_ends(coasts)
    ends = ends[shapely.contains_xy(frame, ends)]
    onward = shapely.linestrings(np.stack([ends, _past_nearest_side(ends, box)], axis=1))
    borders = shapely.union_all([*coasts, *onward, frame.exterior])
    faces = shapely.get_parts(shapely.polygonize(shapely.get_parts(borders)))
    faces = faces[shapely.contains(frame, shapely.point_on_surface(faces))]

    edges = edges_of(coasts)[0]
    middles, along = edges.mean(axis=1), edges[:, 1] - edges[:, 0]
    lengths = np.hypot(*along.T)
    rightward = _STEP * along[:, ::-1] * (1, -1) / np.maximum(lengths, _STEP)[:, None]

    def shore(probes: Points) -> Any:
        face, probe = shapely.STRtree(shapely.points(probes)).query(faces, "contains")
        return np.bincount(face, lengths[probe], len(faces))

    wet, dry = shore(middles + rightward), shore(middles - rightward)
    faces = faces[wet > _LEAST_AGREEMENT * (wet + dry)]
    return np.asarray(faces[land.is_clear_of(faces)])


def parts_of(geometries: Geometries, dimensions: int) -> Geometries:
    """The simple lines or polygons in them. A collection may hold multipolygons."""
    parts = shapely.get_parts(shapely.get_parts(geometries))
    return np.asarray(
        parts[(shapely.get_dimensions(parts) == dimensions) & ~shapely.is_empty(parts)]
    )


def edges_of(lines: Geometries) -> tuple[Any, Any]:
    """Both ends of each straight stretch, and which line it is of."""
    points, line = shapely.get_coordinates(lines, return_index=True)
    first = np.flatnonzero(line[:-1] == line[1:])
    return np.stack([points[first], points[first + 1]], axis=1), line[first]


def _closed(remains: Any) -> Any:
    """Joins loose ends in pairs, the nearest first, as where both banks of a river leave."""
    pieces = parts_of(np.array([remains]), dimensions=1)
    lines = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(pieces)))
    ends = loose_ends(lines)
    if len(ends) > _MOST_LOOSE_ENDS:
        return None
    apart = np.linalg.norm(ends[:, None] - ends, axis=2)
    np.fill_diagonal(apart, np.inf)
    links = []
    for _ in range(len(ends) // 2):
        pair = list(divmod(apart.argmin(), len(ends)))
        apart[pair] = apart[:, pair] = np.inf
        links.append(shapely.linestrings(ends[pair]))
    return shapely.build_area(shapely.union_all([*lines, *links]))


def loose_ends(lines: Geometries) -> Points:
    unclosed = lines[~shapely.is_closed(lines)]
    return np.asarray(shapely.get_coordinates(shapely.get_point(unclosed[:, None], [0, -1])))


def _past_nearest_side(points: Points, box: Box) -> Points:
    side = np.abs(np.tile(points, 2) - box).argmin(axis=1)
    beyond = np.add(box, [-_STEP, -_STEP, _STEP, _STEP])
    moved = points.copy()
    moved[np.arange(len(points)), side % 2] = beyond[side]
    return moved
