"""Rebuilding a recent revision that this server skipped, or that came before its start."""

from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.changes import Change, Delete, Drop, Upsert
from nearwise_server.model.rows import Rows
from nearwise_server.store.log import Log, Position, Tail
from nearwise_server.store.version import Version


def snapshot_at(
    log: Log, wanted: Position, earlier: Snapshot | None, later: Snapshot
) -> Snapshot | None:
    """From a snapshot on either side of it. None if the log no longer tells how."""
    if earlier:
        start = Version(earlier)
        if log.is_whole(start.position, wanted) and not log.imports_after(start.position, wanted):
            return start.after(log.tail(start.position, wanted)).snapshot
    end = Version(later)
    if not log.is_whole(wanted, end.position):
        return None
    return end.after(Tail(_undoing(log, wanted, end.position), wanted, 0)).snapshot


def _undoing(log: Log, wanted: Position, end: Position) -> list[Change]:
    """Only the rows that were touched are put back, so a large collection keeps its index."""
    touched: dict[str, set[str]] = {}
    changes: list[Change] = []
    for change in log.tail(wanted, end).changes:
        name = change.collection
        if isinstance(change, Upsert):
            touched.setdefault(name, set()).update(change.rows.table["id"].to_pylist())
        elif isinstance(change, Delete):
            touched.setdefault(name, set()).update(change.ids)
        else:
            changes.append(log.folded(name, wanted.revision) or Drop(name))
    for name, ids in touched.items():
        before = log.folded(name, wanted.revision, only=list(ids))
        assert before and isinstance(before.rows, Rows)
        changes += [Delete(name, list(ids)), Upsert(name, before.rows)]
    return changes
