"""Probes each wish for one object, or for a box of objects, and fills in the tally."""

import numpy as np

from nearwise_server.index.distance import worst_case
from nearwise_server.index.object_tree import part_index
from nearwise_server.kernel.bits import take_lowest_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import as_int
from nearwise_server.model.query import Combine, Neighborhood
from nearwise_server.search.plans.child_bounds import is_covered
from nearwise_server.search.plans.leaf_probe import leaf_best, probe_leaf
from nearwise_server.search.plans.looking_up import look_up_leaf, named_lanes
from nearwise_server.search.plans.many import mean_of_top
from nearwise_server.search.plans.on_foot import best_on_foot, has_field
from nearwise_server.search.plans.probe import (
    TIE_MARGIN,
    Best,
    none_yet,
    probe,
    rule_of,
    straight_rule,
    tally_best,
)
from nearwise_server.search.plans.scoring import combined, needed
from nearwise_server.search.queue import NO_OBJECT
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT
from nearwise_server.spatial.geometry import Bounds

_RANGE, _NEAREST = int(Neighborhood.RANGE), int(Neighborhood.NEAREST)


@helper
def survives(state: State, place: Bounds, number: int, wishes: int) -> bool:
    """Probe in turn each wish that has a bit in `wishes`, until one falls short.

    Straight lines bound walks, so an object sets out only in a second round, once they allow it.
    """
    tally, is_object, count = state.scratch.tally, number != NO_OBJECT, state.wish_count
    part = part_index(state.objects, number) if is_object else 0
    row = number - state.objects.parts[part].first
    first_row, lane = row & -FANOUT, row & (FANOUT - 1)
    for turn in range(2 * count if state.walks and is_object else count):
        on_foot = turn >= count
        which = state.scratch.order[turn - count * on_foot]
        wish, floor, inherited = state.wishes[which], -np.inf, np.inf
        is_bound = not is_object or (wish.walks and not on_foot)
        if not wishes >> which & 1 or (on_foot and not wish.walks):
            continue
        if is_bound and is_object and not _is_worth_bounding(state, wish):
            continue
        if wish.number_sign:
            # The tally has it already.
            tally.slots[which] = -1
            continue
        if not (wish.is_rule or state.exhaustive):
            floor, inherited = needed(state, tally.logs, which), tally.logs[which]
        if is_object and named_lanes(wish, part, first_row) >> lane & 1:
            look_up_leaf(state, wish, part, first_row, 1 << lane)
            best = leaf_best(state, wish, lane)
        else:
            if state.split_lanes and state.split_level == 0 and wish.many == 1 and not on_foot:
                _share_probes(state, which)
            best = _best_case(state, wish, place, number, floor, on_foot)
        by_nearness = wish.neighborhood == Neighborhood.NEAREST and is_object
        value = tally_best(state, which, best, by_nearness)
        if state.stalled:
            return False
        if value < floor or (value == -np.inf and (wish.is_rule or state.combine != Combine.SUM)):
            wish.objects_failed += is_object
            return False
        if is_bound and value > inherited:
            # The earlier bound is the tighter, and says nothing of distance.
            tally.logs[which], tally.distances[which] = inherited, 0.0
    return True


@inline
def _is_worth_bounding(state: State, wish: Wish) -> bool:
    """For an object, by a straight line. The nearest that way may not be the nearest on foot."""
    is_nearest = wish.neighborhood == Neighborhood.NEAREST
    return not (is_nearest or state.exhaustive or is_covered(wish) or has_field(wish))


@inline
def _share_probes(state: State, which: int) -> None:
    """Once a second object of a leaf needs a wish, one descent serves all the rest."""
    wish, part = state.wishes[which], state.objects.parts[state.split_part]
    wish.probed += 1
    is_last = take_lowest_bit(state.split_lanes)[1] == 0
    if wish.probed > 1 and not (wish.has_leaf or is_last or state.exhaustive):
        floor = -np.inf
        if not (wish.away or wish.is_rule or wish.neighborhood == Neighborhood.NEAREST):
            floor = needed(state, state.scratch.tally.parent_logs, which)
        probe_leaf(state, wish, rule_of(wish), part, state.split_first, state.split_lanes, floor)
        wish.has_leaf = not state.stalled


@inline
def _best_case(
    state: State, wish: Wish, place: Bounds, number: int, floor: float, on_foot: bool
) -> Best:
    """For a box: the best case for an object in it."""
    rule, nearest = rule_of(wish), wish.neighborhood == Neighborhood.NEAREST
    if number != NO_OBJECT and wish.has_leaf and not on_foot:
        return leaf_best(state, wish, take_lowest_bit(state.split_lanes)[0])
    least_distance = 0.0
    if number == NO_OBJECT and wish.away:
        # A feature bounds s from below by its effect on the box's farthest point, unless it might
        # be excluded for some object there.
        if wish.exclude_same_id:
            return none_yet(-np.inf)
        place = worst_case(place)
    elif number == NO_OBJECT and nearest:
        # No object's nearest match is farther than one match is from the box's farthest point.
        reach = np.inf
        if not (wish.exclude_same_id or wish.walks):
            reach = -probe(state, wish, rule, worst_case(place), number, -np.inf).value
        rule, nearest = straight_rule(_RANGE, reach, rule.many), False
    elif number == NO_OBJECT and wish.many > 1 and not wish.is_rule:
        by_distance = straight_rule(_NEAREST, 0.0, as_int(1))
        least_distance = -probe(state, wish, by_distance, place, number, -np.inf).value
    floor = -np.inf if wish.away or nearest or wish.many > 1 else floor
    if on_foot:
        best = best_on_foot(state, wish, place, number, floor)
    else:
        best = probe(state, wish, rule, place, number, floor)
    if wish.many == 1:
        return best
    best = mean_of_top(state, wish, best)
    return best if number != NO_OBJECT else Best(best.value, best.tie, best.slot, least_distance)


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
