"""Scores, as base-2 logarithms so that far objects do not underflow into ties.

Both plans, and all their bounds, use these functions and no others.
"""

import math

import numpy as np

from nearwise_server.kernel.bits import take_lowest_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.lanes import WIDTH, Lanes, either, load_lanes, spread, store_lanes
from nearwise_server.kernel.structs import Floats, local_floats
from nearwise_server.model.query import Combine, Neighborhood
from nearwise_server.search.matching.relevance import LOG_ZERO
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.geometry import larger, smaller

_LN2 = math.log(2)
# Below this a plain sum loses digits.
TINY = 1e-250


@inline
def log_s[Number: (float, Lanes)](
    neighborhood: int, radius: float, offset: float, log_theta: Number, distance: Number
) -> Number:
    """What one feature gives an object at that distance."""
    if neighborhood == Neighborhood.INFLUENCE:
        return log_theta - larger(distance - offset, 0.0) * (1 / radius)
    reach = np.inf if neighborhood == Neighborhood.NEAREST else radius
    return either(distance <= reach, log_theta, -np.inf)


@inline
def wish_log_s(wish: Wish, log_theta: float, distance: float) -> float:
    return log_s(wish.neighborhood, wish.radius, wish.offset, log_theta, distance)


@inline
def contribution(away: bool, log_score: float) -> float:
    if not away:
        return log_score if log_score > LOG_ZERO else -np.inf
    if log_score < -1:
        return math.log1p(-np.exp2(log_score)) / _LN2
    return math.log2(-math.expm1(log_score * _LN2)) if log_score < 0 else -np.inf


@inline
def contributions(away: bool, logs: Lanes, lanes: int) -> Lanes:
    """As `contribution`, for the lanes that have a bit."""
    if not away:
        return either(logs > LOG_ZERO, logs, -np.inf)
    each = local_floats()
    store_lanes(each, 0, logs)
    while lanes:
        lane, lanes = take_lowest_bit(lanes)
        each[lane] = contribution(True, each[lane])
    return load_lanes(each, 0)


@inline
def combined_lanes(state: State, logs: Floats, lanes: int) -> Lanes:
    """As `combined`, for the lanes that have a bit. `logs` go by preference and then by lane."""
    combine, totals = state.combine, spread(no_total(state.combine))
    if combine != Combine.SUM:
        for index in range(state.preference_count):
            terms = load_lanes(logs, WIDTH * index)
            totals = added(combine, totals, state.wishes[index].weight, terms)
        return totals
    each, own = local_floats(), local_floats()
    while lanes:
        lane, lanes = take_lowest_bit(lanes)
        for index in range(state.preference_count):
            own[index] = logs[WIDTH * index + lane]
        each[lane] = combined(state, own)
    return load_lanes(each, 0)


@helper
def combined(state: State, logs: Floats) -> float:
    """The score from each preference's contribution."""
    combine, total = state.combine, no_total(state.combine)
    for index in range(state.preference_count):
        total = added(combine, total, state.wishes[index].weight, as_term(combine, logs[index]))
    if combine != Combine.SUM:
        return total
    return math.log2(total) if total > TINY else _tiny_sum(state, logs)


@inline
def no_total(combine: int) -> float:
    return np.inf if combine == Combine.MIN else 0.0


@inline
def as_term(combine: int, log: float) -> float:
    return float(np.exp2(log)) if combine == Combine.SUM else log


@inline
def added[Number: (float, Lanes)](
    combine: int, total: Number, weight: float, term: Number
) -> Number:
    return smaller(total, term) if combine == Combine.MIN else total + weight * term


@inline
def _tiny_sum(state: State, logs: Floats) -> float:
    highest, total = -np.inf, 0.0
    for index in range(state.preference_count):
        highest = max(highest, logs[index])
    if highest == -np.inf:
        return highest
    for index in range(state.preference_count):
        total += state.wishes[index].weight * np.exp2(logs[index] - highest)
    return highest + math.log2(total)


@helper
def needed(state: State, logs: Floats, which: int) -> float:
    """A contribution below which one preference cannot reach the threshold, given the others'."""
    threshold = state.threshold
    if threshold == -np.inf or state.combine == Combine.MIN:
        return threshold
    others, size = 0.0, abs(threshold)
    for index in range(state.preference_count):
        if index != which:
            part = logs[index] if state.combine == Combine.PRODUCT else np.exp2(logs[index])
            others += state.wishes[index].weight * part
            size += abs(state.wishes[index].weight * part)
    # The margins cover rounding, since these sums are not ordered as in `combined`.
    weight = state.wishes[which].weight
    if state.combine == Combine.PRODUCT:
        return (threshold - others - 1e-12 * size) / weight - 1e-300
    missing = np.exp2(threshold) * (1 - 1e-9) - others
    return math.log2(missing / weight) - 1e-9 if missing > TINY else -np.inf
