"""Old revisions, kept for a while so that resume tokens can read them.

A snapshot for each of a hundred writes a second would take gigabytes. So only one in every few
dozen is kept, and the others are rebuilt on demand from it and the changes that followed.
"""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from time import monotonic
from typing import NamedTuple

from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.changes import Change, Delete, Upsert
from nearwise_server.rpc.wire.limits import MIB

# These two bound the time that a rebuild takes.
_MAX_REPLAYED_CHANGES = 64
_MAX_REPLAYED_BYTES = 4 * MIB
# An estimate of what a snapshot does not share with its neighbours.
_SNAPSHOT_BYTES = 2 * MIB
_MAX_IN_USE = 32
# Spares renewing each revision that a write supersedes in the middle of a quick search.
_GRACE = 1.02


class Recipe(NamedTuple):
    """How to get the snapshot of a revision."""

    revision: int
    stamp: str
    start: Snapshot
    changes: tuple[Change, ...] = ()
    change_bytes: int = 0

    @staticmethod
    def of(snapshot: Snapshot) -> Recipe:
        return Recipe(snapshot.revision, snapshot.stamp, snapshot)

    def follow(self) -> Snapshot:
        snapshot = self.start
        for number, change in enumerate(self.changes, 1 - len(self.changes)):
            snapshot = snapshot.apply(change, self.revision + number)
        return replace(snapshot, stamp=self.stamp)


class _Kept(NamedTuple):
    recipe: Recipe
    until: float
    size: int


class History:
    """Keeps every revision published here. The store rebuilds the others, more slowly."""

    def __init__(self, seconds: float, max_bytes: int):
        self._seconds = seconds
        self._max_bytes = max_bytes
        self._newest: Recipe | None = None
        self._newest_size = 0
        self._superseded: OrderedDict[int, _Kept] = OrderedDict()
        self._size = 0
        # Old revisions that were read lately, and so are kept for longer.
        self._in_use: OrderedDict[int, _Kept] = OrderedDict()

    def __len__(self) -> int:
        return len(self._superseded.keys() | self._in_use.keys())

    def add(self, snapshot: Snapshot, changes: Sequence[Change] | None) -> None:
        previous = self._newest
        if previous and previous.revision != snapshot.revision:
            until = monotonic() + self._seconds * _GRACE
            self._superseded[previous.revision] = _Kept(previous, until, self._newest_size)
            self._size += self._newest_size
        self._newest, self._newest_size = Recipe.of(snapshot), _SNAPSHOT_BYTES
        # A collection may fail to index, which only the store's own replay allows for.
        if previous and changes and not snapshot.unindexed:
            size = sum(map(_size_of, changes))
            steps, total = (*previous.changes, *changes), previous.change_bytes + size
            if len(steps) <= _MAX_REPLAYED_CHANGES and total <= _MAX_REPLAYED_BYTES:
                self._newest = Recipe(
                    snapshot.revision, snapshot.stamp, previous.start, steps, total
                )
                self._newest_size = size
        self.expire()

    def renew(self, snapshot: Snapshot) -> bool:
        """False if it was to be kept for the full time anyway."""
        revision, until = snapshot.revision, monotonic() + self._seconds
        kept = self._superseded.get(revision)
        if kept and kept.until >= until:
            return False
        self._in_use[revision] = _Kept(Recipe.of(snapshot), until, 0)
        self._in_use.move_to_end(revision)
        self.expire()
        return True

    def find(self, revision: int) -> Recipe | None:
        self.expire()
        kept = self._in_use.get(revision) or self._superseded.get(revision)
        return kept.recipe if kept else None

    def last_before(self, revision: int) -> Recipe | None:
        earlier = (kept for known, kept in reversed(self._superseded.items()) if known < revision)
        return next((kept.recipe for kept in earlier), None)

    def clear(self) -> None:
        self._newest, self._size = None, 0
        self._superseded.clear()
        self._in_use.clear()

    def expire(self) -> None:
        now = monotonic()
        while self._superseded and (
            _oldest(self._superseded).until < now or self._size > self._max_bytes
        ):
            self._size -= self._superseded.popitem(last=False)[1].size
        while self._in_use and (
            _oldest(self._in_use).until < now or len(self._in_use) > _MAX_IN_USE
        ):
            self._in_use.popitem(last=False)


def _oldest(kept: OrderedDict[int, _Kept]) -> _Kept:
    return next(iter(kept.values()))


def _size_of(change: Change) -> int:
    overhead = 4096
    if isinstance(change, Upsert):
        return overhead + int(change.rows.table.get_total_buffer_size())
    if isinstance(change, Delete):
        return overhead + sum(len(row_id) + 64 for row_id in change.ids)
    # Replacing or dropping a collection is never replayed.
    return _MAX_REPLAYED_BYTES + 1
