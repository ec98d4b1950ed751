"""Dijkstra's algorithm, with buckets for a queue and with any number of labels at a junction.

A bucket is read in any order, so a label may be kept and then bettered. That only costs time.
"""

import numpy as np

from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.memory import prefetch
from nearwise_server.kernel.structs import as_int
from nearwise_server.search.plans.walking.labels import (
    NO_DOOR,
    Label,
    is_needless_at_junction,
    is_needless_on_edge,
    label_at,
    next_of,
    offset_of,
    prefetch_label,
    put_before,
    put_label,
)
from nearwise_server.search.spreads import BUCKETS, Spread
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.geometry import smaller
from nearwise_server.spatial.network import Network, junction_at, to_end

BUCKET_METRES = 16.0
_MOST_HEAD_START = 1e5
_LABEL_WORK = 16
# A step that has used up its slice before it gets here must still get somewhere.
_LEAST_WORK = 20_000


@inline
def work_limit_from_now(state: State) -> int:
    return max(state.work_limit, state.work + _LEAST_WORK)


@inline
def must_stop(state: State, spread: Spread, labels: int, work_limit: int) -> bool:
    """For want of time, or of room for so many labels. What has been done is kept."""
    if spread.count + labels > spread.capacity:
        spread.is_full = state.stalled = state.needs_labels = True
    elif state.work > work_limit:
        state.stalled = state.has_paused = True
    return state.stalled


@inline
def add_label(state: State, spread: Spread, label: Label) -> None:
    """The caller has made sure of room."""
    if label.length > spread.reach:
        return
    number = spread.free
    if number:
        spread.free = next_of(spread, number)
    else:
        number = spread.count
        spread.count += 1
    put_label(spread, number, label)
    bucket = _bucket_of(_due_at(state, spread, label))
    spread.buckets[bucket] = put_before(spread, number, spread.buckets[bucket])
    spread.waiting += 1


@helper
def spread_past(state: State, wish: Wish, spread: Spread, distance: float) -> None:
    """Until the frontier is farther, unless the search stalls. At the end it is infinite."""
    network, work_limit = state.ground.network, work_limit_from_now(state)
    while spread.waiting and spread.frontier <= distance:
        bucket = _bucket_of(spread.frontier)
        number = as_int(spread.buckets[bucket])
        if not number:
            spread.buckets[bucket], spread.aside = spread.aside, 0
            spread.frontier += BUCKET_METRES
            state.work += 1
            continue
        label, first, end = label_at(spread, number), 0, 2
        if label.door == NO_DOOR:
            first, end = network.link_starts[label.place], network.link_starts[label.place + 1]
        if must_stop(state, spread, end - first, work_limit):
            return
        spread.buckets[bucket] = following = next_of(spread, number)
        _prefetch(network, spread, following)
        state.work += _LABEL_WORK * spread.wanted
        if _due_at(state, spread, label) >= spread.frontier + BUCKET_METRES:
            spread.aside = put_before(spread, number, spread.aside)
            continue
        spread.waiting -= 1
        if not _keep(state, wish, spread, number, label):
            continue
        for link in range(first, end):
            if label.door == NO_DOOR:
                junction, length = as_int(network.link_targets[link]), network.link_lengths[link]
            else:
                edge = label.place - network.junction_count
                junction = junction_at(network, edge, link)
                length = to_end(network, edge, offset_of(state, wish, label), link)
            onward = Label(label.length + length, label.slot, junction, NO_DOOR)
            if not is_needless_at_junction(state, wish, spread, onward):
                add_label(state, spread, onward)
    if not spread.waiting:
        spread.frontier = np.inf


@inline
def _prefetch(network: Network, spread: Spread, number: int) -> None:
    """Neighbours in a bucket are far apart on the map, so each would wait for its memory."""
    if number:
        place = label_at(spread, number).place
        prefetch_label(spread, next_of(spread, number))
        prefetch(spread.heads, place)
        link = as_int(network.link_starts[min(place, network.junction_count)])
        prefetch(network.link_targets, link)
        prefetch(network.link_lengths, link)


@inline
def _keep(state: State, wish: Wish, spread: Spread, number: int, label: Label) -> bool:
    """Put a label in its place's list. Returns whether it is of use."""
    if label.door != NO_DOOR:
        is_needless, same = is_needless_on_edge(state, wish, spread, label), 0
    else:
        is_needless = is_needless_at_junction(state, wish, spread, label)
        same = 0 if is_needless else as_int(spread.heads[label.place])
        state.junctions_settled += not is_needless
    while same and label_at(spread, same).slot != label.slot:
        same = next_of(spread, same)
    if same:
        put_label(spread, same, label)
    if same or is_needless:
        spread.free = put_before(spread, number, spread.free)
    else:
        spread.heads[label.place] = put_before(spread, number, spread.heads[label.place])
    return not is_needless


@inline
def _due_at(state: State, spread: Spread, label: Label) -> float:
    if not spread.handicap:
        return label.length
    behind = spread.ceiling - state.scratch.tree.ceilings[label.slot]
    return float(label.length + smaller(spread.handicap * behind, _MOST_HEAD_START))


@inline
def _bucket_of(distance: float) -> int:
    return as_int(distance * (1 / BUCKET_METRES)) & (BUCKETS - 1)
