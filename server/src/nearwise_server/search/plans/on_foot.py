"""Finds the feature that does most for one object on foot, by an outing or from a field.

Outings are short for the objects that rank high. Once they have cost a wish a good part of what its
field would, the field takes over. It spreads only as far as the objects that are asked about need.
"""

import numpy as np

from nearwise_server.kernel.bits import take_lowest_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import as_int
from nearwise_server.search.matching.match_tree import count_expansion
from nearwise_server.search.plans.child_bounds import just_short_of
from nearwise_server.search.plans.probe import (
    Best,
    Rule,
    best_at,
    last_of_top,
    may_win,
    merit_of,
    none_yet,
    probe,
    put_best,
    rule_of,
    weigh,
)
from nearwise_server.search.plans.walking.fields import is_seeded, seed
from nearwise_server.search.plans.walking.labels import (
    label_at,
    next_of,
    offset_of,
    place_of_edge,
    prefetch_label,
)
from nearwise_server.search.plans.walking.outing import ALONG, Join, object_join, set_out
from nearwise_server.search.plans.walking.spreading import spread_past
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.geometry import Bounds, larger
from nearwise_server.spatial.network import CLOSE, junction_at, to_end

# A walk that has not got far enough goes this many times as far.
_FARTHER = 1.2
# What outings may cost before a field is worth setting up, however few its features.
_LEAST_OUTING_WORK = 10_000


@inline
def close_rule(wish: Wish) -> Rule:
    """For the features that are reached in a straight line, which a field leaves out."""
    return Rule(wish.neighborhood, wish.radius, wish.many, CLOSE, False)


@inline
def best_on_foot(state: State, wish: Wish, place: Bounds, number: int, floor: float) -> Best:
    """As `probe`.

    Each probe takes a feature beyond the outing's frontier to be as near as it could be. If even so
    the best lie within the frontier, they are the best.
    """
    walk, outing, best = wish.walk, state.scratch.outing, none_yet(floor)
    if not has_field(wish):
        walk.outings, walk.last_object = walk.outings + (walk.last_object != number), number
        set_out(state, object_join(state, number))
    while not state.stalled:
        work, uses_field = state.work, has_field(wish)
        rule = Rule(wish.neighborhood, wish.radius, wish.many, np.inf, True)
        best = probe(state, wish, close_rule(wish) if uses_field else rule, place, number, floor)
        if uses_field or state.stalled:
            return best_in_field(state, wish, number, best)
        farthest = best.distance if best.slot >= 0 else 0.0
        for rank in range(state.scratch.top_count):
            farthest = larger(farthest, state.scratch.top.distances[rank])
        is_known = farthest <= CLOSE or farthest < outing.frontier
        if not is_known:
            spread_past(state, wish, outing, farthest * _FARTHER)
        walk.outing_work += state.work - work
        if is_known:
            break
    return best


@inline
def has_field(wish: Wish) -> bool:
    """Once true, it stays so."""
    walk = wish.walk
    if walk.outing_work >= walk.most_outing_work:
        return True
    # Spreading from a few features costs no more than from as many objects.
    return walk.outings > walk.most_outings and walk.outing_work > _LEAST_OUTING_WORK


@inline
def prefetch_labels(state: State, wish: Wish, first_number: int, lanes: int) -> None:
    """Labels lie in the order in which they were reached, which is all over the map."""
    network, field = state.ground.network, wish.walk.field
    while lanes and is_seeded(wish):
        lane, lanes = take_lowest_bit(lanes)
        edge = object_join(state, first_number + lane).edge
        for end in range(2):
            prefetch_label(field, as_int(field.heads[junction_at(network, edge, end)]))


@inline
def best_in_field(state: State, wish: Wish, number: int, close: Best) -> Best:
    """Goes on from a probe with `close_rule`."""
    field, rule, start, best = wish.walk.field, rule_of(wish), object_join(state, number), close
    if not (is_seeded(wish) or state.stalled):
        seed(state, wish)
    while not state.stalled:
        for approach in range(ALONG + 1):
            best = _offer_labels(state, wish, number, start, approach, best)
        if field.frontier == np.inf:
            break
        beyond = just_short_of(start.connector + field.frontier)
        if not may_win(merit_of(wish, rule, field.ceiling, beyond), number, best):
            break
        spread_past(state, wish, field, field.frontier * _FARTHER)
    if best.slot >= 0 and not state.stalled:
        count_expansion(state, wish, best.slot)
    return best


@inline
def _offer_labels(
    state: State, wish: Wish, number: int, start: Join, approach: int, best: Best
) -> Best:
    network, field, rule = state.ground.network, wish.walk.field, rule_of(wish)
    place, along = place_of_edge(network, start.edge), 0.0
    if approach != ALONG:
        place = junction_at(network, start.edge, approach)
        along = to_end(network, start.edge, start.offset, approach)
    at = as_int(field.heads[place])
    while at:
        label, at = label_at(field, at), next_of(field, at)
        if approach == ALONG:
            along = abs(start.offset - offset_of(state, wish, label))
        distance = start.connector + along + label.length
        state.work += 2 + wish.many // 4
        state.nn_expansions += not wish.is_rule
        if wish.many == 1:
            best = weigh(state, wish, rule, number, label.slot, distance, best)
        else:
            best = _offer_among_many(state, wish, number, label.slot, distance, best)
    return best


@helper
def _offer_among_many(
    state: State, wish: Wish, number: int, slot: int, distance: float, last: Best
) -> Best:
    """A feature may be offered again, by another way."""
    top, count, rule = state.scratch.top, state.scratch.top_count, rule_of(wish)
    new = weigh(state, wish, rule, number, slot, distance, last)
    if new.slot != slot or (last.slot == slot and last.distance <= distance):
        return last
    for rank in range(count):
        if top.slots[rank] == slot:
            if top.distances[rank] <= distance:
                return last
            for later in range(rank + 1, count):
                put_best(top, later - 1, best_at(top, later))
            state.scratch.top_count -= 1
            break
    return last_of_top(state, wish, rule, number, new)
