"""An *outing* is a walk that spreads from one door. That of an object serves all of its wishes."""

from typing import NamedTuple

import numpy as np

from nearwise_server.index.object_tree import part_index
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import as_int
from nearwise_server.search.plans.walking.labels import NO_DOOR, Label, label_at
from nearwise_server.search.plans.walking.spreading import BUCKET_METRES, add_label
from nearwise_server.search.spreads import BUCKETS
from nearwise_server.search.state import State
from nearwise_server.spatial.geometry import larger, smaller
from nearwise_server.spatial.joining import Doors, first_door
from nearwise_server.spatial.network import junction_at, to_end

# An *approach* to a place on an edge is by either end, 0 or 1, or from elsewhere along it.
ALONG = 2


class Join(NamedTuple):
    edge: int
    offset: float
    connector: float


@inline
def join_of(doors: Doors, door: int) -> Join:
    return Join(as_int(doors.edges[door]), doors.offsets[door], doors.connectors[door])


@inline
def object_join(state: State, number: int) -> Join:
    part = part_index(state.objects, number)
    return join_of(state.ground.doors[part], number - state.objects.parts[part].first)


@inline
def start_of_outing(state: State) -> Join:
    return Join(state.scratch.start_edge, state.scratch.start_offset, state.scratch.start_connector)


@helper
def set_out(state: State, start: Join) -> None:
    """Unless the outing is already from there."""
    scratch, outing, network = state.scratch, state.scratch.outing, state.ground.network
    if start == start_of_outing(state):
        return
    for label in range(1, outing.count):
        outing.heads[label_at(outing, label).place] = 0
    buckets = outing.buckets
    for bucket in range(BUCKETS):
        buckets[bucket] = 0
    state.work += 50 + outing.count // 4
    scratch.start_edge, scratch.start_offset, scratch.start_connector = start
    outing.count, outing.free, outing.aside, outing.waiting = 1, 0, 0, 0
    outing.frontier = start.connector // BUCKET_METRES * BUCKET_METRES
    for end in range(2):
        length = start.connector + to_end(network, start.edge, start.offset, end)
        junction = junction_at(network, start.edge, end)
        add_label(state, outing, Label(length, as_int(0), junction, NO_DOOR))


@inline
def length_to_junction(state: State, junction: int) -> float:
    outing = state.scratch.outing
    number = as_int(outing.heads[junction])
    return label_at(outing, number).length if number else np.inf


@inline
def length_to_door(state: State, start: Join, door: Join, approach: int) -> float:
    """By one end of its edge, or ALONG it, as far as the outing knows."""
    network = state.ground.network
    if approach == ALONG:
        along = abs(start.offset - door.offset) if start.edge == door.edge else np.inf
        return start.connector + along + door.connector
    to_junction = length_to_junction(state, junction_at(network, door.edge, approach))
    return to_junction + to_end(network, door.edge, door.offset, approach) + door.connector


@helper
def walk_so_far(state: State, doors: Doors, row: int, straight: float) -> float:
    """The walk to a row if that is short of the frontier, and otherwise a lower bound."""
    islands, start = state.ground.network.edge_islands, start_of_outing(state)
    first, end, least = first_door(doors, row), first_door(doors, row + 1), np.inf
    unexplored = larger(state.scratch.outing.frontier, straight)
    for number in range(first, end):
        door = join_of(doors, number)
        if islands[door.edge] == islands[start.edge]:
            least = smaller(least, unexplored)
            for approach in range(ALONG + 1):
                least = smaller(least, length_to_door(state, start, door, approach))
    state.work += 4 * (end - first)
    return least
