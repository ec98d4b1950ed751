"""Bounds for 16 sibling nodes or objects at once, read from proximities and numbers."""

import math
from typing import NamedTuple

import numpy as np

from nearwise_server.index.proximity import at_least, at_most, is_loosened
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.lanes import (
    Lanes,
    bits_of,
    either,
    highest,
    load_lanes,
    mask_of,
    spread,
    store_lanes,
)
from nearwise_server.kernel.structs import Floats, local_floats
from nearwise_server.model.query import Combine, Neighborhood
from nearwise_server.search.matching.match_tree import TIER, about
from nearwise_server.search.matching.relevance import least_relevance, log_of
from nearwise_server.search.plans.many import log_mean
from nearwise_server.search.plans.scoring import (
    TINY,
    added,
    as_term,
    contribution,
    log_s,
    no_total,
    wish_log_s,
)
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, cell_of
from nearwise_server.spatial.geometry import larger, smaller

# A part of a sum that is within so many doublings of the whole is not lost in rounding.
_FELT = 30
_INFLUENCE = int(Neighborhood.INFLUENCE)
# A missing number gives a half. None gives 0, however far it falls short.
_IF_MISSING, _LEAST_LOG = -1.0, -1e200


class Keys(NamedTuple):
    """For each sibling: the most that an object under it scores, and the least distance."""

    log_scores: Lanes
    distances: Lanes


@inline
def is_covered(wish: Wish) -> bool:
    return wish.cover.parts > 0


@inline
def is_anchored(wish: Wish, part: int) -> bool:
    """Whether that part of the objects borrows its bounds from the first."""
    return 0 < wish.cover.parts <= part


@inline
def has_changed(state: State, wish: Wish, part: int, level: int, index: int) -> bool:
    """Whether a feature near a node has been written since a proximity of the wish was measured."""
    cell, changed = _start(state, part, level, index), False
    for at in range(part * wish.cover.count, (part + 1) * wish.cover.count):
        changed |= is_loosened(wish.cover.proximities[at].greatest[cell])
    return changed


@inline
def best_key(keys: Keys, lanes: int) -> tuple[float, float]:
    """Of the siblings that have a bit in `lanes`."""
    log_scores = either(mask_of(lanes), keys.log_scores, -np.inf)
    log_score = highest(log_scores)
    return log_score, 0.0 - highest(either(log_scores == log_score, 0.0 - keys.distances, -np.inf))


@inline
def reaching(keys: Keys, log_score: float, distance: float) -> int:
    """A bit for each sibling whose key is at least as good."""
    is_level = bits_of(keys.log_scores == log_score) & bits_of(keys.distances <= distance)
    return bits_of(keys.log_scores > log_score) | is_level


@inline
def just_short_of[Number: (float, Lanes)](distance: Number) -> Number:
    return distance * (1 - 1e-9) - 1e-300


@inline
def load_keys(values: Floats, start: int) -> Keys:
    return Keys(load_lanes(values, start), load_lanes(values, start + FANOUT))


@inline
def store_keys(values: Floats, start: int, keys: Keys) -> None:
    store_lanes(values, start, keys.log_scores)
    store_lanes(values, start + FANOUT, keys.distances)


@inline
def gather_ceilings(state: State) -> None:
    """The highest θ of each tier in any part, as far as it is known by now."""
    tree, ceilings = state.scratch.tree, state.scratch.tally.ceilings
    for which in range(state.wish_count):
        wish = state.wishes[which]
        store_lanes(ceilings, wish.first_lane, spread(-np.inf))
        for root in range(wish.root_count if is_covered(wish) else 0):
            slot = wish.first_root + FANOUT * root
            at = wish.first_lane + about(tree, slot, TIER)
            ceilings[at] = larger(ceilings[at], tree.ceilings[slot])


@helper
def bound_children(state: State, part: int, level: int, first: int, ceiling: float) -> Keys:
    """`ceiling` and the tally are those of a node above them."""
    combine, buffer = state.combine, local_floats()
    start = _start(state, part, level, first)
    totals, distances, best_logs = spread(no_total(combine)), spread(0.0), spread(-np.inf)
    for which in range(state.preference_count):
        wish = state.wishes[which]
        logs, least_distances = _bound_wish(state, wish, part, level, start)
        logs, felt = smaller(logs, state.scratch.tally.logs[which]), -np.inf
        terms, best_logs = logs, larger(best_logs, logs)
        if combine == Combine.SUM:
            # An object may lack a match, and so its distance, and still tie.
            felt = ceiling - _FELT - math.log2(wish.weight)
            store_lanes(buffer, 0, logs)
            for lane in range(FANOUT):
                buffer[lane] = as_term(combine, buffer[lane])
            terms = load_lanes(buffer, 0)
        totals = added(combine, totals, wish.weight, terms)
        distances = distances + either(logs > felt, least_distances, 0.0)
    if combine == Combine.SUM:
        store_lanes(buffer, 0, totals)
        for lane in range(FANOUT):
            buffer[lane] = math.log2(buffer[lane]) if buffer[lane] > TINY else ceiling
        totals = either(best_logs > -np.inf, load_lanes(buffer, 0), -np.inf)
    for which in range(state.preference_count, state.wish_count):
        logs = _bound_wish(state, state.wishes[which], part, level, start).log_scores
        totals = either(logs > -np.inf, totals, -np.inf)
    state.work += 4 * state.wish_count
    return Keys(smaller(totals, ceiling), distances)


@helper
def tighten_tally(state: State, part: int, level: int, index: int) -> None:
    """Lower each preference's bound to what proximities say of one node or object."""
    tally, logs = state.scratch.tally, local_floats()
    start = _start(state, part, level, index & -FANOUT)
    for which in range(state.preference_count):
        store_lanes(logs, 0, _bound_wish(state, state.wishes[which], part, level, start).log_scores)
        tally.logs[which] = smaller(tally.logs[which], logs[index % FANOUT])


@inline
def _start(state: State, part: int, level: int, first: int) -> int:
    return cell_of(state.objects.parts[part].tree.size, level, first) if level else first


@inline
def _bound_wish(state: State, wish: Wish, part: int, level: int, start: int) -> Keys:
    """The most that it contributes, and the least distance that it adds."""
    if not is_covered(wish) or (level and is_anchored(wish, part)):
        return Keys(spread(np.inf), spread(0.0))
    if wish.number_sign:
        return Keys(bound_numbers(wish, part, level, start), spread(0.0))
    if wish.cover.count > wish.tier_count:
        return _bound_many(state, wish, part, level, start)
    if wish.away:
        return Keys(_bound_away(state, wish, part, level, start), spread(0.0))
    logs, least_distances = spread(-np.inf), spread(np.inf)
    for tier in range(wish.tier_count):
        distances = _at_least(state, wish, tier, part, level, start)
        ceiling = spread(state.scratch.tally.ceilings[wish.first_lane + tier])
        logs = larger(logs, log_s(wish.neighborhood, wish.radius, wish.offset, ceiling, distances))
        least_distances = smaller(least_distances, distances)
    return Keys(logs, least_distances)


@inline
def bound_numbers(wish: Wish, part: int, level: int, start: int) -> Lanes:
    """For Lower or Higher. For objects, it is exact."""
    tree, sign = wish.numbers[part], wish.number_sign
    if level:
        numbers = load_lanes(tree.least if sign > 0 else tree.least_negated, start)
    else:
        numbers = sign * load_lanes(tree.of_objects, start)
    logs = larger(log_s(_INFLUENCE, wish.radius, wish.offset, spread(0.0), numbers), _LEAST_LOG)
    if level:
        return either(load_lanes(tree.all_present, start) == 0.0, larger(logs, _IF_MISSING), logs)
    return either(numbers == numbers, logs, _IF_MISSING)


@helper
def _bound_many(state: State, wish: Wish, part: int, level: int, start: int) -> Keys:
    """The fifth nearest feature, say, is no nearer than the fourth."""
    ceiling = spread(state.scratch.tally.ceilings[wish.first_lane])
    totals, buffer, firsts = spread(0.0), local_floats(), local_floats()
    logs, least_distances = ceiling, spread(np.inf)
    for power in range(wish.cover.count):
        distances = _at_least(state, wish, power, part, level, start)
        logs = log_s(wish.neighborhood, wish.radius, wish.offset, ceiling, distances)
        if power == 0:
            least_distances = distances
            store_lanes(firsts, 0, logs)
        store_lanes(buffer, 0, logs)
        for lane in range(0 if wish.is_rule else FANOUT):
            buffer[lane] = np.exp2(buffer[lane])
        for _ in range(1 << power, min(2 << power, wish.many + 1)):
            totals = totals + load_lanes(buffer, 0)
        state.work += 2 * FANOUT
    if wish.is_rule:
        return Keys(logs, least_distances)
    store_lanes(buffer, 0, totals)
    for lane in range(FANOUT):
        is_tiny = buffer[lane] <= wish.many * TINY
        buffer[lane] = firsts[lane] if is_tiny else log_mean(buffer[lane], wish.many, firsts[lane])
    return Keys(load_lanes(buffer, 0), least_distances)


@helper
def _bound_away(state: State, wish: Wish, part: int, level: int, start: int) -> Lanes:
    logs = local_floats()
    store_lanes(logs, 0, spread(-np.inf))
    for tier in range(wish.tier_count):
        floor = log_of(least_relevance(wish, tier))
        for lane in range(FANOUT):
            distance = _at_most(state, wish, tier, part, level, start + lane)
            logs[lane] = larger(logs[lane], wish_log_s(wish, floor, distance))
    for lane in range(FANOUT):
        logs[lane] = contribution(True, logs[lane])
    state.work += 4 * FANOUT
    return load_lanes(logs, 0)


@inline
def _at_least(state: State, wish: Wish, which: int, part: int, level: int, start: int) -> Lanes:
    if not is_anchored(wish, part):
        proximity = wish.cover.proximities[part * wish.cover.count + which]
        return at_least(proximity.least if level else proximity.of_objects, start)
    anchors, codes = state.objects.parts[part].anchors, state.scratch.codes
    borrowed = wish.cover.proximities[wish.cover.first_borrowed + which]
    for lane in range(FANOUT):
        codes[lane] = borrowed.of_objects[anchors.rows[start + lane]]
    return larger(at_least(codes, 0) * (1 - 1e-12) - load_lanes(anchors.distances, start), 0.0)


@inline
def _at_most(state: State, wish: Wish, which: int, part: int, level: int, at: int) -> float:
    if not is_anchored(wish, part):
        proximity = wish.cover.proximities[part * wish.cover.count + which]
        return at_most(proximity.greatest[at] if level else proximity.of_objects[at])
    anchors = state.objects.parts[part].anchors
    distance = at_most(wish.cover.proximities[which].of_objects[anchors.rows[at]])
    return float(distance * (1 + 1e-12) + anchors.distances[at])
