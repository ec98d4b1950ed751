"""The R-tree over one segment of objects, and the set of such trees that a search reads."""

import numpy as np
import pyarrow.compute as pc

from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.strings import Strings, compare_strings
from nearwise_server.kernel.structs import Bytes, Floats, Ints32, Struct, as_int
from nearwise_server.model.rows import Rows
from nearwise_server.spatial.forest import (
    box_at,
    cell_boxes,
    cell_minima,
    cell_of,
    item_boxes,
    single_tree,
)
from nearwise_server.spatial.geometry import Bounds, bounds_at, places_to_space


class ObjectTree(Struct):
    size: int
    positions: Floats
    # Boxes are doubles, so that objects at one spot tie with their node and need no visit.
    boxes: Floats
    # The same boxes in the users' own x and y, for `bbox`.
    map_boxes: Floats
    # For each cell, the object under it with the smallest id, which bounds ties.
    first_by_id: Ints32


class Anchors(Struct):
    """For each object of a newer segment: the first segment's nearest, and at least its distance.

    Nothing is much nearer to an object, or much farther, than to its anchor. So the first segment's
    proximities bound a new object from the moment that it is written.
    """

    rows: Ints32
    distances: Floats


NO_ANCHORS = Anchors(rows=np.empty(0, np.int32), distances=np.empty(0))


class ObjectPart(Struct):
    """A segment as of one revision. Objects are numbered on from one part to the next."""

    first: int
    tree: ObjectTree
    anchors: Anchors
    deleted: Bytes
    ids: Strings
    names: Strings
    x: Floats
    y: Floats


class ObjectSet(Struct):
    planar: bool
    # Deleted objects included.
    size: int
    part_count: int
    parts: list[ObjectPart]


def build_object_tree(rows: Rows) -> ObjectTree:
    """`rows` must be in R-tree order."""
    x, y = rows.table["x"].to_numpy(), rows.table["y"].to_numpy()
    positions, on_map = places_to_space(x, y, rows.planar), places_to_space(x, y, planar=True)
    tree = single_tree(len(rows))
    by_id = pc.sort_indices(rows.table["id"]).to_numpy()
    ranks = np.empty(len(rows))
    ranks[by_id] = np.arange(len(rows))
    least_ranks = np.minimum(cell_minima(tree, ranks), len(rows) - 1).astype(np.int64)
    return ObjectTree(
        size=len(rows),
        positions=positions.reshape(-1),
        boxes=cell_boxes(tree, item_boxes(positions, positions, np.float64)),
        map_boxes=cell_boxes(tree, item_boxes(on_map, on_map, np.float64)),
        first_by_id=by_id[least_ranks].astype(np.int32),
    )


@inline
def part_index(objects: ObjectSet, number: int) -> int:
    index = objects.part_count - 1
    while objects.parts[index].first > number:
        index -= 1
    return index


@inline
def part_of(objects: ObjectSet, number: int) -> ObjectPart:
    return objects.parts[part_index(objects, number)]


@inline
def live_lanes(part: ObjectPart, first_row: int) -> int:
    """A bit for each object of a full leaf that has not been deleted."""
    low, high = as_int(part.deleted[first_row >> 3]), as_int(part.deleted[(first_row >> 3) + 1])
    return ~(low | high << 8) & 0xFFFF


@inline
def object_bounds(objects: ObjectSet, number: int) -> Bounds:
    part = part_of(objects, number)
    return bounds_at(part.tree.positions, number - part.first)


@inline
def node_bounds(tree: ObjectTree, level: int, index: int) -> Bounds:
    if level == 0:
        return bounds_at(tree.positions, index)
    return box_at(tree.boxes, cell_of(tree.size, level, index))


@inline
def first_by_id(part: ObjectPart, level: int, index: int) -> int:
    if level == 0:
        return part.first + index
    return int(part.first + part.tree.first_by_id[cell_of(part.tree.size, level, index)])


@helper
def compare_ids(objects: ObjectSet, left: int, right: int) -> int:
    """Order two objects by id. A deleted object can share its id with its successor."""
    a, b = part_of(objects, left), part_of(objects, right)
    return compare_strings(a.ids, left - a.first, b.ids, right - b.first) or left - right
