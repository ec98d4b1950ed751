"""Opening a store, and what can be done to it without an index."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Self

from nearwise_server.model.changes import Drop, Replace, Update
from nearwise_server.model.errors import Reason, UserError, invalid, quoted
from nearwise_server.model.rows import Rows
from nearwise_server.model.streets import Streets, holds_streets
from nearwise_server.model.validation import check_collection_name
from nearwise_server.settings import Settings
from nearwise_server.store import notices
from nearwise_server.store.database import Connection, Database
from nearwise_server.store.encoding import encode
from nearwise_server.store.log import ORIGIN, RETENTION_TABLES, Log, Position, create_tables
from nearwise_server.store.sqlite import SqliteDatabase

# With fewer rows than this in the whole store, an import is indexed before it is missed.
NOTICE_FROM_ROWS = 50_000
# Revisions outlast their tokens by this much, for clocks that differ and leases on their way.
RETENTION_MARGIN = 1.1
# A drop of a name that no collection can have.
_NO_CHANGE = Drop("")


class Store:
    """Any number of threads and processes may use one store at once."""

    def __init__(self, database: Database):
        self._database = database
        # Safe to show: it holds no password.
        self.name = database.name
        with database.inspecting(), self.reading() as log:
            self.identity = log.identity()
            log.verify()
        self.index_folder = database.index_folder(self.identity)
        self.notices = notices.Notices(self._reading_any_table, self._writing)
        self._prepared = False

    def import_rows(self, name: str, rows: Rows | Streets, replace: bool) -> int:
        """Create a collection or streets, or replace them at a stroke. Returns the new revision."""
        check_collection_name(name)
        change = Replace(name, rows)
        parts = encode(change)

        def check(log: Log) -> None:
            if not replace and name in log.collections():
                raise collection_exists(name, "add --replace to replace all its rows")

        with self.reading() as log:
            check(log)
            slow = log.rows_imported_after(ORIGIN) + len(rows) >= NOTICE_FROM_ROWS
        with self.notices.given(parts) if slow else nullcontext(), self.writing() as log:
            check(log)
            log.upgrade_for(change)
            revision = log.append(parts, log.head()).revision
        # In case no server runs to do it. The import stands even if this fails.
        with suppress(UserError):
            self.prune(self.oldest_resumable(Settings.keep_revisions))
        return revision

    def update_rows(self, update: Update) -> tuple[int, int]:
        """Returns the new revision, and how many of the rows exist."""
        name, ids = update.collection, update.ids
        # Most of the reading comes first, so that other writers wait only for the rest.
        with self.reading() as log:
            seen = log.head()
            before = log.folded(name, seen.revision, ids)
        with self.writing() as log:
            earlier = (seen.revision, before) if before and log.passed_through(seen) else None
            held = log.folded(name, log.head().revision, ids, earlier)
            if held is None:
                raise _not_found(name, log)
            if isinstance(held.rows, Streets):
                raise holds_streets(name)
            change = update.resolved(held.rows)
            log.upgrade_for(change)
            return log.append(encode(change), log.head()).revision, len(change.rows)

    def collections(self) -> dict[str, str]:
        """The kind of each, by name. Streets are among them."""
        with self.reading() as log:
            return log.collections()

    def find_rows(self, name: str, only: Sequence[str] | None = None) -> Rows | Streets | None:
        with self.reading() as log:
            change = log.folded(name, log.head().revision, only)
        return change.rows if change else None

    def read_rows(self, name: str, only: Sequence[str] | None = None) -> Rows | Streets:
        rows = self.find_rows(name, only)
        if rows is None:
            with self.reading() as log:
                raise _not_found(name, log)
        return rows

    def oldest_resumable(self, token_seconds: float) -> int:
        self.prepare_to_write()
        with self.reading() as log:
            return log.oldest_resumable(token_seconds * RETENTION_MARGIN)

    def prune(self, revision: int) -> None:
        """Remove the entries that a replace or a drop up to the revision has made needless."""
        with self.reading() as log:
            superseded = log.superseded(revision)
        for name, start in superseded:
            with self.writing() as log:
                log.remove_before(name, start)

    def compact(self, revision: int) -> None:
        """Fold edits up to the revision into their collections. Older copies must then rebuild."""
        self.prune(revision)
        with self.reading() as log:
            changes = ((log.folded(name, last), last) for name, last in log.worth_folding(revision))
            folded = [(encode(change), last) for change, last in changes if change]
        for parts, last in folded:
            with self.writing() as log:
                log.overwrite(parts, last)

    def move_past(self, lost: Position) -> None:
        """Take a restored store past a revision that it lost, so that revisions never fall."""
        with self._database.transaction(self._database.begin_reading) as connection:
            log = Log(self._database, connection)
            if log.identity() != self.identity:
                cause = "another store has taken its place; restart the server"
                raise self._database.refusal(Reason.STORE_UNAVAILABLE, cause)
            self._database.check_restored(connection)
            log.verify()
        self._prepared = False
        with self.writing() as log:
            if log.head().revision <= lost.revision:
                log.append(encode(_NO_CHANGE), lost)

    def prepare_to_write(self) -> None:
        """Add what a backup, or a store of an earlier version, lacks. Export needs none of it."""
        if self._prepared:
            return
        database = self._database
        database.prepare_to_write()
        with database.transaction(database.begin_reading) as connection:
            complete = database.has_table(connection, "nearwise_floor")
        if not complete:
            with database.transaction(database.begin_writing) as connection:
                if not database.has_table(connection, "nearwise_floor"):
                    for statement in (*RETENTION_TABLES, *notices.TABLES):
                        connection.execute(statement)
        self._prepared = True

    def head(self) -> Position:
        with self._database.connection() as connection:
            return Log(self._database, connection).head()

    @contextmanager
    def reading(self) -> Iterator[Log]:
        with self._database.transaction(self._database.begin_reading) as connection:
            yield Log(self._database, connection)

    @contextmanager
    def writing(self) -> Iterator[Log]:
        """Excludes all other writers. What was appended is durable once the block ends."""
        with self._writing() as connection:
            yield Log(self._database, connection)

    def close(self) -> None:
        self._database.close()

    def _reading_any_table(self) -> AbstractContextManager[Connection]:
        self.prepare_to_write()
        return self._database.transaction(self._database.begin_reading)

    def _writing(self) -> AbstractContextManager[Connection]:
        self.prepare_to_write()
        return self._database.transaction(self._database.begin_writing)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_store(location: str, create: bool) -> Store:
    """Open a folder or a postgresql:// URL. A newer or damaged store is refused."""
    database = _database_at(location)
    database.prepare(create_tables if create else None)
    return Store(database)


def collection_exists(name: str, advice: str) -> UserError:
    message = f"collection {quoted(name)} already exists; {advice}"
    return UserError(message, Reason.COLLECTION_EXISTS, "collection")


def _not_found(name: str, log: Log) -> UserError:
    names = log.collections()
    allowed = f"one of {', '.join(names)}" if names else "in the store, which is empty"
    return invalid("collection", name, allowed, Reason.COLLECTION_NOT_FOUND)


def _database_at(location: str) -> Database:
    if location.startswith(("postgresql://", "postgres://")):
        try:
            from nearwise_server.store.postgres import PostgresDatabase
        except ImportError:
            raise UserError(
                "a PostgreSQL store needs psycopg; install Nearwise with its `postgres` extra",
                field="store",
            ) from None
        return PostgresDatabase(location)
    if not location or ":/" in location or "password=" in location:
        # The value is not shown, since it may hold a password.
        raise UserError("store must be a folder or a postgresql:// URL", field="store")
    return SqliteDatabase(location)
