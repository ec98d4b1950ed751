"""The tables of the log, and every statement on them.

Invariant: a copy of any past revision reaches the newest by applying the log's later entries.
A replace or a drop therefore makes its collection's earlier entries needless, and compaction is
just a replace written over an old entry. The states on the way need not be true revisions, so
readers publish only the last.

Resume tokens do need true revisions, so entries are removed or folded only once no token can ask
for them. From the *floor* on, every revision can be rebuilt.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.model.changes import Change, Replace, Upsert
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.model.rows import AttributeType
from nearwise_server.model.streets import Streets
from nearwise_server.store.coalesce import coalesce
from nearwise_server.store.database import Connection, Database, now_ms
from nearwise_server.store.encoding import LogPart, decode

# Format 2 adds lists and streets. A store has format 1 until it is given either, so that earlier
# versions can share it.
FIRST_FORMAT, FORMAT = 1, 2
# Replaying an entry costs about as much as replaying this many more rows.
ENTRY_WEIGHT = 5
_STAMPS_KEPT = 1_000_000
_NO_END = 2**63 - 1

PART_COLUMNS = """
    part INTEGER NOT NULL,
    parts INTEGER NOT NULL,
    collection TEXT NOT NULL,
    operation TEXT NOT NULL,
    kind TEXT NOT NULL,
    planar INTEGER NOT NULL,
    row_count BIGINT NOT NULL,
    checksum TEXT NOT NULL,
    payload BYTEA NOT NULL
"""
_TABLES = (
    "CREATE TABLE nearwise_store (format INTEGER NOT NULL, identity TEXT NOT NULL)",
    "CREATE TABLE nearwise_revisions (revision BIGINT PRIMARY KEY, stamp TEXT NOT NULL)",
    f"""CREATE TABLE nearwise_log (
        revision BIGINT NOT NULL,
        {PART_COLUMNS},
        PRIMARY KEY (revision, part)
    )""",
)
# These hold no rows of any collection. A store may lack them until it is first written to.
RETENTION_TABLES = (
    # Old revisions that some server is still giving out tokens for.
    "CREATE TABLE nearwise_leases (revision BIGINT PRIMARY KEY, until BIGINT NOT NULL)",
    "CREATE TABLE nearwise_floor (revision BIGINT NOT NULL)",
    "INSERT INTO nearwise_floor VALUES (0)",
)
# Each collection's last replace or drop after one revision and up to another.
_STARTS = """(
    SELECT collection AS name, max(revision) AS start FROM nearwise_log
    WHERE revision > ? AND revision <= ? AND operation IN ('replace', 'drop') GROUP BY collection
) AS starts"""
# The entries in such a span that those leave in force. It takes the span twice.
_IN_FORCE = f"""nearwise_log LEFT JOIN {_STARTS} ON name = collection
    WHERE revision > ? AND revision <= ? AND revision >= coalesce(start, 0)"""
_COLUMNS = ", ".join(("revision", *LogPart._fields))
_INSERT = f"INSERT INTO nearwise_log ({_COLUMNS}) VALUES (?{', ?' * len(LogPart._fields)})"


class Position(NamedTuple):
    revision: int
    # The time, then random digits, so that a restored store cannot pass for the history it lost.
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
    identity = secrets.token_hex(16)
    connection.execute("INSERT INTO nearwise_store VALUES (?, ?)", (FIRST_FORMAT, identity))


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
        if version not in (FIRST_FORMAT, FORMAT):
            raise self._damaged("it has no format version")
        return str(self._value("SELECT identity FROM nearwise_store"))

    def verify(self) -> None:
        """Read every entry, one at a time, and check it."""
        newest = 0
        bulk = "SELECT DISTINCT revision FROM nearwise_log WHERE operation = 'replace' ORDER BY 1"
        # PostgreSQL sends a whole result at once, so each import gets a query of its own.
        for (revision,) in [*self._execute(bulk), (self.head().revision,)]:
            span = "nearwise_log WHERE revision > ? AND revision <= ?"
            for found, _ in self._entries(span, newest, revision):
                newest = found
        if newest != self.head().revision:
            raise self._damaged("its last revision is missing")

    def head(self) -> Position:
        row = self._execute(
            "SELECT revision, stamp FROM nearwise_revisions ORDER BY revision DESC LIMIT 1"
        ).fetchone()
        return Position(*row) if row else ORIGIN

    def position_of(self, revision: int) -> Position | None:
        stamp = self._value("SELECT stamp FROM nearwise_revisions WHERE revision = ?", revision)
        return Position(revision, stamp) if stamp else None

    def passed_through(self, position: Position) -> bool:
        return position == ORIGIN or position == self.position_of(position.revision)

    def can_replay(self, position: Position) -> bool:
        """Whether the head is a quick step from there."""
        return self.passed_through(position) and not self.imports_after(position)

    def is_whole(self, start: Position, end: Position) -> bool:
        """Whether every revision from one to the other can be rebuilt."""
        query = (
            "SELECT count(*) FROM nearwise_log WHERE revision > ? AND revision <= ? AND part = 0"
        )
        return bool(
            self._value("SELECT revision FROM nearwise_floor") <= start.revision
            and self.passed_through(start)
            and self.passed_through(end)
            and self._value(query, start.revision, end.revision) == end.revision - start.revision
        )

    def rows_imported_after(self, position: Position) -> int:
        query = f"SELECT sum(row_count) FROM {_IN_FORCE} AND operation = 'replace'"
        return int(self._value(query, *_in_force(position.revision, None)) or 0)

    def imports_after(
        self, position: Position, until: Position | None = None
    ) -> dict[int, list[str]]:
        """The checksums of their parts, by revision."""
        rows = self._execute(
            f"SELECT revision, checksum FROM {_IN_FORCE} AND operation = 'replace'"
            " AND row_count > 0 ORDER BY revision, part",
            _in_force(position.revision, until),
        )
        return {key: [row[1] for row in group] for key, group in groupby(rows, itemgetter(0))}

    def tail(self, position: Position, until: Position | None = None, skip: int = 0) -> Tail:
        """Up to the head, by default. `skip` is a revision that the reader has already applied."""
        changes, total = [], 0
        span = _in_force(position.revision, until)
        for _, parts in self._entries(f"{_IN_FORCE} AND revision <> ?", *span, skip):
            changes.append(decode(parts))
            total += weight(parts)
        return Tail(coalesce(changes), until or self.head(), total)

    def collections(self) -> dict[str, str]:
        """The kind of each, by name. Streets are among them."""
        query = f"SELECT DISTINCT collection, kind FROM {_IN_FORCE} AND operation = 'replace'"
        return dict(sorted(self._execute(query, _in_force(0, None))))

    def folded(
        self,
        collection: str,
        revision: int,
        only: Sequence[str] | None = None,
        earlier: tuple[int, Replace] | None = None,
    ) -> Replace | None:
        """The collection, or `only` some ids of it, as it was at the revision.

        An `earlier` revision, with the answer for it, saves reading the entries up to there.
        """
        after, *known = earlier or (0,)
        span = (after, revision) * 2
        entries = self._entries(f"{_IN_FORCE} AND collection = ?", *span, collection)
        changes: Iterable[Change] = chain(known, (decode(parts) for _, parts in entries))
        if only is not None:
            ids = pa.array(only, pa.large_string())
            changes = (_only(change, ids) for change in changes)
        return next((one for one in coalesce(changes) if isinstance(one, Replace)), None)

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

    def upgrade_for(self, change: Change) -> None:
        """Raise the format if the change needs it, in the transaction that appends the change."""
        if isinstance(change, Replace | Upsert) and (
            isinstance(change.rows, Streets)
            or AttributeType.LIST in change.rows.attribute_types.values()
        ):
            self._execute("UPDATE nearwise_store SET format = ? WHERE format < ?", (FORMAT, FORMAT))

    def append(self, parts: Sequence[LogPart], head: Position) -> Position:
        position = Position(head.revision + 1, _stamp_time() + secrets.token_hex(5))
        self._execute("INSERT INTO nearwise_revisions VALUES (?, ?)", position)
        self._put(parts, position.revision)
        return position

    def overwrite(self, parts: Sequence[LogPart], revision: int) -> None:
        """Put a folded collection in place of its entries, unless they have been removed."""
        if self._value("SELECT 1 FROM nearwise_log WHERE revision = ? LIMIT 1", revision):
            self.remove_before(parts[0].collection, revision)
            self._execute("DELETE FROM nearwise_log WHERE revision = ?", (revision,))
            self._put(parts, revision)
        self._execute(
            "DELETE FROM nearwise_revisions WHERE revision < ?", (revision - _STAMPS_KEPT,)
        )

    def superseded(self, revision: int) -> list[tuple[str, int]]:
        """Collections that still have entries from before a replace or drop, with its revision."""
        query = (
            f"SELECT DISTINCT name, start FROM nearwise_log JOIN {_STARTS} ON name = collection"
            " WHERE revision < start"
        )
        return list(self._execute(query, (0, revision)))

    def remove_before(self, collection: str, revision: int) -> None:
        query = "DELETE FROM nearwise_log WHERE collection = ? AND revision < ?"
        self._execute(query, (collection, revision))
        self._execute("UPDATE nearwise_floor SET revision = ? WHERE revision < ?", (revision,) * 2)

    def lease(self, revisions: Iterable[int], seconds: float) -> None:
        self._execute("DELETE FROM nearwise_leases WHERE until <= ?", (now_ms(),))
        for revision in revisions:
            self._execute(
                "INSERT INTO nearwise_leases VALUES (?, ?)"
                " ON CONFLICT (revision) DO UPDATE SET until = excluded.until",
                (revision, now_ms(seconds)),
            )

    def is_resumable(self, revision: int, seconds: float) -> bool:
        """Whether it was the newest, or is leased as one that was served, so lately."""
        return revision >= self._head_before(seconds) or revision in self._leased()

    def oldest_resumable(self, seconds: float) -> int:
        return min([self._head_before(seconds), *self._leased()])

    def _head_before(self, seconds: float) -> int:
        query = "SELECT revision FROM nearwise_revisions WHERE stamp < ? ORDER BY 1 DESC LIMIT 1"
        # A stamp sorts after its own time, so this takes in the whole of that millisecond.
        return int(self._value(query, _stamp_time(0.001 - seconds)) or 0)

    def _leased(self) -> list[int]:
        query = "SELECT revision FROM nearwise_leases WHERE until > ?"
        return [revision for (revision,) in self._execute(query, (now_ms(),))]

    def _put(self, parts: Sequence[LogPart], revision: int) -> None:
        for part in parts:
            self._execute(_INSERT, (revision, *part))

    def _entries(self, source: str, *values: object) -> Iterator[tuple[int, list[LogPart]]]:
        query = f"SELECT {_COLUMNS} FROM {source} ORDER BY revision, part"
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


def _stamp_time(ahead: float = 0) -> str:
    """Sorts by time, and after the stamps of versions that put no time in them."""
    return f"t{now_ms(ahead):013}"


def _in_force(after: int, until: Position | None) -> tuple[int, ...]:
    return (after, until.revision if until else _NO_END) * 2


def _only(change: Change, ids: pa.Array) -> Change:
    if not isinstance(change, Replace | Upsert) or isinstance(change.rows, Streets):
        return change
    return replace(change, rows=change.rows.filter(pc.is_in(change.rows.table["id"], ids)))


def weight(parts: Sequence[LogPart]) -> int:
    return ENTRY_WEIGHT + sum(part.row_count for part in parts)
