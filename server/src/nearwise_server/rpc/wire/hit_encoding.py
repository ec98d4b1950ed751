"""Writes hits straight into protobuf's wire format.

Building a `Hit` through protobuf's Python API takes several times as long as finding it. The
field numbers below are those of ranking.proto; tests read the result back with protobuf.
"""

import threading
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from nearwise_server.index.object_tree import object_bounds, part_index
from nearwise_server.index.segment import Segment
from nearwise_server.kernel.bits import has_bit
from nearwise_server.kernel.compiler import helper, inline, kernel
from nearwise_server.kernel.strings import Strings, to_strings, view_strings
from nearwise_server.kernel.structs import Bytes, Struct, as_int
from nearwise_server.model.rows import ATTRIBUTE_PREFIX, AttributeType
from nearwise_server.search.matching.match_tree import feature_of
from nearwise_server.search.plans.probe import distance_to
from nearwise_server.search.plans.scoring import wish_log_s
from nearwise_server.search.queue import entry_at
from nearwise_server.search.search import Search
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.geometry import from_space, point_at
from nearwise_server.spatial.outlines import nearest_point, shape_of

_VARINT, _DOUBLE, _SIZED = 0, 1, 2
_HIT_RANK, _HIT_ID, _HIT_NAME, _HIT_SCORE, _HIT_LAT = 1, 2, 3, 4, 5
_HIT_ATTRIBUTES, _HIT_MATCHES = 9, 10
_MATCH_ID, _MATCH_NAME, _MATCH_DISTANCE, _MATCH_RELEVANCE, _MATCH_SCORE, _MATCH_LAT = range(1, 7)
_MAP_KEY, _MAP_VALUE = 1, 2
_NUMBER, _TEXT, _BOOLEAN = 1, 2, 3
_VALUE_FIELDS = {
    AttributeType.NUMBER: _NUMBER,
    AttributeType.TEXT: _TEXT,
    AttributeType.BOOLEAN: _BOOLEAN,
}
_PIECE_BYTES = 1 << 20


class _Column(Struct):
    # The field of `Value` that holds it.
    kind: int
    # Arrow's buffers. Booleans are bits; an array with no nulls has no validity bits.
    has_nulls: bool
    validity: Bytes
    values: Bytes
    texts: Strings


class _Attributes(Struct):
    names: Strings
    columns: list[_Column]


class _Output(Struct):
    """Filled from the end, so that each message's size is known when its header is written."""

    data: Bytes
    # Goes negative, and then nothing is written, when the data do not fit.
    start: int = 0


class _Shown(Struct):
    parts: list[_Attributes]


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.output = _Output(data=np.empty(_PIECE_BYTES, np.uint8))


_per_thread = _PerThread()
_all_attributes: WeakKeyDictionary[Segment, _Attributes] = WeakKeyDictionary()


class HitEncoder:
    def __init__(self, search: Search, first_rank: int = 1):
        self._state = search.state
        self._rank = first_rank
        names = search.query.attributes
        self._shown = _Shown(
            parts=[_attributes(part.segment, names) for part in search.objects.parts]
        )

    def encode(self, field: int) -> Iterator[tuple[bytes, int]]:
        """The last slice's hits as a repeated field, in pieces, each with its last hit's index."""
        first, count = 0, self._state.hit_count
        while first < count:
            output, end = _per_thread.output, count
            while (
                start := _put_hits(
                    output,
                    len(output.data),
                    self._state,
                    self._shown,
                    field,
                    first,
                    end,
                    self._rank,
                )
            ) < 0:
                if end > first + 1:
                    end = (first + end) // 2
                else:
                    output = _Output(data=np.empty(len(output.data) - start, np.uint8))
            self._rank += end - first
            first = end
            yield output.data[start:].tobytes(), end - 1


def _attributes(segment: Segment, names: Sequence[str] | None) -> _Attributes:
    if names is None:
        if segment not in _all_attributes:
            _all_attributes[segment] = _attributes(segment, list(segment.attribute_types))
        return _all_attributes[segment]
    held = [name for name in dict.fromkeys(names) if name in segment.attribute_types]
    return _Attributes(names=to_strings(held), columns=[_column(segment, name) for name in held])


def _column(segment: Segment, name: str) -> _Column:
    array, kind = segment.array(ATTRIBUTE_PREFIX + name), segment.attribute_types[name]
    assert array.offset == 0
    validity, values = (np.frombuffer(buffer or b"", np.uint8) for buffer in array.buffers()[:2])
    return _Column(
        kind=_VALUE_FIELDS[kind],
        has_nulls=array.null_count > 0,
        validity=validity,
        values=values,
        texts=view_strings(array) if kind == AttributeType.TEXT else segment.ids,
    )


@kernel
def _put_hits(
    out: _Output,
    size: int,
    state: State,
    shown: _Shown,
    field: int,
    first: int,
    end: int,
    rank: int,
) -> int:
    out.start = size
    for hit in range(end - 1, first - 1, -1):
        hit_end = out.start
        log_score, _, number, _ = entry_at(state.scratch.hits, hit)
        which = part_index(state.objects, number)
        part = state.objects.parts[which]
        row = number - part.first
        for wish in range(state.preference_count - 1, -1, -1):
            match_end = out.start
            slot = as_int(state.scratch.explanations[hit * state.preference_count + wish])
            if slot >= 0:
                _put_match(out, state, state.wishes[wish], slot, number)
            _close(out, _HIT_MATCHES, match_end)
        _put_attributes(out, shown.parts[which], row)
        _put_position(out, _HIT_LAT, part.x[row], part.y[row], state.objects.planar)
        _put_double(out, _HIT_SCORE, np.exp2(log_score))
        _put_string(out, _HIT_NAME, part.names, row)
        _put_string(out, _HIT_ID, part.ids, row)
        _put_varint(out, rank + hit - first)
        _put_varint(out, _HIT_RANK << 3 | _VARINT)
        _close(out, field, hit_end)
    return out.start


@inline
def _put_match(out: _Output, state: State, wish: Wish, slot: int, number: int) -> None:
    scratch, planar = state.scratch, state.objects.planar
    paired, feature = feature_of(scratch, wish, slot)
    index, place = paired.part.index, object_bounds(state.objects, number)
    shape, point = shape_of(index.outlines, feature), point_at(index.positions, feature)
    if shape >= 0:
        point = nearest_point(index.outlines, shape, place[:3])
    distance = distance_to(state, wish, slot, place)
    x, y = from_space(point, planar)
    _put_position(out, _MATCH_LAT, x, y, planar)
    _put_double(out, _MATCH_SCORE, np.exp2(wish_log_s(wish, scratch.ceilings[slot], distance)))
    _put_double(out, _MATCH_RELEVANCE, scratch.relevances[slot])
    _put_double(out, _MATCH_DISTANCE, distance)
    _put_string(out, _MATCH_NAME, paired.part.names, feature)
    _put_string(out, _MATCH_ID, paired.part.ids, feature)


@inline
def _put_attributes(out: _Output, attributes: _Attributes, row: int) -> None:
    for index in range(attributes.names.count):
        column, end = attributes.columns[index], out.start
        if column.has_nulls and not has_bit(column.validity, row):
            continue
        if column.kind == _TEXT:
            _put_string(out, _TEXT, column.texts, row)
        elif column.kind == _NUMBER:
            # Arrow's doubles are little-endian too.
            _put_bytes(out, column.values, 8 * row, 8)
            _put_varint(out, _NUMBER << 3 | _DOUBLE)
        else:
            _put_varint(out, as_int(has_bit(column.values, row)))
            _put_varint(out, _BOOLEAN << 3 | _VARINT)
        _close(out, _MAP_VALUE, end)
        _put_string(out, _MAP_KEY, attributes.names, index)
        _close(out, _HIT_ATTRIBUTES, end)


@inline
def _put_position(out: _Output, lat_field: int, x: float, y: float, planar: bool) -> None:
    """The fields are lat, lon, x and y, in that order."""
    _put_double(out, lat_field + (2 if planar else 1), x)
    _put_double(out, lat_field + (3 if planar else 0), y)


@helper
def _put_string(out: _Output, field: int, strings: Strings, index: int) -> None:
    end, start = out.start, strings.offsets[index]
    _put_bytes(out, strings.data, start, strings.offsets[index + 1] - start)
    _close(out, field, end)


@helper
def _put_double(out: _Output, field: int, value: float) -> None:
    bits, data = np.float64(value).view(np.int64), out.data
    out.start = start = out.start - 8
    for at in range(8 if start >= 0 else 0):
        data[start + at] = bits >> (8 * at) & 255
    _put_varint(out, field << 3 | _DOUBLE)


@inline
def _close(out: _Output, field: int, end: int) -> None:
    """Make a length-delimited field of all that was written since `end`."""
    _put_varint(out, end - out.start)
    _put_varint(out, field << 3 | _SIZED)


@inline
def _put_bytes(out: _Output, source: Bytes, first: int, size: int) -> None:
    data = out.data
    out.start = start = out.start - size
    for at in range(size if start >= 0 else 0):
        data[start + at] = source[first + at]


@helper
def _put_varint(out: _Output, value: int) -> None:
    size = 1
    while size < 9 and value >> (7 * size):
        size += 1
    out.start = start = out.start - size
    for at in range(size if start >= 0 else 0):
        out.data[start + at] = value >> (7 * at) & 127 | (128 if at < size - 1 else 0)
