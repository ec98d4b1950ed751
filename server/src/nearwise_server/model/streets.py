"""Walkable streets, as readers, the store and the index exchange them."""

from dataclasses import dataclass

import pyarrow as pa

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

    def __len__(self) -> int:
        return len(self.table)
