"""How far apart things are. Searches measure through these functions and no others.

A *lower bound* is quick, and never more than the distance to anything within the boxes. It holds
for any way of measuring that is no shorter than a straight line. A *distance* is what users see.
"""

from nearwise_server.index.inverted_file import InvertedFile, feature_bounds
from nearwise_server.kernel.compiler import inline
from nearwise_server.kernel.structs import Floats, Floats32, as_int
from nearwise_server.spatial.chords import SHORT_CHORD, arc, chord, inside_out, short_arc
from nearwise_server.spatial.forest import block_chords
from nearwise_server.spatial.geometry import Bounds, Point, between, bounds_at, point_at
from nearwise_server.spatial.outlines import Outlines, nearest_point, shape_chord, shape_of


@inline
def worst_case(box: Bounds) -> Bounds:
    """Given in place of a box, this measures from its farthest point and not from its nearest."""
    return inside_out(box)


@inline
def lower_bound(place: Bounds, box: Bounds) -> float:
    return chord(place, box)


@inline
def bound_cells(
    boxes: Floats | Floats32, first_cell: int, count: int, place: Bounds, bounds: Floats
) -> None:
    """A lower bound for each of a tree's sibling nodes."""
    block_chords(boxes, first_cell, count, place, bounds)


@inline
def bound_postings(
    index: InvertedFile, first: int, count: int, place: Bounds, bounds: Floats
) -> None:
    """A lower bound for the feature of each of a run of postings."""
    features, positions = index.postings.features, index.positions
    if index.outlines.shape_count:
        for lane in range(count):
            bounds[lane] = chord(place, feature_bounds(index, as_int(features[first + lane])))
    else:
        for lane in range(count):
            bounds[lane] = chord(place, bounds_at(positions, as_int(features[first + lane])))


@inline
def tightened(bound: float, planar: bool) -> float:
    """The least distance between the boxes that have this lower bound."""
    return arc(bound, planar)


@inline
def box_distance(place: Bounds, box: Bounds, planar: bool) -> float:
    return arc(chord(place, box), planar)


@inline
def outline_distance(outlines: Outlines, shape: int, around: Bounds, place: Bounds) -> float:
    """To a shape and the box `around` it, or to that box alone where `shape` is -1."""
    length = chord(place, around)
    if shape >= 0:
        length = max(length, shape_chord(outlines, shape, place))
    return arc(length, outlines.planar)


@inline
def feature_distance(index: InvertedFile, feature: int, place: Bounds) -> float:
    shape = shape_of(index.outlines, feature)
    return outline_distance(index.outlines, shape, feature_bounds(index, feature), place)


@inline
def is_plain(box: Bounds, feature: Point, planar: bool) -> bool:
    """Whether `plain_distance` gives a point's distance from everywhere in the box."""
    return planar | (chord(inside_out(box), Bounds(feature, feature)) < SHORT_CHORD)


@inline
def plain_distance(place: Point, feature: Point, planar: bool) -> float:
    """The same to the last bit as `feature_distance`, with no branch to stop vectorising."""
    return short_arc(chord(Bounds(place, place), Bounds(feature, feature)), planar)


@inline
def reached_at(index: InvertedFile, feature: int, place: Point) -> tuple[Point, float]:
    """The point of the feature that is nearest, and the same distance as `feature_distance`."""
    shape, point = shape_of(index.outlines, feature), point_at(index.positions, feature)
    length = chord(Bounds(place, place), feature_bounds(index, feature))
    if shape >= 0:
        point = nearest_point(index.outlines, shape, place)
        length = max(length, between(place, point))
    return point, arc(length, index.outlines.planar)
