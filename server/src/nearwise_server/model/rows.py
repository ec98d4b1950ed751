"""Rows of a collection, as readers, the store and the index exchange them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np
import pyarrow as pa

from nearwise_server.model.lists import LIST_TYPE, is_list, normalized
from nearwise_server.model.query import Box as Box
from nearwise_server.model.query import Value as Value
from nearwise_server.model.sparse import Entries, Gathering, Ints, is_rare, spread


class Kind(StrEnum):
    OBJECTS = auto()
    FEATURES = auto()


class AttributeType(StrEnum):
    NUMBER = auto()
    TEXT = auto()
    BOOLEAN = auto()
    # Of texts.
    LIST = auto()


ARROW_TYPES = {
    AttributeType.NUMBER: pa.float64(),
    AttributeType.TEXT: pa.large_string(),
    AttributeType.BOOLEAN: pa.bool_(),
    AttributeType.LIST: LIST_TYPE,
}
_ATTRIBUTE_TYPES = {arrow_type: name for name, arrow_type in ARROW_TYPES.items()}

CORE_TYPES = {
    "id": pa.large_string(),
    "name": pa.large_string(),
    # Longitude and latitude, unless the collection is planar. With a shape: a point on it.
    "x": pa.float64(),
    "y": pa.float64(),
    "text": pa.large_string(),
    # Searched as part of the name but never shown: translations and brands.
    "other_names": pa.large_string(),
    # WKB in the coordinates of x and y, or null for a point.
    "shape": pa.large_binary(),
}
CORE_SCHEMA = pa.schema(CORE_TYPES)
# Keeps an attribute called "x" or "text" apart from the core column.
ATTRIBUTE_PREFIX = "attributes."
# Lists each row's values of the rare attributes. No attribute has an empty name. Code that knows
# only dense columns fails on this one, and so cannot drop those values unseen.
RARE_COLUMN = ATTRIBUTE_PREFIX
# With that column, the schema has every attribute under this key: its name, type and rarity.
_LISTING_KEY = b"attributes"


@dataclass(frozen=True)
class Rows:
    """A table with the core columns, a prefixed column for each dense attribute, and the rare ones.

    `from_columns` and `concat` choose which are rare, so that cost follows the values present.
    """

    kind: Kind
    planar: bool
    table: pa.Table

    @staticmethod
    def from_columns(
        kind: Kind,
        planar: bool,
        core: Mapping[str, object],
        attributes: Mapping[str, pa.Array | pa.ChunkedArray] | None = None,
    ) -> Rows:
        """Core columns that are left out are null.

        An attribute must have one of `ARROW_TYPES`, or be any other kind of list of strings.
        """
        given, columns = pa.table(dict(core)), {}
        for name, wanted in CORE_TYPES.items():
            column = given[name] if name in core else pa.nulls(len(given), wanted)
            columns[name] = column if column.type == wanted else column.cast(wanted)
        gathered = Gathering(len(given))
        for name, values in (attributes or {}).items():
            column = normalized(name, values) if is_list(values.type) else values
            gathered.add_types({name: column.type})
            gathered.add_column(name, 0, column)
        return Rows(kind, planar, as_table(columns, gathered))

    @staticmethod
    def empty(kind: Kind, planar: bool) -> Rows:
        return Rows(kind, planar, CORE_SCHEMA.empty_table())

    @staticmethod
    def concat(parts: Sequence[Rows]) -> Rows:
        """An attribute that a part lacks is missing in its rows."""
        # Thousands of small writes mostly share a schema, and Arrow joins those quickest.
        runs = [
            replace(parts[0], table=pa.concat_tables(tables))
            for _, tables in groupby(
                (part.table for part in parts), lambda table: (table.schema, table.schema.metadata)
            )
        ]
        gathered, start = Gathering(sum(map(len, runs))), 0
        for run in runs:
            gathered.add_types({name: ARROW_TYPES[held] for name, held in run._types.items()})
            for name, column in run.dense_columns().items():
                gathered.add_column(name, start, column)
            if run.rare_attributes:
                gathered.add_entries(run.rare_attributes, start, run.rare_entries())
            start += len(run)
        core = {
            name: pa.chunked_array(
                [chunk for run in runs for chunk in run.table[name].chunks], held
            )
            for name, held in CORE_TYPES.items()
            if name in runs[0].table.schema.names
        }
        return replace(parts[0], table=as_table(core, gathered))

    def with_columns(
        self, core: Mapping[str, pa.ChunkedArray], attributes: Mapping[str, pa.ChunkedArray]
    ) -> Rows:
        """With other core columns, and with these attributes in place of any of their names."""
        gathered = Gathering(len(self))
        gathered.add_types({name: ARROW_TYPES[held] for name, held in self._types.items()})
        for name, column in (self.dense_columns() | dict(attributes)).items():
            gathered.add_types({name: column.type})
            gathered.add_column(name, 0, column)
        if names := self.rare_attributes:
            entries = self.rare_entries()
            stays = np.array([name not in attributes for name in names])[entries.attributes]
            gathered.add_entries(names, 0, entries.take(np.flatnonzero(stays)))
        return replace(self, table=as_table(core, gathered))

    def compacted(self) -> Rows:
        """With no column for an attribute that is rare."""
        columns = self.dense_columns().values()
        counts = (len(column) - column.null_count for column in columns)
        is_padded = any(is_rare(count, len(self), len(columns)) for count in counts)
        return Rows.concat([self]) if is_padded else self

    def __len__(self) -> int:
        return len(self.table)

    def take(self, indices: object) -> Rows:
        return replace(self, table=self.table.take(indices))

    def filter(self, mask: object) -> Rows:
        return replace(self, table=self.table.filter(mask))

    def attribute(self, name: str) -> pa.ChunkedArray:
        if name not in self.rare_attributes:
            return self.table[ATTRIBUTE_PREFIX + name]
        entries, places = self._rare_by_name
        own, types = entries.take(places[name]), self._types
        return spread(own.rows, own.values(ARROW_TYPES[types[name]]), len(self), len(types))

    @property
    def attribute_types(self) -> dict[str, AttributeType]:
        return dict(self._types)

    @property
    def rare_attributes(self) -> list[str]:
        """An entry names its attribute by its place here."""
        return self._listing[1]

    def rare_entries(self) -> Entries:
        """In the order of the rows. There must be rare attributes."""
        return Entries.of_lists(self.table[RARE_COLUMN])

    def dense_columns(self) -> dict[str, pa.ChunkedArray]:
        return {
            name.removeprefix(ATTRIBUTE_PREFIX): self.table.column(number)
            for number, name in enumerate(self.table.schema.names)
            if name.startswith(ATTRIBUTE_PREFIX)
            and not (name == RARE_COLUMN and self.rare_attributes)
        }

    @cached_property
    def _listing(self) -> tuple[dict[str, AttributeType], list[str]]:
        return _read_listing((self.table.schema.metadata or {}).get(_LISTING_KEY, b"[]"))

    @cached_property
    def _types(self) -> dict[str, AttributeType]:
        dense = {
            name: _ATTRIBUTE_TYPES[column.type] for name, column in self.dense_columns().items()
        }
        return self._listing[0] | dense

    @cached_property
    def _rare_by_name(self) -> tuple[Entries, dict[str, Ints]]:
        entries, names = self.rare_entries(), self.rare_attributes
        return entries, dict(zip(names, entries.by_attribute(len(names)), strict=True))


def split(table: pa.Table, most_bytes: int, padding_bytes: int = 0) -> Iterator[pa.Table]:
    """Slices of at most that size, or of one row. Each row counts as larger by the padding."""
    if len(table) < 2 or table.nbytes + padding_bytes * len(table) <= most_bytes:
        yield table
    else:
        yield from split(table.slice(0, len(table) // 2), most_bytes, padding_bytes)
        yield from split(table.slice(len(table) // 2), most_bytes, padding_bytes)


def as_table(core: Mapping[str, pa.Array | pa.ChunkedArray], gathered: Gathering) -> pa.Table:
    dense, rare = gathered.finish()
    columns = dict(core) | {ATTRIBUTE_PREFIX + name: column for name, column in dense.items()}
    if rare is None:
        return pa.table(columns)
    listing = [
        (name, _ATTRIBUTE_TYPES[held], name not in dense) for name, held in gathered.types.items()
    ]
    return pa.table(columns | {RARE_COLUMN: rare}, metadata={_LISTING_KEY: json.dumps(listing)})


@lru_cache(16)
def _read_listing(listing: bytes) -> tuple[dict[str, AttributeType], list[str]]:
    listed = json.loads(listing)
    types = {name: AttributeType(held) for name, held, _ in listed}
    return types, [name for name, _, rare in listed if rare]
