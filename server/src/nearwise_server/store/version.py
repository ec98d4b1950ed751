"""A snapshot with its place in the log, and the step from one to the next."""

from dataclasses import dataclass, replace

from nearwise_server.index.snapshot import Snapshot, Unindexed
from nearwise_server.kinds.vocabulary import KindTable
from nearwise_server.model.changes import Change, Drop, Replace
from nearwise_server.model.errors import quoted
from nearwise_server.store.log import ORIGIN, Position, Tail

# A merge is due after writes of a twentieth of the data, within these bounds. The upper one
# limits what a restart must replay.
MIN_MERGE_WEIGHT = 2_000
MAX_MERGE_WEIGHT = 50_000


@dataclass(frozen=True)
class Version:
    snapshot: Snapshot
    # The revision of the merged index that it grew from, and the weight of the changes since.
    merged_at: int = 0
    backlog: int = 0

    @staticmethod
    def empty(kinds: KindTable) -> Version:
        return Version(placed(Snapshot(kinds=kinds), ORIGIN))

    @property
    def position(self) -> Position:
        return Position(self.snapshot.revision, self.snapshot.stamp)

    @property
    def needs_merge(self) -> bool:
        share = sum(map(len, self.snapshot.collections.values())) // 20
        return self.backlog >= min(max(share, MIN_MERGE_WEIGHT), MAX_MERGE_WEIGHT)

    def after(self, tail: Tail) -> Version:
        """Replay committed changes. One that cannot be indexed costs only its own collection."""
        snapshot = self.snapshot
        # First, so that no gaps are measured to a collection that is about to go.
        for change in tail.changes:
            if isinstance(change, Replace | Drop):
                snapshot = snapshot.without(change.collection)
        for change in tail.changes:
            snapshot = _replayed(snapshot, change)
        return self.moved(snapshot, tail.head, tail.weight)

    def moved(self, snapshot: Snapshot, position: Position, weight: int) -> Version:
        return Version(placed(snapshot, position), self.merged_at, self.backlog + weight)


def placed(snapshot: Snapshot, position: Position) -> Snapshot:
    return replace(snapshot, revision=position.revision, stamp=position.stamp)


def _replayed(snapshot: Snapshot, change: Change) -> Snapshot:
    name = change.collection
    if name in snapshot.unindexed:
        return snapshot
    try:
        return snapshot.apply(change, snapshot.revision)
    except Exception as error:
        held = change.rows if isinstance(change, Replace) else snapshot.collections[name]
        failure = Unindexed(held.kind, held.planar, f"{type(error).__name__}: {quoted(str(error))}")
        return replace(snapshot.without(name), unindexed={**snapshot.unindexed, name: failure})
