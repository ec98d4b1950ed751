"""Rows of a collection, as readers, the store and the index exchange them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import NamedTuple

import pyarrow as pa

Value = float | str | bool


class Box(NamedTuple):
    west: float
    south: float
    east: float
    north: float


class Kind(StrEnum):
    OBJECTS = auto()
    FEATURES = auto()


class AttributeType(StrEnum):
    NUMBER = auto()
    TEXT = auto()
    BOOLEAN = auto()


ARROW_TYPES = {
    AttributeType.NUMBER: pa.float64(),
    AttributeType.TEXT: pa.large_string(),
    AttributeType.BOOLEAN: pa.bool_(),
}
_ATTRIBUTE_TYPES = {arrow_type: name for name, arrow_type in ARROW_TYPES.items()}

CORE_SCHEMA = pa.schema(
    {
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
)
# Keeps an attribute called "x" or "text" apart from the core column.
ATTRIBUTE_PREFIX = "attributes."


@dataclass(frozen=True)
class Rows:
    """A table with the core columns, then one prefixed column for each attribute."""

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
        """Core columns that are left out are null. Attributes must have one of `ARROW_TYPES`."""
        given = pa.table(dict(core))
        columns = {
            field.name: given[field.name].cast(field.type)
            if field.name in core
            else pa.nulls(len(given), field.type)
            for field in CORE_SCHEMA
        }
        columns |= {ATTRIBUTE_PREFIX + name: values for name, values in (attributes or {}).items()}
        return Rows(kind, planar, pa.table(columns))

    @staticmethod
    def empty(kind: Kind, planar: bool) -> Rows:
        return Rows(kind, planar, CORE_SCHEMA.empty_table())

    @staticmethod
    def concat(parts: Sequence[Rows]) -> Rows:
        """An attribute that a part lacks is missing in its rows."""
        table = pa.concat_tables([part.table for part in parts], promote_options="default")
        return replace(parts[0], table=table)

    def __len__(self) -> int:
        return len(self.table)

    def take(self, indices: object) -> Rows:
        return replace(self, table=self.table.take(indices))

    def filter(self, mask: object) -> Rows:
        return replace(self, table=self.table.filter(mask))

    def attribute(self, name: str) -> pa.ChunkedArray:
        return self.table[ATTRIBUTE_PREFIX + name]

    @property
    def attribute_types(self) -> dict[str, AttributeType]:
        return {
            field.name.removeprefix(ATTRIBUTE_PREFIX): _ATTRIBUTE_TYPES[field.type]
            for field in self.table.schema
            if field.name.startswith(ATTRIBUTE_PREFIX)
        }
