"""Nearest-neighbour search from a feature into the object trees."""

from typing import NamedTuple

from nearwise_server.index.distance import (
    bound_cells,
    lower_bound,
    outline_distance,
    tightened,
    worst_case,
)
from nearwise_server.index.object_tree import ObjectSet, compare_ids, first_by_id, node_bounds
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import local_floats, local_ints
from nearwise_server.spatial.forest import (
    FANOUT,
    cell_of,
    child_count,
    height,
    pack_node,
    push_nearest_last,
    unpack_node,
)
from nearwise_server.spatial.geometry import Bounds, bounds_at
from nearwise_server.spatial.outlines import Outlines


class Neighbor(NamedTuple):
    distance: float
    # Its number, or -1 for none.
    object: int
    # The nodes that were visited to find it.
    visits: int = 0


# Given as `after`: find the nearest object, and of several the one with the smallest id.
FIRST = Neighbor(-1.0, -1)
# Given as `after`: find any nearest object, and only if it is nearer than the limit.
ANY = Neighbor(-2.0, -1)


@helper
def next_neighbor(
    objects: ObjectSet, outlines: Outlines, shape: int, place: Bounds, after: Neighbor, limit: float
) -> Neighbor:
    """The object that follows `after` by distance and then id, if there is one within `limit`.

    Distances are from `shape`, which `place` encloses, or from `place` itself if `shape` is -1.
    It keeps no state, so a walk in progress costs one queue entry.
    """
    nodes, keys, bounds = local_ints(), local_floats(), local_floats()
    least, best, visits = limit, -1, 0
    breaks_ties = after.distance != ANY.distance
    for part_index in range(objects.part_count):
        part = objects.parts[part_index]
        tree = part.tree
        nodes[0], keys[0], top = pack_node(height(tree.size), 0), -1.0, 1
        if 0 <= after.object - part.first < tree.size:
            # The last neighbour's leaf goes first: it nearly always rules out most of the tree.
            nodes[1], keys[1], top = pack_node(1, (after.object - part.first) // FANOUT), -1.0, 2
        while top:
            top -= 1
            if keys[top] > least or (keys[top] == least and not breaks_ties):
                continue
            level, index = unpack_node(nodes[top])
            ties = keys[top] == least and best >= 0
            if ties and compare_ids(objects, first_by_id(part, level, index), best) > 0:
                continue
            visits += 1
            first, count, base = FANOUT * index, child_count(tree.size, level, index), top
            if level == 1:
                for lane in range(count):
                    bounds[lane] = lower_bound(place, bounds_at(tree.positions, first + lane))
            else:
                bound_cells(tree.boxes, cell_of(tree.size, level - 1, first), count, place, bounds)
            for lane in range(count):
                if bounds[lane] > least:
                    continue
                distance = tightened(bounds[lane], objects.planar)
                if shape >= 0:
                    box = node_bounds(tree, level - 1, first + lane)
                    distance = outline_distance(outlines, shape, place, box)
                if distance > least or (distance == least and not breaks_ties):
                    continue
                if level > 1:
                    if distance < after.distance:
                        far = worst_case(node_bounds(tree, level - 1, first + lane))
                        if outline_distance(outlines, shape, place, far) < after.distance:
                            continue
                    child = pack_node(level - 1, first + lane)
                    top = push_nearest_last(nodes, keys, base, top, child, distance)
                    continue
                found = Neighbor(distance, part.first + first + lane, 0)
                if _precedes(objects, after, found) and (
                    best < 0 or _precedes(objects, found, Neighbor(least, best, 0))
                ):
                    least, best = found.distance, found.object
    return Neighbor(least, best, visits)


@inline
def _precedes(objects: ObjectSet, a: Neighbor, b: Neighbor) -> bool:
    if a.distance != b.distance:
        return a.distance < b.distance
    return compare_ids(objects, a.object, b.object) < 0
