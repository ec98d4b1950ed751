"""Finds the feature that does most for one object, or bounds it for a box of objects."""

import numpy as np

from nearwise_server.index.inverted_file import feature_bounds
from nearwise_server.index.neighbors import feature_chord
from nearwise_server.index.object_tree import part_of
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.strings import compare_strings
from nearwise_server.kernel.structs import as_int, local_floats, local_ints
from nearwise_server.model.query import Neighborhood
from nearwise_server.search.matching.match_tree import (
    COUNT,
    FIRST,
    LEVEL,
    PART,
    about,
    children_of,
    count_expansion,
    feature_of,
)
from nearwise_server.search.plans.scoring import log_s
from nearwise_server.search.queue import NO_OBJECT
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, block_chords, push_nearest_last
from nearwise_server.spatial.geometry import Bounds, arc, bounds_at, chord
from nearwise_server.spatial.outlines import shape_of

# For a box, values this close to the best count as tied with it. Rounding in the combined score
# can hide smaller differences.
TIE_MARGIN = 1e-6

# A neighborhood and a radius, which need not be the wish's own.
Rule = tuple[int, float]
# Value (log s, or minus the distance under `nearest`), tie-breaker (smaller wins), slot and
# distance. For a box, the distance is the least of any feature tied with the best.
Best = tuple[float, float, int, float]


@helper
def probe(state: State, wish: Wish, rule: Rule, place: Bounds, number: int, floor: float) -> Best:
    """The best feature with a value of at least `floor`, for object `number` or for NO_OBJECT.

    The slot is -1 if there is none. The result means nothing if `state.stalled` was set.
    """
    scratch, planar, prunes = state.scratch, state.objects.planar, not state.exhaustive
    slots, keys, chords, reached = local_ints(), local_floats(), local_floats(), local_floats()
    best = floor, np.inf, -1, np.inf
    if wish.hint >= 0 and prunes:
        best = offer(state, wish, rule, place, number, wish.hint, best)
    for root in range(wish.root_count):
        slots[0], keys[0], top = wish.first_root + FANOUT * root, 0.0, 1
        paired = wish.pairing.parts[about(scratch, slots[0], PART)]
        index = paired.part.index
        while top:
            top -= 1
            slot, distance = slots[top], keys[top]
            value, tie = rank(wish, rule, scratch.ceilings[slot], distance)
            if prunes and not may_win(value, tie, number, best):
                best = _passed_over(value, distance, number, best)
                continue
            children = children_of(state, wish, slot)
            if children < 0:
                return best
            count, first, base = (
                about(scratch, children, COUNT),
                about(scratch, children, FIRST),
                top,
            )
            is_leaf = about(scratch, children, LEVEL) == 0
            state.work += count
            if not is_leaf:
                block_chords(index.boxes, first, count, place, chords)
            elif index.outlines.shape_count:
                for lane in range(count):
                    box = feature_bounds(index, as_int(index.postings.features[first + lane]))
                    chords[lane] = chord(place, box)
            else:
                for lane in range(count):
                    box = bounds_at(index.positions, as_int(index.postings.features[first + lane]))
                    chords[lane] = chord(place, box)
            # A chord is no longer than its arc, so this sifts cheaply and safely.
            for lane in range(count):
                reached[lane] = rank(wish, rule, scratch.ceilings[children + lane], chords[lane])[0]
            for lane in range(count):
                if reached[lane] == -np.inf or (prunes and reached[lane] < best[0] - TIE_MARGIN):
                    continue
                if is_leaf:
                    best = offer(state, wish, rule, place, number, children + lane, best)
                    continue
                distance = arc(chords[lane], planar)
                if state.uses_gaps and number == NO_OBJECT:
                    distance = max(distance, np.float64(paired.gaps.least[first + lane]))
                top = push_nearest_last(slots, keys, base, top, children + lane, distance)
    if best[2] >= 0:
        wish.hint = best[2]
    return best


@inline
def rank(wish: Wish, rule: Rule, ceiling: float, distance: float) -> tuple[float, float]:
    if rule[0] == Neighborhood.NEAREST:
        return -distance if ceiling > -np.inf else -np.inf, -ceiling
    return log_s(rule[0], rule[1], wish.offset, ceiling, distance), distance


@inline
def may_win(value: float, tie: float, number: int, best: Best) -> bool:
    # For an object, a full tie goes on to the features' ids. No branches, so that it vectorises.
    wins_tie = (tie < best[1]) | ((tie == best[1]) & (number != NO_OBJECT))
    return (value > best[0]) | ((value == best[0]) & (value > -np.inf) & wins_tie)


@inline
def _passed_over(value: float, distance: float, number: int, best: Best) -> Best:
    if number == NO_OBJECT and value >= best[0] - TIE_MARGIN and value > -np.inf:
        return best[0], best[1], best[2], min(best[3], distance)
    return best


@inline
def offer(
    state: State, wish: Wish, rule: Rule, place: Bounds, number: int, slot: int, best: Best
) -> Best:
    scratch = state.scratch
    distance = distance_to(state, wish, slot, place)
    if number != NO_OBJECT:
        count_expansion(state, wish, slot)
        state.nn_expansions += not wish.is_rule
    elif state.uses_gaps:
        paired, feature = feature_of(scratch, wish, slot)
        distance = max(distance, np.float64(paired.gaps.of_features[feature]))
    value, tie = rank(wish, rule, scratch.ceilings[slot], distance)
    if not may_win(value, tie, number, best):
        return _passed_over(value, distance, number, best)
    if number == NO_OBJECT:
        return (
            value,
            tie,
            slot,
            distance if value > best[0] + TIE_MARGIN else min(distance, best[3]),
        )
    if value == best[0] and tie == best[1] and not has_smaller_id(state, wish, slot, best[2]):
        return best
    if wish.exclude_same_id and shares_id(state, wish, slot, number):
        return best
    return value, tie, slot, distance


@inline
def distance_to(state: State, wish: Wish, slot: int, place: Bounds) -> float:
    paired, feature = feature_of(state.scratch, wish, slot)
    outlines = paired.part.index.outlines
    shape, box = shape_of(outlines, feature), feature_bounds(paired.part.index, feature)
    if shape >= 0:
        state.work += 200
    return arc(feature_chord(outlines, shape, box, place), state.objects.planar)


@helper
def has_smaller_id(state: State, wish: Wish, slot: int, other_slot: int) -> bool:
    if slot == other_slot:
        return False
    paired, feature = feature_of(state.scratch, wish, slot)
    other_paired, other = feature_of(state.scratch, wish, other_slot)
    return compare_strings(paired.part.ids, feature, other_paired.part.ids, other) < 0


@helper
def shares_id(state: State, wish: Wish, slot: int, number: int) -> bool:
    paired, feature = feature_of(state.scratch, wish, slot)
    part = part_of(state.objects, number)
    return compare_strings(paired.part.ids, feature, part.ids, number - part.first) == 0
