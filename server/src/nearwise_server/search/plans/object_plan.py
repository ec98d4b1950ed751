"""The object-driven plan: best-first branch and bound over the object tree.

The queue holds nodes under a bound on their objects' sort keys, and objects under their exact
keys, so an object on top is final. An entry's item points into `notes`: the node, then for each
preference its bound or, for an object, the slot that explains it.
"""

import numpy as np

from nearwise_server.index.object_tree import first_by_id, node_bounds, part_index
from nearwise_server.kernel.bits import has_bit
from nearwise_server.kernel.compiler import helper, inline, spliced
from nearwise_server.model.query import Combine, Neighborhood
from nearwise_server.search.plans.leaf_probe import leaf_best, probe_leaf
from nearwise_server.search.plans.probe import TIE_MARGIN, probe
from nearwise_server.search.plans.scoring import combined, contribution, needed
from nearwise_server.search.plans.threshold import count_leader, is_unsent, is_viable, send
from nearwise_server.search.queue import NO_OBJECT, entry_at, pop, push
from nearwise_server.search.selection import INSIDE, OUTSIDE, has_any_row, overlap
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, height, node_count, pack_node, unpack_node
from nearwise_server.spatial.geometry import Bounds, inside_out

# As `split_level`: the children are the query's candidates.
_CANDIDATES = -1
# A deep stream scores the nodes of this level whole, and spares bounding their leaves.
_SWEEP_LEVEL = 2
_RANGE = int(Neighborhood.RANGE)


@helper
def start_objects(state: State) -> None:
    scratch = state.scratch
    state.feature_driven = False
    scratch.queue.size = scratch.leaders.size = 0
    state.leader_target = min(state.leader_target, state.remaining)
    for which in range(state.preference_count):
        wish, highest = state.wishes[which], -np.inf
        for root in range(wish.root_count):
            highest = max(highest, scratch.ceilings[wish.first_root + FANOUT * root])
        bound = 0.0 if wish.away else contribution(wish, highest)
        scratch.logs[which] = scratch.parent_logs[which] = bound
    if state.candidate_count >= 0:
        state.split_level, state.end_child = _CANDIDATES, state.candidate_count
        return
    for which in range(state.objects.part_count):
        size = state.objects.parts[which].tree.size
        if size and is_viable(state, combined(state, scratch.logs)):
            # A root has no box to judge by, and its first object serves only to name its part.
            note = _take_note(state, pack_node(height(size), 0))
            push(
                scratch.queue, state.objects, (np.inf, 0.0, state.objects.parts[which].first, note)
            )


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
    if not scratch.queue.size or not is_viable(state, scratch.queue.entries[0]):
        state.done = True
        return
    entry = entry_at(scratch.queue.entries, 0)
    pop(scratch.queue, objects)
    state.work += 60
    note = entry[3]
    level, index = unpack_node(int(scratch.notes[note]))
    if level == 0:
        at = send(state, entry)
        for which in range(state.preference_count):
            scratch.explanations[at + which] = int(scratch.notes[note + 1 + which])
        return
    for which in range(state.preference_count):
        scratch.parent_logs[which] = scratch.notes[note + 1 + which]
    sweeps = level <= _SWEEP_LEVEL and state.objects_scored > state.sweep_after
    state.split_part, state.split_level = part_index(objects, entry[2]), 0 if sweeps else level - 1
    children = FANOUT ** (level - state.split_level)
    size = objects.parts[state.split_part].tree.size
    state.next_child = children * index
    state.end_child = min(children * (index + 1), node_count(size, state.split_level))


@spliced
def _judge(state: State, which: int, level: int, index: int) -> None:
    """Queue a node or an object, unless it cannot hold a hit."""
    scratch, objects = state.scratch, state.objects
    part = objects.parts[which]
    state.work += 4
    lies = overlap(state.selection, objects, part, level, index)
    if lies == OUTSIDE or (level == 0 and has_bit(scratch.settled, part.first + index)):
        return
    if not has_any_row(state.selection, objects, which, level, index):
        state.work += FANOUT**level // 4
        return
    for wish in range(state.preference_count):
        scratch.logs[wish], scratch.distances[wish] = scratch.parent_logs[wish], 0.0
    # Probing a large node that the region cuts would read postings far outside the region.
    if level == 0 or (not state.exhaustive and (lies == INSIDE or level == 1)):
        number = part.first + index if level == 0 else NO_OBJECT
        if not survives(state, node_bounds(part.tree, level, index), number, False):
            return
    log_score = np.inf if level and state.exhaustive else combined(state, scratch.logs)
    if not is_viable(state, log_score):
        return
    distance = _total_distance(state, level, log_score)
    entry = log_score, distance, first_by_id(part, level, index), state.note_count
    if level == 0:
        if not is_unsent(state, entry):
            return
        count_leader(state, log_score)
        for wish in range(state.preference_count):
            scratch.logs[wish] = scratch.slots[wish]
    _take_note(state, pack_node(level, index))
    push(scratch.queue, objects, entry)


@helper
def survives(state: State, place: Bounds, number: int, rules_only: bool) -> bool:
    """Probe each wish in turn for `logs`, `distances` and `slots`, until one falls short."""
    scratch = state.scratch
    state.objects_scored += number != NO_OBJECT and not rules_only
    for turn in range(state.wish_count):
        which = scratch.order[turn]
        wish, floor = state.wishes[which], -np.inf
        if rules_only and not wish.is_rule:
            continue
        if not (wish.is_rule or state.exhaustive):
            floor = needed(state, scratch.logs, which)
        if number != NO_OBJECT and state.split_level == 0 and not rules_only:
            _share_probes(state, which)
        log_score, distance, slot = _best_case(state, wish, place, number, floor)
        value = contribution(wish, log_score)
        fatal = value == -np.inf and (wish.is_rule or state.combine != Combine.SUM)
        if state.stalled or fatal or value < floor:
            return False
        if not wish.is_rule:
            if number == NO_OBJECT and value > scratch.logs[which]:
                # The parent's bound is the tighter, and says nothing of distance.
                continue
            scratch.logs[which], scratch.slots[which] = value, slot
            scratch.distances[which] = distance if slot >= 0 and not wish.away else 0.0
    return True


@spliced
def _share_probes(state: State, which: int) -> None:
    """Once a second object of a leaf needs a wish, one descent serves all the rest."""
    wish, part = state.wishes[which], state.objects.parts[state.split_part]
    wish.probed += 1
    if wish.probed > 1 and not (wish.has_leaf or state.exhaustive) and height(part.tree.size) > 1:
        floor = -np.inf
        if not (wish.away or wish.is_rule or wish.neighborhood == Neighborhood.NEAREST):
            floor = needed(state, state.scratch.parent_logs, which)
        probe_leaf(state, wish, part, state.next_child, floor)
        wish.has_leaf = not state.stalled


@spliced
def _best_case(
    state: State, wish: Wish, place: Bounds, number: int, floor: float
) -> tuple[float, float, int]:
    """log s, distance and slot. For a box, s is the best case for an object in it."""
    rule, nearest = (wish.neighborhood, wish.radius), wish.neighborhood == Neighborhood.NEAREST
    if number == NO_OBJECT and wish.away:
        # A feature bounds s from below by its effect on the box's farthest point, unless it might
        # be excluded for some object there.
        if wish.exclude_same_id:
            return -np.inf, 0.0, -1
        place = inside_out(place)
    elif number == NO_OBJECT and nearest:
        # No object's nearest match is farther than one match is from the box's farthest point.
        reach = np.inf
        if not wish.exclude_same_id:
            reach = -probe(state, wish, rule, inside_out(place), number, -np.inf)[0]
        rule, nearest = (_RANGE, reach), False
    if number != NO_OBJECT and wish.has_leaf:
        value, tie, slot, distance = leaf_best(state, wish, state.next_child % FANOUT)
    else:
        floor = -np.inf if wish.away or nearest else floor
        value, tie, slot, distance = probe(state, wish, rule, place, number, floor)
    if slot < 0:
        return -np.inf, 0.0, -1
    return -tie if nearest else value, distance, slot


@inline
def _total_distance(state: State, level: int, log_score: float) -> float:
    """For a node: the least total of any object under it that ties with its bound."""
    scratch, total = state.scratch, 0.0
    for which in range(state.preference_count):
        distance, value = scratch.distances[which], scratch.logs[which]
        if level and distance:
            # It holds only if an object that does worse on this preference cannot tie.
            scratch.logs[which] = value - TIE_MARGIN
            if combined(state, scratch.logs) == log_score:
                distance = 0.0
            scratch.logs[which] = value
        total += distance
    return total


@inline
def _take_note(state: State, node: int) -> int:
    scratch, note = state.scratch, state.note_count
    scratch.notes[note] = node
    for which in range(state.preference_count):
        scratch.notes[note + 1 + which] = scratch.logs[which]
    state.note_count += 1 + state.preference_count
    return note
