"""Arrow strings as kernels see them, and a hash table to find one."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nearwise_server.kernel.compiler import bulk_kernel, helper, inline, kernel
from nearwise_server.kernel.gil import release_gil, retake_gil
from nearwise_server.kernel.structs import Bytes, Ints, Ints32, Struct, as_int

# Looking up more than this takes longer than winning the GIL back.
_MOST_WITH_GIL = 1000


class Strings(Struct):
    count: int
    offsets: Ints
    data: Bytes


def view_strings(strings: pa.Array) -> Strings:
    """Share a large_string array's memory. A null reads as empty."""
    _, offsets, data = strings.buffers()
    return Strings(
        count=len(strings),
        offsets=np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset),
        data=np.frombuffer(data or b"", np.uint8),
    )


def to_strings(values: Sequence[str]) -> Strings:
    return view_strings(pa.array(values, pa.large_string()))


def to_arrow(strings: Strings) -> pa.Array:
    buffers = pa.py_buffer(strings.offsets), pa.py_buffer(strings.data)
    return pa.LargeStringArray.from_buffers(strings.count, *buffers)


def string_at(strings: Strings, index: int) -> str:
    start, end = strings.offsets[index : index + 2].tolist()
    return strings.data[start:end].tobytes().decode()


@helper
def compare_strings(left: Strings, left_index: int, right: Strings, right_index: int) -> int:
    """Negative, zero or positive, by UTF-8 bytes."""
    return _compare(left, left_index, right.data, *_span(right, right_index))


@inline
def _span(strings: Strings, index: int) -> tuple[int, int]:
    return strings.offsets[index], strings.offsets[index + 1]


@inline
def _compare(strings: Strings, index: int, data: Bytes | bytes, start: int, end: int) -> int:
    own_start, own_end = _span(strings, index)
    for at in range(min(own_end - own_start, end - start)):
        if strings.data[own_start + at] != data[start + at]:
            return -1 if strings.data[own_start + at] < data[start + at] else 1
    return (own_end - own_start) - (end - start)


class StringTable(Struct):
    """Open addressing over distinct strings that are kept elsewhere."""

    slot_count: int
    slots: Ints32


def build_table(strings: Strings) -> StringTable:
    slots = np.full(strings.count * 3 // 2 + 1, -1, np.int32)
    table = StringTable(slot_count=len(slots), slots=slots)
    _fill(table, strings)
    return table


def find_all(table: StringTable, strings: Strings, wanted: Strings) -> Ints:
    """The index of each wanted string, or -1."""
    found = np.empty(wanted.count, np.int64)
    _find_all(table, strings, wanted, found)
    return found


@inline
def find_bytes(
    table: StringTable, strings: Strings, data: Bytes | bytes, start: int, end: int
) -> int:
    return as_int(table.slots[_slot_of(table, strings, data, start, end)])


@bulk_kernel
def _fill(table: StringTable, strings: Strings) -> None:
    for index in range(strings.count):
        table.slots[_slot_of(table, strings, strings.data, *_span(strings, index))] = index


@kernel
def _find_all(table: StringTable, strings: Strings, wanted: Strings, found: Ints) -> None:
    thread = release_gil(wanted.count > _MOST_WITH_GIL)
    for index in range(wanted.count):
        found[index] = find_bytes(table, strings, wanted.data, *_span(wanted, index))
    retake_gil(thread)


@inline
def hashed(before: int, number: int) -> int:
    """One step of a 32-bit hash. The modulus keeps it within 64 bits without overflow."""
    return (before + number + 1) * 1_597_334_677 % 4_294_967_291


@inline
def _slot_of(
    table: StringTable, strings: Strings, data: Bytes | bytes, start: int, end: int
) -> int:
    """The slot that holds these bytes, or the empty one where they belong."""
    value = as_int(0)
    for at in range(start, end):
        value = hashed(value, as_int(data[at]))
    slot = value * table.slot_count >> 32
    while table.slots[slot] >= 0 and _compare(strings, table.slots[slot], data, start, end):
        slot = slot + 1 if slot + 1 < table.slot_count else 0
    return slot
