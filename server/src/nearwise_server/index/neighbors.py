"""Nearest-neighbour search from a feature into the object trees."""

from nearwise_server.index.object_tree import ObjectSet, compare_ids, first_by_id, node_bounds
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import local_floats, local_ints
from nearwise_server.spatial.forest import (
    FANOUT,
    block_chords,
    cell_of,
    child_count,
    height,
    pack_node,
    push_nearest_last,
    unpack_node,
)
from nearwise_server.spatial.geometry import Bounds, arc, bounds_at, chord, inside_out
from nearwise_server.spatial.outlines import Outlines, shape_chord

# A distance and an object's number.
Neighbor = tuple[float, int]
# Given as `after`: find the nearest object, and of several the one with the smallest id.
FIRST = (-1.0, -1)
# Given as `after`: find any nearest object, and only if it is nearer than the limit.
ANY = (-2.0, -1)


@helper
def next_neighbor(
    objects: ObjectSet, outlines: Outlines, shape: int, place: Bounds, after: Neighbor, limit: float
) -> tuple[float, int, int]:
    """The object that follows `after` by distance and then id, if there is one within `limit`.

    Distances are from `shape`, which `place` encloses, or from `place` itself if `shape` is -1.
    Returns the distance, the object or -1, and the number of nodes visited. It keeps no state, so
    a walk in progress costs one queue entry.
    """
    nodes, keys, chords = local_ints(), local_floats(), local_floats()
    least, best, visits = limit, -1, 0
    breaks_ties = after[0] != ANY[0]
    for part_index in range(objects.part_count):
        part = objects.parts[part_index]
        tree = part.tree
        nodes[0], keys[0], top = pack_node(height(tree.size), 0), -1.0, 1
        if 0 <= after[1] - part.first < tree.size:
            # The last neighbour's leaf goes first: it nearly always rules out most of the tree.
            nodes[1], keys[1], top = pack_node(1, (after[1] - part.first) // FANOUT), -1.0, 2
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
                    chords[lane] = chord(place, bounds_at(tree.positions, first + lane))
            else:
                block_chords(tree.boxes, cell_of(tree.size, level - 1, first), count, place, chords)
            for lane in range(count):
                length = chords[lane]
                if length > least:
                    continue
                if shape >= 0:
                    box = node_bounds(tree, level - 1, first + lane)
                    length = max(length, shape_chord(outlines, shape, box))
                distance, number = arc(length, objects.planar), part.first + first + lane
                if distance > least or (distance == least and not breaks_ties):
                    continue
                if level > 1:
                    if distance < after[0]:
                        far = inside_out(node_bounds(tree, level - 1, first + lane))
                        if (
                            arc(feature_chord(outlines, shape, place, far), objects.planar)
                            < after[0]
                        ):
                            continue
                    child = pack_node(level - 1, first + lane)
                    top = push_nearest_last(nodes, keys, base, top, child, distance)
                elif _precedes(objects, after, (distance, number)) and (
                    best < 0 or _precedes(objects, (distance, number), (least, best))
                ):
                    least, best = distance, number
    return least, best, visits


@inline
def feature_chord(outlines: Outlines, shape: int, feature: Bounds, place: Bounds) -> float:
    """The chord from `place` to a feature, which `feature` encloses."""
    length = chord(place, feature)
    return max(length, shape_chord(outlines, shape, place)) if shape >= 0 else length


@inline
def _precedes(objects: ObjectSet, a: Neighbor, b: Neighbor) -> bool:
    return a[0] < b[0] or (a[0] == b[0] and compare_ids(objects, a[1], b[1]) < 0)
