"""The object-driven plan: best-first branch and bound over the object tree.

The queue holds objects under their exact sort keys, so an object on top is final. It also holds
nodes, each under the best key that its remaining children could have. Those keys come from
proximities, so where these are tight little is probed but the hits themselves.
"""

import numpy as np

from nearwise_server.index.object_tree import ObjectPart, first_by_id, node_bounds, part_index
from nearwise_server.kernel.bits import has_bit, take_lowest_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.lanes import bits_of, either, spread
from nearwise_server.kernel.structs import as_int
from nearwise_server.search.matching.match_tree import highest_ceiling
from nearwise_server.search.plans.child_bounds import (
    Keys,
    best_key,
    bound_children,
    gather_ceilings,
    has_changed,
    is_anchored,
    is_covered,
    just_short_of,
    load_keys,
    reaching,
    store_keys,
    tighten_tally,
)
from nearwise_server.search.plans.judging import survives, total_distance
from nearwise_server.search.plans.looking_ahead import LEVEL_AHEAD, looked_ahead
from nearwise_server.search.plans.scoring import combined, contribution
from nearwise_server.search.plans.threshold import count_leader, is_unsent, is_viable, send
from nearwise_server.search.queue import NO_OBJECT, Entry, first_entry, pop, push
from nearwise_server.search.selection import INSIDE, OUTSIDE, has_any_row, overlap
from nearwise_server.search.state import BY_OBJECTS, State
from nearwise_server.spatial.forest import FANOUT, child_bits, height, pack_node, unpack_node
from nearwise_server.spatial.geometry import larger

# An entry's item is where its note starts. An object's note goes on with the slot and distance of
# each match. A node's has a bit for each remaining child, their keys, and its own tally.
_NODE, _MATCHES = 0, 1
_LANES, _KEYS, _TALLY = 1, 2, 2 + 2 * FANOUT
# A wish's proximities are too loose to go by once it has failed so many objects, and this share
# of those scored.
_FAILURES, _FAILURE_SHARE = 64, 8


@inline
def note_size(state: State) -> int:
    return _TALLY + 2 * state.match_count


@helper
def start_objects(state: State) -> None:
    scratch, tally = state.scratch, state.scratch.tally
    state.plan = BY_OBJECTS
    scratch.queue.size = scratch.leaders.size = scratch.hopefuls.size = 0
    state.leader_target = min(state.leader_target, state.remaining)
    for which in range(state.preference_count):
        wish = state.wishes[which]
        highest = highest_ceiling(scratch.tree, wish)
        is_near = not (wish.away or wish.number_sign)
        tally.parent_logs[which] = contribution(False, highest) if is_near else 0.0
    _inherit(state)
    gather_ceilings(state)
    for which in range(state.objects.part_count if state.candidate_count < 0 else 0):
        part = state.objects.parts[which]
        if part.tree.size:
            level, root = height(part.tree.size), as_int(0)
            log_scores, distances = _child_keys(state, which, level, root)
            # A root's first object only names its part, so its keys must stay clear of any tie.
            keys = Keys(log_scores, just_short_of(distances))
            _queue_node(state, part, level, root, part.first, keys)


@inline
def step_objects(state: State) -> None:
    if state.next_candidate < state.candidate_count:
        number = state.candidates[state.next_candidate]
        which = part_index(state.objects, number)
        level, index, others = 0, number - state.objects.parts[which].first, 0
    elif state.split_lanes:
        lane, others = take_lowest_bit(state.split_lanes)
        which, level, index = state.split_part, state.split_level, state.split_first + lane
    else:
        _take_first(state)
        return
    _judge(state, which, level, index)
    if not state.stalled:
        state.next_candidate += 1
        state.split_lanes = others


@inline
def _take_first(state: State) -> None:
    """Send the first entry if it is an object. Of a node, take the children that come first."""
    queue, notes, tally = state.scratch.queue, state.scratch.notes.values, state.scratch.tally
    if not queue.size or not is_viable(state, first_entry(queue).log_score):
        state.done = True
        return
    entry = first_entry(queue)
    pop(queue, state.objects)
    state.work += 40
    note, count = entry.item, state.preference_count
    level, index = unpack_node(as_int(notes[note + _NODE]))
    if level == 0:
        for match in range(state.match_count):
            at = note + _MATCHES + 2 * match
            tally.slots[match], tally.match_distances[match] = notes[at], notes[at + 1]
        send(state, entry)
        return
    rival = first_entry(queue) if queue.size else entry
    taken = reaching(load_keys(notes, note + _KEYS), rival.log_score, rival.distance)
    lanes = as_int(notes[note + _LANES])
    _queue_children(state, note, lanes & ~taken, entry.object)
    state.split_part, state.split_level = part_index(state.objects, entry.object), level - 1
    state.split_first, state.split_lanes = FANOUT * index, lanes & taken
    for which in range(count):
        tally.parent_logs[which] = notes[note + _TALLY + which]
    for which in range(state.wish_count):
        state.wishes[which].probed, state.wishes[which].has_leaf = 0, False


@inline
def _judge(state: State, which: int, level: int, index: int) -> None:
    """Queue a node or an object, unless it cannot hold a hit."""
    objects, part = state.objects, state.objects.parts[which]
    state.work += 4
    lies = overlap(state.selection, objects, part, level, index)
    if lies == OUTSIDE or (level == 0 and has_bit(state.scratch.settled, part.first + index)):
        return
    if not has_any_row(state.selection, objects, which, level, index):
        state.work += FANOUT**level // 4
        return
    _inherit(state)
    gather_ceilings(state)
    number, wishes = part.first + index, (1 << state.wish_count) - 1
    probed = doubted = wishes
    if level:
        number, doubted = NO_OBJECT, _doubted(state, which, level, index)
        # Probing would read postings far outside the region, or between scattered new objects.
        if state.exhaustive or (lies != INSIDE and level > 1) or _has_anchored(state, which):
            wishes = 0
        probed = doubted & wishes
    while True:
        if probed:
            tighten_tally(state, which, level, index)
            if not is_viable(state, _tallied(state)):
                return
            state.objects_scored += level == 0
            if not survives(state, node_bounds(part.tree, level, index), number, probed):
                return
        if level == 0:
            _queue_object(state, number, index)
            return
        keys = _child_keys(state, which, level, index)
        # Where proximities cannot tell the children apart, as on one spot, probes can.
        if probed == wishes or not _are_alike(keys, child_bits(part.tree.size, level, index)):
            break
        probed = wishes
    if level == LEVEL_AHEAD and lies == INSIDE and not (doubted or probed):
        keys = looked_ahead(state, which, index, _tallied(state), keys)
    _queue_node(state, part, level, index, first_by_id(part, level, index), keys)


@inline
def _inherit(state: State) -> None:
    tally = state.scratch.tally
    for which in range(state.preference_count):
        tally.logs[which], tally.distances[which] = tally.parent_logs[which], 0.0


@inline
def _tallied(state: State) -> float:
    """The bound on the score that the tally gives."""
    return np.inf if state.exhaustive else combined(state, state.scratch.tally.logs)


@inline
def _doubted(state: State, part: int, level: int, index: int) -> int:
    """A bit for each wish that is worth probing for the node."""
    bits, most_failures = 0, _FAILURES + state.objects_scored // _FAILURE_SHARE
    for which in range(state.wish_count):
        wish = state.wishes[which]
        is_loose = wish.objects_failed > most_failures
        if wish.away and part < wish.cover.parts:
            # Its proximities are loose only where features have changed.
            is_loose = level < LEVEL_AHEAD and has_changed(state, wish, part, level, index)
        bits |= (is_loose or not is_covered(wish)) << which
    return bits


@inline
def _has_anchored(state: State, part: int) -> bool:
    is_any = False
    for which in range(state.wish_count):
        is_any |= is_anchored(state.wishes[which], part)
    return is_any


@inline
def _child_keys(state: State, which: int, level: int, index: int) -> Keys:
    """Each is the tighter of the child's own and the node's."""
    log_score = _tallied(state)
    if state.exhaustive:
        return Keys(spread(log_score), spread(0.0))
    log_scores, distances = bound_children(state, which, level - 1, FANOUT * index, log_score)
    if_tied = larger(distances, total_distance(state, level, log_score))
    return Keys(log_scores, either(log_scores == log_score, if_tied, distances))


@inline
def _are_alike(keys: Keys, lanes: int) -> bool:
    log_score, distance = best_key(keys, lanes)
    alike = bits_of(keys.log_scores == log_score) & bits_of(keys.distances == distance)
    return log_score > -np.inf and alike & lanes == lanes


@inline
def _queue_object(state: State, number: int, row: int) -> None:
    notes, tally, note = state.scratch.notes, state.scratch.tally, state.scratch.notes.size
    log_score = combined(state, tally.logs)
    entry = Entry(log_score, total_distance(state, 0, log_score), number, note)
    if is_viable(state, log_score) and is_unsent(state, entry):
        count_leader(state, log_score)
        notes.size += _MATCHES + 2 * state.match_count
        notes.values[note + _NODE] = pack_node(0, row)
        for match in range(state.match_count):
            at = note + _MATCHES + 2 * match
            notes.values[at] = tally.slots[match]
            notes.values[at + 1] = tally.match_distances[match]
        push(state.scratch.queue, state.objects, entry)


@inline
def _queue_node(
    state: State, part: ObjectPart, level: int, index: int, first_object: int, keys: Keys
) -> None:
    notes, note = state.scratch.notes, state.scratch.notes.size
    notes.values[note + _NODE] = pack_node(level, index)
    store_keys(notes.values, note + _KEYS, keys)
    for which in range(state.preference_count):
        notes.values[note + _TALLY + which] = state.scratch.tally.logs[which]
    if _queue_children(state, note, child_bits(part.tree.size, level, index), first_object):
        notes.size += _TALLY + state.preference_count


@helper
def _queue_children(state: State, note: int, lanes: int, first_object: int) -> bool:
    """Queue a node under the best key of these children, unless none can hold a hit."""
    notes = state.scratch.notes.values
    log_score, distance = best_key(load_keys(notes, note + _KEYS), lanes)
    if not is_viable(state, log_score):
        return False
    notes[note + _LANES] = lanes
    push(state.scratch.queue, state.objects, Entry(log_score, distance, first_object, note))
    return True
