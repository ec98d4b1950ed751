"""Traces the route of each match that was walked to, backwards from the end of an outing."""

from typing import NamedTuple

import numpy as np

from nearwise_server.index.distance import reached_at
from nearwise_server.index.object_tree import object_bounds, part_index
from nearwise_server.index.pairing import PairedPart, paired_feature
from nearwise_server.kernel.compiler import helper, inline, kernel
from nearwise_server.kernel.gil import release_gil, retake_gil
from nearwise_server.kernel.structs import Floats, Ints32, Struct, as_int
from nearwise_server.search.plans.walking.outing import (
    ALONG,
    Join,
    join_of,
    length_to_door,
    length_to_junction,
    object_join,
    set_out,
    walk_so_far,
)
from nearwise_server.search.plans.walking.spreading import spread_past
from nearwise_server.search.results.filling import FEATURES_ROW, OBJECT_ROW
from nearwise_server.search.results.hits import Hits, Routes
from nearwise_server.search.state import State, Wish
from nearwise_server.search.walks import make_room_for_labels
from nearwise_server.spatial.geometry import Point, from_space, part_way
from nearwise_server.spatial.joining import Doors, first_door, outline_point
from nearwise_server.spatial.network import CLOSE, Network, junction_at, node_of, to_end
from nearwise_server.spatial.outlines import shape_of

_LIKELY_POINTS = 128


class _Routing(Struct):
    size: int
    objects: Ints32
    # By match and then by hit, as the routes are.
    features: Ints32
    next_route: int = 0
    starts: Ints32
    # Points past the capacity are only counted.
    count: int = 0
    capacity: int
    points: Floats


class _Arrival(NamedTuple):
    door: int
    approach: int


class Router:
    """Gives a run of hits its routes, a slice at a time."""

    def __init__(self, state: State, hits: Hits):
        self._state, self._hits = state, hits
        features = hits.places[FEATURES_ROW:].reshape(-1)
        self._routing = _Routing(
            size=len(hits),
            objects=hits.places[OBJECT_ROW],
            features=features,
            starts=np.zeros(len(features) + 1, np.int32),
            capacity=0,
            points=np.empty(0),
        )
        self._make_room(_LIKELY_POINTS * len(features))

    @property
    def memory_bytes(self) -> int:
        return self._routing.points.nbytes

    def advance(self, work: int) -> Hits | None:
        routing = self._routing
        if _trace_routes(self._state, routing, work):
            self._hits.routes = Routes(routing.starts, routing.points[: 2 * routing.count])
            return self._hits
        make_room_for_labels(self._state)
        if routing.count > routing.capacity:
            self._make_room(2 * routing.count)
        return None

    def _make_room(self, capacity: int) -> None:
        self._routing.set(capacity=capacity, points=np.resize(self._routing.points, 2 * capacity))


@kernel
def _trace_routes(state: State, routing: _Routing, work_limit: int) -> bool:
    """Returns whether all are done."""
    thread, total = release_gil(state.releases_gil), routing.size * state.match_count
    state.work, state.work_limit, state.stalled = 0, work_limit, False
    while routing.next_route < total and state.work < work_limit:
        route = routing.next_route
        wish = state.wishes[state.match_owners[route // routing.size]]
        routing.count = routing.starts[route]
        if wish.walks and routing.features[route] >= 0:
            paired, feature = paired_feature(wish.pairing, as_int(routing.features[route]))
            number = as_int(routing.objects[route % routing.size])
            _trace(state, routing, wish, number, paired, feature)
        if state.stalled or routing.count > routing.capacity:
            break
        state.work += 10 * (routing.count - routing.starts[route])
        routing.starts[route + 1] = routing.count
        routing.next_route += 1
    retake_gil(thread)
    return routing.next_route == total


@inline
def _trace(
    state: State, routing: _Routing, wish: Wish, number: int, paired: PairedPart, feature: int
) -> None:
    index, doors, first = paired.part.index, wish.walk.doors[paired.number], routing.count
    place = object_bounds(state.objects, number).low
    end, straight = reached_at(index, feature, place)
    if straight <= CLOSE:
        _put(routing, place)
        _put(routing, end)
        return
    # From a feature that is a point, one outing serves all the hits in a row that have it.
    is_shape = shape_of(index.outlines, feature) >= 0
    start, row = object_join(state, number), feature
    if not is_shape:
        part = part_index(state.objects, number)
        start = join_of(doors, first_door(doors, feature))
        doors, row = state.ground.doors[part], number - state.objects.parts[part].first
    set_out(state, start)
    while True:
        distance = walk_so_far(state, doors, row, straight)
        if distance < state.scratch.outing.frontier:
            break
        spread_past(state, wish, state.scratch.outing, 1.1 * distance)
        if state.stalled:
            return
    door, approach = _arrival(state, start, doors, row, distance)
    _put(routing, outline_point(index.outlines, doors.spots[door]) if is_shape else place)
    _trace_streets(state, routing, start, join_of(doors, door), approach)
    _go_to(routing, place if is_shape else end)
    if is_shape and routing.count <= routing.capacity:
        _reverse(routing.points, first, routing.count)


@inline
def _arrival(state: State, start: Join, doors: Doors, row: int, distance: float) -> _Arrival:
    door, approach = first_door(doors, row), 0
    while length_to_door(state, start, join_of(doors, door), approach) != distance:
        door, approach = (door + 1, 0) if approach == ALONG else (door, approach + 1)
    return _Arrival(door, approach)


@inline
def _trace_streets(state: State, routing: _Routing, start: Join, door: Join, approach: int) -> None:
    network, edge, offset = state.ground.network, door.edge, door.offset
    while approach != ALONG:
        _follow(network, routing, edge, offset, to_end(network, edge, 0.0, approach))
        edge, approach = _edge_before(state, start, junction_at(network, edge, approach))
        offset = to_end(network, edge, 0.0, approach & 1)
        approach = ALONG if approach >= ALONG else 1 - approach
    _follow(network, routing, edge, offset, start.offset)


@inline
def _edge_before(state: State, start: Join, junction: int) -> tuple[int, int]:
    """The edge by which the outing came, and its end here, plus ALONG if it set out there."""
    network, length = state.ground.network, length_to_junction(state, junction)
    for link in range(network.link_starts[junction], network.link_starts[junction + 1]):
        before = length_to_junction(state, as_int(network.link_targets[link]))
        if before + network.link_lengths[link] == length:
            edge = as_int(network.link_edges[link])
            return edge, as_int(junction_at(network, edge, 0) != junction)
    by_first_end = start.connector + start.offset == length
    is_first_end = by_first_end and junction_at(network, start.edge, 0) == junction
    return start.edge, ALONG + (not is_first_end)


@helper
def _follow(network: Network, routing: _Routing, edge: int, start: float, end: float) -> None:
    """From one offset of an edge to another."""
    first, last = network.edge_starts[edge], network.edge_starts[edge + 1] - 1
    for turn in range(last - first + 1):
        at = first + turn if start <= end else last - turn
        segment = as_int(network.edge_segments[at])
        low, high = network.segment_offsets[segment], network.edge_lengths[edge]
        if at < last:
            high = network.segment_offsets[network.edge_segments[at + 1]]
        if low <= max(start, end) and high >= min(start, end):
            for offset in (start, end):
                share = (min(max(offset, low), high) - low) / (high - low)
                nodes = node_of(network, segment, 0), node_of(network, segment, 1)
                _go_to(routing, part_way(nodes[0], nodes[1], share))


@helper
def _go_to(routing: _Routing, point: Point) -> None:
    """Unless the route is there already."""
    _put(routing, point)
    points, at = routing.points, 2 * routing.count
    if routing.count <= routing.capacity:
        routing.count -= points[at - 4] == points[at - 2] and points[at - 3] == points[at - 1]


@helper
def _put(routing: _Routing, point: Point) -> None:
    if routing.count < routing.capacity:
        at = 2 * routing.count
        routing.points[at], routing.points[at + 1] = from_space(point, False)
    routing.count += 1


@inline
def _reverse(points: Floats, start: int, end: int) -> None:
    for turn in range((end - start) // 2):
        for axis in range(2):
            one, other = 2 * (start + turn) + axis, 2 * (end - 1 - turn) + axis
            points[one], points[other] = points[other], points[one]
