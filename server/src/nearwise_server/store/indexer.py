"""The slow ways to a snapshot: loading, building and merging. Nothing here publishes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.changes import Drop, Replace
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.store.index_cache import IndexCache
from nearwise_server.store.log import ORIGIN, Position, Tail
from nearwise_server.store.store import Store

# A merge is due after writes of a twentieth of the data, within these bounds. The upper one
# limits what a restart must replay.
MIN_MERGE_WEIGHT = 2_000
MAX_MERGE_WEIGHT = 50_000
_NO_ROWS = Rows.empty(Kind.OBJECTS, planar=False)


@dataclass(frozen=True)
class Version:
    """A snapshot and its place in the log."""

    snapshot: Snapshot
    position: Position
    # The revision of the merged index that it grew from, and the weight of the changes since.
    merged_at: int
    backlog: int = 0

    @staticmethod
    def empty() -> Version:
        return Version(Snapshot(), ORIGIN, 0)

    def after(self, tail: Tail) -> Version:
        snapshot, revision = self.snapshot, tail.head.revision
        untouched = set(snapshot.collections) - {change.collection for change in tail.changes}
        if not untouched and all(isinstance(change, Replace | Drop) for change in tail.changes):
            rows = {c.collection: c.rows for c in tail.changes if isinstance(c, Replace)}
            snapshot = Snapshot.build(rows, revision) if tail.changes else snapshot
        else:
            for change in tail.changes:
                if isinstance(change, Drop) and change.collection not in snapshot.collections:
                    # It came and went within the tail. The drop must still set the revision.
                    snapshot = snapshot.apply(Replace(change.collection, _NO_ROWS), revision)
                snapshot = snapshot.apply(change, revision)
        return Version(snapshot, tail.head, self.merged_at, self.backlog + tail.weight)

    @property
    def needs_merge(self) -> bool:
        share = sum(map(len, self.snapshot.collections.values())) // 20
        return self.backlog >= min(max(share, MIN_MERGE_WEIGHT), MAX_MERGE_WEIGHT)


class Indexer:
    def __init__(self, store: Store, report: Callable[[Exception], None]):
        self._store = store
        self._cache = IndexCache(store.index_folder)
        self._report = report

    def after_import(self, version: Version) -> Version:
        """Writes wait for this, so a small import is replayed and its merge left for later."""
        with self._store.reading() as log:
            position = version.position
            small = log.rows_imported_after(position) < MAX_MERGE_WEIGHT
            tail = log.tail(position) if small and log.passed_through(position) else None
        if tail is None:
            return self.rebuilt(version)
        return version.after(tail._replace(weight=MAX_MERGE_WEIGHT))

    def rebuilt(self, version: Version) -> Version:
        """Reach the head of the log from any version, building at most once on this machine."""
        with self._exclusively():
            version = self._cached_after(version.merged_at) or version
            with self._store.reading() as log:
                if not log.passed_through(version.position):
                    version = Version.empty()
                imported = log.rows_imported_after(version.position)
                tail = log.tail(version.position)
            version = version.after(tail)
            del tail
            return self._merge(version) if imported else version

    def merged(self, version: Version) -> Version:
        """A version with a newer merged index: another process's if there is one."""
        with self._exclusively():
            return self._cached_after(version.merged_at) or self._merge(version)

    def compact(self, revision: int) -> None:
        """One worker at a time, so that the others find nothing left to do."""
        with self._exclusively():
            self._store.compact(revision)

    def has_newer_index(self, version: Version) -> bool:
        position = self._cache.newest()
        return position is not None and position.revision > version.merged_at

    def _cached_after(self, revision: int) -> Version | None:
        position = self._cache.newest()
        if position is None or position.revision <= revision:
            return None
        with self._store.reading() as log:
            genuine = log.passed_through(position)
        snapshot = self._cache.load(position) if genuine else None
        if snapshot is None:
            self._cache.discard(position)
            return None
        return Version(snapshot, position, position.revision)

    def _merge(self, version: Version) -> Version:
        snapshot = version.snapshot.merged()
        try:
            snapshot = self._cache.save(snapshot, version.position)
        except OSError as error:
            self._report(self._cannot_cache(error))
        return Version(snapshot, version.position, version.position.revision)

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        """Without a cache the server still works, from its own memory."""
        with ExitStack() as stack:
            try:
                stack.enter_context(self._cache.locked())
            except OSError as error:
                self._report(self._cannot_cache(error))
            yield

    def _cannot_cache(self, error: OSError) -> UserError:
        return UserError(
            f"cannot keep the index in {self._cache.folder} ({error.strerror or error});"
            " the next start will be slower",
            Reason.STORE_UNAVAILABLE,
        )
