"""Fills a block with hits: looks up their ids, names, positions, matches and attributes.

A ranking is scattered all over the index, so nearly every read misses the cache. Each column has a
plain loop of its own that asks for its memory some hits ahead, which is five times quicker.
"""

from typing import NamedTuple

import numpy as np

from nearwise_server.index.attributes import rare_entry
from nearwise_server.index.distance import reached_at
from nearwise_server.index.inverted_file import FeaturePart
from nearwise_server.index.object_tree import object_bounds, part_index
from nearwise_server.index.pairing import paired_feature
from nearwise_server.kernel.bits import has_bit, set_bit
from nearwise_server.kernel.compiler import helper, inline, kernel
from nearwise_server.kernel.gil import release_gil, retake_gil
from nearwise_server.kernel.memory import copy_bytes, prefetch
from nearwise_server.kernel.strings import Strings
from nearwise_server.kernel.structs import LOCAL_SIZE, Ints32, as_int, local_floats
from nearwise_server.search.matching.relevance import log_of
from nearwise_server.search.plans.scoring import wish_log_s
from nearwise_server.search.results import hits as layout
from nearwise_server.search.results.hits import (
    ABSENT,
    Block,
    bit_of,
    distance_column,
    match_numbers,
    match_texts,
    offset_of,
    own_columns,
)
from nearwise_server.search.results.returned import LIST, TEXT, Attributes, PartAttributes
from nearwise_server.search.scratch import DISTANCES, LOG_SCORE, OBJECT, TOTAL_DISTANCE, Found
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.geometry import Point, from_space

_AHEAD, _ANY = 32, 1 << 31
# Rows of `places`: each hit's place in `Found`, its object, and each match's feature. The first
# row lists the hits in the order in which to visit their matches.
VISITS_ROW, FOUND_ROW, OBJECT_ROW, FEATURES_ROW = range(4)


class _Text(NamedTuple):
    strings: Strings
    # -1 for none.
    row: int


@kernel
def fill_block(
    state: State, attributes: Attributes, found: Found, first: int, block: Block, places: Ints32
) -> int:
    """With the hits from `first` on, if it has room. Returns the bytes that it at least needs."""
    thread = release_gil(state.releases_gil)
    # The matches that are told in full.
    count = 0 if block.brief else block.match_count
    _put_records(found, first, block, places)
    for hit in range(block.size if count else 0):
        prefetch(found.features, _coming(places[FOUND_ROW], hit + _AHEAD, _ANY) * count)
        at = as_int(places[FOUND_ROW, hit]) * count
        for match in range(count):
            places[FEATURES_ROW + match, hit] = found.features[at + match]
    _find_present(state, attributes, block, places[OBJECT_ROW])
    _lay_out(block, attributes.count)
    if block.end <= block.capacity:
        _put_own_numbers(state, block, places[OBJECT_ROW])
        for match in range(block.match_count if block.brief else 0):
            _mark_brief_matches(block, match)
        # A few hits at a time, whose objects then stay in the cache for every match.
        for start in range(0, block.size, LOCAL_SIZE):
            for match in range(count):
                _put_matches(state, found, block, match, places, start)
        for other in range(block.preference_count, count):
            _add_to_mean(state, block, other)
        for owner in range(1 + count):
            for field in range(layout.OWN_TEXTS):
                _put_names(state, block, owner - 1, field, places[OBJECT_ROW + owner])
            if owner:
                _put_kinds(_wish_of(state, owner - 1), block, owner - 1, places[OBJECT_ROW + owner])
        for attribute in range(attributes.count):
            if not block.types[attribute] & ABSENT:
                _put_attribute(state, attributes, block, attribute, places[OBJECT_ROW])
    retake_gil(thread)
    return block.end


@inline
def _find_present(state: State, attributes: Attributes, block: Block, objects: Ints32) -> None:
    """Sets the block's types, with ABSENT for each attribute that none of its hits has."""
    for attribute in range(attributes.count):
        block.types[attribute] = attributes.types[attribute] | ABSENT
    for which in range(state.objects.part_count if attributes.count else 0):
        part, held = state.objects.parts[which], attributes.parts[which]
        for attribute in range(attributes.count):
            for hit in range(block.size if held.dense_places[attribute] >= 0 else 0):
                row = objects[hit] - part.first
                if 0 <= row < part.tree.size and _cell_of(held, attribute, row) >= 0:
                    block.types[attribute] = attributes.types[attribute]
                    break
        for hit in range(block.size if held.rare.count else 0):
            row = objects[hit] - part.first
            if 0 <= row < part.tree.size:
                for entry in range(held.rare.starts[row], held.rare.starts[row + 1]):
                    attribute = held.rare_attributes[held.rare.attributes[entry]]
                    if attribute >= 0:
                        block.types[attribute] = attributes.types[attribute]


@inline
def _holds_text(block: Block, attribute: int) -> bool:
    return as_int(block.types[attribute]) in (TEXT, LIST)


@inline
def _lay_out(block: Block, attribute_count: int) -> None:
    bits = block.match_count
    numbers, texts = own_columns(bits, block.brief)
    for attribute in range(attribute_count):
        if not block.types[attribute] & ABSENT:
            is_text = _holds_text(block, attribute)
            block.columns[attribute] = texts if is_text else numbers
            block.bit_columns[attribute] = bits
            numbers, texts, bits = numbers + (not is_text), texts + is_text, bits + 1
    block.first_offset = 2 * numbers * block.size
    block.first_bit_byte = 4 * offset_of(block, texts, 1)
    block.end = block.first_text_byte = bit_of(block, bits, 0) >> 3
    if block.end <= block.capacity:
        block.offsets[block.first_offset], data = 0, block.data
        for at in range(block.first_bit_byte, block.end):
            data[at] = 0


@inline
def _coming(numbers: Ints32, hit: int, limit: int) -> int:
    """A later hit's row in the first part, which has nearly all rows; or else any up to `limit`."""
    return min(max(as_int(numbers[min(hit, len(numbers) - 1)]), 0), limit)


@helper
def _put_records(found: Found, first: int, block: Block, places: Ints32) -> None:
    """The block always has room for these columns."""
    size, numbers, order = block.size, block.numbers, found.order
    records, width = found.records, found.width
    for hit in range(size):
        coming = as_int(order[first + min(hit + _AHEAD, size - 1)]) * width
        prefetch(records, coming)
        prefetch(records, coming + width - 1)
        places[FOUND_ROW, hit], at = order[first + hit], as_int(order[first + hit]) * width
        places[OBJECT_ROW, hit] = as_int(records[at + OBJECT])
        numbers[layout.LOG_SCORE * size + hit] = records[at + LOG_SCORE]
        numbers[layout.TOTAL_DISTANCE * size + hit] = records[at + TOTAL_DISTANCE]
        for match in range(width - DISTANCES):
            numbers[distance_column(block, match) * size + hit] = records[at + DISTANCES + match]


@helper
def _put_own_numbers(state: State, block: Block, own: Ints32) -> None:
    size, numbers, objects, base = block.size, block.numbers, state.objects, state.objects.parts[0]
    for hit in range(size):
        coming = _coming(own, hit + _AHEAD, base.tree.size)
        prefetch(base.x, coming)
        prefetch(base.y, coming)
        part = objects.parts[part_index(objects, own[hit])]
        numbers[layout.X * size + hit] = part.x[own[hit] - part.first]
        numbers[layout.Y * size + hit] = part.y[own[hit] - part.first]
        numbers[layout.SCORE * size + hit] = np.exp2(numbers[layout.LOG_SCORE * size + hit])


@inline
def _mark_brief_matches(block: Block, match: int) -> None:
    numbers, first = block.numbers, distance_column(block, match) * block.size
    for hit in range(block.size):
        if np.isnan(numbers[first + hit]):
            numbers[first + hit] = 0.0
        else:
            set_bit(block.data, bit_of(block, match, hit))


@inline
def _wish_of(state: State, match: int) -> Wish:
    return state.wishes[as_int(state.match_owners[match])]


@inline
def _add_to_mean(state: State, block: Block, other: int) -> None:
    """The score of a preference's own match is s, to which its others add."""
    wish, size, numbers = _wish_of(state, other), block.size, block.numbers
    total = (match_numbers(state.match_owners[other]) + layout.MATCH_SCORE) * size
    own = (match_numbers(other) + layout.MATCH_SCORE) * size
    divisor = wish.many if other == wish.first_other + wish.many - 2 else 1
    for hit in range(size):
        numbers[total + hit] = (numbers[total + hit] + numbers[own + hit]) / divisor


@inline
def _feature_part(wish: Wish, number: int) -> tuple[FeaturePart, int]:
    """With its row there."""
    paired, row = paired_feature(wish.pairing, number)
    return paired.part, row


@helper
def _put_matches(
    state: State, found: Found, block: Block, match: int, places: Ints32, start: int
) -> None:
    wish, size, numbers = _wish_of(state, match), block.size, block.numbers
    objects, features = places[OBJECT_ROW], places[FEATURES_ROW + match]
    first, planar = match_numbers(match) * size, block.planar
    base_objects, base_features = state.objects.parts[0].tree, wish.pairing.parts[0].part.index
    x, y, z = local_floats(), local_floats(), local_floats()
    count, visits = min(LOCAL_SIZE, size - start), places[VISITS_ROW]
    for turn in range(count):
        hit = as_int(visits[start + turn])
        prefetch(base_features.positions, 3 * _coming(features, hit, base_features.size) + 1)
        if not match:
            prefetch(base_objects.positions, 3 * _coming(objects, hit, base_objects.size) + 1)
            prefetch(found.relevances, as_int(places[FOUND_ROW, hit]) * block.match_count + 1)
    for turn in range(count):
        hit = as_int(visits[start + turn])
        point, distance, relevance, score = Point(0.0, 0.0, 0.0), 0.0, 0.0, 0.0
        if features[hit] >= 0:
            part, row = _feature_part(wish, as_int(features[hit]))
            place = object_bounds(state.objects, as_int(objects[hit]))
            point, distance = reached_at(part.index, row, place.low)
            distance = numbers[first + layout.DISTANCE * size + hit] if wish.walks else distance
            relevance = found.relevances[as_int(places[FOUND_ROW, hit]) * block.match_count + match]
            log_theta = 0.0 if relevance == 1 else log_of(relevance)
            score = np.exp2(wish_log_s(wish, log_theta, distance))
            set_bit(block.data, bit_of(block, match, hit))
        x[turn], y[turn], z[turn] = point
        numbers[first + layout.DISTANCE * size + hit] = distance
        numbers[first + layout.RELEVANCE * size + hit] = relevance
        numbers[first + layout.MATCH_SCORE * size + hit] = score
    for at in range(count):
        x[at], y[at] = from_space(Point(x[at], y[at], z[at]), planar)
    for at in range(count):
        numbers[first + layout.MATCH_X * size + visits[start + at]] = x[at]
        numbers[first + layout.MATCH_Y * size + visits[start + at]] = y[at]


@inline
def _name_of(state: State, match: int, field: int, number: int) -> _Text:
    """The id or the name of a match's feature or, where `match` is -1, of an object."""
    if match < 0:
        part = state.objects.parts[part_index(state.objects, number)]
        return _Text(part.ids if field == layout.ID else part.names, number - part.first)
    features, row = _feature_part(_wish_of(state, match), number)
    return _Text(features.ids if field == layout.ID else features.names, row)


@helper
def _put_names(state: State, block: Block, match: int, field: int, numbers: Ints32) -> None:
    base = state.objects.parts[0].ids if field == layout.ID else state.objects.parts[0].names
    column = field
    if match >= 0:
        features = _wish_of(state, match).pairing.parts[0].part
        column += match_texts(match)
        base = features.ids if field == layout.ID else features.names
    first_cell = offset_of(block, column, 0)
    for hit in range(block.size):
        _prefetch_text(base, numbers, hit)
        text = _Text(base, as_int(numbers[hit]))
        if text.row >= base.count:
            text = _name_of(state, match, field, text.row)
        _append(block, first_cell + hit, text)


@helper
def _put_kinds(wish: Wish, block: Block, match: int, numbers: Ints32) -> None:
    base = wish.pairing.parts[0].part.index
    first_cell = offset_of(block, match_texts(match) + layout.KIND, 0)
    for hit in range(block.size):
        prefetch(base.best_kinds, _coming(numbers, hit + _AHEAD, base.size))
        text = _Text(base.kind_ids, -1)
        if numbers[hit] >= 0:
            part, row = _feature_part(wish, as_int(numbers[hit]))
            text = _Text(part.index.kind_ids, as_int(part.index.best_kinds[row]))
        _append(block, first_cell + hit, text)


@inline
def _prefetch_text(base: Strings, numbers: Ints32, hit: int) -> None:
    prefetch(base.offsets, _coming(numbers, hit + 2 * _AHEAD, base.count))
    prefetch(base.data, base.offsets[_coming(numbers, hit + _AHEAD, base.count)])


@inline
def _append(block: Block, cell: int, text: _Text) -> None:
    """Past the block's capacity, this only counts."""
    end = block.end
    if text.row >= 0:
        start = text.strings.offsets[text.row]
        size = text.strings.offsets[text.row + 1] - start
        if end + size <= block.capacity:
            copy_bytes(block.data, end, text.strings.data, start, size)
        end += size
    block.end, block.offsets[cell + 1] = end, (end - block.first_text_byte) & 0x7FFF_FFFF


@inline
def _cell_of(held: PartAttributes, attribute: int, row: int) -> int:
    """The row itself in a dense column, or else its entry among the rare values. -1 for none."""
    if held.dense_places[attribute] >= 0:
        column = held.dense[held.dense_places[attribute]]
        return row if not column.has_nulls or has_bit(column.validity, row) else -1
    if held.rare_places[attribute] < 0:
        return -1
    return rare_entry(held.rare, row, as_int(held.rare_places[attribute]))


@helper
def _put_attribute(
    state: State, attributes: Attributes, block: Block, attribute: int, objects: Ints32
) -> None:
    is_text, base = _holds_text(block, attribute), attributes.parts[0]
    column, bits = as_int(block.columns[attribute]), as_int(block.bit_columns[attribute])
    for hit in range(block.size):
        if base.dense_places[attribute] >= 0:
            ahead = base.dense[base.dense_places[attribute]]
            if is_text:
                _prefetch_text(ahead.texts, objects, hit)
            else:
                limit = state.objects.parts[0].tree.size
                prefetch(ahead.numbers, _coming(objects, hit + _AHEAD, limit))
        which = part_index(state.objects, as_int(objects[hit]))
        held = attributes.parts[which]
        cell = _cell_of(held, attribute, objects[hit] - state.objects.parts[which].first)
        texts, number = held.rare.texts, 0.0
        if cell >= 0:
            set_bit(block.data, bit_of(block, bits, hit))
            if held.dense_places[attribute] < 0:
                number = held.rare.numbers[cell]
            else:
                dense = held.dense[held.dense_places[attribute]]
                texts = dense.texts
                if dense.is_boolean:
                    number = 1.0 if has_bit(dense.booleans, cell) else 0.0
                elif not is_text:
                    number = dense.numbers[cell]
        if is_text:
            _append(block, offset_of(block, column, hit), _Text(texts, cell))
        else:
            block.numbers[column * block.size + hit] = number
