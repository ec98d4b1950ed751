"""What the store needs from a database. All else is the same SQL on every back end."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from nearwise_server.model.errors import Reason, UserError

# How long a write waits for another process's write, such as an import.
LOCK_SECONDS = 8


def now_ms(ahead: float = 0) -> int:
    """The time as the tables hold it, `ahead` seconds from now. No ranking depends on it."""
    return round((time.time() + ahead) * 1000)


class Cursor(Iterable[Any], Protocol):
    def fetchone(self) -> Any: ...


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Cursor:
        """Parameters are marked `?`."""

    def close(self) -> None: ...


class Database(ABC):
    """A pool of connections whose errors become refusals. Any thread may use it."""

    # Starts a transaction that sees one state throughout.
    begin_reading: str
    # Starts a transaction that excludes every other writer and sees all that they committed.
    begin_writing: str
    driver_error: type[Exception]

    def __init__(self, name: str):
        # Safe to show: it holds no password.
        self.name = name
        self._idle: deque[Connection] = deque()

    @abstractmethod
    def prepare(self, create_tables: Callable[[Connection], None] | None) -> None:
        """Make sure that a store is here. With `create_tables`, make one if there is none."""

    @abstractmethod
    def index_folder(self, identity: str) -> Path:
        """Where this machine keeps the store's index files."""

    @abstractmethod
    def has_table(self, connection: Connection, name: str) -> bool: ...

    @abstractmethod
    def prepare_to_write(self) -> None:
        """Set what durable, concurrent writes need, and a restored backup may lack."""

    @abstractmethod
    def check_restored(self, connection: Connection) -> None:
        """Refuse a store whose restore is still under way."""

    @abstractmethod
    def _connect(self) -> Connection: ...

    @abstractmethod
    def _reason(self, error: Any) -> Reason:
        """What a `driver_error` means for the caller."""

    @contextmanager
    def inspecting(self) -> Iterator[None]:
        """Within this, nothing may change the store, since it may yet be refused."""
        try:
            yield
        finally:
            self.close()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        with self._refusing():
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            try:
                yield connection
            except UserError:
                self._idle.append(connection)
                raise
            except BaseException:
                # Closing rolls back, and cannot wait for a database that has stopped answering.
                connection.close()
                raise
            self._idle.append(connection)

    @contextmanager
    def transaction(self, begin: str) -> Iterator[Connection]:
        with self.connection() as connection:
            connection.execute(begin)
            try:
                yield connection
            except UserError:
                connection.execute("ROLLBACK")
                raise
            connection.execute("COMMIT")

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def refusal(self, reason: Reason, cause: object) -> UserError:
        state = {
            Reason.STORE_FULL: "is out of disk space",
            Reason.STORE_UNREADABLE: "is damaged; restore it from a backup",
            Reason.STORE_UNAVAILABLE: "is unavailable",
        }[reason]
        first_line = " ".join(str(cause).partition("\n")[0].split())
        return UserError(f"the store {self.name} {state} ({first_line})", reason, "store")

    def missing(self) -> UserError:
        return UserError(
            f"there is no store at {self.name}; `nearwise import` makes one", field="store"
        )

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except self.driver_error as error:
            # Whatever broke this connection has probably broken the idle ones.
            self.close()
            raise self.refusal(self._reason(error), error) from None
