"""The feature-driven plan, GS-NNA, for one Near preference.

One queue holds nodes of the keywords' trees and features under the best that they could give any
object, and *walks*: a feature with its next nearest object, under the exact sort key of that
pair. An object's first walk to reach the top is therefore its best, and is final.
"""

from nearwise_server.index.inverted_file import feature_bounds
from nearwise_server.index.neighbors import FIRST as FIRST_NEIGHBOR
from nearwise_server.index.neighbors import Neighbor, next_neighbor
from nearwise_server.index.object_tree import object_bounds
from nearwise_server.kernel.bits import has_bit, set_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import local_floats
from nearwise_server.model.query import Neighborhood
from nearwise_server.search.matching.match_tree import (
    CLOSED,
    FIRST,
    LEVEL,
    PART,
    SIZE,
    about,
    children_of,
    count_expansion,
    feature_of,
    has_smaller_id,
)
from nearwise_server.search.plans.judging import survives
from nearwise_server.search.plans.probe import shares_id
from nearwise_server.search.plans.scoring import combined, contribution, needed, wish_log_s
from nearwise_server.search.plans.threshold import count_leader, is_unsent, is_viable, send
from nearwise_server.search.queue import ARITY, NO_OBJECT, Entry, entry_at, first_entry, pop, push
from nearwise_server.search.selection import is_selected
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT
from nearwise_server.spatial.outlines import shape_of


@helper
def start_features(state: State) -> None:
    wish = state.wishes[0]
    for root in range(wish.root_count):
        slot = wish.first_root + FANOUT * root
        _queue(state, Entry(_score(state, wish, slot, 0.0), 0.0, NO_OBJECT, slot))


@inline
def step_features(state: State) -> None:
    queue, wish = state.scratch.queue, state.wishes[0]
    if not queue.size or not is_viable(state, first_entry(queue).log_score):
        state.done = True
        return
    entry = first_entry(queue)
    state.work += 20
    if entry.object != NO_OBJECT:
        _settle(state, wish, entry)
    elif about(state.scratch.tree, entry.item, LEVEL):
        _split(state, wish, entry)
    else:
        pop(queue, state.objects)
        count_expansion(state, wish, entry.item)
        _walk(state, wish, entry.item, FIRST_NEIGHBOR)


@inline
def _split(state: State, wish: Wish, entry: Entry) -> None:
    scratch, tree, slot = state.scratch, state.scratch.tree, entry.item
    was_closed = tree.links[slot] == CLOSED
    children = children_of(state, wish, slot)
    if children < 0:
        return
    pop(scratch.queue, state.objects)
    if was_closed and _score(state, wish, slot, entry.distance) < entry.log_score:
        # Opening lowered the ceiling. Most such nodes never come up again.
        _queue(
            state, Entry(_score(state, wish, slot, entry.distance), entry.distance, NO_OBJECT, slot)
        )
        return
    paired, first = (
        wish.pairing.parts[about(tree, slot, PART)],
        about(tree, children, FIRST),
    )
    count, is_leaf = about(tree, children, SIZE), about(tree, children, LEVEL) == 0
    gaps = local_floats()
    for lane in range(count):
        if not state.uses_gaps:
            gaps[lane] = 0.0
        elif is_leaf:
            gaps[lane] = paired.gaps.of_features[paired.part.index.postings.features[first + lane]]
        else:
            gaps[lane] = paired.gaps.least[first + lane]
    for lane in range(count):
        child = children + lane
        _queue(state, Entry(_score(state, wish, child, gaps[lane]), gaps[lane], NO_OBJECT, child))
    state.work += 8 * count


@inline
def _settle(state: State, wish: Wish, entry: Entry) -> None:
    """Send the top walk's object if this is its best walk, and take the walk a step on."""
    scratch, number, slot = state.scratch, entry.object, entry.item
    if wish.exclude_same_id and shares_id(state, wish, slot, number):
        pass
    elif not has_bit(scratch.settled, number):
        is_hit = is_unsent(state, entry) and is_selected(state.selection, state.objects, number)
        if is_hit and state.wish_count > 1:
            rules = (1 << state.wish_count) - (1 << state.preference_count)
            is_hit = survives(state, object_bounds(state.objects, number), number, rules)
            if state.stalled:
                return
        if is_hit:
            scratch.tally.slots[0] = _first_of_tied(state, wish, entry)
            scratch.tally.match_distances[0] = entry.distance
            send(state, entry)
            state.objects_scored += 1
        set_bit(scratch.settled, number)
    # Moving on after the last hit would be wasted work.
    if state.remaining:
        pop(scratch.queue, state.objects)
        _walk(state, wish, slot, Neighbor(entry.distance, number, 0))


@helper
def _first_of_tied(state: State, wish: Wish, top: Entry) -> int:
    """Of the walks that tie with the top one, the slot whose feature has the smallest id."""
    queue, best = state.scratch.queue, top.item
    # Equal entries hang together under the top of a heap, so they can be walked in place.
    at = 0
    while True:
        entry = entry_at(queue.entries, at) if at < queue.size else Entry(0.0, 0.0, NO_OBJECT, 0)
        is_tied = entry.log_score == top.log_score and entry.distance == top.distance
        if is_tied and entry.object == top.object:
            excluded = wish.exclude_same_id and shares_id(state, wish, entry.item, top.object)
            if not excluded and has_smaller_id(state, wish, entry.item, best):
                best = entry.item
            at = ARITY * at + 1
            continue
        while at and at % ARITY == 0:
            at = (at - 1) // ARITY
        if not at:
            return best
        at += 1


@helper
def _walk(state: State, wish: Wish, slot: int, after: Neighbor) -> None:
    scratch, objects = state.scratch, state.objects
    paired, feature = feature_of(scratch.tree, wish, slot)
    outlines = paired.part.index.outlines
    shape, place = shape_of(outlines, feature), feature_bounds(paired.part.index, feature)
    limit = _reach(state, wish, slot)
    distance, number, visits = next_neighbor(objects, outlines, shape, place, after, limit)
    work = 60 + visits * (32 if shape < 0 else 1000)
    state.work += work
    # The published algorithm expands features by the thousand, and that is not held against it.
    if state.uses_gaps or after.object != NO_OBJECT:
        state.feature_work_left -= work
    if number < 0:
        return
    state.nn_expansions += 1
    log_score = _score(state, wish, slot, distance)
    _queue(state, Entry(log_score, distance, number, slot))
    # An object scores at least this, but rules, a resume key or its id may yet turn it away.
    certain = state.wish_count == 1 and not (state.resumes or wish.exclude_same_id)
    is_new = state.leader_target > 0 and not has_bit(scratch.counted, number)
    if certain and is_new and is_selected(state.selection, objects, number):
        set_bit(scratch.counted, number)
        count_leader(state, log_score)


@inline
def _reach(state: State, wish: Wish, slot: int) -> float:
    """How far a feature can lift an object to the threshold."""
    if wish.neighborhood == Neighborhood.RANGE:
        return wish.radius
    ceiling, floor = (
        float(state.scratch.tree.ceilings[slot]),
        needed(state, state.scratch.tally.logs, 0),
    )
    return (wish.offset + wish.radius * (ceiling - floor + 1e-12 * abs(ceiling))) * (1 + 1e-9)


@inline
def _score(state: State, wish: Wish, slot: int, distance: float) -> float:
    logs = state.scratch.tally.logs
    logs[0] = contribution(wish.away, wish_log_s(wish, state.scratch.tree.ceilings[slot], distance))
    return combined(state, logs)


@inline
def _queue(state: State, entry: Entry) -> None:
    if is_viable(state, entry.log_score):
        push(state.scratch.queue, state.objects, entry)
