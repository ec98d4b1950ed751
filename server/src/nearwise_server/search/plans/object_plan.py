"""The object-driven plan: best-first branch and bound over the object tree.

The queue holds nodes under a bound on their objects' sort keys, and objects under their exact
keys, so an object on top is final. An entry's item points into `Notes`.
"""

import numpy as np

from nearwise_server.index.distance import worst_case
from nearwise_server.index.object_tree import first_by_id, node_bounds, part_index
from nearwise_server.kernel.bits import has_bit
from nearwise_server.kernel.compiler import helper, inline, spliced
from nearwise_server.model.query import Combine, Neighborhood
from nearwise_server.search.plans.leaf_probe import leaf_best, probe_leaf
from nearwise_server.search.plans.probe import TIE_MARGIN, Best, Rule, none_yet, probe, tally_best
from nearwise_server.search.plans.scoring import combined, contribution, needed
from nearwise_server.search.plans.threshold import count_leader, is_unsent, is_viable, send
from nearwise_server.search.queue import NO_OBJECT, Entry, first_entry, pop, push
from nearwise_server.search.selection import INSIDE, OUTSIDE, has_any_row, overlap
from nearwise_server.search.state import BY_OBJECTS, State, Wish
from nearwise_server.spatial.forest import (
    FANOUT,
    child_count,
    height,
    pack_node,
    unpack_node,
)
from nearwise_server.spatial.geometry import Bounds

# As `split_level`: the children are the query's candidates.
_CANDIDATES = -1
_RANGE = int(Neighborhood.RANGE)


@helper
def start_objects(state: State) -> None:
    scratch, tally = state.scratch, state.scratch.tally
    state.plan = BY_OBJECTS
    scratch.queue.size = scratch.leaders.size = 0
    state.leader_target = min(state.leader_target, state.remaining)
    for which in range(state.preference_count):
        wish, highest = state.wishes[which], -np.inf
        for root in range(wish.root_count):
            highest = max(highest, scratch.tree.ceilings[wish.first_root + FANOUT * root])
        bound = 0.0 if wish.away else contribution(wish, highest)
        tally.logs[which] = tally.parent_logs[which] = bound
    if state.candidate_count >= 0:
        state.split_level, state.end_child = _CANDIDATES, state.candidate_count
        return
    for which in range(state.objects.part_count):
        part = state.objects.parts[which]
        if part.tree.size and is_viable(state, combined(state, tally.logs)):
            # A root has no box to judge by, and its first object serves only to name its part.
            note = _take_note(state, height(part.tree.size), 0)
            push(scratch.queue, state.objects, Entry(np.inf, 0.0, part.first, note))


@spliced
def step_objects(state: State) -> None:
    scratch, objects = state.scratch, state.objects
    if state.next_child < state.end_child:
        which, level, index = state.split_part, state.split_level, state.next_child
        if level == _CANDIDATES:
            which = part_index(objects, state.candidates[index])
            level, index = 0, state.candidates[index] - objects.parts[which].first
        elif index % FANOUT == 0:
            for wish in range(state.wish_count):
                state.wishes[wish].probed, state.wishes[wish].has_leaf = 0, False
        _judge(state, which, level, index)
        state.next_child += not state.stalled
        return
    if not scratch.queue.size or not is_viable(state, first_entry(scratch.queue).log_score):
        state.done = True
        return
    entry, notes = first_entry(scratch.queue), scratch.notes
    pop(scratch.queue, objects)
    state.work += 60
    level, index = unpack_node(notes.nodes[entry.item])
    if level == 0:
        for which in range(state.preference_count):
            scratch.tally.slots[which] = notes.slots[entry.item + which]
        send(state, entry)
        return
    for which in range(state.preference_count):
        scratch.tally.parent_logs[which] = notes.logs[entry.item + which]
    state.split_part, state.split_level = part_index(objects, entry.object), level - 1
    size = objects.parts[state.split_part].tree.size
    state.next_child = FANOUT * index
    state.end_child = FANOUT * index + child_count(size, level, index)


@spliced
def _judge(state: State, which: int, level: int, index: int) -> None:
    """Queue a node or an object, unless it cannot hold a hit."""
    scratch, objects, tally = state.scratch, state.objects, state.scratch.tally
    part = objects.parts[which]
    state.work += 4
    lies = overlap(state.selection, objects, part, level, index)
    if lies == OUTSIDE or (level == 0 and has_bit(scratch.settled, part.first + index)):
        return
    if not has_any_row(state.selection, objects, which, level, index):
        state.work += FANOUT**level // 4
        return
    for wish in range(state.preference_count):
        tally.logs[wish], tally.distances[wish] = tally.parent_logs[wish], 0.0
    # Probing a large node that the region cuts would read postings far outside the region.
    if level == 0 or (not state.exhaustive and (lies == INSIDE or level == 1)):
        number = part.first + index if level == 0 else NO_OBJECT
        if not survives(state, node_bounds(part.tree, level, index), number, False):
            return
    log_score = np.inf if level and state.exhaustive else combined(state, tally.logs)
    if not is_viable(state, log_score):
        return
    distance = total_distance(state, level, log_score)
    entry = Entry(log_score, distance, first_by_id(part, level, index), scratch.notes.size)
    if level == 0:
        if not is_unsent(state, entry):
            return
        count_leader(state, log_score)
    _take_note(state, level, index)
    push(scratch.queue, objects, entry)


@helper
def survives(state: State, place: Bounds, number: int, rules_only: bool) -> bool:
    """Probe each wish in turn and fill in the tally, until one falls short."""
    tally = state.scratch.tally
    state.objects_scored += number != NO_OBJECT and not rules_only
    for turn in range(state.wish_count):
        which = state.scratch.order[turn]
        wish, floor, inherited = state.wishes[which], -np.inf, np.inf
        if rules_only and not wish.is_rule:
            continue
        if not (wish.is_rule or state.exhaustive):
            floor, inherited = needed(state, tally.logs, which), tally.logs[which]
        if number != NO_OBJECT and state.split_level == 0 and not rules_only:
            _share_probes(state, which)
        by_nearness = wish.neighborhood == Neighborhood.NEAREST and number != NO_OBJECT
        best = _best_case(state, wish, place, number, floor)
        value = tally_best(state, which, best, by_nearness)
        fatal = value == -np.inf and (wish.is_rule or state.combine != Combine.SUM)
        if state.stalled or fatal or value < floor:
            return False
        if number == NO_OBJECT and value > inherited:
            # The parent's bound is the tighter, and says nothing of distance.
            tally.logs[which], tally.distances[which] = inherited, 0.0
    return True


@spliced
def _share_probes(state: State, which: int) -> None:
    """Once a second object of a leaf needs a wish, one descent serves all the rest."""
    wish, part = state.wishes[which], state.objects.parts[state.split_part]
    wish.probed += 1
    if wish.probed > 1 and not (wish.has_leaf or state.exhaustive):
        floor, first_row = -np.inf, state.next_child & -FANOUT
        if not (wish.away or wish.is_rule or wish.neighborhood == Neighborhood.NEAREST):
            floor = needed(state, state.scratch.tally.parent_logs, which)
        lanes = (1 << (state.end_child - first_row)) - (1 << (state.next_child - first_row))
        probe_leaf(state, wish, part, first_row, lanes, floor)
        wish.has_leaf = not state.stalled


@spliced
def _best_case(state: State, wish: Wish, place: Bounds, number: int, floor: float) -> Best:
    """For a box: the best case for an object in it."""
    rule, nearest = Rule(wish.neighborhood, wish.radius), wish.neighborhood == Neighborhood.NEAREST
    if number == NO_OBJECT and wish.away:
        # A feature bounds s from below by its effect on the box's farthest point, unless it might
        # be excluded for some object there.
        if wish.exclude_same_id:
            return none_yet(-np.inf)
        place = worst_case(place)
    elif number == NO_OBJECT and nearest:
        # No object's nearest match is farther than one match is from the box's farthest point.
        reach = np.inf
        if not wish.exclude_same_id:
            reach = -probe(state, wish, rule, worst_case(place), number, -np.inf).value
        rule, nearest = Rule(_RANGE, reach), False
    if number != NO_OBJECT and wish.has_leaf:
        return leaf_best(state, wish, state.next_child % FANOUT)
    return probe(state, wish, rule, place, number, -np.inf if wish.away or nearest else floor)


@inline
def total_distance(state: State, level: int, log_score: float) -> float:
    """For a node: the least total of any object under it that ties with its bound."""
    tally, total = state.scratch.tally, 0.0
    for which in range(state.preference_count):
        distance, value = tally.distances[which], tally.logs[which]
        if level and distance:
            # It holds only if an object that does worse on this preference cannot tie.
            tally.logs[which] = value - TIE_MARGIN
            if combined(state, tally.logs) == log_score:
                distance = 0.0
            tally.logs[which] = value
        total += distance
    return total


@inline
def _take_note(state: State, level: int, index: int) -> int:
    notes, tally, note = state.scratch.notes, state.scratch.tally, state.scratch.notes.size
    notes.size += state.preference_count
    notes.nodes[note] = pack_node(level, index)
    for which in range(state.preference_count):
        if level:
            notes.logs[note + which] = tally.logs[which]
        else:
            notes.slots[note + which] = tally.slots[which]
    return note
