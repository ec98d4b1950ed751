"""Rules out most leaves under a node quickly, for the commonest query: a product of influences.

Its log score is a sum that loses a little for each metre. So the wishes are read one at a time, in
a loop with no branches, and a leaf is let go as soon as all its objects have lost too much. With
eight wishes, that leaves most of the proximities unread. Other wishes count as at their best.
"""

from typing import NamedTuple

from nearwise_server.index.proximity import Proximity, at_least, one_at_least
from nearwise_server.kernel.bits import take_lowest_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.lanes import Lanes, bits_of, highest, load_lanes, spread, store_lanes
from nearwise_server.kernel.memory import prefetch
from nearwise_server.kernel.structs import Floats, as_int, local_floats, local_ints
from nearwise_server.model.query import Combine, Neighborhood
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, cell_of
from nearwise_server.spatial.geometry import larger

# These sums are not ordered as a score's are, so they must clear its rounding.
_MARGIN = 1e-9
_CODES_IN_A_LINE = 32


class _Slope(NamedTuple):
    proximity: Proximity
    offset: float
    # What each metre past the offset takes from the log score.
    rate: float


@inline
def can_sift(state: State, part: int) -> bool:
    count = 0
    for which in range(state.preference_count):
        count += _is_sloped(state.wishes[which], part)
    return count > 1 and state.combine == Combine.PRODUCT


@helper
def sift(
    state: State, part: int, index: int, children: int, threshold: float, bounds: Floats
) -> None:
    """Bound the log score of each leaf of these children. Past the threshold, they are tight."""
    first_leaf = FANOUT**2 * index
    first_cell = cell_of(state.objects.parts[part].tree.size, as_int(1), first_leaf)
    sloped, sloped_count = local_ints(), 0
    for which in range(state.preference_count):
        if _is_sloped(state.wishes[which], part):
            sloped[sloped_count], sloped[sloped_count + 1] = which, which
            sloped_count += 1
            for cell in range(first_cell, first_cell + FANOUT**2, _CODES_IN_A_LINE):
                prefetch(state.wishes[which].proximities[part].least, cell)
    _bound_leaves(state, part, first_cell, children, bounds)

    # The leaves that are still in, what the wishes yet unread give each, and its objects' sums.
    leaves, unread, sums, count = local_ints(), local_floats(), state.scratch.sums, 0
    upcoming = state.wishes[sloped[0]].proximities[part].of_objects
    while children:
        child, children = take_lowest_bit(children)
        lanes = bits_of(spread(threshold) <= load_lanes(bounds, FANOUT * child))
        while lanes:
            lane, lanes = take_lowest_bit(lanes)
            leaves[count], unread[count] = FANOUT * child + lane, bounds[FANOUT * child + lane]
            prefetch(upcoming, FANOUT * (first_leaf + leaves[count]))
            store_lanes(sums, FANOUT * count, spread(0.0))
            count += 1
    for step in range(sloped_count):
        slope, kept = _slope_of(state.wishes[sloped[step]], part), 0
        of_objects, least = slope.proximity.of_objects, slope.proximity.least
        upcoming = state.wishes[sloped[step + 1]].proximities[part].of_objects
        for turn in range(count):
            leaf = leaves[turn]
            prefetch(upcoming, FANOUT * (first_leaf + leaf))
            rest = unread[turn] + _loss(slope, one_at_least(least[first_cell + leaf]))
            losses = _loss(slope, at_least(of_objects, FANOUT * (first_leaf + leaf)))
            totals = load_lanes(sums, FANOUT * turn) - losses
            bounds[leaf] = bound = highest(totals) + rest
            store_lanes(sums, FANOUT * kept, totals)
            leaves[kept], unread[kept] = leaf, rest
            kept += bound >= threshold
        state.work += 2 * count
        count = kept


@inline
def _bound_leaves(state: State, part: int, first_cell: int, children: int, bounds: Floats) -> None:
    tally, best, size = state.scratch.tally, 0.0, 0.0
    for which in range(state.preference_count):
        wish = state.wishes[which]
        log = tally.ceilings[wish.first_lane] if _is_sloped(wish, part) else tally.logs[which]
        best, size = best + wish.weight * log, size + abs(wish.weight * log)
    for child in range(FANOUT):
        store_lanes(bounds, FANOUT * child, spread(best + _MARGIN * size))
    for which in range(state.preference_count):
        if _is_sloped(state.wishes[which], part):
            slope, left = _slope_of(state.wishes[which], part), children
            least = slope.proximity.least
            while left:
                child, left = take_lowest_bit(left)
                losses = _loss(slope, at_least(least, first_cell + FANOUT * child))
                store_lanes(bounds, FANOUT * child, load_lanes(bounds, FANOUT * child) - losses)
            state.work += FANOUT


@inline
def _is_sloped(wish: Wish, part: int) -> bool:
    is_near = not wish.away and wish.neighborhood == Neighborhood.INFLUENCE
    return is_near and wish.proximity_count == 1 and part < wish.covered_parts


@inline
def _slope_of(wish: Wish, part: int) -> _Slope:
    return _Slope(wish.proximities[part], wish.offset, wish.weight / wish.radius * (1 - _MARGIN))


@inline
def _loss[Number: (float, Lanes)](slope: _Slope, distance: Number) -> Number:
    return larger(distance - slope.offset, 0.0) * slope.rate
