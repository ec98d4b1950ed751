"""Opening a store, and what can be done to it without an index."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from nearwise_server.model.changes import Replace
from nearwise_server.model.errors import Reason, UserError, invalid, quoted
from nearwise_server.model.rows import Rows
from nearwise_server.model.validation import check_collection_name
from nearwise_server.store.database import Database
from nearwise_server.store.encoding import encode
from nearwise_server.store.log import Log, Position, create_tables
from nearwise_server.store.sqlite import SqliteDatabase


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

    def import_rows(self, name: str, rows: Rows, replace: bool) -> int:
        """Create a collection, or replace it at a stroke. Returns the new revision."""
        check_collection_name(name)
        parts = encode(Replace(name, rows))
        with self.writing() as log:
            if not replace and name in log.collections():
                raise collection_exists(name, "add --replace to replace all its rows")
            return log.append(parts, log.head()).revision

    def read_rows(self, name: str) -> Rows:
        with self.reading() as log:
            names = log.collections()
            if name not in names:
                allowed = f"one of {', '.join(names)}" if names else "in the store, which is empty"
                raise invalid("collection", name, allowed, Reason.COLLECTION_NOT_FOUND)
            change = log.folded(name, log.head().revision)
        assert isinstance(change, Replace)
        return change.rows

    def compact(self, revision: int) -> None:
        """Fold edits up to the revision into their collections. Older copies must then rebuild."""
        with self.reading() as log:
            folded = [
                (encode(log.folded(name, last)), last) for name, last in log.worth_folding(revision)
            ]
        for parts, last in folded:
            with self.writing() as log:
                log.overwrite(parts, last)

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
        with self._database.transaction(self._database.begin_writing) as connection:
            yield Log(self._database, connection)

    def close(self) -> None:
        self._database.close()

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
