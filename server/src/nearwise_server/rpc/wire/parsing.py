"""Parses a large request in pieces, between which other threads run.

protobuf keeps the GIL for a whole parse, which is seconds for megabytes of tiny entries. Parsing
the pieces of a message one after another gives the same message as parsing it whole.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from nearwise_server.model.errors import Reason, UserError

# At worst a few milliseconds of parsing.
PIECE_BYTES = 64 << 10
# A parsed entry takes up to a hundred bytes, and copying or freeing a message cannot be split.
MOST_FIELDS = 1_000_000
# Nor can the growth of a map's hash table.
MOST_MAP_ENTRIES = 20_000
_MOST_DEPTH = 100

_VARINT, _LENGTH_PREFIXED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_MAP_KEY, _MAP_VALUE = 1, 2


def parse_in_pieces[M: Message](kind: type[M], data: bytes, bulk_rows: bool = False) -> M:
    """`bulk_rows` leaves small rows uncounted: a write may fill its bytes with attributes."""
    message = kind()
    try:
        # A field takes two bytes or more.
        if len(data) > 2 * MOST_FIELDS:
            smallest = PIECE_BYTES if bulk_rows else 0
            _count(kind.DESCRIPTOR, data, range(len(data)), smallest, MOST_FIELDS, _MOST_DEPTH)
        _merge(message, data, range(len(data)), _MOST_DEPTH)
    except IndexError:
        raise DecodeError from None
    return message


def _count(kind: Any, data: bytes, span: range, smallest: int, left: int, depth: int) -> int:
    """Returns how many more fields are allowed. Looks inside parts above `smallest` bytes."""
    nested = _fields_with_lists(kind)
    for number, _, content in _fields(data, span, depth):
        left -= 1
        if left < 0:
            raise _too_many("request", MOST_FIELDS)
        if number in nested and content and len(content) > smallest:
            left = _count(nested[number], data, content, smallest, left, depth - 1)
    return left


@cache
def _fields_with_lists(kind: Any) -> dict[int, Any]:
    """The type of each field that is a message and can grow, by number."""
    types = {field.number: field.message_type for field in kind.fields if field.message_type}
    return {
        number: inner
        for number, inner in types.items()
        if any(field.message_type or _is_list(inner, field.name) for field in inner.fields)
    }


def _is_list(kind: Any, name: str) -> bool:
    return hasattr(getattr(GetMessageClass(kind)(), name), "extend")


def _merge(message: Message, data: bytes, span: range, depth: int) -> None:
    described, start = message.DESCRIPTOR.fields_by_number, span.start
    for number, begin, content in _fields(data, span, depth):
        if content and len(content) > PIECE_BYTES and number in described:
            if _can_split(described[number], data, content, depth - 1):
                _merge_piece(message, data[start:begin])
                _merge_field(message, described[number], data, content, depth - 1)
                start = content.stop
        elif begin - start > PIECE_BYTES:
            _merge_piece(message, data[start:begin])
            start = begin
    _merge_piece(message, data[start : span.stop])


def _can_split(field: Any, data: bytes, span: range, depth: int) -> bool:
    """protobuf sets aside a map's entry that has a stray field, so such an entry is left to it."""
    if not _is_map(field):
        return bool(field.message_type)
    return all(
        number in (_MAP_KEY, _MAP_VALUE) and content is not None
        for number, _, content in _fields(data, span, depth)
    )


def _merge_piece(message: Message, piece: bytes) -> None:
    message.MergeFromString(piece)
    for field, value in message.ListFields():
        if _is_map(field) and len(value) > MOST_MAP_ENTRIES:
            raise _too_many(field.name, MOST_MAP_ENTRIES)


def _merge_field(message: Message, field: Any, data: bytes, span: range, depth: int) -> None:
    target = getattr(message, field.name)
    if _is_map(field):
        _merge_map_entry(target, data, span, depth)
    else:
        _merge(target.add() if hasattr(target, "add") else target, data, span, depth)


def _merge_map_entry(entries: Any, data: bytes, span: range, depth: int) -> None:
    """Every map in a request is from text to messages."""
    key, values = b"", []
    for number, _, content in _fields(data, span, depth):
        if number == _MAP_KEY and content is not None:
            key = data[content.start : content.stop]
        elif number == _MAP_VALUE and content:
            values.append(content)
    try:
        value = entries[key.decode()]
    except UnicodeDecodeError:
        raise DecodeError from None
    value.Clear()
    for content in values:
        _merge(value, data, content, depth - 1)


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _fields(data: bytes, span: range, depth: int) -> Iterator[tuple[int, int, range | None]]:
    """Each field's number, where it begins and, if it has a length, where its content is."""
    if depth < 0:
        raise DecodeError
    at, end = span.start, span.stop
    while at < end:
        begin, content = at, None
        tag, at = _varint(data, at)
        if tag & 7 == _LENGTH_PREFIXED:
            length, at = _varint(data, at)
            content = range(at, at + length)
            at += length
        elif tag & 7 == _VARINT:
            _, at = _varint(data, at)
        elif tag & 7 in _FIXED_BYTES:
            at += _FIXED_BYTES[tag & 7]
        else:
            raise DecodeError
        if at > end:
            raise DecodeError
        yield tag >> 3, begin, content


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value and its end."""
    if (value := data[at]) < 0x80:
        return value, at + 1
    value = 0
    for index in range(10):
        byte = data[at + index]
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise DecodeError


def _too_many(field: str, limit: int) -> UserError:
    message = f"{field} has over {limit:,} entries; at most {limit:,} are allowed"
    return UserError(message, Reason.LIMIT_EXCEEDED, field)
