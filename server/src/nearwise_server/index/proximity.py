"""A word's *proximity*: how far each object of one segment is from the nearest feature with it.

For `many` there are also proximities to the second nearest, the fourth, and so on.

Each is measured to one segment of features, and then only loosened, in place: a newer feature
lowers distances, and a deleted one takes away upper bounds. So it holds for older snapshots too.

A distance is kept as a *code*: the leading 15 bits of its float32, good to 0.8%, and then a bit
that says that the distance may be greater. While that bit is clear, the nearest feature is still
the one that was measured, which a proximity may also name.
"""

import numpy as np

from nearwise_server.index.distance import bound_cells, lower_bound
from nearwise_server.index.inverted_file import InvertedFile, feature_bounds
from nearwise_server.index.object_tree import ObjectTree
from nearwise_server.kernel.compiler import inline, kernel
from nearwise_server.kernel.lanes import Lanes, bits_of, either, load_shortened, spread
from nearwise_server.kernel.structs import (
    Bytes,
    Floats,
    Ints32,
    Shorts,
    Struct,
    as_int,
    local_floats,
    local_ints,
)
from nearwise_server.spatial.forest import (
    FANOUT,
    SHIFT,
    cell_minima,
    cell_of,
    child_count,
    height,
    node_count,
    pack_node,
    rounded_down,
    single_tree,
    unpack_node,
)
from nearwise_server.spatial.geometry import bounds_at

_DROPPED_BITS = 15
_DISTANCE_BITS, _OR_MORE = 0xFFFE, 1
_INFINITY = 0xFF00


class Proximity(Struct):
    # Each is a whole number of blocks of 16.
    of_objects: Shorts
    # For the cells of the object tree.
    least: Shorts
    greatest: Shorts
    # Each object's nearest feature, as its place among the word's postings, or -1.
    has_nearest: bool = False
    nearest: Ints32 = np.empty(0, np.int32)
    # How far that is, if on foot. Straight lines are quick to measure again.
    walked: Floats = np.empty(0)


@inline
def at_least(codes: Shorts, start: int) -> Lanes:
    return load_shortened(codes, start, _DISTANCE_BITS)


@inline
def all_at_most(codes: Shorts, start: int) -> Lanes:
    """As `at_most`, or a little more."""
    is_loose = load_shortened(codes, start, _OR_MORE) > 0.0
    return either(is_loose, spread(np.inf), at_least(codes, start) * (1 + 2.0**-7) + 1e-29)


@inline
def is_loosened(code: int) -> bool:
    return bool(code & _OR_MORE)


@inline
def loosened_lanes(codes: Shorts, start: int) -> int:
    return bits_of(load_shortened(codes, start, _OR_MORE) > 0.0)


@inline
def at_most(code: int) -> float:
    return np.inf if is_loosened(code) else _measured_at_most(code)


@inline
def _measured_at_most(code: int) -> float:
    above = min((as_int(code) | _OR_MORE) + 1, _INFINITY)
    return float(np.float64(np.uint32(above << _DROPPED_BITS).view(np.float32)))


@inline
def _code_below(distance: float) -> int:
    # Shrunk by more than the rounding to single precision can add.
    single = np.float32(min(distance * (1 - 2e-7), 1e38) if distance > 1e-30 else 0.0)
    return as_int(single.view(np.uint32)) >> _DROPPED_BITS & _DISTANCE_BITS


def code_count(size: int) -> int:
    return FANOUT * node_count(size, 1) + 2 * cell_of(size, height(size), 0)


def encoded(distances: Floats) -> Shorts:
    """The three arrays of a `Proximity`, end to end."""
    tree, singles = single_tree(len(distances)), rounded_down(distances, np.float32)
    padding = np.full(-len(singles) % FANOUT, np.inf, np.float32)
    greatest = np.abs(cell_minima(tree, -singles))
    values = np.concatenate([singles, padding, cell_minima(tree, singles), greatest])
    return (values.view(np.uint32) >> _DROPPED_BITS & _DISTANCE_BITS).astype(np.uint16)


def view_proximity(codes: Shorts, size: int) -> Proximity:
    of_objects, cells = np.split(codes, [FANOUT * node_count(size, 1)])
    least, greatest = np.split(cells, 2)
    return Proximity(of_objects=of_objects, least=least, greatest=greatest)


def nearest_bytes(size: int, on_foot: bool) -> int:
    return (12 if on_foot else 4) * size


def packed_nearest(nearest: Ints32, walked: Floats) -> Bytes:
    return np.concatenate([walked.view(np.uint8), nearest.view(np.uint8)])


def with_nearest(proximity: Proximity, packed: Bytes, size: int) -> Proximity:
    walked, nearest = np.split(packed, [len(packed) - nearest_bytes(size, on_foot=False)])
    return proximity.copy().set(
        has_nearest=True, nearest=nearest.view(np.int32), walked=walked.view(np.float64)
    )


def names_every_nearest(proximity: Proximity) -> bool:
    return proximity.has_nearest and not (proximity.greatest & _OR_MORE).any()


@kernel
def loosen(
    proximity: Proximity,
    tree: ObjectTree,
    index: InvertedFile,
    features: Ints32,
    are_deleted: bool,
    most_visits: int,
) -> int:
    """Allow for features that are new, or deleted. Returns how many it got through.

    It keeps the GIL, so that two threads cannot undo each other's changes.
    """
    nodes, bounds, visits = local_ints(), local_floats(), 0
    for done in range(len(features)):
        if visits > most_visits:
            return done
        place = feature_bounds(index, features[done])
        nodes[0], top = pack_node(height(tree.size), 0), 1
        while top:
            top, visits = top - 1, visits + 1
            level, node = unpack_node(nodes[top])
            first, count = FANOUT * node, child_count(tree.size, level, node)
            if level == 1:
                for row in range(first, first + count):
                    distance = lower_bound(place, bounds_at(tree.positions, row))
                    if distance <= _measured_at_most(proximity.of_objects[row]):
                        _loosen_object(proximity, tree.size, row, distance, are_deleted)
                if not are_deleted:
                    _lower_greatest(proximity, tree.size, node)
                continue
            cell = cell_of(tree.size, level - 1, first)
            bound_cells(tree.boxes, cell, count, place, bounds)
            for lane in range(count):
                if bounds[lane] <= _measured_at_most(proximity.greatest[cell + lane]):
                    nodes[top] = pack_node(level - 1, first + lane)
                    top += 1
    return len(features)


@inline
def _loosen_object(
    proximity: Proximity, size: int, row: int, distance: float, is_deleted: bool
) -> None:
    code = as_int(proximity.of_objects[row]) & _DISTANCE_BITS
    if not is_deleted:
        code = min(code, _code_below(distance))
    proximity.of_objects[row] = code | _OR_MORE
    for level in range(1, height(size)):
        cell = cell_of(size, level, row >> (SHIFT * level))
        proximity.least[cell] = min(proximity.least[cell], code)
        # Also for a new feature, since a later deletion can no longer tell whom it served.
        proximity.greatest[cell] |= _OR_MORE


@inline
def _lower_greatest(proximity: Proximity, size: int, leaf: int) -> None:
    """So that later features skip the nodes that a nearer one has reached."""
    codes, start, node = proximity.of_objects, FANOUT * leaf, leaf
    for level in range(1, height(size)):
        cell, highest = cell_of(size, level, node), 0
        for at in range(start, start + child_count(size, level, node)):
            highest = max(highest, as_int(codes[at]))
        held = proximity.greatest[cell]
        if not is_loosened(held) or highest | _OR_MORE == held:
            break
        proximity.greatest[cell] = highest | _OR_MORE
        codes, start, node = proximity.greatest, cell - node % FANOUT, node >> SHIFT
