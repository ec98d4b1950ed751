"""Where points and shapes join a network.

A *door* is a point from which a feature or object is left or reached: its own position, or one of
those along its outline. Its *connector* is the straight line from there to the nearest street.
"""

import math

import numpy as np

from nearwise_server.kernel.compiler import bulk_kernel, helper, inline
from nearwise_server.kernel.structs import Floats, Ints32, Struct, as_int, local_floats, local_ints
from nearwise_server.spatial.chords import arc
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
from nearwise_server.spatial.geometry import (
    Bounds,
    Point,
    between,
    dot,
    on_the_ground,
    part_way,
    point_at,
)
from nearwise_server.spatial.network import CLOSE, STEP, Network, in_steps, node_of
from nearwise_server.spatial.outlines import NOTHING, Outlines, shape_of

DOOR_SPACING = 20.0
# Streets that are equally near on paper differ by less than this once rounded.
_TIE = 1e-7


class Doors(Struct):
    """Those of a run of rows."""

    # Where each row's doors start. Without shapes it is empty, and each row has one.
    has_shapes: bool
    starts: Ints32
    edges: Ints32
    offsets: Floats
    connectors: Floats
    # With shapes: the vertex of the outline, plus the share of the way to the next.
    spots: Floats


def _new_doors(count: int, rows_with_shapes: int) -> Doors:
    return Doors(
        has_shapes=rows_with_shapes > 0,
        starts=np.zeros(rows_with_shapes and rows_with_shapes + 1, np.int32),
        edges=np.empty(count, np.int32),
        offsets=np.empty(count),
        connectors=np.empty(count),
        spots=np.empty(rows_with_shapes and count),
    )


NO_DOORS = _new_doors(0, 0)


@inline
def first_door(doors: Doors, row: int) -> int:
    return as_int(doors.starts[row]) if doors.has_shapes else row


@inline
def outline_point(outlines: Outlines, spot: float) -> Point:
    """On the outline's chords, and so a little under the ground."""
    vertex = as_int(spot)
    point = point_at(outlines.vertices, vertex)
    if spot == vertex:
        return point
    return part_way(point, point_at(outlines.vertices, vertex + 1), spot - vertex)


def most_doors(outlines: Outlines) -> int:
    """Of all the shapes."""
    vertices = outlines.vertices.reshape(-1, 3)
    lengths = np.linalg.norm(np.diff(vertices, axis=0), axis=1)[outlines.joins[:-1] != NOTHING]
    return len(vertices) + int((lengths * (1.001 / DOOR_SPACING)).astype(np.int64).sum())


def join(network: Network, positions: Floats, outlines: Outlines) -> Doors:
    """Rows in spatial order are the quickest."""
    size = len(positions) // 3
    if not outlines.shape_count:
        doors = _new_doors(size, 0)
        _find_doors(network, positions, size, outlines, doors)
        return doors
    doors = _new_doors(size + most_doors(outlines), size)
    _find_doors(network, positions, size, outlines, doors)
    names = "edges", "offsets", "connectors", "spots"
    return doors.set(**{name: getattr(doors, name)[: doors.starts[-1]].copy() for name in names})


@bulk_kernel
def _find_doors(
    network: Network, positions: Floats, size: int, outlines: Outlines, doors: Doors
) -> None:
    count = segment = as_int(0)
    for row in range(size):
        shape, first = shape_of(outlines, row), count
        start, end = 0, 1
        if shape >= 0:
            start, end = outlines.forest.starts[shape], outlines.forest.starts[shape + 1]
        for vertex in range(start, end):
            pieces = _pieces(outlines, vertex) if shape >= 0 else 1
            for piece in range(pieces):
                spot = vertex + piece / pieces
                door = outline_point(outlines, spot) if shape >= 0 else point_at(positions, row)
                segment = _nearest_segment(network, on_the_ground(door), segment)
                _put_door(network, segment, door, doors, count)
                if doors.has_shapes:
                    doors.spots[count] = spot
                count = _without_detours(doors, first, count + 1)
        if doors.has_shapes:
            doors.starts[row + 1] = count


@inline
def _pieces(outlines: Outlines, vertex: int) -> int:
    if outlines.joins[vertex] == NOTHING:
        return 1
    chord = between(point_at(outlines.vertices, vertex), point_at(outlines.vertices, vertex + 1))
    return max(math.ceil(arc(chord, False) / DOOR_SPACING), 1)


@inline
def _put_door(network: Network, segment: int, door: Point, doors: Doors, at: int) -> None:
    point, start = on_the_ground(door), node_of(network, segment, 0)
    joined = _nearest_on(network, segment, point)
    length = in_steps(arc(between(start, node_of(network, segment, 1)), False))
    along = in_steps(arc(between(start, joined), False)) - STEP
    edge = network.segment_edges[segment]
    offset = network.segment_offsets[segment] + (length if along > length - 3 * STEP else along)
    doors.edges[at], doors.offsets[at] = edge, min(offset, network.edge_lengths[edge])
    # Straight lines end on the chord, and must not come out longer than the walk.
    depth = between(door, point)
    doors.connectors[at] = in_steps(arc(between(point, joined), False) + depth * depth / CLOSE)
    doors.connectors[at] += 3 * STEP


@inline
def _without_detours(doors: Doors, first: int, end: int) -> int:
    """Drop a shape's last doors while a neighbour is always the better way in. Returns the end."""
    while end > first + 1 and doors.edges[end - 1] == doors.edges[end - 2]:
        last, before = end - 1, end - 2
        saved = doors.connectors[before] - doors.connectors[last]
        if abs(saved) < abs(doors.offsets[before] - doors.offsets[last]):
            break
        if saved > 0:
            doors.offsets[before], doors.spots[before] = doors.offsets[last], doors.spots[last]
            doors.connectors[before] = doors.connectors[last]
        end -= 1
    return end


@helper
def _nearest_segment(network: Network, point: Point, guess: int) -> int:
    place, size = Bounds(point, point), network.ground_count
    best, least = guess, between(point, _nearest_on(network, guess, point))
    nodes, keys, chords = local_ints(), local_floats(), local_floats()
    nodes[0], keys[0], top = pack_node(height(size), 0), 0.0, 1
    while top:
        top -= 1
        if keys[top] > least + _TIE:
            continue
        level, index = unpack_node(nodes[top])
        first, count, base = FANOUT * index, child_count(size, level, index), top
        if level == 1:
            for segment in range(first, first + count):
                if _is_out_of_reach(network, segment, point, least):
                    continue
                chord = between(point, _nearest_on(network, segment, point))
                if chord < least - _TIE or (
                    chord <= least + _TIE and _ids(network, segment) < _ids(network, best)
                ):
                    best, least = segment, chord
            continue
        block_chords(network.boxes, cell_of(size, level - 1, first), count, place, chords)
        for lane in range(count):
            if chords[lane] <= least + _TIE:
                child = pack_node(level - 1, first + lane)
                top = push_nearest_last(nodes, keys, base, top, child, chords[lane])
    return best


@inline
def _is_out_of_reach(network: Network, segment: int, point: Point, reach: float) -> bool:
    """A quick test with no root: (a + b)² is at most 2a² + 2b²."""
    start, end = node_of(network, segment, 0), node_of(network, segment, 1)
    middle = part_way(start, end, 0.5)
    return dot(middle, point, point) > 2 * (reach * reach + dot(middle, end, end)) + 1


@inline
def _nearest_on(network: Network, segment: int, point: Point) -> Point:
    """The segment is an arc of a great circle."""
    start, end = node_of(network, segment, 0), node_of(network, segment, 1)
    middle, centre = part_way(start, end, 0.5), Point(0.0, 0.0, 0.0)
    # The line from the globe's centre through the point's foot in the arc's plane cuts the chord.
    rise = max(dot(centre, middle, point) / dot(centre, middle, middle), 1e-9)
    along, whole = dot(middle, end, point), dot(middle, end, end) * rise
    if abs(along) >= whole:
        return end if along > 0 else start
    return on_the_ground(part_way(middle, end, along / whole))


@inline
def _ids(network: Network, segment: int) -> tuple[int, int]:
    one = network.node_ids[network.segment_nodes[2 * segment]]
    other = network.node_ids[network.segment_nodes[2 * segment + 1]]
    return min(one, other), max(one, other)
