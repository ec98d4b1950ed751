"""Rules out most leaves under a node quickly, for the commonest query: a product of influences.

Its log score is the best possible less a *loss* for each wish. So the wishes are read one at a
time, in a loop with no branches, and a leaf is let go as soon as all its objects have lost too
much. With eight wishes, that leaves most of the proximities unread. Other wishes lose nothing.
"""

import math
from typing import NamedTuple

from nearwise_server.index.proximity import all_at_most, at_least
from nearwise_server.kernel.bits import take_lowest_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.lanes import Lanes, bits_of, highest, load_lanes, spread, store_lanes
from nearwise_server.kernel.memory import prefetch
from nearwise_server.kernel.structs import Floats, Ints, Shorts, as_int, local_floats, local_ints
from nearwise_server.model.query import Combine, Neighborhood
from nearwise_server.search.matching.relevance import least_relevance
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, cell_of, child_bits
from nearwise_server.spatial.geometry import larger

# These sums are not ordered as a score's are, so they must clear its rounding.
_MARGIN = 1e-9
_LEAVES = FANOUT**2
_CODES_IN_A_LINE = 32
_LN2, _SQUARINGS = math.log(2), 6


class _Slope(NamedTuple):
    """One wish, in registers."""

    away: bool
    offset: float
    halvings_a_metre: float
    weight: float
    # For Away, the least θ.
    theta: float
    of_objects: Shorts
    of_cells: Shorts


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
    sloped, first_leaf = local_ints(), _LEAVES * index
    sloped_count = _bound_leaves(state, part, first_leaf, children, sloped, bounds)
    # The leaves that are still in, what each has without the wishes read, and its objects' losses.
    leaves, unread, count = local_ints(), local_floats(), 0
    object_losses = state.scratch.object_losses
    upcoming = _slope_of(state.wishes[sloped[0]], part).of_objects
    while children:
        child, children = take_lowest_bit(children)
        lanes = bits_of(load_lanes(bounds, FANOUT * child) >= threshold)
        lanes &= child_bits(state.objects.parts[part].tree.size, 2, FANOUT * index + child)
        while lanes:
            lane, lanes = take_lowest_bit(lanes)
            leaves[count], unread[count] = FANOUT * child + lane, bounds[FANOUT * child + lane]
            prefetch(upcoming, FANOUT * (first_leaf + leaves[count]))
            store_lanes(object_losses, FANOUT * count, spread(0.0))
            count += 1
    for step in range(sloped_count):
        slope, kept = _slope_of(state.wishes[sloped[step]], part), 0
        upcoming = _slope_of(state.wishes[sloped[min(step + 1, sloped_count - 1)]], part).of_objects
        leaf_losses = state.scratch.leaf_losses
        for turn in range(count):
            leaf = leaves[turn]
            start, rest = FANOUT * (first_leaf + leaf), unread[turn]
            prefetch(upcoming, start)
            rest += leaf_losses[_LEAVES * step + leaf]
            losses = load_lanes(object_losses, FANOUT * turn) + _losses(
                slope, slope.of_objects, start
            )
            bounds[leaf] = bound = rest + highest(-losses)
            store_lanes(object_losses, FANOUT * kept, losses)
            leaves[kept], unread[kept] = leaf, rest
            kept += bound >= threshold
        state.work += 2 * count
        count = kept


@inline
def _bound_leaves(
    state: State, part: int, first_leaf: int, children: int, sloped: Ints, bounds: Floats
) -> int:
    """By each wish's least loss in a leaf. Lists the wishes that have any, and counts them."""
    first_cell = cell_of(state.objects.parts[part].tree.size, as_int(1), first_leaf)
    tally, best, size, count = state.scratch.tally, 0.0, 0.0, 0
    for which in range(state.preference_count):
        wish, log = state.wishes[which], tally.logs[which]
        if _is_sloped(wish, part):
            log, sloped[count] = 0.0 if wish.away else tally.ceilings[wish.first_lane], which
            count += 1
            for cell in range(first_cell, first_cell + _LEAVES, _CODES_IN_A_LINE):
                prefetch(_slope_of(wish, part).of_cells, cell)
        best, size = best + wish.weight * log, size + abs(wish.weight * log)
    for child in range(FANOUT):
        store_lanes(bounds, FANOUT * child, spread(best + _MARGIN * size))
    for step in range(count):
        slope, left = _slope_of(state.wishes[sloped[step]], part), children
        leaf_losses = state.scratch.leaf_losses
        while left:
            child, left = take_lowest_bit(left)
            losses = _losses(slope, slope.of_cells, first_cell + FANOUT * child)
            store_lanes(leaf_losses, _LEAVES * step + FANOUT * child, losses)
            store_lanes(bounds, FANOUT * child, load_lanes(bounds, FANOUT * child) - losses)
    state.work += FANOUT * count
    return count


@inline
def _is_sloped(wish: Wish, part: int) -> bool:
    is_covered = wish.cover.count == 1 and part < wish.cover.parts
    return is_covered and wish.neighborhood == Neighborhood.INFLUENCE


@inline
def _slope_of(wish: Wish, part: int) -> _Slope:
    proximity = wish.cover.proximities[part]
    return _Slope(
        wish.away,
        wish.offset,
        1 / wish.radius,
        wish.weight * (1 - _MARGIN),
        least_relevance(wish, 0) if wish.away else 0.0,
        proximity.of_objects,
        proximity.greatest if wish.away else proximity.least,
    )


@inline
def _losses(slope: _Slope, codes: Shorts, start: int) -> Lanes:
    """At least."""
    if not slope.away:
        past_offset = larger(at_least(codes, start) - slope.offset, 0.0)
        return past_offset * (slope.halvings_a_metre * slope.weight)
    # (1 - x/n)^n is never above e^-x, nor s + s²/2 + s³/3 above -ln(1 - s).
    past_offset = larger(all_at_most(codes, start) - slope.offset, 0.0)
    s = larger(1.0 - past_offset * (slope.halvings_a_metre * _LN2 / 2**_SQUARINGS), 0.0)
    for _ in range(_SQUARINGS):
        s = s * s
    s = s * slope.theta
    losses: Lanes = s * (1.0 + s * (0.5 + s * (1 / 3))) * (slope.weight / _LN2)
    return losses
