"""A store's newest snapshot, kept current through writes, other processes' writes and merges."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from typing import Protocol

import pyarrow as pa

from nearwise_server.index.snapshot import Snapshot
from nearwise_server.kinds.vocabulary import KindTable, load_table
from nearwise_server.model.changes import Change, Update
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.store import notices
from nearwise_server.store.coalesce import coalesce
from nearwise_server.store.encoding import LogPart, encode
from nearwise_server.store.index_cache import PROXIMITIES
from nearwise_server.store.indexer import Indexer
from nearwise_server.store.log import Log, Position, weight
from nearwise_server.store.past import snapshot_at
from nearwise_server.store.preparer import Preparer
from nearwise_server.store.store import RETENTION_MARGIN, collection_exists, open_store
from nearwise_server.store.version import Version

POLL_SECONDS = 0.025
_RETRY_SECONDS = 0.25
_MERGE_CHECK_SECONDS = 0.5
_MERGE_RETRY_SECONDS = 10
_PRUNE_SECONDS = 10
# Writes queue behind the indexing of an import that came without notice, but not for ever.
_TURN_SECONDS = 60
_CLOSE_SECONDS = 1


class Listener(Protocol):
    """Called from several threads. Each method must return quickly and never write."""

    # How long a resume token lasts.
    token_seconds: float

    def published(self, snapshot: Snapshot, changes: Sequence[Change] | None) -> None:
        """Called in order, the first time by `start`. Revisions never fall, but may be skipped.

        `changes` lead from the snapshot before to this one. They are empty after a merge, which
        keeps the revision, and None if anything may have changed.
        """

    def restored(self) -> None:
        """The next snapshot is of another history, though its revision is higher."""

    def prepare(self, snapshot: Snapshot) -> None:
        """A merged snapshot is about to be published. This alone may take its time."""

    def merged(self, seconds: float) -> None: ...

    def failed(self, error: Exception) -> None:
        """Background work failed and will be tried again. An outage is reported once."""


class LiveData:
    """Opens the store, creating it if need be. Any thread may call any method."""

    def __init__(self, location: str, listener: Listener, kinds: KindTable | None = None):
        kinds = kinds or load_table()
        self._store = open_store(location, create=True)
        self._listener = listener
        self._indexer = Indexer(self._store, kinds, listener.failed)
        self._version = Version.empty(kinds)
        self._preparer = Preparer(
            self._store.notices, self._indexer, lambda: self._version, self._catch_up
        )
        self._to_lease: set[int] = set()
        # Held to publish. Taken before the index cache's lock or the store's, never after.
        self._turn = threading.Lock()
        self._outage: UserError | None = None
        self._current_at = time.monotonic()
        self._wake = threading.Event()
        self._merge_due = threading.Event()
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []
        self.identity = self._store.identity
        self.proximity_folder = self._store.index_folder / PROXIMITIES

    @property
    def snapshot(self) -> Snapshot:
        return self._version.snapshot

    @property
    def lag(self) -> float:
        """Seconds since the snapshot was last known to be the store's newest."""
        return time.monotonic() - self._current_at

    def start(self) -> None:
        """Returns once `snapshot` is ready."""
        # A store that cannot be written to, as on a full disk, is still served.
        with suppress(UserError):
            self._store.prepare_to_write()
        self._publish(self._indexer.rebuilt(self._version), None)
        self._catch_up()
        # Twice within the margin, so that a lease is in the store before it is needed.
        lease_seconds = self._listener.token_seconds * (RETENTION_MARGIN - 1) / 2
        self._spawn("following", self._keep_following)
        self._spawn("merging", self._keep_merging)
        self._spawn("notices", partial(self._repeat, self._preparer.attend, notices.POLL_SECONDS))
        self._spawn("leases", partial(self._repeat, self._lease, max(lease_seconds, POLL_SECONDS)))
        self._spawn("pruning", partial(self._repeat, self._prune, _PRUNE_SECONDS))

    def write(self, change: Change, only_if_new: bool = False) -> int:
        """Returns the change's revision once it is durable and published."""
        return self.write_some([change], only_if_new)[0]

    def write_some(self, changes: Sequence[Change], only_if_new: bool = False) -> range:
        """Writes the first, with as many of the next as can share its commit and its indexing.

        Returns their revisions. An error is the first one's.
        """
        first, parts = changes[0], encode(changes[0])
        return self._write(lambda: (first, parts), only_if_new, changes[1:])[0]

    def update(self, update: Update) -> tuple[int, int]:
        """As `write`. Also returns how many of the rows exist."""
        ids = update.ids

        def resolve() -> tuple[Change, list[LogPart]]:
            change = update.resolved(self.snapshot.collection(update.collection).get(ids))
            return change, encode(change)

        (revision,), count = self._write(resolve)
        return revision, count

    def refresh(self) -> None:
        """Look for other processes' writes now, not at the next poll. Does not wait."""
        self._wake.set()

    def position_of(self, revision: int) -> Position | None:
        """None unless the store's history has that revision."""
        self._refuse_in_outage()
        with self._store.reading() as log:
            return log.position_of(revision)

    def passed_through(self, revision: int, stamp: str) -> bool:
        with self._store.reading() as log:
            return log.passed_through(Position(revision, stamp))

    def resumable(self, revision: int, earlier: Callable[[], Snapshot] | None) -> Snapshot | None:
        """An old revision, if a token for it may be in time. An `earlier` one makes it quick."""
        self._refuse_in_outage()
        later = self.snapshot
        self._store.prepare_to_write()
        with self._store.reading() as log:
            position = log.position_of(revision)
            if position is None or not log.is_resumable(revision, self._retention_seconds):
                return None
            return snapshot_at(log, position, earlier() if earlier else None, later)

    def keep_resumable(self, revision: int) -> None:
        """Tell the other servers that a token for an old revision has gone out. Does not wait."""
        self._to_lease.add(revision)

    def merge(self) -> None:
        """Merge now. Searches and writes go on meanwhile."""
        started = time.monotonic()
        before = self._version
        version = self._indexer.merged(before)
        self._listener.prepare(version.snapshot)
        # The first round takes what was written during the merge, while writes still go on.
        with self._store.reading() as log:
            if not log.can_replay(version.position):
                return
            tail = log.tail(version.position)
        version = version.after(tail)
        with self._turn, self._store.reading() as log:
            if not (self._follow(log) and log.can_replay(version.position)):
                return
            version = version.after(log.tail(version.position))
            alike = version.snapshot.unindexed.keys() == self.snapshot.unindexed.keys()
            self._publish(version, [] if alike else None)
        self._listener.merged(time.monotonic() - started)
        # One merge behind, so that other replicas and their caches seldom have to rebuild.
        self._indexer.compact(min(before.merged_at, self._oldest_resumable()))
        pa.default_memory_pool().release_unused()

    def close(self) -> None:
        """A merge under way is abandoned: it holds nothing that the log lacks."""
        self._closed.set()
        self._wake.set()
        self._merge_due.set()
        for thread in self._threads:
            thread.join(_CLOSE_SECONDS)
        self._store.close()

    @property
    def _retention_seconds(self) -> float:
        return self._listener.token_seconds * RETENTION_MARGIN

    def _oldest_resumable(self) -> int:
        return self._store.oldest_resumable(self._listener.token_seconds)

    def _write(
        self,
        make: Callable[[], tuple[Change, list[LogPart]]],
        only_if_new: bool = False,
        followers: Sequence[Change] = (),
    ) -> tuple[range, int]:
        """Returns the revisions, and the number of the first one's rows."""
        with self._turn_to_write():
            while True:
                with self._store.writing() as log:
                    # With other writers shut out, the change is made and checked at the true head.
                    current = self._follow(log)
                    if current:
                        change, parts = make()
                        self._check(change, only_if_new)
                        version, changes = self._append(log, change, parts, followers)
                if current:
                    revisions = range(self.snapshot.revision + 1, version.snapshot.revision + 1)
                    self._publish(version, changes)
                    return revisions, sum(part.row_count for part in parts)
                self._rebuild()

    def _append(
        self, log: Log, change: Change, parts: list[LogPart], followers: Sequence[Change]
    ) -> tuple[Version, list[Change]]:
        snapshot, head, total = self.snapshot, self._version.position, 0
        entries = [(change, parts)]
        if followers and snapshot.is_routine(change):
            entries += [(one, encode(one)) for one in takewhile(snapshot.is_routine, followers)]
        for one, its_parts in entries:
            log.upgrade_for(one)
            head, total = log.append(its_parts, head), total + weight(its_parts)
        changes = coalesce(one for one, _ in entries)
        # Before the commit, so that the log holds nothing that cannot be applied.
        for one in changes:
            snapshot = snapshot.apply(one, head.revision)
        return self._version.moved(snapshot, head, total), changes

    def _check(self, change: Change, only_if_new: bool) -> None:
        snapshot = self.snapshot
        if only_if_new and change.collection in snapshot:
            raise collection_exists(change.collection, "drop it first or choose another name")
        snapshot.check(change)

    def _refuse_in_outage(self) -> None:
        if outage := self._outage:
            raise UserError(str(outage), outage.reason, outage.field)

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        deadline = time.monotonic() + _TURN_SECONDS
        while True:
            self._refuse_in_outage()
            if self._turn.acquire(timeout=_RETRY_SECONDS):
                break
            if time.monotonic() > deadline:
                message = (
                    "the server is busy indexing an import or a large write; try again shortly"
                )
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
        if log.can_replay(position):
            tail = log.tail(position)
            self._publish(self._version.after(tail), tail.changes)
            return True
        prepared = log.passed_through(position) and self._preparer.at_head(log)
        if prepared:
            self._publish(prepared, None)
        return bool(prepared)

    def _rebuild(self) -> None:
        position = self._version.position
        restored = not self.passed_through(*position)
        if restored:
            self._store.move_past(position)
        version = self._indexer.after_import(self._version)
        if version.position.revision <= position.revision:
            message = f"the store {self._store.name} is being restored; try again shortly"
            raise UserError(message, Reason.STORE_UNAVAILABLE)
        if restored and not self._closed.is_set():
            self._listener.restored()
        self._publish(version, None)
        pa.default_memory_pool().release_unused()

    def _publish(self, version: Version, changes: Sequence[Change] | None) -> None:
        known, self._version = self.snapshot.unindexed, version
        if self._closed.is_set():
            return
        for name, unindexed in version.snapshot.unindexed.items():
            if known.get(name) != unindexed:
                self._listener.failed(unindexed.refusal(name))
        self._listener.published(version.snapshot, changes)
        if version.needs_merge:
            self._merge_due.set()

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
        while True:
            self._merge_due.wait(_MERGE_CHECK_SECONDS)
            self._merge_due.clear()
            if self._closed.is_set():
                return
            try:
                if not self._outage and (
                    self._version.needs_merge or self._indexer.has_newer_index(self._version)
                ):
                    self.merge()
            except Exception as error:
                self._listener.failed(error)
                self._closed.wait(_MERGE_RETRY_SECONDS)

    def _lease(self) -> None:
        revisions = [self._to_lease.pop() for _ in range(len(self._to_lease))]
        if revisions:
            with self._store.writing() as log:
                log.lease(revisions, self._retention_seconds)

    def _prune(self) -> None:
        self._store.prune(self._oldest_resumable())

    def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        failing = False
        while not self._closed.wait(seconds):
            try:
                if not self._outage:
                    chore()
                    failing = False
            except Exception as error:
                # The thread that follows the store reports its outages.
                outage = isinstance(error, UserError) and error.reason is Reason.STORE_UNAVAILABLE
                if not (failing or outage):
                    self._listener.failed(error)
                failing = True

    def _spawn(self, name: str, task: Callable[[], None]) -> None:
        thread = threading.Thread(target=task, name=name, daemon=True)
        self._threads.append(thread)
        thread.start()
