"""Spatial orders, in which every run of 16, 256, 4,096 ... rows is compact on the map."""

import numpy as np
from rtree import index as rtree

from nearwise_server.kernel.compiler import bulk_kernel
from nearwise_server.kernel.structs import Floats, Ints
from nearwise_server.spatial.forest import FANOUT

_CURVE_BITS = 31
# Past a million entries rtree sorts in temporary files, and it cannot yield to other threads
# while its leaves are read, so large sets are loaded in pieces. A piece fills whole subtrees.
_PIECE = FANOUT**4
# The curve alone does for so few, which each small write has to order again.
_MOST_UNPACKED = FANOUT**2


def hilbert_order(x: Floats, y: Floats) -> Ints:
    return np.argsort(hilbert_positions(x, y))


def hilbert_positions(x: Floats, y: Floats) -> Ints:
    if len(x) == 0:
        return np.empty(0, np.int64)
    span = max(np.ptp(x), np.ptp(y), 1e-200)
    scale = ((1 << _CURVE_BITS) - 1) / span
    columns, rows = (((values - values.min()) * scale).astype(np.int64) for values in (x, y))
    return _curve_positions(columns, rows)


@bulk_kernel
def _curve_positions(columns: Ints, rows: Ints) -> Ints:
    for index in range(len(columns)):
        x, y, position = columns[index], rows[index], 0
        for bit in range(_CURVE_BITS - 1, -1, -1):
            right, upper = x >> bit & 1, y >> bit & 1
            position = position << 2 | (3 * right) ^ upper
            # The lower quadrants hold the curve transposed, and the lower right one mirrored.
            lower = upper - 1
            mirror = lower & -right
            swap = (x ^ y) & lower
            x, y = x ^ swap ^ mirror, y ^ swap ^ mirror
        columns[index] = position
    return columns


def rtree_order(x: Floats, y: Floats) -> Ints:
    """The order of the leaves of an R-tree that `rtree` packs, level by level."""
    if len(x) <= FANOUT:
        return np.arange(len(x))
    order = hilbert_order(x, y)
    points = np.column_stack([x, y])
    for start in range(0, len(order) if len(order) > _MOST_UNPACKED else 0, _PIECE):
        piece = order[start : start + _PIECE]
        piece[:] = piece[_pack(points[piece], points[piece])]
    return order


def _pack(low: Floats, high: Floats) -> Ints:
    if len(low) <= FANOUT:
        return np.arange(len(low))
    # Bulk loading fills a node to capacity times fill factor.
    properties = rtree.Property(
        leaf_capacity=FANOUT * 5 // 4,
        index_capacity=FANOUT * 5 // 4,
        fill_factor=0.8,
        near_minimum_overlap_factor=FANOUT // 2,
    )
    tree = rtree.Index((np.arange(len(low)), low, high), properties=properties)
    groups = [members for _, members, _ in tree.leaves()]  # type: ignore[no-untyped-call]
    full = np.array([members for members in groups if len(members) == FANOUT])
    # Only a level's last node may be short.
    rest = [member for members in groups if len(members) < FANOUT for member in members]
    parents = _pack(low[full].min(axis=1), high[full].max(axis=1))
    return np.concatenate([full[parents].reshape(-1), np.array(rest, np.int64)])
