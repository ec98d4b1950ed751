"""Marks the few objects that may be close enough to a match not to walk to it.

A sweep then looks for close features only for those, which halves its work.
"""

from nearwise_server.index.distance import bound_cells, lower_bound
from nearwise_server.index.object_tree import ObjectPart
from nearwise_server.kernel.bits import has_bit, set_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import local_floats, local_ints
from nearwise_server.search.state import Walk
from nearwise_server.spatial.forest import (
    FANOUT,
    cell_of,
    child_count,
    height,
    pack_node,
    unpack_node,
)
from nearwise_server.spatial.geometry import Bounds, bounds_at
from nearwise_server.spatial.network import CLOSE


@helper
def mark_neighbours(walk: Walk, part: ObjectPart, place: Bounds) -> None:
    tree, nodes, bounds = part.tree, local_ints(), local_floats()
    nodes[0], top = pack_node(height(tree.size), 0), 1
    while top and walk.visits_left > 0:
        top, walk.visits_left = top - 1, walk.visits_left - 1
        level, index = unpack_node(nodes[top])
        first, count = FANOUT * index, child_count(tree.size, level, index)
        if level == 1:
            for row in range(first, first + count):
                if lower_bound(place, bounds_at(tree.positions, row)) <= CLOSE:
                    set_bit(walk.neighbours, part.first + row)
            continue
        bound_cells(tree.boxes, cell_of(tree.size, level - 1, first), count, place, bounds)
        for lane in range(count):
            if bounds[lane] <= CLOSE:
                nodes[top] = pack_node(level - 1, first + lane)
                top += 1


@inline
def neighbour_lanes(walk: Walk, first_number: int, lanes: int) -> int:
    """Those of a leaf's lanes that may have a close feature."""
    if walk.visits_left <= 0:
        return lanes
    marked = 0
    for lane in range(FANOUT):
        marked |= has_bit(walk.neighbours, first_number + lane) << lane
    return lanes & marked
