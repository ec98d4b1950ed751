"""Bounds a node's children by the best of their very objects, in one pass through memory.

With many wishes, the least distances of a leaf belong to different objects, so thousands of leaves
look better than any object is. Taking each through the queue would cost ten times as much.
"""

import numpy as np

from nearwise_server.index.proximity import loosened_lanes
from nearwise_server.kernel.bits import take_lowest_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.lanes import highest, load_lanes, spread, store_lanes
from nearwise_server.kernel.memory import prefetch
from nearwise_server.kernel.structs import Floats, as_int, local_floats, local_ints
from nearwise_server.search.plans.child_bounds import (
    Keys,
    best_key,
    bound_children,
    is_anchored,
    just_short_of,
    load_keys,
    reaching,
    store_keys,
)
from nearwise_server.search.plans.sifting import can_sift, sift
from nearwise_server.search.queue import NO_OBJECT, Entry, first_entry, pop, push
from nearwise_server.search.selection import is_selected
from nearwise_server.search.state import State
from nearwise_server.spatial.forest import FANOUT, child_bits
from nearwise_server.spatial.geometry import larger, smaller

# Of the nodes that look ahead. Each has up to 256 leaves.
LEVEL_AHEAD = 3
_PREFETCHED = 6
_LOWEST = float(np.finfo(np.float64).min)


@helper
def looked_ahead(state: State, part: int, index: int, ceiling: float, keys: Keys) -> Keys:
    """Tighter keys for the children that may hold a hit. Every wish must be covered."""
    left = child_bits(state.objects.parts[part].tree.size, LEVEL_AHEAD, index)
    tighter = local_floats()
    store_keys(tighter, 0, keys)
    while left & _promising(state, keys):
        children = left & _promising(state, keys)
        if state.scratch.hopefuls.size < state.hopeful_target:
            # The best alone, which gives a threshold to sift the others by.
            log_score, distance = best_key(keys, children)
            children &= reaching(keys, log_score, distance)
        _tighten(state, part, index, children, ceiling, tighter)
        left &= ~children
    return load_keys(tighter, 0)


@inline
def _tighten(
    state: State, part: int, index: int, children: int, ceiling: float, tighter: Floats
) -> None:
    size, left = state.objects.parts[part].tree.size, children
    # By leaf under the node; and the places there of those worth a look.
    log_scores, distances, chosen, count = local_floats(), local_floats(), local_ints(), 0
    threshold = _likely_threshold(state)[0]
    is_sifted = _LOWEST < threshold < ceiling and can_sift(state, part)
    if is_sifted:
        sift(state, part, index, children, threshold, log_scores)
    while left:
        child, left = take_lowest_bit(left)
        node = FANOUT * index + child
        sifted = load_lanes(log_scores, FANOUT * child) if is_sifted else spread(np.inf)
        if highest(sifted) < threshold:
            tighter[child], tighter[FANOUT + child] = highest(sifted), 0.0
            children -= 1 << child
            continue
        leaves = bound_children(state, part, as_int(1), FANOUT * node, ceiling)
        leaves = Keys(smaller(leaves.log_scores, sifted), leaves.distances)
        store_lanes(log_scores, FANOUT * child, leaves.log_scores)
        store_lanes(distances, FANOUT * child, leaves.distances)
        lanes = _promising(state, leaves) & child_bits(size, LEVEL_AHEAD - 1, node)
        while lanes:
            lane, lanes = take_lowest_bit(lanes)
            chosen[count] = FANOUT * child + lane
            count += 1
    first_leaf = FANOUT**2 * index
    for turn in range(-_PREFETCHED, count):
        if turn + _PREFETCHED < count:
            _prefetch(state, part, first_leaf + chosen[turn + _PREFETCHED])
        if turn >= 0 and log_scores[chosen[turn]] >= _likely_threshold(state)[0]:
            at = chosen[turn]
            log_scores[at], distances[at] = _best_of_leaf(state, part, first_leaf + at, ceiling)
    while children:
        child, children = take_lowest_bit(children)
        leaves = Keys(load_lanes(log_scores, FANOUT * child), load_lanes(distances, FANOUT * child))
        lanes = child_bits(size, LEVEL_AHEAD - 1, FANOUT * index + child)
        tighter[child], tighter[FANOUT + child] = best_key(leaves, lanes)


@inline
def _best_of_leaf(state: State, part: int, leaf: int, ceiling: float) -> tuple[float, float]:
    objects, hopefuls = state.objects, state.scratch.hopefuls
    keys = bound_children(state, part, as_int(0), FANOUT * leaf, ceiling)
    lanes = child_bits(objects.parts[part].tree.size, 1, leaf)
    promising = _promising(state, keys) & lanes & ~_unbounded_lanes(state, part, leaf)
    while promising:
        lane, promising = take_lowest_bit(promising)
        if is_selected(state.selection, objects, objects.parts[part].first + FANOUT * leaf + lane):
            log_score, distance = best_key(keys, 1 << lane)
            push(hopefuls, objects, Entry(-log_score, -distance, NO_OBJECT, 0))
            if hopefuls.size > state.hopeful_target:
                pop(hopefuls, objects)
            promising &= _promising(state, keys)
            state.work += 20
    return best_key(keys, lanes)


@inline
def _unbounded_lanes(state: State, part: int, leaf: int) -> int:
    """Objects whose nuisance a write may have moved. Their bounds say little of their scores."""
    lanes = 0
    for which in range(state.wish_count):
        wish = state.wishes[which]
        for at in range(wish.cover.count if wish.away and part < wish.cover.parts else 0):
            proximity = wish.cover.proximities[part * wish.cover.count + at]
            lanes |= loosened_lanes(proximity.of_objects, FANOUT * leaf)
    return lanes


@inline
def _likely_threshold(state: State) -> tuple[float, float]:
    """The k-th best bound of an object so far. It only guides effort, so it may be wrong."""
    hopefuls = state.scratch.hopefuls
    if hopefuls.size < state.hopeful_target:
        return larger(state.threshold, _LOWEST), np.inf
    return -first_entry(hopefuls).log_score, -first_entry(hopefuls).distance


@inline
def _promising(state: State, keys: Keys) -> int:
    log_score, distance = _likely_threshold(state)
    # Any number may tie with it, and none of those would move it.
    return reaching(keys, log_score, just_short_of(distance))


@inline
def _prefetch(state: State, part: int, leaf: int) -> None:
    for which in range(state.wish_count):
        wish = state.wishes[which]
        for at in range(0 if is_anchored(wish, part) else wish.cover.count):
            prefetch(wish.cover.proximities[part * wish.cover.count + at].of_objects, FANOUT * leaf)
