"""Reads a field of thousands of protobuf messages at once. The library reads one at a time."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearwise_server.kernel.compiler import bulk_kernel, inline
from nearwise_server.kernel.structs import Bytes, Ints, as_int

_VARINT, _FIXED_64, _WITH_LENGTH, _FIXED_32 = 0, 1, 2, 5
_ALL_BUT_SIGN = (1 << 63) - 1
_DAMAGED = -1


class Repeated(NamedTuple):
    # How many of the values each message has.
    counts: Ints
    values: Ints


class Messages:
    """Messages of one type, which lie in `data`. Damage raises ValueError."""

    def __init__(self, data: Bytes, starts: Ints, ends: Ints):
        self._data, self.count = data, len(starts)
        # A field takes two bytes or more. Only the rows that are written take memory.
        fields = np.empty((int((ends - starts).sum()) // 2, 4), np.int64)
        # Each row has a field's message, its number, and where its value starts and ends.
        self._fields = fields[: _checked(_find_fields(data, starts, ends, fields))].copy()

    @staticmethod
    def of(content: bytes) -> Messages:
        return Messages(np.frombuffer(content, np.uint8), np.array([0]), np.array([len(content)]))

    def messages(self, number: int) -> Messages:
        _, _, starts, ends = self._field(number).T.copy()
        return Messages(self._data, starts, ends)

    def owners(self, number: int) -> Ints:
        """The message that holds each of `messages(number)`."""
        return self._field(number)[:, 0]

    def contents(self, number: int) -> list[memoryview]:
        return [self._data[start:end].data for _, _, start, end in self._field(number)]

    def strings(self, number: int) -> pa.Array:
        bounds = np.append(self._field(number)[:, 2:], len(self._data))
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(self._data)]
        with_gaps = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)
        return with_gaps.take(np.arange(0, len(with_gaps), 2))

    def repeated(self, number: int, deltas: bool = False) -> Repeated:
        """Whole numbers, packed or not. `deltas` are signed steps, from 0 in each message."""
        fields = self._field(number)
        values = np.empty((fields[:, 3] - fields[:, 2]).sum(), np.int64)
        counts = np.zeros(self.count, np.int64)
        total = _checked(_read_varints(self._data, fields, deltas, counts, values))
        return Repeated(counts, values[:total])

    def single(self, number: int, default: int = 0, signed: bool = False) -> Ints:
        counts, values = self.repeated(number, signed)
        found = np.full(self.count, default)
        found[np.repeat(np.arange(self.count), counts)] = values
        return found

    def _field(self, number: int) -> Ints:
        return self._fields[np.flatnonzero(self._fields[:, 1] == number)]


def pair_lists(values: Ints, count: int) -> tuple[Ints, Ints]:
    """Splits `count` lists of pairs that each end in a 0. Returns their lengths and the pairs."""
    counts, pairs = np.zeros(count, np.int64), np.empty((len(values) // 2, 2), np.int64)
    return counts, pairs[: _checked(_split_pairs(values, counts, pairs))]


def _checked(result: int) -> int:
    if result == _DAMAGED:
        raise ValueError("a block is damaged")
    return result


@inline
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Its value and where it ends, which is past `end` if it is cut short or too long."""
    value, shift = 0, 0
    while at < end and shift < 64:
        byte = as_int(data[at])
        value |= (byte & 127) << shift
        at, shift = at + 1, shift + 7
        if byte < 128:
            return value, at
    return 0, end + 1


@bulk_kernel
def _find_fields(data: Bytes, starts: Ints, ends: Ints, fields: Ints) -> int:
    count = 0
    for message in range(len(starts)):
        at, end = starts[message], ends[message]
        while at < end:
            key, start = _varint(data, at, end)
            if key & 7 == _VARINT:
                at = _varint(data, start, end)[1]
            elif key & 7 == _WITH_LENGTH:
                size, start = _varint(data, start, end)
                at = start + size if 0 <= size <= end else end + 1
            elif key & 7 == _FIXED_64 or key & 7 == _FIXED_32:
                at = start + (8 if key & 7 == _FIXED_64 else 4)
            else:
                return _DAMAGED
            if at > end:
                return _DAMAGED
            fields[count, 0], fields[count, 1] = message, key >> 3
            fields[count, 2], fields[count, 3] = start, at
            count += 1
    return count


@bulk_kernel
def _read_varints(data: Bytes, fields: Ints, deltas: bool, counts: Ints, values: Ints) -> int:
    total = 0
    for field in range(len(fields)):
        message, at, end = fields[field, 0], fields[field, 2], fields[field, 3]
        first, value = total, values[total - 1] if counts[message] else 0
        while at < end:
            read, at = _varint(data, at, end)
            if at > end:
                return _DAMAGED
            value = value + ((read >> 1 & _ALL_BUT_SIGN) ^ -(read & 1)) if deltas else read
            values[total] = value
            total += 1
        counts[message] += total - first
    return total


@bulk_kernel
def _split_pairs(values: Ints, counts: Ints, pairs: Ints) -> int:
    at, owner, total = 0, 0, 0
    while at < len(values):
        if values[at] == 0:
            at, owner = at + 1, owner + 1
        elif owner >= len(counts) or at + 1 == len(values):
            return _DAMAGED
        else:
            pairs[total, 0], pairs[total, 1] = values[at], values[at + 1]
            counts[owner] += 1
            at, total = at + 2, total + 1
    return total
