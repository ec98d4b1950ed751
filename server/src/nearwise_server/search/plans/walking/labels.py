"""Reads and writes the labels of a spread, and says which are of no use."""

from typing import NamedTuple

import numpy as np

from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.memory import prefetch
from nearwise_server.kernel.structs import as_int, local_ints
from nearwise_server.model.query import Neighborhood
from nearwise_server.search.matching.match_tree import PART, about, has_smaller_id
from nearwise_server.search.plans.scoring import log_s
from nearwise_server.search.spreads import LABEL_WORDS, Spread
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.network import Network

NO_DOOR = -1
_INFLUENCE = int(Neighborhood.INFLUENCE)
_NEXT, _SLOT, _PLACE, _DOOR = range(2, 6)


class Label(NamedTuple):
    length: float
    slot: int
    place: int
    # On an edge, its length is to where this door joins.
    door: int


@inline
def label_at(spread: Spread, number: int) -> Label:
    numbers, at = spread.numbers, 2 * LABEL_WORDS * number
    slot, place, door = numbers[at + _SLOT], numbers[at + _PLACE], numbers[at + _DOOR]
    return Label(spread.lengths[LABEL_WORDS * number], as_int(slot), as_int(place), as_int(door))


@inline
def prefetch_label(spread: Spread, number: int) -> None:
    prefetch(spread.lengths, LABEL_WORDS * number)


@inline
def put_label(spread: Spread, number: int, label: Label) -> None:
    numbers, at = spread.numbers, 2 * LABEL_WORDS * number
    spread.lengths[LABEL_WORDS * number] = label.length
    numbers[at + _SLOT], numbers[at + _PLACE], numbers[at + _DOOR] = label[1:]


@inline
def next_of(spread: Spread, number: int) -> int:
    return as_int(spread.numbers[2 * LABEL_WORDS * number + _NEXT])


@inline
def put_before(spread: Spread, number: int, following: int) -> int:
    """Returns the list's new first label."""
    spread.numbers[2 * LABEL_WORDS * number + _NEXT] = following
    return number


@inline
def place_of_edge(network: Network, edge: int) -> int:
    return network.junction_count + edge


@inline
def offset_of(state: State, wish: Wish, label: Label) -> float:
    part = about(state.scratch.tree, label.slot, PART)
    return float(wish.walk.doors[part].offsets[label.door])


@inline
def is_needless_at_junction(state: State, wish: Wish, spread: Spread, label: Label) -> bool:
    """A junction has one label at most for each feature."""
    number, better = as_int(spread.heads[label.place]), 0
    while number:
        other = label_at(spread, number)
        if other.slot == label.slot:
            return other.length <= label.length
        better += _is_always_better(state, wish, other.slot, other.length, label)
        if better == spread.wanted:
            return True
        number = next_of(spread, number)
    return False


@helper
def is_needless_on_edge(state: State, wish: Wish, spread: Spread, label: Label) -> bool:
    number, better, count = as_int(spread.heads[label.place]), local_ints(), 0
    while number and count < spread.wanted:
        other = label_at(spread, number)
        length = other.length + abs(offset_of(state, wish, other) - offset_of(state, wish, label))
        if other.slot == label.slot:
            if length <= label.length:
                return True
        elif _is_always_better(state, wish, other.slot, length, label):
            better[count], first = other.slot, 0
            while better[first] != other.slot:
                first += 1
            count += first == count
        number = next_of(spread, number)
        state.work += 2
    return count == spread.wanted


@inline
def _is_always_better(state: State, wish: Wish, slot: int, length: float, label: Label) -> bool:
    """Whether a feature that far away beats the label's, however far both are followed on."""
    ceilings = state.scratch.tree.ceilings
    ceiling, other = ceilings[slot], ceilings[label.slot]
    if ceiling == other and length == label.length:
        return has_smaller_id(state, wish, slot, label.slot)
    if ceiling >= other and length <= label.length:
        return True
    if wish.neighborhood == Neighborhood.NEAREST:
        return length < label.length
    if ceiling == other or wish.neighborhood == Neighborhood.RANGE:
        return False
    # Its lead is least either here or, once the offset is used up, from there on.
    offset = wish.offset if ceiling < other else 0.0
    value = log_s(_INFLUENCE, wish.radius, offset, ceiling, length)
    rival = log_s(_INFLUENCE, wish.radius, offset, other, label.length)
    return bool(value > rival + 1e-9 * (1 + np.abs(value)))
