"""Turns found objects into hits: looks up their ids, names, positions, matches and attributes."""

from typing import NamedTuple

import numpy as np

from nearwise_server.index.distance import feature_distance, reached_at
from nearwise_server.index.inverted_file import FeaturePart
from nearwise_server.index.object_tree import object_bounds, part_index
from nearwise_server.kernel.bits import has_bit, set_bit
from nearwise_server.kernel.compiler import helper, inline, kernel
from nearwise_server.kernel.gil import release_gil, retake_gil
from nearwise_server.kernel.memory import copy_bytes
from nearwise_server.kernel.strings import Strings
from nearwise_server.kernel.structs import Ints32, Struct, as_int
from nearwise_server.model.query import Query
from nearwise_server.search.matching.match_tree import log_of
from nearwise_server.search.plans.scoring import wish_log_s
from nearwise_server.search.results import hits as layout
from nearwise_server.search.results.hits import (
    ABSENT,
    Block,
    Hits,
    bit_of,
    match_numbers,
    match_texts,
    offset_of,
)
from nearwise_server.search.results.returned import TEXT, Attributes, Returned
from nearwise_server.search.scratch import Found
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.geometry import from_space

# Texts are visited twice, since each one's place depends on the sizes of all before it.
_MARK, _MEASURE, _COPY = range(3)


class Ranked(Struct):
    """Found objects, and their order in the ranking."""

    found: Found
    order: Ints32


class _Run(NamedTuple):
    """The hits being gathered, which start at `first` in the order."""

    state: State
    ranked: Ranked
    first: int
    block: Block


class Gatherer:
    """Any number of threads may gather at once."""

    def __init__(self, state: State, returned: Returned, query: Query, most_bytes: int):
        self._preferences = query.preferences
        self._state = state
        self._returned = returned
        self._most_bytes = most_bytes
        # A guess at first, and then as last seen.
        self._hit_bytes = 128 * (1 + state.preference_count) + 24 * min(len(returned.names), 50)

    @property
    def likely_size(self) -> int:
        """How many hits will fit in one run."""
        return max(self._most_bytes // self._hit_bytes, 1)

    def gather(self, ranked: Ranked, first: int, size: int, first_rank: int) -> Hits:
        """The hits from `first` on, or as many of them as fit, which is at least one."""
        capacity = min(size * self._hit_bytes, self._most_bytes)
        while True:
            block = self._new_block(size, capacity)
            needed = _gather(self._state, self._returned.attributes, ranked, first, block)
            if needed <= block.capacity:
                self._hit_bytes = needed // max(size, 1) * 9 // 8 + 1
                return Hits(first_rank, block, self._returned, self._preferences)
            if needed > self._most_bytes and size > 1:
                size = max(size * self._most_bytes // needed * 7 // 8, 1)
                capacity = self._most_bytes
            else:
                capacity = needed

    def _new_block(self, size: int, capacity: int) -> Block:
        numbers, count = np.empty(capacity // 8 + 1), len(self._returned.names)
        return Block(
            size=size,
            preference_count=self._state.preference_count,
            planar=self._state.objects.planar,
            capacity=numbers.nbytes,
            data=numbers.view(np.uint8),
            numbers=numbers,
            offsets=numbers.view(np.int32),
            types=np.empty(count, np.uint8),
            columns=np.empty(count, np.int32),
            bit_columns=np.empty(count, np.int32),
        )


@kernel
def _gather(state: State, attributes: Attributes, ranked: Ranked, first: int, block: Block) -> int:
    """Fills the block if it has room. Returns the bytes that it needs, or else at least needs."""
    thread = release_gil(state.releases_gil)
    run = _Run(state, ranked, first, block)
    for attribute in range(attributes.count):
        block.types[attribute] = attributes.types[attribute] | ABSENT
    for stage in range(_COPY + 1):
        _visit_attributes(run, attributes, stage)
        if stage == _MARK:
            _lay_out(block, attributes.count)
        else:
            _visit_texts(run, stage)
        if stage == _MEASURE:
            _add_up_offsets(block)
        if block.end > block.capacity:
            break
    else:
        _put_numbers(run)
    retake_gil(thread)
    return block.end


@inline
def _lay_out(block: Block, attribute_count: int) -> None:
    bits = block.preference_count
    numbers, texts = match_numbers(bits), match_texts(bits)
    for attribute in range(attribute_count):
        if not block.types[attribute] & ABSENT:
            is_text = block.types[attribute] == TEXT
            block.columns[attribute] = texts if is_text else numbers
            block.bit_columns[attribute] = bits
            numbers, texts, bits = numbers + (not is_text), texts + is_text, bits + 1
    block.first_offset = 2 * numbers * block.size
    block.first_bit_byte = 4 * offset_of(block, texts, 1)
    block.end = block.first_text_byte = bit_of(block, bits, 0) >> 3
    # What is missing must read as zeros, not as whatever the memory last held.
    data = block.data
    for at in range(block.end if block.end <= block.capacity else 0):
        data[at] = 0


@inline
def _add_up_offsets(block: Block) -> None:
    offsets, total = block.offsets, 0
    for cell in range(block.first_offset, block.first_bit_byte // 4):
        total += as_int(offsets[cell])
        offsets[cell] = total & 0x7FFF_FFFF
    block.end += total


@inline
def _found_at(run: _Run, hit: int) -> int:
    return as_int(run.ranked.order[run.first + hit])


@inline
def _object_of(run: _Run, hit: int) -> tuple[int, int]:
    """Its part and its row."""
    objects, number = run.state.objects, as_int(run.ranked.found.objects[_found_at(run, hit)])
    which = part_index(objects, number)
    return which, number - objects.parts[which].first


@inline
def _feature_of(run: _Run, hit: int, preference: int) -> tuple[FeaturePart, int]:
    """Its part and its row, which is -1 where nothing explains the preference."""
    at = _found_at(run, hit) * run.block.preference_count + preference
    parts, row = run.state.wishes[preference].pairing.parts, as_int(run.ranked.found.features[at])
    which = 0
    while row >= parts[which].part.index.size:
        row, which = row - parts[which].part.index.size, which + 1
    return parts[which].part, row


@inline
def _visit_text(block: Block, cell: int, strings: Strings, row: int, stage: int) -> None:
    start = strings.offsets[row]
    size = strings.offsets[row + 1] - start
    if stage == _MEASURE:
        block.offsets[cell + 1] = size
    else:
        to = block.first_text_byte + as_int(block.offsets[cell])
        copy_bytes(block.data, to, strings.data, start, size)


@helper
def _visit_texts(run: _Run, stage: int) -> None:
    block = run.block
    for hit in range(block.size):
        which, row = _object_of(run, hit)
        part = run.state.objects.parts[which]
        _visit_text(block, offset_of(block, layout.ID, hit), part.ids, row, stage)
        _visit_text(block, offset_of(block, layout.NAME, hit), part.names, row, stage)
    for preference in range(block.preference_count):
        for hit in range(block.size):
            features, row = _feature_of(run, hit, preference)
            if row >= 0:
                cell = offset_of(block, match_texts(preference), hit)
                _visit_text(block, cell + layout.ID * block.size, features.ids, row, stage)
                _visit_text(block, cell + layout.NAME * block.size, features.names, row, stage)


@helper
def _visit_attributes(run: _Run, attributes: Attributes, stage: int) -> None:
    block = run.block
    for hit in range(block.size if attributes.count else 0):
        which, row = _object_of(run, hit)
        part = attributes.parts[which]
        for at in range(part.dense_count):
            column, number = part.dense[at], 0.0
            if column.has_nulls and not has_bit(column.validity, row):
                continue
            if stage == _COPY and not column.is_text:
                is_true = column.is_boolean and has_bit(column.booleans, row)
                number = (1.0 if is_true else 0.0) if column.is_boolean else column.numbers[row]
            _visit_value(block, part.dense_attributes[at], hit, number, column.texts, row, stage)
        rare = part.rare
        if rare.count:
            for entry in range(rare.starts[row], rare.starts[row + 1]):
                attribute = part.rare_attributes[rare.attributes[entry]]
                if attribute >= 0:
                    _visit_value(
                        block, attribute, hit, rare.numbers[entry], rare.texts, entry, stage
                    )


@inline
def _visit_value(
    block: Block, attribute: int, hit: int, number: float, texts: Strings, row: int, stage: int
) -> None:
    if stage == _MARK:
        block.types[attribute] &= ABSENT - 1
        return
    column = as_int(block.columns[attribute])
    if block.types[attribute] == TEXT:
        _visit_text(block, offset_of(block, column, hit), texts, row, stage)
    elif stage == _COPY:
        _put(block, column, hit, number)
    if stage == _COPY:
        set_bit(block.data, bit_of(block, as_int(block.bit_columns[attribute]), hit))


@helper
def _put_numbers(run: _Run) -> None:
    block, found = run.block, run.ranked.found
    for hit in range(block.size):
        at, (which, row) = _found_at(run, hit), _object_of(run, hit)
        _put(block, layout.X, hit, run.state.objects.parts[which].x[row])
        _put(block, layout.Y, hit, run.state.objects.parts[which].y[row])
        _put(block, layout.LOG_SCORE, hit, found.log_scores[at])
        _put(block, layout.TOTAL_DISTANCE, hit, found.total_distances[at])
        _put(block, layout.SCORE, hit, np.exp2(found.log_scores[at]))
    for preference in range(block.preference_count):
        for hit in range(block.size):
            _put_match(run, run.state.wishes[preference], preference, hit)


@inline
def _put_match(run: _Run, wish: Wish, preference: int, hit: int) -> None:
    features, row = _feature_of(run, hit, preference)
    if row < 0:
        return
    block, found, at = run.block, run.ranked.found, _found_at(run, hit)
    place = object_bounds(run.state.objects, as_int(found.objects[at]))
    distance = feature_distance(features.index, row, place)
    relevance = found.relevances[at * block.preference_count + preference]
    x, y = from_space(reached_at(features.index, row, place.low), block.planar)
    score, first = np.exp2(wish_log_s(wish, log_of(relevance), distance)), match_numbers(preference)
    _put(block, first + layout.MATCH_SCORE, hit, score)
    _put(block, first + layout.MATCH_X, hit, x)
    _put(block, first + layout.MATCH_Y, hit, y)
    _put(block, first + layout.DISTANCE, hit, distance)
    _put(block, first + layout.RELEVANCE, hit, relevance)
    set_bit(block.data, bit_of(block, preference, hit))


@inline
def _put(block: Block, column: int, hit: int, number: float) -> None:
    block.numbers[column * block.size + hit] = number
