"""Reads an object's best feature from a proximity, in place of probing or walking for it.

Where all of a wish's matches have the same θ, as a kind's do, the best is the nearest.
"""

import numpy as np

from nearwise_server.index.distance import feature_distance
from nearwise_server.index.proximity import is_loosened
from nearwise_server.kernel.compiler import inline
from nearwise_server.kernel.structs import as_int
from nearwise_server.search.matching.match_tree import (
    LEVEL,
    about,
    children_of,
    count_expansion,
    feature_of,
)
from nearwise_server.search.plans.probe import Best, merit_of, none_yet, rule_of
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, SHIFT
from nearwise_server.spatial.geometry import Bounds


@inline
def can_look_up(wish: Wish, part: int, row: int) -> bool:
    """Unless a write may have changed which feature is nearest."""
    if not (wish.cover.names_best and part < wish.cover.parts):
        return False
    proximity = wish.cover.proximities[part]
    is_current = wish.walk.needs_no_field or not is_loosened(proximity.of_objects[row])
    return proximity.has_nearest and is_current


@inline
def looked_up(state: State, wish: Wish, part: int, row: int, place: Bounds) -> Best:
    """As `probe`, or `best_on_foot`."""
    proximity, tree = wish.cover.proximities[part], state.scratch.tree
    slot = _slot_of(state, wish, as_int(proximity.nearest[row]))
    if slot < 0:
        return none_yet(-np.inf)
    if wish.walks:
        distance = proximity.walked[row]
    else:
        paired, feature = feature_of(tree, wish, slot)
        distance = feature_distance(paired.part.index, feature, place)
    count_expansion(state, wish, slot)
    state.nn_expansions += not wish.is_rule
    state.work += 8
    merit = merit_of(wish, rule_of(wish), tree.ceilings[slot], distance)
    if merit.value == -np.inf:
        return none_yet(-np.inf)
    return Best(merit.value, merit.tie, slot, distance)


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
    return slot
