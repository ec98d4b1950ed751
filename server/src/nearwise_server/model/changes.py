"""The four changes, each one revision of the store, and the update that becomes one of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.model.limits import check_size
from nearwise_server.model.rows import ARROW_TYPES, ATTRIBUTE_PREFIX, CORE_SCHEMA, Rows
from nearwise_server.model.streets import Streets
from nearwise_server.model.validation import MAX_UPDATED_BYTES, check_fit, find_faults


@dataclass(frozen=True)
class Replace:
    """Create a collection with these rows, or streets, in place of anything that has the name."""

    collection: str
    rows: Rows | Streets


@dataclass(frozen=True)
class Drop:
    collection: str


@dataclass(frozen=True)
class Upsert:
    """Add rows, each in place of the whole row that has its id."""

    collection: str
    rows: Rows


@dataclass(frozen=True)
class Delete:
    """Remove rows. An id that the collection lacks is ignored."""

    collection: str
    ids: Sequence[str]


Change = Replace | Drop | Upsert | Delete


@dataclass(frozen=True)
class Update:
    """Change some fields of the rows that exist.

    The log holds the whole rows that result, so it must be resolved with other writers shut out.
    """

    collection: str
    rows: Rows
    # By column, the rows whose cell is meant. A null there removes the field.
    cells: Mapping[str, Sequence[int]]

    @property
    def ids(self) -> list[str]:
        return list(self.rows.table["id"].to_pylist())

    def resolved(self, held: Rows) -> Upsert:
        """`held` are the collection's rows that have these ids, with all of its attributes."""
        types = held.attribute_types
        check_fit(self.rows, self.collection, held.kind, held.planar, types)
        check_size("the updated rows", held.table.nbytes, MAX_UPDATED_BYTES, "bytes")
        places = pc.index_in(held.table["id"], self.rows.table["id"]).to_numpy()
        given = self.rows.take(places)
        given_types = given.attribute_types
        core, attributes = {name: held.table[name] for name in CORE_SCHEMA.names}, {}
        for column, rows in self.cells.items():
            is_meant = pa.array(np.isin(places, rows))
            name = column.removeprefix(ATTRIBUTE_PREFIX)
            if column in core:
                core[column] = pc.if_else(is_meant, given.table[column], core[column])
            elif attribute_type := types.get(name) or given_types.get(name):
                none = pa.nulls(len(held), ARROW_TYPES[attribute_type])
                new = given.attribute(name) if name in given_types else none
                values = pc.if_else(is_meant, new, held.attribute(name) if name in types else none)
                # A row that is skipped must not give an attribute its type.
                if name in types or values.null_count < len(values):
                    attributes[name] = values
        result = held.with_columns(core, attributes)
        for fault in find_faults(result):
            raise fault.error(f"rows[{places[fault.indices[0]]}].")
        return Upsert(self.collection, result)
