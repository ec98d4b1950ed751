"""The four writes. Each is one revision of the store."""

from collections.abc import Sequence
from dataclasses import dataclass

from nearwise_server.model.rows import Rows


@dataclass(frozen=True)
class Replace:
    """Create a collection with these rows, in place of any that has the name."""

    collection: str
    rows: Rows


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
