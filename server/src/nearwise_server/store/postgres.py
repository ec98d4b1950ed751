"""The shared back end: tables in PostgreSQL, which any number of servers follow."""

import time
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from nearwise_server.cache_folder import cache_folder
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.store.database import LOCK_SECONDS, Connection, Cursor, Database

# Longer than a wait for the lock, which is silent too.
SILENCE_SECONDS = LOCK_SECONDS + 2
# Of several hosts, take the one that is not a standby.
_DEFAULTS = {
    "connect_timeout": 5,
    "application_name": "nearwise",
    "target_session_attrs": "read-write",
}
# Otherwise a SQL_ASCII database gives bytes for text.
_ENCODING = {"client_encoding": "UTF8"}
# Nothing is set or prepared for a session, since a pooler may give each transaction another.
_LOCK_TIMEOUT = f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'"
_BEGIN_DURABLY = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    {_LOCK_TIMEOUT};
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off'
"""
_CREATION_LOCK = int.from_bytes(b"nearwise")


class PostgresDatabase(Database):
    begin_reading = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_LOCK_TIMEOUT}"
    begin_writing = f"""
        {_BEGIN_DURABLY};
        -- A frozen server must not keep the others from writing.
        SET LOCAL idle_in_transaction_session_timeout = '30s';
        -- This mode lets readers through.
        LOCK nearwise_store IN EXCLUSIVE MODE
    """
    driver_error = psycopg.Error

    def __init__(self, url: str):
        self._options: dict[str, Any] = _DEFAULTS | _parse(url) | _ENCODING
        host, port, name = (self._options.get(key, "") for key in ("host", "port", "dbname"))
        super().__init__(f"postgresql://{host}{port and ':'}{port}/{name}")

    def prepare(self, create_tables: Callable[[Connection], None] | None) -> None:
        with self.transaction(_BEGIN_DURABLY) as connection:
            connection.execute(f"SELECT pg_advisory_xact_lock({_CREATION_LOCK})")
            if self.has_table(connection, "nearwise_store"):
                return
            if not create_tables:
                raise self.missing()
            create_tables(connection)
            # Large payloads are compressed already.
            connection.execute("ALTER TABLE nearwise_log ALTER payload SET STORAGE EXTERNAL")

    def index_folder(self, identity: str) -> Path:
        return cache_folder() / "indexes" / identity

    def has_table(self, connection: Connection, name: str) -> bool:
        query = "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
        return bool(connection.execute(query, (name,)).fetchone())

    def prepare_to_write(self) -> None:
        """Each transaction sets what it needs."""

    def check_restored(self, connection: Connection) -> None:
        # pg_restore adds a table's key once its rows are in.
        keys = connection.execute(
            "SELECT count(*) FROM pg_index WHERE indisprimary"
            " AND indrelid IN ('nearwise_log'::regclass, 'nearwise_revisions'::regclass)"
        )
        if keys.fetchone()[0] < 2:
            raise self.refusal(Reason.STORE_UNAVAILABLE, "it is being restored")

    def _connect(self) -> Connection:
        return _Session(
            _ImpatientConnection.connect(autocommit=True, prepare_threshold=None, **self._options)
        )

    def _reason(self, error: psycopg.Error) -> Reason:
        errors = psycopg.errors
        if isinstance(error, errors.DiskFull):
            return Reason.STORE_FULL
        if isinstance(error, errors.DataCorrupted | errors.UndefinedTable | errors.UndefinedColumn):
            return Reason.STORE_UNREADABLE
        return Reason.STORE_UNAVAILABLE


def _parse(url: str) -> dict[str, Any]:
    """libpq's complaints quote the URL, and it reads a badly escaped password as an address."""
    try:
        options = conninfo_to_dict(url)
        if not any("@" in str(options.get(key)) for key in ("host", "port", "dbname")):
            return options
    except psycopg.Error, UnicodeError:
        pass
    raise UserError(
        "the store's URL is malformed; it must be like postgresql://user:password@host/database,"
        " with any @, / or % in the password written as %40, %2F or %25",
        field="store",
    )


class _Session:
    def __init__(self, connection: psycopg.Connection[Any]):
        self._connection = connection

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Cursor:
        # Binary results halve the size of payloads, but allow only one statement.
        return self._connection.execute(
            sql.replace("?", "%s"), parameters or None, binary=bool(parameters)
        )

    def close(self) -> None:
        self._connection.close()


class _ImpatientConnection(psycopg.Connection[Any]):
    """Gives up on a silent database. TCP timeouts miss one that is frozen or behind a proxy."""

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(_until_silent(gen), *args, **kwargs)


def _until_silent(exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """psycopg resumes an exchange several times a second, saying whether its socket is ready."""
    try:
        awaited = next(exchange)
        heard = time.monotonic()
        while True:
            ready = yield awaited
            if ready:
                heard = time.monotonic()
            elif time.monotonic() - heard > SILENCE_SECONDS:
                exchange.close()
                raise psycopg.OperationalError(f"no answer for {SILENCE_SECONDS} s")
            awaited = exchange.send(ready)
    except StopIteration as finished:
        return finished.value
