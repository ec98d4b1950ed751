"""A sweep scores every selected object of one piece of the collection, leaf by leaf.

It has no queue and no threshold but `min_score`. What it finds is in no order: sweep.py sorts it.
"""

import numpy as np

from nearwise_server.index.object_tree import ObjectPart, live_lanes, part_index
from nearwise_server.kernel.bits import take_lowest_bit
from nearwise_server.kernel.compiler import inline
from nearwise_server.kernel.lanes import bits_of, either, load_lanes, mask_of, spread, store_lanes
from nearwise_server.kernel.structs import as_int, local_floats
from nearwise_server.model.query import Neighborhood
from nearwise_server.search.plans.child_bounds import bound_numbers
from nearwise_server.search.plans.leaf_probe import leaf_best, probe_leaf
from nearwise_server.search.plans.looking_up import look_up_leaf, named_lanes
from nearwise_server.search.plans.many import mean_of_top
from nearwise_server.search.plans.on_foot import best_in_field, close_rule, prefetch_labels
from nearwise_server.search.plans.probe import none_yet, probe, put_best, rule_of
from nearwise_server.search.plans.scoring import combined_lanes, contributions
from nearwise_server.search.plans.threshold import is_unsent, is_viable, record
from nearwise_server.search.plans.walking.neighbours import neighbour_lanes
from nearwise_server.search.queue import Entry
from nearwise_server.search.selection import OUTSIDE, is_selected, overlap, selects_all
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, SHIFT, height
from nearwise_server.spatial.geometry import bounds_at


@inline
def step_sweep(state: State) -> None:
    """Score what the piece has of one leaf."""
    if state.next_swept >= state.end_swept:
        state.done = True
        return
    objects, first = state.objects, _number_at(state, state.next_swept)
    part = objects.parts[part_index(objects, first)]
    first_row, lanes, end = (first - part.first) & -FANOUT, 0, state.next_swept
    state.work += FANOUT
    # A node that starts here is passed over whole if it lies outside the region.
    for level in range(height(part.tree.size) - 1 if state.candidate_count < 0 else 0, 0, -1):
        node = first_row >> (SHIFT * level)
        is_first = first_row == node << (SHIFT * level)
        if is_first and overlap(state.selection, objects, part, level, node) == OUTSIDE:
            state.next_swept = part.first + min((node + 1) << (SHIFT * level), part.tree.size)
            return
    end_number = part.first + min(first_row + FANOUT, part.tree.size)
    is_whole = state.candidate_count < 0 and end_number - first == FANOUT <= state.end_swept - end
    if is_whole and selects_all(state.selection):
        lanes, end = live_lanes(part, first_row), end + FANOUT
    while end < state.end_swept and _number_at(state, end) < end_number:
        number = _number_at(state, end)
        lanes |= is_selected(state.selection, objects, number) << (number - part.first - first_row)
        end += 1
    for which in range(state.wish_count if lanes else 0):
        wish = state.wishes[which]
        if wish.number_sign:
            logs = bound_numbers(wish, part_index(objects, first), as_int(0), first_row)
            store_lanes(state.scratch.leaf.values, wish.first_lane, logs)
            for lane in range(FANOUT):
                state.scratch.leaf.slots[wish.first_lane + lane] = -1
        else:
            _find_bests(state, wish, part_index(objects, first), first_row, lanes)
        if state.stalled:
            return
    if lanes:
        _score(state, part.first + first_row, lanes)
    state.next_swept = end


@inline
def _find_bests(state: State, wish: Wish, which: int, first_row: int, lanes: int) -> None:
    part, named = state.objects.parts[which], named_lanes(wish, which, first_row)
    if lanes & ~named:
        _search_for_bests(state, wish, part, first_row, lanes & ~named)
    if lanes & named:
        look_up_leaf(state, wish, which, first_row, lanes & named)


@inline
def _search_for_bests(
    state: State, wish: Wish, part: ObjectPart, first_row: int, lanes: int
) -> None:
    """As `probe_leaf`, but also for many and for walks, which go object by object."""
    scratch, rule, probed = state.scratch, rule_of(wish), lanes
    if wish.walks:
        rule, probed = close_rule(wish), neighbour_lanes(wish.walk, part.first + first_row, lanes)
        prefetch_labels(state, wish, part.first + first_row, lanes)
    if wish.many == 1 and probed:
        probe_leaf(state, wish, rule, part, first_row, probed, -np.inf)
    while lanes and (wish.walks or wish.many > 1) and not state.stalled:
        lane, lanes = take_lowest_bit(lanes)
        number, best, scratch.top_count = part.first + first_row + lane, none_yet(-np.inf), 0
        if probed >> lane & 1 and wish.many == 1:
            best = leaf_best(state, wish, lane)
        elif probed >> lane & 1:
            place = bounds_at(part.tree.positions, first_row + lane)
            best = probe(state, wish, rule, place, number, -np.inf)
        if wish.walks:
            best = best_in_field(state, wish, number, best)
        if wish.many > 1:
            best = mean_of_top(state, wish, best)
        put_best(scratch.leaf, wish.first_lane + lane, best)
        for other in range(0 if wish.is_rule else wish.many - 1):
            match = wish.first_other + other
            at = FANOUT * match + lane
            scratch.leaf_others.slots[at] = scratch.tally.slots[match]
            scratch.leaf_others.distances[at] = scratch.tally.match_distances[match]


@inline
def _number_at(state: State, place: int) -> int:
    return int(state.candidates[place]) if state.candidate_count >= 0 else place


@inline
def _score(state: State, first_number: int, lanes: int) -> None:
    """From the best that each wish has found for a leaf, whose values become contributions."""
    leaf, log_scores, distances = state.scratch.leaf, local_floats(), local_floats()
    totals, keeps_rules = spread(0.0), lanes
    for which in range(state.wish_count):
        wish = state.wishes[which]
        at, by_nearness = wish.first_lane, wish.neighborhood == Neighborhood.NEAREST
        logs = -load_lanes(leaf.ties, at) if by_nearness else load_lanes(leaf.values, at)
        store_lanes(leaf.values, at, contributions(wish.away, logs, lanes))
        if wish.is_rule:
            keeps_rules &= bits_of(load_lanes(leaf.values, at) > -np.inf)
        elif not (wish.away or wish.number_sign):
            own = load_lanes(leaf.distances, at)
            totals = totals + either(own < np.inf, own, 0.0)
    scores = either(mask_of(keeps_rules), combined_lanes(state, leaf.values, lanes), -np.inf)
    store_lanes(log_scores, 0, scores)
    # Objects that score 0 are in the order of their ids alone.
    store_lanes(distances, 0, either(scores > -np.inf, totals, 0.0))
    while lanes:
        lane, lanes = take_lowest_bit(lanes)
        entry = Entry(log_scores[lane], distances[lane], first_number + lane, 0)
        state.objects_scored += 1
        if state.total >= 0:
            state.total += is_viable(state, entry.log_score)
        elif (state.zeros or is_viable(state, entry.log_score)) and is_unsent(state, entry):
            _tally_matches(state, lane)
            record(state, entry)


@inline
def _tally_matches(state: State, lane: int) -> None:
    tally, leaf, others = state.scratch.tally, state.scratch.leaf, state.scratch.leaf_others
    for match in range(state.match_count):
        bests, at = (leaf if match < state.preference_count else others), FANOUT * match + lane
        tally.slots[match], tally.match_distances[match] = bests.slots[at], bests.distances[at]
