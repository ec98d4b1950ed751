"""Probes for up to 16 neighbouring objects in one descent, testing them all as a vector.

A *lane* is an object's place in its leaf, and `lanes` has a bit for each that takes part.
"""

from typing import NamedTuple

import numpy as np

from nearwise_server.index.distance import (
    bound_cells,
    bound_postings,
    is_plain,
    lower_bound,
    plain_distance,
)
from nearwise_server.index.inverted_file import feature_bounds
from nearwise_server.index.object_tree import ObjectPart
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import Floats, Ints, local_floats, local_ints
from nearwise_server.search.matching.match_tree import (
    FIRST,
    LEVEL,
    PART,
    SIZE,
    about,
    children_of,
    count_expansion,
    feature_of,
)
from nearwise_server.search.plans.probe import Best, Rule, may_win, merit_of, none_yet, offer
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, box_at, push_nearest_last
from nearwise_server.spatial.geometry import Bounds, Point, enclosing, larger, point_at


class _Leaf(NamedTuple):
    """The objects that take part, side by side on the stack, and the best feature for each."""

    size: int
    box: Bounds
    numbers: Ints
    x: Floats
    y: Floats
    z: Floats
    values: Floats
    ties: Floats
    slots: Ints
    distances: Floats


@helper
def probe_leaf(
    state: State, wish: Wish, part: ObjectPart, first_row: int, lanes: int, floor: float
) -> None:
    """What `probe` would find for each object. `leaf_best` gives it, unless the search stalled."""
    numbers, x, y, z = local_ints(), local_floats(), local_floats(), local_floats()
    size, box = 0, Bounds(Point(np.inf, np.inf, np.inf), Point(-np.inf, -np.inf, -np.inf))
    for lane in range(FANOUT):
        if lanes >> lane & 1:
            point = point_at(part.tree.positions, first_row + lane)
            numbers[size], (x[size], y[size], z[size]) = part.first + first_row + lane, point
            size, box = size + 1, enclosing(box, point)
    leaf = _Leaf(
        size, box, numbers, x, y, z, local_floats(), local_floats(), local_ints(), local_floats()
    )
    for at in range(size):
        _keep(leaf, at, none_yet(floor))
    _descend(state, wish, leaf)
    results = state.scratch.leaf
    for at in range(size):
        to = wish.first_lane + numbers[at] - part.first - first_row
        results.values[to], results.ties[to] = leaf.values[at], leaf.ties[at]
        results.slots[to], results.distances[to] = leaf.slots[at], leaf.distances[at]


@inline
def leaf_best(state: State, wish: Wish, lane: int) -> Best:
    results, at = state.scratch.leaf, wish.first_lane + lane
    return Best(results.values[at], results.ties[at], results.slots[at], results.distances[at])


@inline
def _descend(state: State, wish: Wish, leaf: _Leaf) -> None:
    tree, rule = state.scratch.tree, Rule(wish.neighborhood, wish.radius)
    slots, keys, bounds = local_ints(), local_floats(), local_floats()
    # The lowest of the objects' best values: what does not reach it is of no use to any.
    worst = leaf.values[0]
    for root in range(wish.root_count):
        slots[0], keys[0], top = wish.first_root + FANOUT * root, 0.0, 1
        root_slot, index = slots[0], wish.pairing.parts[about(tree, slots[0], PART)].part.index
        while top:
            top -= 1
            slot, ceiling = slots[top], tree.ceilings[slots[top]]
            if not _reaches(wish, rule, ceiling, keys[top], worst):
                continue
            if about(tree, slot, LEVEL) == 0:
                worst = _offer_to_all(state, wish, rule, leaf, slot)
                continue
            cell = about(tree, slot, FIRST) + (slot & (FANOUT - 1))
            window = leaf.box if slot == root_slot else box_at(index.boxes, cell)
            if not _has_takers(wish, rule, leaf, window, ceiling):
                continue
            children = children_of(state, wish, slot)
            if children < 0:
                return
            count, first, base = about(tree, children, SIZE), about(tree, children, FIRST), top
            state.work += 2 * FANOUT
            if about(tree, children, LEVEL) == 0:
                bound_postings(index, first, count, leaf.box, bounds)
            else:
                bound_cells(index.boxes, first, count, leaf.box, bounds)
            for lane in range(count):
                if _reaches(wish, rule, tree.ceilings[children + lane], bounds[lane], worst):
                    top = push_nearest_last(slots, keys, base, top, children + lane, bounds[lane])


@inline
def _reaches(wish: Wish, rule: Rule, ceiling: float, bound: float, worst: float) -> bool:
    value = merit_of(wish, rule, ceiling, bound).value
    return (value >= worst) & (value > -np.inf)


@inline
def _has_takers(wish: Wish, rule: Rule, leaf: _Leaf, window: Bounds, ceiling: float) -> bool:
    """Whether a feature in the window could serve one of the objects better."""
    takers = 0
    for at in range(leaf.size):
        merit = merit_of(wish, rule, ceiling, lower_bound(_place(leaf, at), window))
        takers += may_win(merit, 0, _best(leaf, at))
    return takers > 0


@inline
def _offer_to_all(state: State, wish: Wish, rule: Rule, leaf: _Leaf, slot: int) -> float:
    """Returns the lowest of the objects' best values."""
    paired, feature = feature_of(state.scratch.tree, wish, slot)
    index, ceiling = paired.part.index, state.scratch.tree.ceilings[slot]
    state.work += FANOUT // 2
    undecided = 1
    if not wish.exclude_same_id and is_plain(index, feature, leaf.box):
        point, planar = point_at(index.positions, feature), state.objects.planar
        wins = undecided = 0
        for at in range(leaf.size):
            distance = plain_distance(_place(leaf, at).low, point, planar)
            merit, best = merit_of(wish, rule, ceiling, distance), _best(leaf, at)
            is_tied = (merit.value == best.value) & (merit.tie == best.tie)
            is_better = may_win(merit, 0, best) & (not is_tied)
            leaf.values[at] = merit.value if is_better else best.value
            leaf.ties[at] = merit.tie if is_better else best.tie
            leaf.slots[at] = slot if is_better else best.slot
            leaf.distances[at] = distance if is_better else best.distance
            wins, undecided = wins + is_better, undecided + is_tied
        if wins and not wish.is_rule:
            count_expansion(state, wish, slot)
            state.nn_expansions += wins
    # Shapes, far features and whatever turns on an id are taken one object at a time.
    for at in range(leaf.size if undecided else 0):
        place, best = _place(leaf, at), _best(leaf, at)
        bound = lower_bound(place, feature_bounds(index, feature))
        if best.slot != slot and may_win(merit_of(wish, rule, ceiling, bound), 0, best):
            _keep(leaf, at, offer(state, wish, rule, place, leaf.numbers[at], slot, best))
    highest = -np.inf
    for at in range(leaf.size):
        highest = larger(highest, -leaf.values[at])
    return -highest


@inline
def _place(leaf: _Leaf, at: int) -> Bounds:
    point = Point(leaf.x[at], leaf.y[at], leaf.z[at])
    return Bounds(point, point)


@inline
def _best(leaf: _Leaf, at: int) -> Best:
    return Best(leaf.values[at], leaf.ties[at], leaf.slots[at], leaf.distances[at])


@inline
def _keep(leaf: _Leaf, at: int, best: Best) -> None:
    leaf.values[at], leaf.ties[at], leaf.slots[at], leaf.distances[at] = best
