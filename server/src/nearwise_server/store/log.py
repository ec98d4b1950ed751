"""The store's tables, and every statement on them.

Invariant: a copy of any past revision reaches the newest by applying the log's later entries.
A replace or a drop therefore removes its collection's earlier entries, and compaction is just a
replace written over an old entry. The states on the way need not be true revisions, so readers
publish only the last.
"""

import secrets
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from nearwise_server.model.changes import Change
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.store.coalesce import coalesce
from nearwise_server.store.database import Connection, Database
from nearwise_server.store.encoding import LogPart, Operation, decode

FORMAT = 1
# Replaying an entry costs about as much as replaying this many more rows.
ENTRY_WEIGHT = 5
_STAMPS_KEPT = 1_000_000

_TABLES = (
    "CREATE TABLE nearwise_store (format INTEGER NOT NULL, identity TEXT NOT NULL)",
    "CREATE TABLE nearwise_revisions (revision BIGINT PRIMARY KEY, stamp TEXT NOT NULL)",
    """CREATE TABLE nearwise_log (
        revision BIGINT NOT NULL,
        part INTEGER NOT NULL,
        parts INTEGER NOT NULL,
        collection TEXT NOT NULL,
        operation TEXT NOT NULL,
        kind TEXT NOT NULL,
        planar INTEGER NOT NULL,
        row_count BIGINT NOT NULL,
        checksum TEXT NOT NULL,
        payload BYTEA NOT NULL,
        PRIMARY KEY (revision, part)
    )""",
)
_COLUMNS = ", ".join(("revision", *LogPart._fields))
_INSERT = f"INSERT INTO nearwise_log ({_COLUMNS}) VALUES (?{', ?' * len(LogPart._fields)})"


class Position(NamedTuple):
    revision: int
    # Random, so that a store restored from a backup cannot pass for the history that it lost.
    stamp: str


# Where every history begins.
ORIGIN = Position(0, "origin")


class Tail(NamedTuple):
    """What leads from some position to `head`."""

    changes: Sequence[Change]
    head: Position
    # The cost of replaying it, in rows.
    weight: int


def create_tables(connection: Connection) -> None:
    for statement in _TABLES:
        connection.execute(statement)
    connection.execute("INSERT INTO nearwise_store VALUES (?, ?)", (FORMAT, secrets.token_hex(16)))


class Log:
    """The tables as one transaction sees them."""

    def __init__(self, database: Database, connection: Connection):
        self._database = database
        self._execute = connection.execute

    def identity(self) -> str:
        """Refuses a format that this version does not know."""
        # Only this column is promised to exist in every format.
        version = self._value("SELECT format FROM nearwise_store")
        if isinstance(version, int) and version > FORMAT:
            raise UserError(
                f"the store {self._database.name} has format {version}, newer than format"
                f" {FORMAT} that this version of Nearwise reads; upgrade Nearwise",
                Reason.STORE_UNREADABLE,
                "store",
            )
        if version != FORMAT:
            raise self._damaged("it has no format version")
        return str(self._value("SELECT identity FROM nearwise_store"))

    def verify(self) -> None:
        """Read every entry, one at a time, and check it."""
        newest = 0
        bulk = "SELECT DISTINCT revision FROM nearwise_log WHERE operation = 'replace' ORDER BY 1"
        # PostgreSQL sends a whole result at once, so each import gets a query of its own.
        for (revision,) in [*self._execute(bulk), (self.head().revision,)]:
            for found, _ in self._entries("revision > ? AND revision <= ?", newest, revision):
                newest = found
        if newest != self.head().revision:
            raise self._damaged("its last revision is missing")

    def head(self) -> Position:
        row = self._execute(
            "SELECT revision, stamp FROM nearwise_revisions ORDER BY revision DESC LIMIT 1"
        ).fetchone()
        return Position(*row) if row else ORIGIN

    def passed_through(self, position: Position) -> bool:
        query = "SELECT stamp FROM nearwise_revisions WHERE revision = ?"
        return position == ORIGIN or position.stamp == self._value(query, position.revision)

    def rows_imported_after(self, position: Position) -> int:
        query = (
            "SELECT sum(row_count) FROM nearwise_log WHERE revision > ? AND operation = 'replace'"
        )
        return int(self._value(query, position.revision) or 0)

    def tail(self, position: Position) -> Tail:
        changes, total = [], 0
        for _, parts in self._entries("revision > ?", position.revision):
            changes.append(decode(parts))
            total += weight(parts)
        return Tail(coalesce(changes), self.head(), total)

    def collections(self) -> list[str]:
        query = "SELECT DISTINCT collection FROM nearwise_log WHERE operation = 'replace'"
        return sorted(name for (name,) in self._execute(query))

    def folded(self, collection: str, revision: int) -> Change:
        """One change that gives the collection as it was at the revision."""
        entries = self._entries("collection = ? AND revision <= ?", collection, revision)
        (change,) = coalesce(decode(parts) for _, parts in entries)
        return change

    def worth_folding(self, revision: int) -> list[tuple[str, int]]:
        """Collections whose edits until the revision outweigh half their import, with the last."""
        query = f"""
            SELECT collection, max(revision) FROM nearwise_log WHERE revision <= ?
            GROUP BY collection
            HAVING max(revision) > min(revision) AND 0 < sum(
                CASE operation WHEN 'replace' THEN -row_count
                ELSE 2 * (row_count + {ENTRY_WEIGHT}) END
            )"""
        return list(self._execute(query, (revision,)))

    def append(self, parts: Sequence[LogPart], head: Position) -> Position:
        position = Position(head.revision + 1, secrets.token_hex(8))
        self._execute("INSERT INTO nearwise_revisions VALUES (?, ?)", position)
        self._put(parts, position.revision)
        return position

    def overwrite(self, parts: Sequence[LogPart], revision: int) -> None:
        """Put a folded collection in place of its entries, unless they have been superseded."""
        if self._value("SELECT 1 FROM nearwise_log WHERE revision = ? LIMIT 1", revision):
            self._put(parts, revision)
        self._execute(
            "DELETE FROM nearwise_revisions WHERE revision < ?", (revision - _STAMPS_KEPT,)
        )

    def _put(self, parts: Sequence[LogPart], revision: int) -> None:
        if parts[0].operation in (Operation.REPLACE, Operation.DROP):
            self._execute(
                "DELETE FROM nearwise_log WHERE collection = ? AND revision <= ?",
                (parts[0].collection, revision),
            )
        for part in parts:
            self._execute(_INSERT, (revision, *part))

    def _entries(self, condition: str, *values: object) -> Iterator[tuple[int, list[LogPart]]]:
        query = f"SELECT {_COLUMNS} FROM nearwise_log WHERE {condition} ORDER BY revision, part"
        for revision, rows in groupby(self._execute(query, values), itemgetter(0)):
            parts = [LogPart(*row[1:]) for row in rows]
            if not all(
                isinstance(part.payload, bytes)
                and part.checksum == part.expected_checksum()
                and part.parts == len(parts)
                for part in parts
            ):
                raise self._damaged(f"revision {revision} fails its checksum")
            yield revision, parts

    def _value(self, query: str, *values: object) -> Any:
        row = self._execute(query, values).fetchone()
        return row and row[0]

    def _damaged(self, cause: str) -> UserError:
        return self._database.refusal(Reason.STORE_UNREADABLE, cause)


def weight(parts: Sequence[LogPart]) -> int:
    return ENTRY_WEIGHT + sum(part.row_count for part in parts)
