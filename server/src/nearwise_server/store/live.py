"""A store's newest snapshot, kept current through writes, other processes' writes and merges."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import pyarrow as pa

from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.changes import Change
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.store.encoding import encode
from nearwise_server.store.indexer import Indexer, Version
from nearwise_server.store.log import Log, Position, Tail, weight
from nearwise_server.store.store import collection_exists, open_store

POLL_SECONDS = 0.025
_RETRY_SECONDS = 0.25
_MERGE_CHECK_SECONDS = 0.5
_MERGE_RETRY_SECONDS = 10
# Writes queue behind the indexing of an import, but not for ever.
_TURN_SECONDS = 60
_CLOSE_SECONDS = 1


class Listener(Protocol):
    """Called from several threads. Each method must return quickly and never write."""

    def published(self, snapshot: Snapshot, changes: Sequence[Change] | None) -> None:
        """Called in order, the first time by `start`. Revisions never fall, but may be skipped.

        `changes` lead from the snapshot before to this one. They are empty after a merge, which
        keeps the revision, and None if anything may have changed.
        """

    def merged(self, seconds: float) -> None: ...

    def failed(self, error: Exception) -> None:
        """Background work failed and will be tried again. An outage is reported once."""


class LiveData:
    """Opens the store, creating it if need be. Any thread may call any method."""

    def __init__(self, location: str, listener: Listener):
        self._store = open_store(location, create=True)
        self._listener = listener
        self._indexer = Indexer(self._store, listener.failed)
        self._version = Version.empty()
        # Held to publish. Taken before the index cache's lock or the store's, never after.
        self._turn = threading.Lock()
        self._outage: UserError | None = None
        self._current_at = time.monotonic()
        self._wake = threading.Event()
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []
        self.identity = self._store.identity

    @property
    def snapshot(self) -> Snapshot:
        return self._version.snapshot

    @property
    def lag(self) -> float:
        """Seconds since the snapshot was last known to be the store's newest."""
        return time.monotonic() - self._current_at

    def start(self) -> None:
        """Returns once `snapshot` is ready."""
        self._publish(self._indexer.rebuilt(self._version), None)
        self._catch_up()
        for task in (self._keep_following, self._keep_merging):
            self._spawn(task)

    def write(self, change: Change, only_if_new: bool = False) -> int:
        """Returns the change's revision once it is durable and published."""
        parts = encode(change)
        with self._turn_to_write():
            while True:
                with self._store.writing() as log:
                    # With other writers shut out, the change is checked against the true head.
                    current = self._follow(log)
                    if current:
                        self._check(change, only_if_new)
                        head = log.append(parts, self._version.position)
                        # Before the commit, so that the log holds nothing that cannot be applied.
                        version = self._version.after(Tail([change], head, weight(parts)))
                if current:
                    self._publish(version, [change])
                    return head.revision
                self._rebuild()

    def refresh(self) -> None:
        """Look for other processes' writes now, not at the next poll. Does not wait."""
        self._wake.set()

    def merge(self) -> None:
        """Merge now. Searches and writes go on meanwhile."""
        started = time.monotonic()
        before = self._version
        version = self._indexer.merged(before)
        # The first round takes what was written during the merge, while writes still go on.
        with self._store.reading() as log:
            if not _can_replay(log, version.position):
                return
            tail = log.tail(version.position)
        version = version.after(tail)
        with self._turn, self._store.reading() as log:
            if not (self._follow(log) and _can_replay(log, version.position)):
                return
            self._publish(version.after(log.tail(version.position)), [])
        self._listener.merged(time.monotonic() - started)
        # One merge behind, so that other replicas and their caches seldom have to rebuild.
        self._indexer.compact(before.merged_at)
        pa.default_memory_pool().release_unused()

    def close(self) -> None:
        """A merge under way is abandoned: it holds nothing that the log lacks."""
        self._closed.set()
        self._wake.set()
        for thread in self._threads:
            thread.join(_CLOSE_SECONDS)
        self._store.close()

    def _check(self, change: Change, only_if_new: bool) -> None:
        if only_if_new and change.collection in self.snapshot.collections:
            raise collection_exists(change.collection, "drop it first or choose another name")
        self.snapshot.check(change)

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        deadline = time.monotonic() + _TURN_SECONDS
        while True:
            if outage := self._outage:
                raise UserError(str(outage), outage.reason, outage.field)
            if self._turn.acquire(timeout=_RETRY_SECONDS):
                break
            if time.monotonic() > deadline:
                message = "the server is busy indexing an import; try again shortly"
                raise UserError(message, Reason.STORE_UNAVAILABLE)
        try:
            yield
        finally:
            self._turn.release()

    def _follow(self, log: Log) -> bool:
        """Publish the log's head, unless that takes a rebuild: too slow for a transaction."""
        position, head = self._version.position, log.head()
        if head == position:
            return True
        if head.revision <= position.revision:
            raise UserError(
                f"the store {self._store.name} no longer has revision {position.revision};"
                " if it was restored from a backup, restart the server",
                Reason.STORE_UNAVAILABLE,
            )
        if not _can_replay(log, position):
            return False
        tail = log.tail(position)
        self._publish(self._version.after(tail), tail.changes)
        return True

    def _rebuild(self) -> None:
        self._publish(self._indexer.after_import(self._version), None)
        pa.default_memory_pool().release_unused()

    def _publish(self, version: Version, changes: Sequence[Change] | None) -> None:
        self._version = version
        if not self._closed.is_set():
            self._listener.published(version.snapshot, changes)

    def _catch_up(self) -> None:
        asked_at = time.monotonic()
        if self._store.head() != self._version.position:
            with self._turn:
                with self._store.reading() as log:
                    current = self._follow(log)
                if not current:
                    self._outage = None
                    self._rebuild()
        self._current_at = asked_at

    def _keep_following(self) -> None:
        failing = False
        while not self._closed.is_set():
            self._wake.clear()
            try:
                self._catch_up()
                self._outage, failing = None, False
                self._wake.wait(POLL_SECONDS)
            except Exception as error:
                self._outage = error if isinstance(error, UserError) else None
                if not failing:
                    self._listener.failed(error)
                failing = True
                self._closed.wait(_RETRY_SECONDS)

    def _keep_merging(self) -> None:
        while not self._closed.wait(_MERGE_CHECK_SECONDS):
            try:
                if not self._outage and (
                    self._version.needs_merge or self._indexer.has_newer_index(self._version)
                ):
                    self.merge()
            except Exception as error:
                self._listener.failed(error)
                self._closed.wait(_MERGE_RETRY_SECONDS)

    def _spawn(self, task: Callable[[], None]) -> None:
        thread = threading.Thread(target=task, name=task.__name__.strip("_"), daemon=True)
        self._threads.append(thread)
        thread.start()


def _can_replay(log: Log, position: Position) -> bool:
    return log.passed_through(position) and not log.rows_imported_after(position)
