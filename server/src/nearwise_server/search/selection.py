"""Which objects a query ranks: those that are live, in its region and pass its conditions."""

import numpy as np

from nearwise_server.index.collection import Collection
from nearwise_server.index.distance import box_distance, worst_case
from nearwise_server.index.object_tree import ObjectPart, ObjectSet, node_bounds, part_index
from nearwise_server.kernel.bits import has_bit
from nearwise_server.kernel.compiler import helper, inline, kernel
from nearwise_server.kernel.strings import to_strings
from nearwise_server.kernel.structs import Floats, Ints, Struct
from nearwise_server.model.limits import check_circle, checked_bbox
from nearwise_server.model.query import Query
from nearwise_server.search.conditions import Filter, could_pass, passes
from nearwise_server.search.filters.building import filters_of
from nearwise_server.search.filters.regions import NO_REGION, region_of
from nearwise_server.spatial.forest import SHIFT, box_at, cell_of
from nearwise_server.spatial.geometry import (
    Bounds,
    Point,
    bounds_at,
    places_to_space,
)
from nearwise_server.spatial.polygons import INSIDE as INSIDE
from nearwise_server.spatial.polygons import OUTSIDE as OUTSIDE
from nearwise_server.spatial.polygons import PARTLY_INSIDE, Polygons, polygon_overlap

_MOST_SAMPLES, _ENOUGH_SELECTED = 1024, 8
_GOLDEN = (5**0.5 - 1) / 2
_RUN = 256
# Under half of a slice's work.
_MOST_WORK_AT_ONCE = 100_000


class Selection(Struct):
    # One for each part, or none at all.
    has_filters: bool = False
    filters: list[Filter]
    has_bbox: bool = False
    west: float = 0.0
    south: float = 0.0
    east: float = 0.0
    north: float = 0.0
    # 0 where there is no circle.
    radius: float = 0.0
    centre: Floats
    # See `Region`.
    polygons: Polygons = NO_REGION.polygons
    first_turn: int = 0
    end_turn: int = 0
    # What conditions and polygons have cost since `take_work`, which varies too widely to guess.
    work: int = 0


EVERYTHING = Selection(filters=[], centre=np.zeros(3))


def select(query: Query, objects: Collection) -> Selection:
    if not (query.where or query.bbox or query.circle or query.within is not None):
        return EVERYTHING
    selection = Selection(
        has_filters=bool(query.where),
        filters=filters_of(query.where, objects, "where"),
        centre=EVERYTHING.centre,
    )
    if query.bbox:
        selection.set(has_bbox=True, **checked_bbox(query.bbox, objects.planar)._asdict())
    if query.within is not None:
        selection.set(**region_of(query.within, objects.planar)._asdict())
    if query.circle:
        check_circle(query.circle, objects.planar)
        x, y, radius = query.circle
        centre = places_to_space(np.array([x]), np.array([y]), objects.planar)
        selection.set(radius=radius, centre=centre.reshape(-1))
    return selection


def candidates(query: Query, objects: Collection) -> Ints:
    """The numbers of the objects that the query lists by id."""
    wanted = to_strings(query.ids or ())
    found = [part.find(wanted) for part in objects.parts]
    numbers = [
        rows[rows >= 0] + view.first
        for rows, view in zip(found, objects.objects.parts, strict=True)
    ]
    return np.unique(np.concatenate(numbers))


@inline
def take_work(selection: Selection) -> int:
    work = selection.work
    # Many threads share `EVERYTHING`, which is never written to.
    if work:
        selection.work = 0
    return work


@helper
def is_selected(selection: Selection, objects: ObjectSet, number: int) -> bool:
    which = part_index(objects, number)
    row = number - objects.parts[which].first
    return has_any_row(selection, objects, which, 0, row) and (
        overlap(selection, objects, objects.parts[which], 0, row) == INSIDE
    )


@inline
def selects_all(selection: Selection) -> bool:
    has_polygons = selection.first_turn < selection.end_turn
    return not (selection.has_filters or selection.has_bbox or selection.radius > 0 or has_polygons)


@inline
def has_any_row(
    selection: Selection, objects: ObjectSet, which: int, level: int, index: int
) -> bool:
    """Whether a live object under the node passes the conditions.

    True too for a large node that takes too long to tell, whose children are then asked in turn.
    """
    part, filtered = objects.parts[which], selection.has_filters
    most_work = selection.work + _MOST_WORK_AT_ONCE
    last = min((index + 1) << (SHIFT * level), part.tree.size)
    for start in range(index << (SHIFT * level), last, _RUN):
        end = min(start + _RUN, last)
        if filtered and level:
            if selection.work > most_work:
                return True
            selection.work += selection.filters[which].row_work * (end - start) // 16
            if not could_pass(selection.filters[which], start, end):
                continue
        for row in range(start, end):
            if (not filtered or passes(selection.filters[which], row)) and not has_bit(
                part.deleted, row
            ):
                return True
        if filtered and level:
            selection.work += selection.filters[which].row_work * (end - start)
    return False


@inline
def overlap(
    selection: Selection, objects: ObjectSet, part: ObjectPart, level: int, index: int
) -> int:
    """How a node lies to the region. Edges belong to the region."""
    result = INSIDE
    has_polygons = selection.first_turn < selection.end_turn
    if selection.has_bbox or has_polygons:
        if level == 0:
            point = Point(part.x[index], part.y[index], 0.0)
            box = Bounds(point, point)
        else:
            box = box_at(part.tree.map_boxes, cell_of(part.tree.size, level, index))
        if selection.has_bbox:
            result = _bbox_overlap(selection, box)
        if has_polygons and result != OUTSIDE:
            result = min(result, _polygons_overlap(selection, box))
    if selection.radius and result != OUTSIDE:
        box, centre = node_bounds(part.tree, level, index), bounds_at(selection.centre, 0)
        if box_distance(box, centre, objects.planar) > selection.radius:
            return OUTSIDE
        if box_distance(worst_case(box), centre, objects.planar) > selection.radius:
            return PARTLY_INSIDE
    return result


@inline
def _bbox_overlap(selection: Selection, box: Bounds) -> int:
    west, east, (low, high) = selection.west, selection.east, box
    if west <= east:
        meets, within = high.x >= west and low.x <= east, low.x >= west and high.x <= east
    else:
        meets, within = high.x >= west or low.x <= east, low.x >= west or high.x <= east
    if not meets or high.y < selection.south or low.y > selection.north:
        return OUTSIDE
    within = within and low.y >= selection.south and high.y <= selection.north
    return INSIDE if within else PARTLY_INSIDE


@helper
def _polygons_overlap(selection: Selection, box: Bounds) -> int:
    result = OUTSIDE
    for turn in range(selection.first_turn, selection.end_turn):
        lies, visited = polygon_overlap(selection.polygons, box, 360.0 * turn)
        result = max(result, lies)
        selection.work += visited
    return result


@kernel
def selected_share(selection: Selection, objects: ObjectSet) -> float:
    """An estimate, from a sample that is evenly spread over the map wherever it stops."""
    # Conditions are cheap to test, and a region that the sample misses is quick to rank whole.
    most = _MOST_SAMPLES if selection.has_filters else _MOST_SAMPLES // 8
    samples = selected = 0
    while samples < min(most, objects.size) and selected < _ENOUGH_SELECTED:
        samples += 1
        selected += is_selected(selection, objects, int(samples * _GOLDEN % 1 * objects.size))
        if selection.work > _MOST_WORK_AT_ONCE:
            break
    return selected / max(samples, 1)
