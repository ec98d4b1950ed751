"""With `many`, s is the mean of what several features give."""

import math

import numpy as np

from nearwise_server.kernel.compiler import inline
from nearwise_server.model.query import Neighborhood
from nearwise_server.search.plans.probe import Best, best_at
from nearwise_server.search.plans.scoring import TINY
from nearwise_server.search.state import State, Wish


@inline
def mean_of_top(state: State, wish: Wish, last: Best) -> Best:
    """From a probe for many: its best feature with the value of all. The others go in the tally."""
    top, count = state.scratch.top, state.scratch.top_count
    if wish.is_rule:
        return last
    for rank in range(1, wish.many):
        tally, match = state.scratch.tally, wish.first_other + rank - 1
        tally.slots[match] = top.slots[rank] if rank < count else -1
        tally.match_distances[match] = top.distances[rank]
    # Only a proximity is measured so, and wants the last one's distance.
    if wish.neighborhood == Neighborhood.NEAREST or not count:
        return last
    first, total, shift = best_at(top, 0), 0.0, 0.0
    if np.exp2(first.value) <= TINY:
        shift = first.value
    for rank in range(count):
        total += np.exp2(top.values[rank] - shift)
    return Best(
        shift + log_mean(total, wish.many, first.value - shift),
        first.tie,
        first.slot,
        first.distance,
    )


@inline
def log_mean(total: float, count: int, highest: float) -> float:
    """Rounding must not lift a mean above the highest that went into it."""
    return min(math.log2(total / count), highest)
