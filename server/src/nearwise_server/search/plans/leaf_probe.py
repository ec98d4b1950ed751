"""Probes for up to 16 neighbouring objects in one descent, testing them all as a vector."""

import numpy as np

from nearwise_server.index.inverted_file import InvertedFile, feature_bounds
from nearwise_server.index.object_tree import ObjectPart, node_bounds
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import Ints, as_int, local_floats, local_ints
from nearwise_server.search.matching.match_tree import (
    COUNT,
    FIRST,
    LEVEL,
    PART,
    about,
    children_of,
)
from nearwise_server.search.plans.probe import Best, may_win, offer, rank
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, block_chords, box_at, push_nearest_last, put_box
from nearwise_server.spatial.geometry import Bounds, larger


@helper
def probe_leaf(state: State, wish: Wish, part: ObjectPart, row: int, floor: float) -> None:
    """What `probe` would find for the object in `row` and for the rest of its leaf.

    `leaf_best` gives the results, unless `state.stalled` was set.
    """
    scratch, rule = state.scratch, (wish.neighborhood, wish.radius)
    slots, keys, chords, takers = local_ints(), local_floats(), local_floats(), local_ints()
    first_row, box = row & -FANOUT, node_bounds(part.tree, 1, row // FANOUT)
    first_number = part.first + first_row
    for lane in range(FANOUT):
        # Nothing beats infinity, so the other lanes take no part.
        best = np.inf, np.inf, -1, np.inf
        if row <= first_row + lane < part.tree.size:
            place, best = node_bounds(part.tree, 0, first_row + lane), (floor, np.inf, -1, np.inf)
            put_box(scratch.object_boxes, lane, place)
            if wish.hint >= 0:
                best = offer(state, wish, rule, place, first_number + lane, wish.hint, best)
        _keep(state, wish, lane, best)
    worst = _worst(state, wish)
    for root in range(wish.root_count):
        slots[0], keys[0], top = wish.first_root + FANOUT * root, 0.0, 1
        index, root_slot = (
            wish.pairing.parts[about(scratch, slots[0], PART)].part.index,
            slots[0],
        )
        while top:
            top -= 1
            slot = slots[top]
            if rank(wish, rule, scratch.ceilings[slot], keys[top])[0] < worst:
                continue
            cell = about(scratch, slot, FIRST) + (slot & (FANOUT - 1))
            window = box if slot == root_slot else box_at(index.boxes, cell)
            taker_count = _find_takers(state, wish, window, scratch.ceilings[slot], takers)
            if not taker_count:
                continue
            children = children_of(state, wish, slot)
            if children < 0:
                return
            count, base = about(scratch, children, COUNT), top
            state.work += 2 * FANOUT
            if about(scratch, children, LEVEL) == 0:
                _gather_features(state, index, children)
                for at in range(taker_count):
                    _offer_features(state, wish, children, first_number, takers[at])
                worst = _worst(state, wish)
                continue
            block_chords(index.boxes, about(scratch, children, FIRST), count, box, chords)
            for lane in range(count):
                if rank(wish, rule, scratch.ceilings[children + lane], chords[lane])[0] >= worst:
                    top = push_nearest_last(slots, keys, base, top, children + lane, chords[lane])


@inline
def leaf_best(state: State, wish: Wish, lane: int) -> Best:
    scratch, at = state.scratch, wish.first_lane + lane
    return scratch.values[at], scratch.ties[at], scratch.winners[at], scratch.winner_distances[at]


@inline
def _keep(state: State, wish: Wish, lane: int, best: Best) -> None:
    scratch, at = state.scratch, wish.first_lane + lane
    scratch.values[at], scratch.ties[at], scratch.winners[at], scratch.winner_distances[at] = best


@inline
def _worst(state: State, wish: Wish) -> float:
    highest = -np.inf
    for lane in range(FANOUT):
        highest = larger(highest, -state.scratch.values[wish.first_lane + lane])
    return -highest


@inline
def _find_takers(state: State, wish: Wish, window: Bounds, ceiling: float, takers: Ints) -> int:
    """The lanes of the objects that a feature in the window could serve better."""
    chords, count, rule = local_floats(), 0, (wish.neighborhood, wish.radius)
    block_chords(state.scratch.object_boxes, 0, FANOUT, window, chords)
    for lane in range(FANOUT):
        value, tie = rank(wish, rule, ceiling, chords[lane])
        takers[count] = lane
        count += may_win(value, tie, 0, leaf_best(state, wish, lane))
    return count


@inline
def _gather_features(state: State, index: InvertedFile, children: int) -> None:
    first = about(state.scratch, children, FIRST)
    for lane in range(about(state.scratch, children, COUNT)):
        box = feature_bounds(index, as_int(index.postings.features[first + lane]))
        put_box(state.scratch.feature_boxes, lane, box)


@inline
def _offer_features(state: State, wish: Wish, children: int, first_number: int, lane: int) -> None:
    """The likeliest of the gathered features goes first, which nearly always rules out the rest."""
    scratch, rule = state.scratch, (wish.neighborhood, wish.radius)
    chords, values, ties = local_floats(), local_floats(), local_floats()
    place, best = box_at(scratch.object_boxes, lane), leaf_best(state, wish, lane)
    count = about(scratch, children, COUNT)
    block_chords(scratch.feature_boxes, 0, FANOUT, place, chords)
    for at in range(FANOUT):
        values[at], ties[at] = rank(wish, rule, scratch.ceilings[children + at], chords[at])
    state.work += FANOUT // 2
    likeliest, highest = 0, -np.inf
    for at in range(count):
        likeliest += (values[at] > highest) * (at - likeliest)
        highest = larger(values[at], highest)
    if highest < best[0] or highest == -np.inf:
        return
    best = offer(state, wish, rule, place, first_number + lane, children + likeliest, best)
    values[likeliest] = -np.inf
    for at in range(count):
        if may_win(values[at], ties[at], 0, best):
            best = offer(state, wish, rule, place, first_number + lane, children + at, best)
    _keep(state, wish, lane, best)
