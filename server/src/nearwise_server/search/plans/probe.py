"""Finds the feature that does most for one object, or bounds it for a box of objects."""

from typing import NamedTuple

import numpy as np

from nearwise_server.index.distance import bound_cells, bound_postings, feature_distance, tightened
from nearwise_server.index.object_tree import part_of
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.lanes import either
from nearwise_server.kernel.strings import compare_strings
from nearwise_server.kernel.structs import local_floats, local_ints
from nearwise_server.model.query import Neighborhood
from nearwise_server.search.matching.match_tree import (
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
from nearwise_server.search.plans.scoring import contribution, log_s
from nearwise_server.search.plans.walking.outing import walk_so_far
from nearwise_server.search.queue import NO_OBJECT
from nearwise_server.search.scratch import Bests
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, push_nearest_last
from nearwise_server.spatial.geometry import Bounds
from nearwise_server.spatial.network import CLOSE
from nearwise_server.spatial.outlines import shape_of

# For a box, values this close to the best count as tied with it. Rounding in the combined score
# can hide smaller differences.
TIE_MARGIN = 1e-6


class Rule(NamedTuple):
    """How features are valued. It need not be the wish's own."""

    neighborhood: int
    radius: float
    # How many of the best to find.
    many: int
    # Features that are farther in a straight line do not count.
    reach: float
    # Whether distances are those that the outing knows of: see on_foot.py.
    on_foot: bool


class Merit(NamedTuple):
    # log s, or minus the distance under `nearest`.
    value: float
    # Between equal values, the smaller wins.
    tie: float


class Best(NamedTuple):
    """The feature with the most merit so far."""

    value: float
    tie: float
    # -1 for none.
    slot: int
    # For a box, the least of any feature that is tied with the best.
    distance: float


@inline
def rule_of(wish: Wish) -> Rule:
    return straight_rule(wish.neighborhood, wish.radius, wish.many)


@inline
def straight_rule(neighborhood: int, radius: float, many: int) -> Rule:
    return Rule(neighborhood, radius, many, np.inf, False)


@inline
def best_at(bests: Bests, at: int) -> Best:
    return Best(bests.values[at], bests.ties[at], bests.slots[at], bests.distances[at])


@inline
def put_best(bests: Bests, at: int, best: Best) -> None:
    bests.values[at], bests.ties[at], bests.slots[at], bests.distances[at] = best


@inline
def none_yet(floor: float) -> Best:
    return Best(floor, np.inf, -1, np.inf)


@helper
def probe(state: State, wish: Wish, rule: Rule, place: Bounds, number: int, floor: float) -> Best:
    """The best feature with a value of at least `floor`, for object `number` or for NO_OBJECT.

    For many, it gives the last of so many, if there are enough, and leaves all in the scratch's
    `top`. The result means nothing if `state.stalled` was set.
    """
    tree, planar, prunes = state.scratch.tree, state.objects.planar, not state.exhaustive
    slots, keys, bounds, reached = local_ints(), local_floats(), local_floats(), local_floats()
    best, state.scratch.top_count = none_yet(floor), 0
    if wish.hint >= 0 and prunes and rule.many == 1 and rule.reach == np.inf:
        best = offer(state, wish, rule, place, number, wish.hint, best)
    for root in range(wish.root_count):
        slots[0], keys[0], top = wish.first_root + FANOUT * root, 0.0, 1
        paired = wish.pairing.parts[about(tree, slots[0], PART)]
        while top:
            top -= 1
            slot, distance = slots[top], keys[top]
            merit = merit_of(wish, rule, tree.ceilings[slot], distance)
            if prunes and not may_win(merit, number, best):
                best = _passed_over(merit, distance, number, best)
                continue
            children = children_of(state, wish, slot)
            if children < 0:
                return best
            count, first, base = about(tree, children, SIZE), about(tree, children, FIRST), top
            is_leaf = about(tree, children, LEVEL) == 0
            state.work += count
            if is_leaf:
                bound_postings(paired.part.index, first, count, place, bounds)
            else:
                bound_cells(paired.part.index.boxes, first, count, place, bounds)
            for lane in range(count):
                ceiling = tree.ceilings[children + lane]
                reached[lane] = merit_of(wish, rule, ceiling, bounds[lane]).value
            for lane in range(count):
                if reached[lane] == -np.inf or (prunes and reached[lane] < best.value - TIE_MARGIN):
                    continue
                if is_leaf:
                    best = offer(state, wish, rule, place, number, children + lane, best)
                    if rule.many > 1 and best.slot == children + lane:
                        best = last_of_top(state, wish, rule, number, best)
                    continue
                distance = tightened(bounds[lane], planar)
                if state.uses_gaps and number == NO_OBJECT:
                    distance = max(distance, np.float64(paired.gaps.least[first + lane]))
                top = push_nearest_last(slots, keys, base, top, children + lane, distance)
    if best.slot >= 0:
        wish.hint = best.slot
    return best


@inline
def last_of_top(state: State, wish: Wish, rule: Rule, number: int, new: Best) -> Best:
    """Give a feature its place among the best. Returns what the next one must beat."""
    top, rank = state.scratch.top, state.scratch.top_count
    state.scratch.top_count = min(rank + 1, rule.many)
    while rank:
        other = best_at(top, rank - 1)
        is_tied = new.value == other.value and new.tie == other.tie
        if not may_win(Merit(new.value, new.tie), number, other) or (
            is_tied and not has_smaller_id(state, wish, new.slot, other.slot)
        ):
            break
        put_best(top, rank, other)
        rank -= 1
        state.work += 1
    put_best(top, rank, new)
    is_full = state.scratch.top_count == rule.many
    return best_at(top, rule.many - 1) if is_full else none_yet(-np.inf)


@inline
def merit_of(wish: Wish, rule: Rule, ceiling: float, distance: float) -> Merit:
    ceiling = either(distance <= rule.reach, ceiling, -np.inf)
    if rule.neighborhood == Neighborhood.NEAREST:
        return Merit(either(ceiling > -np.inf, -distance, -np.inf), -ceiling)
    return Merit(log_s(rule.neighborhood, rule.radius, wish.offset, ceiling, distance), distance)


@inline
def may_win(merit: Merit, number: int, best: Best) -> bool:
    # For an object, a full tie goes on to the features' ids. No branches, so that it vectorises.
    wins_tie = (merit.tie < best.tie) | ((merit.tie == best.tie) & (number != NO_OBJECT))
    is_level = (merit.value == best.value) & (merit.value > -np.inf)
    return (merit.value > best.value) | (is_level & wins_tie)


@inline
def _passed_over(merit: Merit, distance: float, number: int, best: Best) -> Best:
    if number == NO_OBJECT and merit.value >= best.value - TIE_MARGIN and merit.value > -np.inf:
        return Best(best.value, best.tie, best.slot, min(best.distance, distance))
    return best


@inline
def offer(
    state: State, wish: Wish, rule: Rule, place: Bounds, number: int, slot: int, best: Best
) -> Best:
    """The better of `best` and the feature in `slot`."""
    paired, feature = feature_of(state.scratch.tree, wish, slot)
    if shape_of(paired.part.index.outlines, feature) >= 0:
        # Inside many areas at once, ids decide, and are far quicker to compare than outlines.
        state.work += 8
        utmost = merit_of(wish, rule, state.scratch.tree.ceilings[slot], 0.0)
        can_only_tie = (
            best.slot >= 0 and best.distance == 0 and not may_win(utmost, NO_OBJECT, best)
        )
        if can_only_tie and not (
            number != NO_OBJECT and has_smaller_id(state, wish, slot, best.slot)
        ):
            return best
        state.work += 200
    distance = feature_distance(paired.part.index, feature, place)
    if number != NO_OBJECT:
        count_expansion(state, wish, slot)
        state.nn_expansions += not wish.is_rule
    elif state.uses_gaps:
        distance = max(distance, np.float64(paired.gaps.of_features[feature]))
    if rule.on_foot and distance > CLOSE:
        distance = walk_so_far(state, wish.walk.doors[paired.number], feature, distance)
    return weigh(state, wish, rule, number, slot, distance, best)


@inline
def weigh(
    state: State, wish: Wish, rule: Rule, number: int, slot: int, distance: float, best: Best
) -> Best:
    """As `offer`, given the distance."""
    merit = merit_of(wish, rule, state.scratch.tree.ceilings[slot], distance)
    if not may_win(merit, number, best):
        return _passed_over(merit, distance, number, best)
    if number == NO_OBJECT:
        if merit.value <= best.value + TIE_MARGIN:
            distance = min(distance, best.distance)
        return Best(merit.value, merit.tie, slot, distance)
    is_tied = merit.value == best.value and merit.tie == best.tie
    if is_tied and not has_smaller_id(state, wish, slot, best.slot):
        return best
    if wish.exclude_same_id and shares_id(state, wish, slot, number):
        return best
    return Best(merit.value, merit.tie, slot, distance)


@helper
def shares_id(state: State, wish: Wish, slot: int, number: int) -> bool:
    paired, feature = feature_of(state.scratch.tree, wish, slot)
    part = part_of(state.objects, number)
    return compare_strings(paired.part.ids, feature, part.ids, number - part.first) == 0


@inline
def tally_best(state: State, which: int, best: Best, by_nearness: bool) -> float:
    """Enter what a probe found for a wish, unless that is a rule. Returns its contribution."""
    wish, tally = state.wishes[which], state.scratch.tally
    log_score = -np.inf if best.slot < 0 else -best.tie if by_nearness else best.value
    value = contribution(wish.away, log_score)
    if not wish.is_rule:
        tally.logs[which], tally.slots[which] = value, best.slot
        tally.match_distances[which] = best.distance
        tally.distances[which] = best.distance if best.slot >= 0 and not wish.away else 0.0
    return value
