"""Between `Row` messages and `Rows`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from nearwise.columns import items_of
from nearwise.v1 import common_pb2, data_pb2
from nearwise_server.model.changes import Update
from nearwise_server.model.errors import invalid
from nearwise_server.model.limits import check_size
from nearwise_server.model.rows import (
    ARROW_TYPES,
    ATTRIBUTE_PREFIX,
    CORE_TYPES,
    AttributeType,
    Kind,
    Rows,
    Value,
    split,
)
from nearwise_server.model.shapes import parse_shape, to_wkt
from nearwise_server.model.validation import MAX_ATTRIBUTES, check_rows
from nearwise_server.rpc.wire import limits
from nearwise_server.rpc.wire.query_messages import axes, given_axes, position_of

_TEXT_FIELDS = ("id", "name", "text", "other_names")
_REMOVABLE = ("name", "text", "other_names", "shape")
_CELLS = "cells (rows by attribute names)"
# Converting from Arrow keeps the GIL, so it is done for this much at a time.
_PIECE_BYTES = 2 * limits.MIB


def rows_of(messages: Sequence[data_pb2.Row], kind: Kind, planar: bool) -> Rows:
    """Refuses them all if one is bad."""
    core: dict[str, list[Any]] = {
        field: [getattr(message, field) or None for message in messages] for field in _TEXT_FIELDS
    }
    places = [_place(message, planar, f"rows[{index}]") for index, message in enumerate(messages)]
    for position, field in enumerate(("shape", "x", "y")):
        core[field] = [place[position] for place in places]
    arrays = {name: pa.array(values, CORE_TYPES[name]) for name, values in core.items()}
    rows = Rows.from_columns(kind, planar, arrays, _attribute_columns(messages))
    check_rows(rows)
    return rows


def update_of(
    messages: Sequence[data_pb2.RowUpdate], collection: str, kind: Kind, planar: bool
) -> Update:
    """Gives the messages a position where they have none, so that they are checked as rows are."""
    check_size("rows", len(messages), limits.MAX_ROWS, "entries")
    cells: dict[str, list[int]] = defaultdict(list)
    for index, message in enumerate(messages):
        row = message.row
        columns = {field for field in _REMOVABLE if getattr(row, field)}
        for field in message.remove:
            if field not in _REMOVABLE or getattr(row, field):
                allowed = f"one of {', '.join(_REMOVABLE)} that the row does not set"
                raise invalid(f"rows[{index}].remove", field, allowed)
            columns.add(field)
        given = given_axes(row)
        for column, axis in zip("xy", axes(planar), strict=True):
            if row.shape or axis in given:
                columns.add(column)
            else:
                setattr(row, axis, 0.0)
        if not set(given) <= set(axes(planar)):
            raise invalid(f"rows[{index}]", row.id, f"placed by {' and '.join(axes(planar))}")
        for column in (*columns, *(ATTRIBUTE_PREFIX + name for name in row.attributes)):
            cells[column].append(index)
        check_size("attributes", len(cells) - len(CORE_TYPES), MAX_ATTRIBUTES, "names")
    width = sum(column.startswith(ATTRIBUTE_PREFIX) for column in cells)
    check_size("rows", width * len(messages), limits.MAX_ATTRIBUTE_CELLS, _CELLS)
    rows = rows_of([message.row for message in messages], kind, planar)
    return Update(collection, rows, dict(sorted(cells.items())))


def _place(message: data_pb2.Row, planar: bool, field: str) -> tuple[bytes | None, float, float]:
    if not message.shape:
        return None, *position_of(message, planar, field)
    # The parser would also take hexadecimal WKB, in which deep nesting can crash it unchecked.
    if message.shape.lstrip().startswith("0"):
        raise invalid(f"{field}.shape", message.shape, "a geometry in WKT or GeoJSON")
    shape, x, y = parse_shape(message.shape, f"{field}.shape", planar)
    # Get gives both a shape and a position, and what it gives can be written back.
    given = position_of(message, planar, field) if given_axes(message) else (x, y)
    if shape is None and given != (x, y):
        raise invalid(f"{field}.shape", message.shape, "a line, an area or the row's own position")
    return shape, *given


def _attribute_columns(messages: Sequence[data_pb2.Row]) -> dict[str, pa.Array]:
    columns: dict[str, tuple[str, list[Value | list[str] | None]]] = {}
    for index, message in enumerate(messages):
        for name, value in message.attributes.items():
            if (kind := value.WhichOneof("kind")) is None:
                continue
            if name not in columns:
                count = len(columns) + 1
                check_size("attributes", count, MAX_ATTRIBUTES, "names")
                check_size("rows", count * len(messages), limits.MAX_ATTRIBUTE_CELLS, _CELLS)
                columns[name] = kind, [None] * len(messages)
            first_kind, values = columns[name]
            values[index] = value.list.values[:] if kind == "list" else getattr(value, kind)
            if kind != first_kind:
                allowed = f"of type {first_kind}, as in an earlier row"
                raise invalid(f"rows[{index}].attributes.{name}", values[index], allowed)
    # A map has no order, and columns should not have a random one.
    return {
        name: pa.array(values, ARROW_TYPES[AttributeType(kind)])
        for name, (kind, values) in sorted(columns.items())
    }


def messages_of(rows: Rows) -> Iterator[data_pb2.Row]:
    """Refuses rows that no answer could hold before it has converted them all."""
    size = 0
    for table in split(rows.table, _PIECE_BYTES):
        for message in _messages(replace(rows, table=table)):
            if len(table) < len(rows):
                size += message.ByteSize()
                check_size("the answer", size, limits.MAX_GET_BYTES, "bytes")
            yield message


def _messages(rows: Rows) -> list[data_pb2.Row]:
    table, (x_field, y_field) = rows.table, axes(rows.planar)
    fields = {field: table[field].to_pylist() for field in _TEXT_FIELDS}
    fields |= {x_field: table["x"].to_pylist(), y_field: table["y"].to_pylist()}
    if table["shape"].null_count < len(table):
        fields["shape"] = to_wkt(table["shape"])
    messages = [
        data_pb2.Row(**dict(zip(fields, values, strict=True)))
        for values in zip(*fields.values(), strict=True)
    ]
    types = rows.attribute_types
    for name, column in rows.dense_columns().items():
        for message, value in zip(messages, column.to_pylist(), strict=True):
            if value is not None:
                _set_value(message.attributes[name], types[name], value)
    if names := rows.rare_attributes:
        entries = rows.rare_entries()
        for row, code, number, text in zip(*(field.tolist() for field in entries), strict=True):
            held = types[name := names[code]]
            if text is None:
                value = bool(number) if held is AttributeType.BOOLEAN else number
            else:
                value = items_of(text) if held is AttributeType.LIST else text
            _set_value(messages[row].attributes[name], held, value)
    return messages


def _set_value(message: common_pb2.Value, held: AttributeType, value: Any) -> None:
    if held is AttributeType.LIST:
        message.list.CopyFrom(common_pb2.StringList(values=value))
    else:
        setattr(message, held.value, value)
