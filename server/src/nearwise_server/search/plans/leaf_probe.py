"""Probes for up to 16 neighbouring objects in one descent, testing them all as a vector.

A *lane* is an object's place in its leaf, and `lanes` has a bit for each that takes part. The
functions that measure and compare for one object are here given all 16 as `Lanes`.
"""

from typing import Any, NamedTuple

import numpy as np

from nearwise_server.index.distance import (
    bound_cells,
    is_plain,
    lower_bound,
    plain_distance,
)
from nearwise_server.index.inverted_file import feature_bounds
from nearwise_server.index.object_tree import ObjectPart
from nearwise_server.kernel.bits import take_lowest_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.lanes import (
    bits_of,
    either,
    highest,
    load_lanes,
    mask_of,
    spread,
    store_lanes,
)
from nearwise_server.kernel.structs import Floats, as_int, local_floats, local_ints
from nearwise_server.model.query import Neighborhood
from nearwise_server.search.matching.match_tree import (
    FIRST,
    LEVEL,
    PART,
    SIZE,
    about,
    children_of,
    count_expansion,
)
from nearwise_server.search.plans.probe import (
    Best,
    Merit,
    Rule,
    best_at,
    may_win,
    merit_of,
    offer,
    put_best,
)
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, box_at, push_nearest_last
from nearwise_server.spatial.geometry import Bounds, Point, enclosing, point_at
from nearwise_server.spatial.outlines import shape_of


class _Leaf(NamedTuple):
    """The objects side by side on the stack, and the best feature for each."""

    first_number: int
    box: Bounds
    x: Floats
    y: Floats
    z: Floats
    values: Floats
    ties: Floats
    slots: Floats


@helper
def probe_leaf(
    state: State, wish: Wish, rule: Rule, part: ObjectPart, first_row: int, lanes: int, floor: float
) -> None:
    """What `probe` would find for each object. `leaf_best` gives it, unless the search stalled."""
    x, y, z = local_floats(), local_floats(), local_floats()
    values, ties, slots = local_floats(), local_floats(), local_floats()
    box = Bounds(Point(np.inf, np.inf, np.inf), Point(-np.inf, -np.inf, -np.inf))
    for lane in range(FANOUT):
        # Nothing beats infinity, so the other lanes take no part.
        point, values[lane], ties[lane], slots[lane] = Point(0.0, 0.0, 0.0), np.inf, np.inf, -1
        if lanes >> lane & 1:
            point, values[lane] = point_at(part.tree.positions, first_row + lane), floor
            box = enclosing(box, point)
        x[lane], y[lane], z[lane] = point
    leaf = _Leaf(part.first + first_row, box, x, y, z, values, ties, slots)
    _descend(state, wish, rule, leaf, floor)
    for lane in range(FANOUT):
        best = _best(wish, leaf, lane)
        put_best(state.scratch.leaf, wish.first_lane + lane, best)
        if best.slot >= 0:
            count_expansion(state, wish, best.slot)
            state.nn_expansions += not wish.is_rule
            wish.hint = best.slot


@inline
def leaf_best(state: State, wish: Wish, lane: int) -> Best:
    return best_at(state.scratch.leaf, wish.first_lane + lane)


@inline
def _descend(state: State, wish: Wish, rule: Rule, leaf: _Leaf, floor: float) -> None:
    tree = state.scratch.tree
    slots, keys, bounds = local_ints(), local_floats(), local_floats()
    # The lowest of the objects' best values: what does not reach it is of no use to any.
    worst, seeded = floor, -1
    if wish.hint >= 0:
        # The last leaf's winner and its neighbours are usually near, and rule out most of the tree.
        seeded = wish.hint & -FANOUT
        worst = _offer_block(state, wish, rule, leaf, seeded, worst)
    for root in range(wish.root_count):
        slots[0], keys[0], top = wish.first_root + FANOUT * root, 0.0, 1
        root_slot, index = slots[0], wish.pairing.parts[about(tree, slots[0], PART)].part.index
        while top:
            top -= 1
            slot, ceiling = slots[top], tree.ceilings[slots[top]]
            if not _reaches(wish, rule, ceiling, keys[top], worst):
                continue
            cell = about(tree, slot, FIRST) + (slot & (FANOUT - 1))
            window = leaf.box if slot == root_slot else box_at(index.boxes, cell)
            if not _has_takers(wish, rule, leaf, window, ceiling):
                continue
            children = children_of(state, wish, slot)
            if children < 0:
                return
            state.work += 2 * FANOUT
            if about(tree, children, LEVEL) == 0:
                if children != seeded:
                    worst = _offer_block(state, wish, rule, leaf, children, worst)
                continue
            bound_cells(index.boxes, about(tree, children, FIRST), FANOUT, leaf.box, bounds)
            ceilings, base = load_lanes(tree.ceilings, children), top
            reaching = bits_of(_reaches(wish, rule, ceilings, load_lanes(bounds, 0), worst))
            reaching &= (1 << about(tree, children, SIZE)) - 1
            while reaching:
                lane, reaching = take_lowest_bit(reaching)
                top = push_nearest_last(slots, keys, base, top, children + lane, bounds[lane])


@inline
def _reaches(wish: Wish, rule: Rule, ceiling: Any, bound: Any, worst: float) -> Any:
    value = merit_of(wish, rule, ceiling, bound).value
    return (value >= worst) & (value > -np.inf)


@inline
def _has_takers(wish: Wish, rule: Rule, leaf: _Leaf, window: Bounds, ceiling: float) -> bool:
    """Whether a feature in the window could serve one of the objects better."""
    merits = merit_of(wish, rule, ceiling, lower_bound(_places(leaf), window))
    return _winning_lanes(merits, leaf) != 0


@inline
def _offer_block(
    state: State, wish: Wish, rule: Rule, leaf: _Leaf, first_slot: int, worst: float
) -> float:
    """Offer 16 sibling features to every object. Returns the lowest of the objects' best values."""
    tree = state.scratch.tree
    index = wish.pairing.parts[about(tree, first_slot, PART)].part.index
    first, count = about(tree, first_slot, FIRST), about(tree, first_slot, SIZE)
    x, y, z, shapes = local_floats(), local_floats(), local_floats(), 0
    for at in range(FANOUT):
        feature = as_int(index.postings.features[first + min(at, count - 1)])
        x[at], y[at], z[at] = point_at(index.positions, feature)
        shapes |= (shape_of(index.outlines, feature) >= 0) << at
    # Each of these has a bit for each feature.
    points, ceilings = _points(x, y, z), load_lanes(tree.ceilings, first_slot)
    bounds = lower_bound(leaf.box, Bounds(points, points))
    reaching = bits_of(_reaches(wish, rule, ceilings, bounds, worst))
    near: Any = is_plain(leaf.box, points, state.objects.planar)
    offered, left = reaching & ~shapes & ((1 << count) - 1), shapes & ((1 << count) - 1)
    while left:
        at, left = take_lowest_bit(left)
        box = feature_bounds(index, as_int(index.postings.features[first + at]))
        bound = lower_bound(leaf.box, box)
        offered |= _reaches(wish, rule, tree.ceilings[first_slot + at], bound, worst) << at
    plain = 0 if wish.exclude_same_id else offered & ~shapes & bits_of(near)
    left, tied = plain, 0
    while left:
        at, left = take_lowest_bit(left)
        tied |= _offer_plain(state, wish, rule, leaf, first_slot + at, Point(x[at], y[at], z[at]))
    if tied or plain != offered:
        _offer_singly(state, wish, rule, leaf, first_slot, offered if tied else offered & ~plain)
    return -highest(-load_lanes(leaf.values, 0))


@inline
def _offer_plain(state: State, wish: Wish, rule: Rule, leaf: _Leaf, slot: int, point: Point) -> int:
    """Returns a bit for each object for which ids must decide."""
    state.work += 2
    distances = plain_distance(_places(leaf).low, point, state.objects.planar)
    merits: Any = merit_of(wish, rule, state.scratch.tree.ceilings[slot], distances)
    values, ties = load_lanes(leaf.values, 0), load_lanes(leaf.ties, 0)
    tied = bits_of((merits.value == values) & (merits.tie == ties))
    better = _winning_lanes(merits, leaf) & ~tied
    if better:
        store_lanes(leaf.values, 0, either(mask_of(better), merits.value, values))
        store_lanes(leaf.ties, 0, either(mask_of(better), merits.tie, ties))
        slots = load_lanes(leaf.slots, 0)
        store_lanes(leaf.slots, 0, either(mask_of(better), spread(float(slot)), slots))
    return tied


@helper
def _offer_singly(
    state: State, wish: Wish, rule: Rule, leaf: _Leaf, first_slot: int, features: int
) -> None:
    """For shapes, far features and whatever turns on an id.

    The likeliest feature goes first, which nearly always rules out the rest.
    """
    tree = state.scratch.tree
    index = wish.pairing.parts[about(tree, first_slot, PART)].part.index
    # By each of the features in turn, and then by lane.
    slots, values, ties, count = local_ints(), local_floats(), local_floats(), 0
    while features:
        at, features = take_lowest_bit(features)
        feature = as_int(index.postings.features[about(tree, first_slot, FIRST) + at])
        box, ceiling = feature_bounds(index, feature), tree.ceilings[first_slot + at]
        merits: Any = merit_of(wish, rule, ceiling, lower_bound(_places(leaf), box))
        store_lanes(values, FANOUT * count, merits.value)
        store_lanes(ties, FANOUT * count, merits.tie)
        slots[count] = first_slot + at
        count += 1
    state.work += FANOUT * count // 2
    for lane in range(FANOUT):
        place, best, likeliest = _place(leaf, lane), _best(wish, leaf, lane), 0
        for at in range(count):
            is_likelier = values[FANOUT * at + lane] > values[FANOUT * likeliest + lane]
            likeliest = at if is_likelier else likeliest
        for turn in range(count if values[FANOUT * likeliest + lane] >= best.value else 0):
            at = likeliest if turn == 0 else 0 if turn == likeliest else turn
            merit = Merit(values[FANOUT * at + lane], ties[FANOUT * at + lane])
            if best.slot != slots[at] and may_win(merit, 0, best):
                best = offer(state, wish, rule, place, leaf.first_number + lane, slots[at], best)
        leaf.values[lane], leaf.ties[lane], leaf.slots[lane] = best.value, best.tie, best.slot


@inline
def _points(x: Floats, y: Floats, z: Floats) -> Point:
    lanes: Any = load_lanes(x, 0), load_lanes(y, 0), load_lanes(z, 0)
    return Point(*lanes)


@inline
def _places(leaf: _Leaf) -> Bounds:
    points = _points(leaf.x, leaf.y, leaf.z)
    return Bounds(points, points)


@inline
def _winning_lanes(merits: Merit, leaf: _Leaf) -> int:
    values: Any = load_lanes(leaf.values, 0)
    ties: Any = load_lanes(leaf.ties, 0)
    wins: Any = may_win(merits, 0, Best(values, ties, -1, 0.0))
    return bits_of(wins)


@inline
def _place(leaf: _Leaf, at: int) -> Bounds:
    point = Point(leaf.x[at], leaf.y[at], leaf.z[at])
    return Bounds(point, point)


@inline
def _best(wish: Wish, leaf: _Leaf, lane: int) -> Best:
    value, tie = leaf.values[lane], leaf.ties[lane]
    distance = -value if wish.neighborhood == Neighborhood.NEAREST else tie
    return Best(value, tie, as_int(leaf.slots[lane]), distance)
