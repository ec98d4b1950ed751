"""Walkable streets, as readers, the store and the index exchange them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from nearwise_server.model.errors import UserError, quoted
from nearwise_server.model.rows import Rows

STREETS_SCHEMA = pa.schema(
    {
        # OpenStreetMap's ids of the two nodes. Segments meet only where they share one.
        "from_node": pa.int64(),
        "to_node": pa.int64(),
        "from_lon": pa.float64(),
        "from_lat": pa.float64(),
        "to_lon": pa.float64(),
        "to_lat": pa.float64(),
        # Neither a bridge nor a tunnel, so that a point may join there.
        "on_ground": pa.bool_(),
    }
)


@dataclass(frozen=True)
class Streets:
    """A row for each segment, which is walked either way. One may be listed twice."""

    table: pa.Table

    # As `Rows` have, since the two share names, listings and the store's log.
    kind: ClassVar[str] = "streets"
    planar: ClassVar[bool] = False

    def __len__(self) -> int:
        return len(self.table)


def apart(named: Mapping[str, Rows | Streets]) -> tuple[dict[str, Rows], dict[str, Streets]]:
    rows = {name: one for name, one in named.items() if isinstance(one, Rows)}
    return rows, {name: one for name, one in named.items() if isinstance(one, Streets)}


def holds_streets(name: str) -> UserError:
    """Refuses to treat streets as rows."""
    return UserError(
        f"{quoted(name)} holds streets, which have no rows to read or write; replace them whole"
        f" with `nearwise import streets {name} FILE --replace`",
        field="collection",
    )
