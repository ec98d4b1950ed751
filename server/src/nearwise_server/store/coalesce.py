"""Folding many changes into at most two for each collection, with the same effect."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.model.changes import Change, Delete, Drop, Replace, Upsert
from nearwise_server.model.rows import Rows


def coalesce(changes: Iterable[Change]) -> list[Change]:
    starts: dict[str, Replace | Drop] = {}
    edits: dict[str, list[Upsert | Delete]] = {}
    for change in changes:
        if isinstance(change, Replace | Drop):
            starts[change.collection] = change
            edits[change.collection] = []
        else:
            edits.setdefault(change.collection, []).append(change)

    result: list[Change] = []
    for name, later in edits.items():
        start = starts.get(name)
        net = _net_edits(name, later) if len(later) > 1 else later
        if isinstance(start, Replace) and net:
            # Streets take no edits.
            assert isinstance(start.rows, Rows)
            result.append(Replace(name, _edited(start.rows, net)))
        else:
            result += [start] if start else net
    return result


def _net_edits(name: str, edits: Sequence[Upsert | Delete]) -> list[Upsert | Delete]:
    """An upsert, then a delete.

    The upsert keeps rows that the delete removes: they may have fixed an attribute's type.
    """
    upserts, deleted = [], {}
    row_count = 0
    for edit in edits:
        if isinstance(edit, Upsert):
            upserts.append(edit.rows)
            row_count += len(edit.rows)
        else:
            deleted.update(dict.fromkeys(edit.ids, row_count))
    if not upserts:
        return [Delete(name, list(deleted))]

    rows = Rows.concat(upserts)
    rows = replace(rows, table=rows.table.combine_chunks())
    ids = rows.table["id"].combine_chunks().dictionary_encode()
    last_row = np.zeros(len(ids.dictionary), np.int64)
    np.maximum.at(last_row, ids.indices.to_numpy(), np.arange(len(rows)))
    # An id stays deleted unless one of the rows written after its last delete has it.
    codes = pc.index_in(pa.array(list(deleted), pa.large_string()), ids.dictionary).to_pylist()
    gone = [
        id_
        for (id_, rows_before), code in zip(deleted.items(), codes, strict=True)
        if code is None or last_row[code] < rows_before
    ]
    upsert = Upsert(name, rows.take(np.sort(last_row)))
    return [upsert, Delete(name, gone)] if gone else [upsert]


def _edited(rows: Rows, edits: Iterable[Upsert | Delete]) -> Rows:
    for edit in edits:
        if isinstance(edit, Upsert):
            rows = Rows.concat([_without(rows, edit.rows.table["id"]), edit.rows])
        else:
            rows = _without(rows, pa.array(edit.ids, pa.large_string()))
    return rows


def _without(rows: Rows, ids: pa.Array | pa.ChunkedArray) -> Rows:
    return rows.filter(pc.invert(pc.is_in(rows.table["id"], ids)))
