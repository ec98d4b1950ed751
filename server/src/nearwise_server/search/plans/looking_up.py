"""Reads an object's best feature from a proximity, in place of probing or walking for it.

Where all of a wish's matches have the same θ, as a kind's do, the best is the nearest.
"""

import numpy as np

from nearwise_server.index.distance import feature_distance
from nearwise_server.index.proximity import loosened_lanes
from nearwise_server.kernel.bits import take_lowest_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import as_int
from nearwise_server.search.matching.match_tree import (
    LEVEL,
    about,
    children_of,
    count_expansion,
    feature_of,
)
from nearwise_server.search.plans.probe import Best, merit_of, none_yet, put_best, rule_of
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, SHIFT
from nearwise_server.spatial.geometry import bounds_at


@inline
def named_lanes(wish: Wish, part: int, first_row: int) -> int:
    """A bit for each object of a leaf whose best feature can be looked up."""
    cover = wish.cover
    if not (cover.names_best and part < cover.parts and cover.proximities[part].has_nearest):
        return 0
    if wish.walk.needs_no_field:
        return -1
    return ~loosened_lanes(cover.proximities[part].of_objects, first_row)


@helper
def look_up_leaf(state: State, wish: Wish, part: int, first_row: int, lanes: int) -> None:
    """As `probe_leaf`, but on foot if the wish walks."""
    proximity, tree, rule = wish.cover.proximities[part], state.scratch.tree, rule_of(wish)
    positions, bests = state.objects.parts[part].tree.positions, state.scratch.leaf
    posting = slot = -1
    while lanes:
        lane, lanes = take_lowest_bit(lanes)
        row, best = first_row + lane, none_yet(-np.inf)
        if proximity.nearest[row] != posting:
            posting = as_int(proximity.nearest[row])
            slot = _slot_of(state, wish, posting)
        if slot >= 0:
            if wish.walks:
                distance = proximity.walked[row]
            else:
                paired, feature = feature_of(tree, wish, slot)
                distance = feature_distance(paired.part.index, feature, bounds_at(positions, row))
            value, tie = merit_of(wish, rule, tree.ceilings[slot], distance)
            best = Best(value, tie, slot, distance) if value > -np.inf else best
            state.nn_expansions += not wish.is_rule
        put_best(bests, wish.first_lane + lane, best)
        state.work += 4


@inline
def _slot_of(state: State, wish: Wish, posting: int) -> int:
    """Of a posting in the first part. -1 for none, or if the search has stalled."""
    if posting < 0:
        return -1
    slot = wish.first_root
    for level in range(about(state.scratch.tree, slot, LEVEL) - 1, -1, -1):
        children = children_of(state, wish, slot)
        if children < 0:
            return -1
        slot = children + (posting >> (SHIFT * level)) % FANOUT
    count_expansion(state, wish, slot)
    return slot
