"""Records with any keys, as JSON and OpenStreetMap have them, gathered into columns."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from nearwise_server.ingest.source import UNNAMED
from nearwise_server.ingest.values import is_missing
from nearwise_server.model.errors import Reason, invalid
from nearwise_server.model.lists import LIST_TYPE
from nearwise_server.model.sparse import spread
from nearwise_server.model.validation import MAX_ATTRIBUTES


class Records:
    """Holds only the values that are present, since most records lack most keys."""

    def __init__(self) -> None:
        self.count = 0
        self._columns: dict[str, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))

    def add(self, record: Mapping[str, Any]) -> None:
        self._add_fields(record, "")
        self.count += 1

    def _add_fields(self, record: Mapping[str, Any], prefix: str) -> None:
        for key, value in record.items():
            if isinstance(value, dict) and not {"type", "coordinates"} <= value.keys():
                self._add_fields(value, f"{prefix}{key}.")
            else:
                rows, values = self._columns[prefix + key or UNNAMED]
                rows.append(self.count)
                values.append(value)

    def to_table(self, limited: bool = True) -> pa.Table:
        # Checked before any column is filled out to full length. The margin is for id and so on.
        if limited and len(self._columns) > MAX_ATTRIBUTES + 10:
            allowed = f"at most {MAX_ATTRIBUTES:,}"
            raise invalid("the number of keys", len(self._columns), allowed, Reason.LIMIT_EXCEEDED)
        columns = {}
        for key, (rows, values) in self._columns.items():
            columns[key] = _to_column(rows, values, self.count, len(self._columns))
        return pa.table(columns)


def _to_column(rows: list[int], values: list[Any], length: int, width: int) -> pa.ChunkedArray:
    # Nested keys can spell one name twice in a record, and then the later one wins.
    kept = np.flatnonzero(np.diff(rows, append=length))
    return spread(np.array(rows)[kept], _to_array(values).take(kept), length, width)


def _to_array(values: list[Any]) -> pa.Array:
    types = set(map(type, values)) - {type(None)}
    if types == {bytes}:
        return pa.array(values, pa.large_binary())
    if list in types and (lists := _to_lists(values)) is not None:
        return lists
    typed = values
    if str in types and len(types) > 1:
        # One "n/a" must not turn a column of numbers into text.
        typed = [None if is_missing(value) else value for value in values]
    kept = types if typed is values else set(map(type, typed)) - {type(None)}
    if kept == {bool} or (kept and kept <= {int, float}):
        try:
            return pa.array(typed)
        except OverflowError, pa.ArrowInvalid:
            pass  # An integer too long for a number stays whole as text.
    return pa.array(values if types == {str} else map(_to_text, values), pa.large_string())


def _to_lists(values: list[Any]) -> pa.Array | None:
    """A single value among lists is a list of one. None if anything is nested deeper."""
    lists = [
        value
        if isinstance(value, list)
        else None
        if value is None or is_missing(value)
        else [value]
        for value in values
    ]
    types = {type(item) for items in lists for item in items or ()}
    if types & {list, dict}:
        return None
    if types != {str}:
        lists = [items and list(map(_to_text, items)) for items in lists]
    return pa.array(lists, LIST_TYPE)


def _to_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)
