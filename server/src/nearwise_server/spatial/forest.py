"""Packed trees with no pointers, over runs of items that are already in spatial order.

Items are level 0. Node i of a level has nodes 16i to 16i + 15 of the level below as its children.
What is known of a node (its box, its least gap) lies in a *cell*, and the 16 cells of siblings
form a *block*. Roots and items have no cell. The object tree, each word's postings and each
shape's outline are such trees.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearwise_server.kernel.compiler import bulk_kernel, inline
from nearwise_server.kernel.structs import Floats, Floats32, Ints, Ints32, Struct
from nearwise_server.spatial.chords import chord
from nearwise_server.spatial.geometry import Bounds, Point

SHIFT = 4
FANOUT = 1 << SHIFT
_NO_ITEMS = np.empty(0, np.int32)


class Forest(Struct):
    tree_count: int
    # Tree t has items `starts[t]` to `starts[t + 1]`; `first_blocks` works likewise.
    starts: Ints
    first_blocks: Ints


@inline
def height(size: int) -> int:
    level = 1
    while size > 1 << (SHIFT * level):
        level += 1
    return level


@inline
def node_count(size: int, level: int) -> int:
    return (size + (1 << (SHIFT * level)) - 1) >> (SHIFT * level)


@inline
def child_count(size: int, level: int, index: int) -> int:
    return min(FANOUT, node_count(size, level - 1) - FANOUT * index)


@inline
def child_bits(size: int, level: int, index: int) -> int:
    return (1 << child_count(size, level, index)) - 1


@inline
def cell_of(size: int, level: int, index: int) -> int:
    """Where a node's cell lies, counted from its tree's first block."""
    blocks = 0
    for below in range(2, level + 1):
        blocks += node_count(size, below)
    return FANOUT * blocks + index


@inline
def pack_node(level: int, index: int) -> int:
    return index << 4 | level


@inline
def unpack_node(node: int) -> tuple[int, int]:
    return node & 15, node >> 4


@inline
def box_at(boxes: Floats | Floats32, cell: int) -> Bounds:
    return _lane_box(boxes, 6 * FANOUT * (cell >> SHIFT) + (cell & (FANOUT - 1)))


@inline
def block_chords(
    boxes: Floats | Floats32, first_cell: int, count: int, place: Bounds, chords: Floats
) -> None:
    for lane in range(count):
        chords[lane] = chord(place, _lane_box(boxes, 6 * first_cell + lane))


@inline
def _lane_box(boxes: Floats | Floats32, at: int) -> Bounds:
    # Each side of a block's 16 boxes lies together, so that they are measured as vectors.
    return Bounds(_lane_corner(boxes, at), _lane_corner(boxes, at + 3 * FANOUT))


@inline
def _lane_corner(boxes: Floats | Floats32, at: int) -> Point:
    x, y, z = boxes[at], boxes[at + FANOUT], boxes[at + 2 * FANOUT]
    return Point(np.float64(x), np.float64(y), np.float64(z))


@inline
def push_nearest_last(nodes: Ints, keys: Floats, base: int, top: int, node: int, key: float) -> int:
    """Add to a depth-first stack, keeping the part above `base` in falling order of key."""
    at = top
    while at > base and keys[at - 1] < key:
        nodes[at], keys[at] = nodes[at - 1], keys[at - 1]
        at -= 1
    nodes[at], keys[at] = node, key
    return top + 1


def plant(starts: Ints) -> Forest:
    first_blocks = np.zeros(len(starts), np.int64)
    forest = Forest(tree_count=len(starts) - 1, starts=starts, first_blocks=first_blocks)
    _number_blocks(forest)
    return forest


@lru_cache(1024)
def single_tree(size: int) -> Forest:
    return plant(np.array([0, size], np.int64))


def cell_minima(forest: Forest, values: NDArray[Any], items: Ints32 = _NO_ITEMS) -> NDArray[Any]:
    """For each cell and each column of `values`, the least value under it.

    `items` gives each item's row in `values`, where that is not simply its number.
    """
    table = values[:, None] if values.ndim == 1 else values
    minima = np.full((forest.first_blocks[-1], table.shape[1], FANOUT), np.inf, values.dtype)
    _fill_minima(forest, table.reshape(-1), table.shape[1], items, minima.reshape(-1))
    return minima.reshape(-1)


def item_boxes(low: Floats, high: Floats, dtype: type) -> NDArray[Any]:
    """Boxes in the form that `cell_boxes` takes, rounded outward."""
    return np.hstack([rounded_down(low, dtype), rounded_down(-high, dtype)])


def cell_boxes(forest: Forest, boxes: NDArray[Any], items: Ints32 = _NO_ITEMS) -> NDArray[Any]:
    cells = cell_minima(forest, boxes, items)
    cells.reshape(-1, 2, 3 * FANOUT)[:, 1] *= -1
    return cells


def rounded_down(values: Floats, dtype: type) -> NDArray[Any]:
    rounded: NDArray[Any] = values.astype(dtype)
    if dtype is not np.float64:
        np.nextafter(rounded, dtype(-np.inf), out=rounded, where=rounded > values)
    return rounded


@bulk_kernel
def _number_blocks(forest: Forest) -> None:
    for tree in range(forest.tree_count):
        size = forest.starts[tree + 1] - forest.starts[tree]
        blocks = cell_of(size, height(size), 0) // FANOUT
        forest.first_blocks[tree + 1] = forest.first_blocks[tree] + blocks


@bulk_kernel
def _fill_minima(
    forest: Forest, values: NDArray[Any], width: int, items: Ints32, minima: NDArray[Any]
) -> None:
    for tree in range(forest.tree_count):
        start = forest.starts[tree]
        size = forest.starts[tree + 1] - start
        first_cell = FANOUT * forest.first_blocks[tree]
        for level in range(1, height(size)):
            cells = first_cell + cell_of(size, level, 0)
            child_cells = first_cell + cell_of(size, level - 1, 0)
            for child in range(node_count(size, level - 1)):
                to = _first_column(cells + (child >> SHIFT), width)
                if level == 1:
                    row = items[start + child] if len(items) else start + child
                    source, at, stride = values, row * width, 1
                else:
                    source, at, stride = minima, _first_column(child_cells + child, width), FANOUT
                for column in range(width):
                    value = source[at + stride * column]
                    minima[to + FANOUT * column] = min(minima[to + FANOUT * column], value)


@inline
def _first_column(cell: int, width: int) -> int:
    return width * FANOUT * (cell >> SHIFT) + (cell & (FANOUT - 1))
