"""Takes from an extract the shapes that one map can use, and holds no others."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearwise_server.ingest.backdrop.layers import LAYERS, TAGS, Layer
from nearwise_server.ingest.blaming import blaming
from nearwise_server.ingest.options import ReadOptions
from nearwise_server.ingest.osm.elements import Batch, Block, Mask, Type
from nearwise_server.ingest.osm.files import Gathered, gathered
from nearwise_server.ingest.osm.gathering import Extract, gather
from nearwise_server.ingest.osm.outlines import shapes_of
from nearwise_server.ingest.osm.region_filter import RegionFilter, Sides
from nearwise_server.ingest.osm.selection import Sieve
from nearwise_server.ingest.region import Region
from nearwise_server.ingest.source import Progress
from nearwise_server.model.extras import geo_library
from nearwise_server.model.maps import Box, Mercator, Points, Scene
from nearwise_server.model.rows import Kind

shapely = geo_library("shapely")

# Of shapely's geometries.
type Geometries = NDArray[Any]
type Test = Callable[[Batch], Mask]

# A hit's surroundings are its square of this many metres, and the eight round it.
_SQUARE = 1_000.0
_NEIGHBOURS = np.array([x + 1j * y for x in (-1, 0, 1) for y in (-1, 0, 1)])


class Shapes(NamedTuple):
    """Of one layer, on the flat map."""

    geometries: Geometries
    # Empty where there is none.
    names: pa.Array
    on_bridge: Mask


class Surroundings:
    """Of the best hits."""

    def __init__(self, scene: Scene):
        self._squares = np.unique(_squares(scene.best)[:, None] + _NEIGHBOURS)

    def hold(self, points: Points) -> Mask:
        squares = _squares(points)
        return np.asarray(self._squares[np.searchsorted(self._squares[:-1], squares)] == squares)


def _squares(points: Points) -> NDArray[np.complex128]:
    return np.asarray(np.floor(points[:, 0] / _SQUARE) + 1j * np.floor(points[:, 1] / _SQUARE))


class _SurroundingsFilter(RegionFilter):
    """Passes the elements that have a node near one of the best hits."""

    def __init__(self, scene: Scene, region: Region, blocks: Sequence[Block]):
        self._plane, self._surroundings = scene.plane, Surroundings(scene)
        super().__init__(region, blocks, _quietly)

    def _beyond(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> Sides:
        near = self._surroundings.hold(self._plane.project(np.column_stack([x, y])))
        return (~near).view(np.uint8)


def read_shapes(path: Path, scene: Scene, box: Box) -> dict[Layer, Shapes]:
    """All that may touch the box."""
    options = ReadOptions(tag=TAGS)
    with blaming(str(path), options):
        if path.suffix.lower() == ".pbf":
            found = Gathered.of(_read_pbf(path, scene, box), is_export=False)
        else:
            found = gathered(path, Kind.OBJECTS, options, Progress())
        return _by_layer(found, scene.plane)


def _in_layers(layers: Sequence[Layer]) -> Test:
    sieve = Sieve([layer.selection for layer in layers])
    return lambda batch: (
        np.zeros(len(batch.table), bool) if batch.type is Type.NODE else sieve.passes(batch)
    )


def _read_pbf(path: Path, scene: Scene, box: Box) -> Extract:
    # Its kernels need numba, which XML should not wait for.
    from nearwise_server.ingest.osm.pbf import open_pbf

    width = max(box[2] - box[0], box[3] - box[1])
    throughout = [layer for layer in LAYERS if width <= layer.widest_map]
    in_any, in_wide = _in_layers(LAYERS), _in_layers(throughout)
    with path.open("rb") as file:
        blocks, refers_to_nodes = open_pbf(file)
        if not refers_to_nodes:
            return gather(blocks, in_any, _quietly)
        region = _region(scene.plane, box)
        in_box = RegionFilter(region, blocks, _quietly).may_touch
        is_near = in_box
        if len(throughout) < len(LAYERS):
            is_near = _SurroundingsFilter(scene, region, blocks).may_touch

        def is_wanted(batch: Batch) -> Mask:
            return (in_wide(batch) & in_box(batch)) | (in_any(batch) & is_near(batch))

        return gather(blocks, is_wanted, _quietly)


def _region(plane: Mercator, box: Box) -> Region:
    west, south, east, north = plane.degrees(np.reshape(box, (2, 2))).reshape(-1).tolist()
    if box[2] - box[0] >= 2 * np.pi * plane.radius:
        west, east = -180, 180
    return Region(west, south, east, north)


def _by_layer(found: Gathered, plane: Mercator) -> dict[Layer, Shapes]:
    elements, types, tags = found.elements, found.types, found.tags
    names = tags.column("name").combine_chunks().cast(pa.large_string()).fill_null("")
    on_bridge = tags.having("bridge", "no".__ne__)
    left = ~tags.having("tunnel", lambda value: value not in ("no", "building_passage"))
    left &= ~tags.having("location", "underground".__eq__) & ~elements["deleted"].to_numpy()
    is_way = types == Type.WAY
    is_multipolygon = (types == Type.RELATION) & tags.having("type", "multipolygon".__eq__)
    is_square = tags.having("area", "yes".__eq__)
    shapes = {}
    for layer in LAYERS:
        taken = np.zeros(tags.count, bool)
        taken[tags.owners[layer.selection.reasons(tags)]] = True
        taken &= left & ((is_way | is_multipolygon) if layer.is_area else (is_way & ~is_square))
        left &= ~taken
        wkb = shapes_of(elements, types, tags, found.members, taken)
        geometries = shapely.transform(shapely.from_wkb(wkb.to_numpy()), plane.project)
        # What is this wide crosses the seam, on the far side of the Earth.
        west, _, east, _ = shapely.bounds(geometries).T
        sound = east - west < np.pi * plane.radius
        rows = np.flatnonzero(taken)[sound]
        shapes[layer] = Shapes(geometries[sound], names.take(rows), on_bridge[rows])
    return shapes


def _quietly(*_: object) -> None:
    pass
