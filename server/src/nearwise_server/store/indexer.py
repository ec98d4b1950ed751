"""The slow ways to a snapshot: loading, building and merging. Nothing here publishes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from xxhash import xxh3_64_hexdigest

from nearwise_server.index.collection import Collection
from nearwise_server.index.segment import Part, Segment
from nearwise_server.index.streets import StreetIndex
from nearwise_server.kinds.vocabulary import KindTable
from nearwise_server.model.changes import Replace
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.model.streets import Streets
from nearwise_server.store.encoding import LogPart, decode
from nearwise_server.store.index_cache import IndexCache
from nearwise_server.store.log import Tail
from nearwise_server.store.store import Store
from nearwise_server.store.version import MAX_MERGE_WEIGHT, Version, placed


class Indexer:
    def __init__(self, store: Store, kinds: KindTable, report: Callable[[Exception], None]):
        self._store = store
        self._kinds = kinds
        self._cache = IndexCache(store.index_folder, kinds)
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
            version = self._newer_than(version) or version
            with self._store.reading() as log:
                if not log.passed_through(version.position):
                    version = Version.empty(self._kinds)
                imported = log.rows_imported_after(version.position)
                tail = log.tail(version.position)
            version = version.after(tail)
            del tail
            try:
                return self._merge(version) if imported else version
            except Exception as error:
                # It answers as exactly without the merge.
                self._report(error)
                return version

    def built_once(self, notice: str, parts: Sequence[LogPart]) -> Collection | StreetIndex:
        """An import that is on notice, which one process builds and the others map."""
        key, name = self._key_of(notice), parts[0].collection
        with self._exclusively():
            piece = self._cache.find_piece(key)
            if piece is None:
                change = decode(parts)
                assert isinstance(change, Replace)
                if isinstance(change.rows, Streets):
                    piece = StreetIndex.build(name, change.rows)
                else:
                    piece = Segment.build(change.rows, self._kinds)
                # The merge after the import tries again, and reports a failure.
                with suppress(OSError):
                    piece = self._cache.add_piece(key, piece)
        assert isinstance(piece, Segment | StreetIndex)
        return Collection(name, (Part.whole(piece),)) if isinstance(piece, Segment) else piece

    def merged(self, version: Version) -> Version:
        """A version with a newer merged index: another process's if there is one."""
        with self._exclusively():
            cached = self._newer_than(version)
            if cached and cached.position.revision < version.position.revision:
                with self._store.reading() as log:
                    # This version may have come through an import that the cached one lacks.
                    cached = cached if log.can_replay(cached.position) else None
            return cached or self._merge(version)

    def compact(self, revision: int) -> None:
        """One worker at a time, so that the others find nothing left to do."""
        with self._exclusively():
            self._store.compact(revision)

    def has_newer_index(self, version: Version) -> bool:
        position = self._cache.newest()
        return position is not None and position.revision > version.merged_at

    def _newer_than(self, version: Version) -> Version | None:
        position = self._cache.newest()
        if position is None or position.revision <= version.merged_at:
            return None
        with self._store.reading() as log:
            genuine = log.passed_through(position)
        snapshot = self._cache.load(position) if genuine else None
        if snapshot is None:
            self._cache.discard(position)
            return None
        # What another process could not index is tried again: it may only have lacked memory.
        with self._store.reading() as log:
            untried = snapshot.unindexed.keys() - version.snapshot.unindexed.keys()
            retries = [
                change for name in untried if (change := log.folded(name, position.revision))
            ]
        return Version(snapshot, position.revision).after(Tail(retries, position, 0))

    def _merge(self, version: Version) -> Version:
        snapshot, position = version.snapshot.merged(), version.position
        on_notice: list[str] = []
        # A store that has no room for the table of notices has none.
        with suppress(UserError):
            on_notice = self._store.notices.open()
        try:
            snapshot = self._cache.save(snapshot, position, spare=map(self._key_of, on_notice))
        except OSError as error:
            self._report(self._cannot_cache(error))
        return Version(placed(snapshot, position), position.revision)

    def _key_of(self, notice: str) -> str:
        """Servers with different kinds may share a folder, but not a piece."""
        additions = self._kinds.additions
        return f"{notice}-{xxh3_64_hexdigest(additions.encode())}" if additions else notice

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
