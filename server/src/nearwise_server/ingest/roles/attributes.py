"""The columns that play no other role, each with a type."""

import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.ingest import values
from nearwise_server.ingest.column_names import DECLARED_TYPE
from nearwise_server.ingest.roles import dates
from nearwise_server.ingest.roles.layout import Layout
from nearwise_server.ingest.source import Load, Source
from nearwise_server.ingest.values import Column
from nearwise_server.model.errors import UserError, quoted
from nearwise_server.model.lists import LIST_TYPE, is_list
from nearwise_server.model.rows import ARROW_TYPES, AttributeType
from nearwise_server.model.sparse import thinned
from nearwise_server.model.validation import Fault, faults_where

_ALLOWED = {
    AttributeType.NUMBER: "a number",
    AttributeType.BOOLEAN: "true or false",
    AttributeType.LIST: "a JSON array of texts",
}
_TRUE, _FALSE = ["true", "t", "yes", "1"], ["false", "f", "no", "0"]


def read_attributes(
    load: Load, source: Source, layout: Layout, marks: str
) -> tuple[dict[str, Column], list[Fault]]:
    """The faults are cells that do not fit the type in their header."""
    attributes: dict[str, Column] = {}
    faults: list[Fault] = []
    notes = load.summary.notes
    # Tags are free text, and a remark on each would bury the notes that matter.
    note = (lambda _: None) if source.tagged else notes.append
    used_up = layout.used_up()
    for title in source.table.column_names:
        if title in used_up:
            continue
        name, cells = title, source.table[title]
        if declared := DECLARED_TYPE.fullmatch(title):
            name = declared[1]
            column = _declared(title, cells, AttributeType(declared[2]), marks[0], faults)
        else:
            column = _inferred(load, source, title, marks, note)
        if column is None:
            notes.append(f"{name} is left out: it holds neither numbers, text nor booleans")
        elif name in attributes:
            raise UserError(f"two columns are called {name!r}; rename one")
        else:
            attributes[name] = thinned(column, source.table.num_columns)
            if cells.null_count == len(cells) and not declared:
                load.summary.blank.add(name)
    return attributes, faults


def _inferred(
    load: Load, source: Source, name: str, marks: str, note: Callable[[str], None]
) -> Column | None:
    cells = source.table[name]
    _, column = values.to_attribute(name, cells, marks if source.untyped else None, note)
    if column is None or column.type != pa.large_string() or source.tagged or source.verbatim:
        return column
    return dates.of_text(column, load.options.dates, lambda remark: note(f"{name} {remark}"))


def _declared(
    title: str, cells: Column, wanted: AttributeType, mark: str, faults: list[Fault]
) -> Column:
    if cells.type == ARROW_TYPES[wanted]:
        return cells
    is_lists = wanted is AttributeType.LIST and is_list(cells.type)
    text = values.as_lists(cells) if is_lists else values.as_text(cells)
    if text is None:
        raise UserError(f"column {quoted(title)} holds {cells.type}, which is not of that type")
    if is_lists or wanted is AttributeType.TEXT:
        return text
    text = values.without_missing(text)
    if wanted is AttributeType.NUMBER:
        column = values.any_numbers(text, mark if cells.type == text.type else ".")
    elif wanted is AttributeType.BOOLEAN:
        places = pc.index_in(pc.utf8_lower(text), pa.array(_TRUE + _FALSE, text.type))
        column = pc.less(places, len(_TRUE))
    else:
        column = pa.chunked_array([list(map(_json_list, text.to_pylist()))], LIST_TYPE)
    misfits = pc.and_(text.is_valid(), column.is_null()).to_numpy()
    faults += faults_where(misfits, quoted(title), text, _ALLOWED[wanted])
    return column


def _json_list(cell: str | None) -> list[str] | None:
    try:
        items = json.loads(cell or "null")
    except ValueError, RecursionError:
        return None
    is_texts = isinstance(items, list) and all(isinstance(item, str | None) for item in items)
    return items if is_texts else None
