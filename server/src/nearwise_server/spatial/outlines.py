"""Distance to lines and areas. Each shape is a tree over the edges of its outline."""

import math

import numpy as np

from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.lanes import either
from nearwise_server.kernel.structs import (
    Bytes,
    Floats,
    Floats32,
    Ints32,
    Struct,
    local_floats,
    local_ints,
)
from nearwise_server.spatial.chords import chord
from nearwise_server.spatial.forest import (
    FANOUT,
    Forest,
    block_chords,
    box_at,
    cell_of,
    child_count,
    height,
    pack_node,
    push_nearest_last,
    unpack_node,
)
from nearwise_server.spatial.geometry import (
    EARTH_RADIUS,
    Bounds,
    Point,
    between,
    dot,
    larger,
    part_way,
    point_at,
    smaller,
)

# What joins a vertex to the next one.
NOTHING, LINE, RING = 0, 1, 2
# Geographic edges are cut so short that they run at most this many metres underground.
SAG = 1.0


class Outlines(Struct):
    planar: bool
    shape_count: int
    # For each feature, its shape or -1. Empty where there are no shapes.
    shapes: Ints32
    # For each shape: the low and the high corner of a box around all of it, inside included.
    corners: Floats
    forest: Forest
    boxes: Floats32
    vertices: Floats
    joins: Bytes


@inline
def shape_of(outlines: Outlines, feature: int) -> int:
    return int(outlines.shapes[feature]) if outlines.shape_count else -1


@inline
def shape_bounds(outlines: Outlines, shape: int) -> Bounds:
    return Bounds(point_at(outlines.corners, 2 * shape), point_at(outlines.corners, 2 * shape + 1))


@helper
def shape_chord(outlines: Outlines, shape: int, place: Bounds) -> float:
    """As `chord`: exact from a point, too short from a box, too long from one inside out."""
    low, high = place
    centre = Point((low.x + high.x) / 2, (low.y + high.y) / 2, (low.z + high.z) / 2)
    reach = between(centre, low)
    if reach == 0:
        return between(centre, nearest_point(outlines, shape, centre))
    # Moving a point changes its distance to a shape by no more than the move.
    reach *= 1 + 1e-9
    if not outlines.planar:
        depth = between(centre, Point(0.0, 0.0, 0.0))
        scale = EARTH_RADIUS / max(depth, 1.0)
        centre = Point(centre.x * scale, centre.y * scale, centre.z * scale)
        reach += abs(EARTH_RADIUS - depth) + SAG
    from_centre = between(centre, nearest_point(outlines, shape, centre))
    if low.x > high.x or low.y > high.y or low.z > high.z:
        return from_centre + reach
    return max(from_centre - reach, 0.0)


@helper
def nearest_point(outlines: Outlines, shape: int, point: Point) -> Point:
    """The point itself if an area holds it, else the nearest point of the outline."""
    place = Bounds(point, point)
    if chord(place, shape_bounds(outlines, shape)) == 0 and _winding(outlines, shape, point):
        return point
    start, size, first_cell = _tree_of(outlines, shape)
    nodes, keys, chords = local_ints(), local_floats(), local_floats()
    nodes[0], keys[0], top = pack_node(height(size), 0), 0.0, 1
    best, least_square, least = point, np.inf, np.inf
    while top:
        top -= 1
        if keys[top] >= least:
            continue
        level, index = unpack_node(nodes[top])
        first, count, base = FANOUT * index, child_count(size, level, index), top
        if level == 1:
            for vertex in range(start + first, start + first + count):
                candidate = _nearest_on_edge(outlines, vertex, point)
                square = dot(point, candidate, candidate)
                best = _either_point(square < least_square, candidate, best)
                least_square = smaller(square, least_square)
            least = math.sqrt(least_square)
            continue
        cell = first_cell + cell_of(size, level - 1, first)
        block_chords(outlines.boxes, cell, count, place, chords)
        for lane in range(count):
            if chords[lane] < least:
                child = pack_node(level - 1, first + lane)
                top = push_nearest_last(nodes, keys, base, top, child, chords[lane])
    return best


@helper
def _winding(outlines: Outlines, shape: int, point: Point) -> int:
    """How often rings wind round the point, from their crossings of a ray that runs north."""
    start, size, first_cell = _tree_of(outlines, shape)
    # The ray lies in an upright plane, which has `east` as its normal.
    east = Point(1.0, 0.0, 0.0) if outlines.planar else Point(-point.y, point.x, 0.0)
    plane = _along(east, point.x, point.y)
    nodes = local_ints()
    nodes[0], top, winding = pack_node(height(size), 0), 1, 0
    while top:
        top -= 1
        level, index = unpack_node(nodes[top])
        for child in range(FANOUT * index, FANOUT * index + child_count(size, level, index)):
            if level > 1:
                box = box_at(outlines.boxes, first_cell + cell_of(size, level - 1, child))
                x_low, x_high = (box.low.x, box.high.x) if east.x >= 0 else (box.high.x, box.low.x)
                y_low, y_high = (box.low.y, box.high.y) if east.y >= 0 else (box.high.y, box.low.y)
                if _along(east, x_low, y_low) <= plane <= _along(east, x_high, y_high):
                    nodes[top] = pack_node(level - 1, child)
                    top += 1
            elif outlines.joins[start + child] == RING:
                a = point_at(outlines.vertices, start + child)
                b = point_at(outlines.vertices, start + child + 1)
                side_a, side_b = _along(east, a.x, a.y) - plane, _along(east, b.x, b.y) - plane
                if (side_a > 0) != (side_b > 0):
                    crossing = part_way(a, b, side_a / (side_a - side_b))
                    if _is_north(crossing, point, outlines.planar):
                        winding += 1 if side_a > 0 else -1
    return winding


@inline
def _is_north(crossing: Point, point: Point, planar: bool) -> bool:
    if planar:
        return crossing.y > point.y
    # Negative on the far side of the globe. Otherwise this compares tangents of latitude.
    outward = crossing.x * point.x + crossing.y * point.y
    return outward > 0 and crossing.z * (point.x**2 + point.y**2) > point.z * outward


@inline
def _tree_of(outlines: Outlines, shape: int) -> tuple[int, int, int]:
    forest = outlines.forest
    start = forest.starts[shape]
    return start, forest.starts[shape + 1] - start, FANOUT * forest.first_blocks[shape]


@inline
def _nearest_on_edge(outlines: Outlines, vertex: int, point: Point) -> Point:
    a = point_at(outlines.vertices, vertex)
    b = point_at(outlines.vertices, vertex + (outlines.joins[vertex] != NOTHING))
    along, whole = dot(a, point, b), dot(a, b, b)
    # The far end is the next vertex's to offer. No branches, as they could not be predicted.
    return part_way(a, b, either((along > 0) & (along < whole), along / larger(whole, 1e-300), 0.0))


@inline
def _either_point(condition: bool, one: Point, other: Point) -> Point:
    x, y = either(condition, one.x, other.x), either(condition, one.y, other.y)
    return Point(x, y, either(condition, one.z, other.z))


@inline
def _along(direction: Point, x: float, y: float) -> float:
    return direction.x * x + direction.y * y
