"""Distance to lines and areas. Each shape is a tree over the edges of its outline."""

import math

import numpy as np

from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import (
    Bytes,
    Floats,
    Floats32,
    Ints32,
    Struct,
    local_floats,
    local_ints,
)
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
from nearwise_server.spatial.geometry import EARTH_RADIUS, Bounds, Point, chord, point_at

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
    return point_at(outlines.corners, 2 * shape) + point_at(outlines.corners, 2 * shape + 1)


@helper
def shape_chord(outlines: Outlines, shape: int, place: Bounds) -> float:
    """As `chord`: exact from a point, too short from a box, too long from one inside out."""
    centre = (place[0] + place[3]) / 2, (place[1] + place[4]) / 2, (place[2] + place[5]) / 2
    reach = _between(centre, place[:3])
    if reach == 0:
        return _between(centre, nearest_point(outlines, shape, centre))
    # Moving a point changes its distance to a shape by no more than the move.
    reach *= 1 + 1e-9
    if not outlines.planar:
        depth = _between(centre, (0.0, 0.0, 0.0))
        scale = EARTH_RADIUS / max(depth, 1.0)
        centre = centre[0] * scale, centre[1] * scale, centre[2] * scale
        reach += abs(EARTH_RADIUS - depth) + SAG
    from_centre = _between(centre, nearest_point(outlines, shape, centre))
    if place[0] > place[3] or place[1] > place[4] or place[2] > place[5]:
        return from_centre + reach
    return max(from_centre - reach, 0.0)


@helper
def nearest_point(outlines: Outlines, shape: int, point: Point) -> Point:
    """The point itself if an area holds it, else the nearest point of the outline."""
    place = point + point
    if chord(place, shape_bounds(outlines, shape)) == 0 and _winding(outlines, shape, point):
        return point
    start, size, first_cell = _tree_of(outlines, shape)
    nodes, keys, chords = local_ints(), local_floats(), local_floats()
    nodes[0], keys[0], top = pack_node(height(size), 0), 0.0, 1
    best, least = point, np.inf
    while top:
        top -= 1
        if keys[top] >= least:
            continue
        level, index = unpack_node(nodes[top])
        first, count, base = FANOUT * index, child_count(size, level, index), top
        if level == 1:
            for vertex in range(start + first, start + first + count):
                candidate = _nearest_on_edge(outlines, vertex, point)
                if _between(point, candidate) < least:
                    best, least = candidate, _between(point, candidate)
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
    east = (1.0, 0.0) if outlines.planar else (-point[1], point[0])
    plane = _along(east, point[0], point[1])
    nodes = local_ints()
    nodes[0], top, winding = pack_node(height(size), 0), 1, 0
    while top:
        top -= 1
        level, index = unpack_node(nodes[top])
        for child in range(FANOUT * index, FANOUT * index + child_count(size, level, index)):
            if level > 1:
                box = box_at(outlines.boxes, first_cell + cell_of(size, level - 1, child))
                x_low, x_high = (box[0], box[3]) if east[0] >= 0 else (box[3], box[0])
                y_low, y_high = (box[1], box[4]) if east[1] >= 0 else (box[4], box[1])
                if _along(east, x_low, y_low) <= plane <= _along(east, x_high, y_high):
                    nodes[top] = pack_node(level - 1, child)
                    top += 1
            elif outlines.joins[start + child] == RING:
                a = point_at(outlines.vertices, start + child)
                b = point_at(outlines.vertices, start + child + 1)
                side_a, side_b = _along(east, a[0], a[1]) - plane, _along(east, b[0], b[1]) - plane
                if (side_a > 0) != (side_b > 0):
                    crossing = _part_way(a, b, side_a / (side_a - side_b))
                    if _is_north(crossing, point, outlines.planar):
                        winding += 1 if side_a > 0 else -1
    return winding


@inline
def _is_north(crossing: Point, point: Point, planar: bool) -> bool:
    if planar:
        return crossing[1] > point[1]
    # Negative on the far side of the globe. Otherwise this compares tangents of latitude.
    outward = crossing[0] * point[0] + crossing[1] * point[1]
    return outward > 0 and crossing[2] * (point[0] ** 2 + point[1] ** 2) > point[2] * outward


@inline
def _tree_of(outlines: Outlines, shape: int) -> tuple[int, int, int]:
    forest = outlines.forest
    start = forest.starts[shape]
    return start, forest.starts[shape + 1] - start, FANOUT * forest.first_blocks[shape]


@inline
def _nearest_on_edge(outlines: Outlines, vertex: int, point: Point) -> Point:
    a = point_at(outlines.vertices, vertex)
    if outlines.joins[vertex] == NOTHING:
        return a
    b = point_at(outlines.vertices, vertex + 1)
    along = _dot(a, point, b)
    # The far end is the next vertex's to offer.
    return _part_way(a, b, along / _dot(a, b, b)) if 0 < along < _dot(a, b, b) else a


@inline
def _along(direction: tuple[float, float], x: float, y: float) -> float:
    return direction[0] * x + direction[1] * y


@inline
def _part_way(a: Point, b: Point, share: float) -> Point:
    return a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1]), a[2] + share * (b[2] - a[2])


@inline
def _dot(origin: Point, a: Point, b: Point) -> float:
    x, y, z = origin
    return (a[0] - x) * (b[0] - x) + (a[1] - y) * (b[1] - y) + (a[2] - z) * (b[2] - z)


@inline
def _between(a: Point, b: Point) -> float:
    return math.sqrt(_dot(a, b, b))
