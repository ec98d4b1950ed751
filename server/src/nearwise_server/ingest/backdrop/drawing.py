"""From an extract to a backdrop whose size follows the map, not the extract."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nearwise_server.ingest.backdrop.layers import COAST, PEDESTRIAN, ROADS, WATER, Layer
from nearwise_server.ingest.backdrop.mending import (
    Land,
    edges_of,
    loose_ends,
    parts_of,
    sea,
    whole_areas,
)
from nearwise_server.ingest.backdrop.reading import Geometries, Shapes, Surroundings, read_shapes
from nearwise_server.ingest.osm.elements import run_starts
from nearwise_server.model.extras import geo_library
from nearwise_server.model.maps import Backdrop, Box, Paths, Points, Scene

shapely = geo_library("shapely")

type Drawing = dict[Layer, Geometries]

# For the surroundings of the best hits, and as many again for the rest.
MAX_POINTS = 400_000
MAX_NAMES = 20_000
# In metres, as are the next four.
_LEAST_MARGIN = 1_500.0
_KERB = 10.0
_FINEST = 0.5
# A name follows its street to within this.
_NAME_SLACK = 5.0
_SHORTEST_NAMED = 50.0
# What is less than this many times the tolerance across is left out.
_SPECK = 4


def read_backdrop(path: Path, scene: Scene) -> Backdrop | None:
    """None if the extract has nothing to draw round the hits."""
    box = _square_round(scene.box)
    shapes = read_shapes(path, scene, box)
    known = _known_part(shapes, shapely.box(*box))
    if not known.area:
        return None
    box = known.bounds
    near, far = _split(_drawing(shapes, box), Surroundings(scene))
    near, far = _within_budget(near), _within_budget(far)
    layers = {
        layer.name: _paths(geometries, layer.is_area)
        for layer in shapes
        if len(geometries := np.concatenate([near[layer], far[layer]]))
    }
    return Backdrop(layers, box, *_street_names(shapes, scene, box)) if layers else None


def _square_round(box: Box) -> Box:
    """Enough to fill a wide screen or a tall one."""
    west, south, east, north = map(float, box)
    x, y, span = (west + east) / 2, (south + north) / 2, max(east - west, north - south)
    reach = max(0.9 * span, span / 2 + _LEAST_MARGIN)
    return x - reach, y - reach, x + reach, y + reach


def _known_part(shapes: dict[Layer, Shapes], wanted: Any) -> Any:
    """Rivers and rails may run on far past an extract's edge, so streets tell where that is.

    The sea has none. It goes on past them for a while, if no coast stops short there.
    """
    marks = np.concatenate([shapes[layer].geometries for layer in (*ROADS, PEDESTRIAN)])
    if not len(marks):
        marks = np.concatenate([own.geometries for own in shapes.values()])
    if not len(marks):
        return shapely.Polygon()
    west, south, east, north = shapely.total_bounds(marks)
    coasts = _lines(shapes[COAST].geometries)
    offshore = shapely.box(*_square_round((west, south, east, north))) & wanted
    if len(coasts) and not shapely.contains_xy(offshore, loose_ends(coasts)).any():
        return offshore
    return shapely.box(west - _KERB, south - _KERB, east + _KERB, north + _KERB) & wanted


def _drawing(shapes: dict[Layer, Shapes], box: Box) -> Drawing:
    """Simple lines and polygons, cut to the box."""
    land = Land(
        np.concatenate([shapes[each].geometries[~shapes[each].on_bridge] for each in ROADS])
    )
    drawing = {
        layer: whole_areas(own.geometries, land) if layer.is_area else _lines(own.geometries)
        for layer, own in shapes.items()
    }
    if len(drawing[COAST]):
        drawing[WATER] = np.concatenate([sea(drawing[COAST], box, land), drawing[WATER]])
    return {
        layer: parts_of(shapely.clip_by_rect(geometries, *box), 1 + layer.is_area)
        for layer, geometries in drawing.items()
    }


def _lines(geometries: Geometries) -> Geometries:
    """Ways that follow each other become one line, and keep their direction."""
    merged = shapely.line_merge(shapely.multilinestrings(_ways(geometries)[0]), directed=True)
    return parts_of(np.array([merged]), dimensions=1)


def _ways(geometries: Geometries) -> tuple[Geometries, Geometries]:
    """Their stretches, and whose each is. A roundabout or an island was read as an area."""
    is_ring = shapely.get_dimensions(geometries) == 2
    outlines = geometries.copy()
    outlines[is_ring] = shapely.boundary(geometries[is_ring])
    parts, owners = shapely.get_parts(outlines, return_index=True)
    is_line = shapely.get_dimensions(parts) == 1
    return parts[is_line], owners[is_line]


def _split(drawing: Drawing, surroundings: Surroundings) -> tuple[Drawing, Drawing]:
    near, far = {}, {}
    for layer, geometries in drawing.items():
        points, owners = shapely.get_coordinates(geometries, return_index=True)
        is_near = np.bincount(owners[surroundings.hold(points)], minlength=len(geometries)) > 0
        near[layer], far[layer] = geometries[is_near], geometries[~is_near]
    return near, far


def _within_budget(drawing: Drawing) -> Drawing:
    tolerance = _FINEST
    while True:
        drawing = {layer: _simplified(layer, each, tolerance) for layer, each in drawing.items()}
        if sum(shapely.get_num_coordinates(each).sum() for each in drawing.values()) <= MAX_POINTS:
            return drawing
        tolerance *= 2


def _simplified(layer: Layer, geometries: Geometries, tolerance: float) -> Geometries:
    if tolerance > layer.coarsest:
        return geometries[:0]
    west, south, east, north = shapely.bounds(geometries).T
    # A line's short pieces hold it together, so they stay for longer.
    least = tolerance * (_SPECK if layer.is_area else 1)
    kept = geometries[np.hypot(east - west, north - south) >= least]
    return parts_of(shapely.simplify(kept, tolerance, preserve_topology=False), 1 + layer.is_area)


def _paths(geometries: Geometries, are_areas: bool) -> Paths:
    holes = np.zeros(len(geometries), bool)
    if are_areas:
        geometries, owners = shapely.get_rings(geometries, return_index=True)
        holes = ~run_starts(owners)
    return Paths(shapely.get_coordinates(geometries), shapely.get_num_points(geometries), holes)


def _street_names(shapes: dict[Layer, Shapes], scene: Scene, box: Box) -> tuple[Points, list[str]]:
    """The longest straight stretches, and first those round the best hits."""
    streets = [shapes[layer] for layer in (*ROADS, PEDESTRIAN)]
    lines, owners = _ways(np.concatenate([each.geometries for each in streets]))
    names = pa.concat_arrays([each.names for each in streets]).take(owners).dictionary_encode()
    codes = names.indices.to_numpy()
    named = np.flatnonzero(np.asarray(names.dictionary.to_numpy(zero_copy_only=False) != "")[codes])
    if not len(named):
        return np.empty((0, 4)), []
    named = named[np.argsort(codes[named], kind="stable")]
    used, groups = np.unique(codes[named], return_inverse=True)
    merged = shapely.line_merge(shapely.multilinestrings(lines[named], indices=groups))
    lines, group = shapely.get_parts(merged, return_index=True)
    edges, line = edges_of(shapely.simplify(lines, _NAME_SLACK, preserve_topology=False))
    lengths, middles = np.hypot(*(edges[:, 1] - edges[:, 0]).T), edges.mean(axis=1)
    fits = (lengths >= _SHORTEST_NAMED) & shapely.contains_xy(shapely.box(*box), middles)
    order = np.lexsort((-lengths, ~Surroundings(scene).hold(middles)))
    kept = order[fits[order]][:MAX_NAMES]
    return edges[kept].reshape(-1, 4), names.dictionary.take(used[group[line[kept]]]).to_pylist()
