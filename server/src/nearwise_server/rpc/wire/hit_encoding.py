"""Writes hits straight into protobuf's wire format, as `HitColumns` or as `Hit` messages.

Building a `Hit` through protobuf's Python API takes several times as long as finding it. The
field numbers below are those of ranking.proto; tests read the result back with protobuf.
"""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearwise.v1.ranking_pb2 import HitColumns, SearchResponse
from nearwise_server.kernel.compiler import helper, inline, kernel
from nearwise_server.kernel.memory import copy_bytes
from nearwise_server.kernel.structs import Bytes, Ints32, Struct, as_int
from nearwise_server.search.results import hits as layout
from nearwise_server.search.results.hits import (
    ABSENT,
    NO_ROUTES,
    Block,
    Hits,
    is_present,
    match_numbers,
    match_texts,
    offset_of,
)
from nearwise_server.search.results.returned import LIST, NUMBER, TEXT, Attributes

_VARINT, _DOUBLE, _SIZED = 0, 1, 2
_HITS = SearchResponse.HITS_FIELD_NUMBER
_HIT_RANK, _HIT_ID, _HIT_NAME, _HIT_SCORE, _HIT_LAT = 1, 2, 3, 4, 5
_HIT_ATTRIBUTES, _HIT_MATCHES = 9, 10
_MATCH_ID, _MATCH_NAME, _MATCH_DISTANCE, _MATCH_RELEVANCE, _MATCH_SCORE, _MATCH_LAT = range(1, 7)
_MATCH_KIND, _MATCH_OTHERS, _MATCH_ROUTE = 10, 11, 12
_MAP_KEY, _MAP_VALUE = 1, 2
_LIST_VALUES = 1
_PIECE_BYTES = 1 << 20
_POINT_BYTES = 16


class Piece(NamedTuple):
    """Some of a run's hits, as a field of `SearchResponse`."""

    # To be joined.
    encoded: list[bytes | memoryview]
    # The index after that of its last hit.
    end: int


class _Output(Struct):
    """Filled from the end, so that each message's size is known when its header is written."""

    size: int
    data: Bytes
    # Goes negative, and then nothing is written, when the data do not fit.
    start: int = 0


class _Routes(Struct):
    """`Routes`, with the points as the bytes that are sent."""

    count: int
    starts: Ints32
    points: Bytes


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.output = _new_output(_PIECE_BYTES)


def _new_output(size: int) -> _Output:
    return _Output(size=size, data=np.empty(size, np.uint8))


_per_thread = _PerThread()


def field_header(field_number: int, size: int) -> bytes:
    """What comes before an encoded message or bytes, as a field of another: a tag and a length."""
    header = [field_number << 3 | _SIZED]
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes((*header, size))


def as_columns(hits: Hits) -> Iterator[Piece]:
    data, head = hits.data, HitColumns(**hits.heading()).SerializeToString()
    head += field_header(HitColumns.DATA_FIELD_NUMBER, len(data))
    header = field_header(SearchResponse.COLUMNS_FIELD_NUMBER, len(head) + len(data))
    yield Piece([header, head, data], len(hits))


def as_messages(hits: Hits) -> Iterator[Piece]:
    """Each message repeats the attributes' names, so a run may take several pieces."""
    first, block, attributes = 0, hits.block, hits.returned.attributes
    starts, points = hits.routes or NO_ROUTES
    routes = _Routes(count=len(starts) - 1, starts=starts, points=points.view(np.uint8))
    content = block, attributes, routes, hits.first_rank
    while first < block.size:
        output, end = _per_thread.output, block.size
        while (start := _put_hits(output, *content, first, end)) < 0:
            if end > first + 1:
                end = (first + end) // 2
            else:
                output = _new_output(output.size - start)
        first = end
        yield Piece([output.data[start:].tobytes()], end)


@kernel
def _put_hits(
    out: _Output,
    block: Block,
    attributes: Attributes,
    routes: _Routes,
    first_rank: int,
    first: int,
    end: int,
) -> int:
    out.start = out.size
    for hit in range(end - 1, first - 1, -1):
        hit_end = out.start
        for preference in range(block.preference_count - 1, -1, -1):
            match_end = out.start
            for other in range(block.match_count - 1, block.preference_count - 1, -1):
                if block.match_owners[other] == preference and is_present(block, other, hit):
                    other_end = out.start
                    _put_match(out, block, routes, other, hit)
                    _close(out, _MATCH_OTHERS, other_end)
            if is_present(block, preference, hit):
                _put_match(out, block, routes, preference, hit)
            _close(out, _HIT_MATCHES, match_end)
        _put_attributes(out, block, attributes, hit)
        _put_position(out, _HIT_LAT, block, layout.X, layout.Y, hit)
        _put_double(out, _HIT_SCORE, block, layout.SCORE, hit)
        _put_text(out, _HIT_NAME, block, layout.NAME, hit)
        _put_text(out, _HIT_ID, block, layout.ID, hit)
        _put_varint(out, first_rank + hit)
        _put_varint(out, _HIT_RANK << 3 | _VARINT)
        _close(out, _HITS, hit_end)
    return out.start


@helper
def _put_match(out: _Output, block: Block, routes: _Routes, match: int, hit: int) -> None:
    if routes.count:
        _put_route(out, routes, match * block.size + hit)
    numbers, texts = match_numbers(match), match_texts(match)
    _put_text(out, _MATCH_KIND, block, texts + layout.KIND, hit)
    _put_position(out, _MATCH_LAT, block, numbers + layout.MATCH_X, numbers + layout.MATCH_Y, hit)
    _put_double(out, _MATCH_SCORE, block, numbers + layout.MATCH_SCORE, hit)
    _put_double(out, _MATCH_RELEVANCE, block, numbers + layout.RELEVANCE, hit)
    _put_double(out, _MATCH_DISTANCE, block, numbers + layout.DISTANCE, hit)
    _put_text(out, _MATCH_NAME, block, texts + layout.NAME, hit)
    _put_text(out, _MATCH_ID, block, texts + layout.ID, hit)


@inline
def _put_route(out: _Output, routes: _Routes, route: int) -> None:
    first, last, end = as_int(routes.starts[route]), as_int(routes.starts[route + 1]), out.start
    if last > first:
        _put_bytes(out, routes.points, _POINT_BYTES * first, _POINT_BYTES * (last - first))
        _close(out, _MATCH_ROUTE, end)


@inline
def _put_attributes(out: _Output, block: Block, attributes: Attributes, hit: int) -> None:
    for at in range(attributes.count):
        # An attribute's type is also the field of `Value` that holds it.
        field, end, names = as_int(block.types[at]), out.start, attributes.names
        if field & ABSENT or not is_present(block, as_int(block.bit_columns[at]), hit):
            continue
        column = as_int(block.columns[at])
        if field == TEXT:
            _put_text(out, field, block, column, hit)
        elif field == LIST:
            _put_items(out, block, column, hit)
            _close(out, field, end)
        elif field == NUMBER:
            _put_double(out, field, block, column, hit)
        else:
            _put_varint(out, as_int(block.numbers[column * block.size + hit]))
            _put_varint(out, field << 3 | _VARINT)
        _close(out, _MAP_VALUE, end)
        name_end = out.start
        _put_bytes(out, names.data, names.offsets[at], names.offsets[at + 1] - names.offsets[at])
        _close(out, _MAP_KEY, name_end)
        _close(out, _HIT_ATTRIBUTES, end)


@inline
def _put_position(out: _Output, lat_field: int, block: Block, x: int, y: int, hit: int) -> None:
    """The fields are lat, lon, x and y, in that order."""
    _put_double(out, lat_field + (2 if block.planar else 1), block, x, hit)
    _put_double(out, lat_field + (3 if block.planar else 0), block, y, hit)


@helper
def _put_text(out: _Output, field: int, block: Block, column: int, hit: int) -> None:
    cell, end = offset_of(block, column, hit), out.start
    start, size = as_int(block.offsets[cell]), as_int(block.offsets[cell + 1] - block.offsets[cell])
    _put_bytes(out, block.data, block.first_text_byte + start, size)
    _close(out, field, end)


@helper
def _put_items(out: _Output, block: Block, column: int, hit: int) -> None:
    """Those of a packed list."""
    cell = offset_of(block, column, hit)
    first = block.first_text_byte + as_int(block.offsets[cell])
    item_end = block.first_text_byte + as_int(block.offsets[cell + 1])
    for at in range(item_end - 1, first - 1, -1):
        if not block.data[at]:
            end = out.start
            _put_bytes(out, block.data, at + 1, item_end - at - 1)
            _close(out, _LIST_VALUES, end)
            item_end = at


@helper
def _put_double(out: _Output, field: int, block: Block, column: int, hit: int) -> None:
    # Protobuf's doubles are little-endian too.
    _put_bytes(out, block.data, 8 * (column * block.size + hit), 8)
    _put_varint(out, field << 3 | _DOUBLE)


@inline
def _close(out: _Output, field: int, end: int) -> None:
    """Make a length-delimited field of all that was written since `end`."""
    _put_varint(out, end - out.start)
    _put_varint(out, field << 3 | _SIZED)


@inline
def _put_bytes(out: _Output, source: Bytes, first: int, size: int) -> None:
    out.start -= size
    if out.start >= 0:
        copy_bytes(out.data, out.start, source, first, size)


@helper
def _put_varint(out: _Output, value: int) -> None:
    size = 1
    while size < 9 and value >> (7 * size):
        size += 1
    out.start = start = out.start - size
    for at in range(size if start >= 0 else 0):
        out.data[start + at] = value >> (7 * at) & 127 | (128 if at < size - 1 else 0)
