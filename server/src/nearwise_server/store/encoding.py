"""A change as the log holds it: checksummed parts, each an Arrow IPC stream."""

from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

import pyarrow as pa
import xxhash

from nearwise_server.model.changes import Change, Delete, Drop, Replace, Upsert
from nearwise_server.model.rows import Kind, Rows

# Far below what either database allows in one value.
PART_BYTES = 32 << 20
_COMPRESS_FROM_ROWS = 1000
_PLAIN = pa.ipc.IpcWriteOptions()
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_READING = pa.ipc.IpcReadOptions(use_threads=False)


class Operation(StrEnum):
    REPLACE = auto()
    DROP = auto()
    UPSERT = auto()
    DELETE = auto()


class LogPart(NamedTuple):
    """The log's columns, after the revision."""

    part: int
    parts: int
    collection: str
    operation: str
    # Empty for a drop or a delete.
    kind: str
    planar: int
    row_count: int
    checksum: str
    payload: bytes

    def expected_checksum(self) -> str:
        digest = xxhash.xxh3_64("\n".join(map(str, self[:-2])).encode())
        digest.update(self.payload)
        return digest.hexdigest()


def encode(change: Change) -> list[LogPart]:
    kind, planar = "", False
    match change:
        case Replace(rows=rows) | Upsert(rows=rows):
            operation = Operation.REPLACE if isinstance(change, Replace) else Operation.UPSERT
            table, kind, planar = rows.table, rows.kind.value, rows.planar
        case Delete(ids=ids):
            operation, table = Operation.DELETE, pa.table({"id": pa.array(ids, pa.large_string())})
        case Drop():
            operation, table = Operation.DROP, pa.table({})
    pieces = list(_split(table))
    header = (len(pieces), change.collection, operation.value, kind, int(planar))
    parts = (
        LogPart(number, *header, len(piece), "", _serialize(piece))
        for number, piece in enumerate(pieces)
    )
    return [part._replace(checksum=part.expected_checksum()) for part in parts]


def decode(parts: Sequence[LogPart]) -> Change:
    first = parts[0]
    if first.operation == Operation.DROP:
        return Drop(first.collection)
    tables = [pa.ipc.open_stream(part.payload, options=_READING).read_all() for part in parts]
    table = pa.concat_tables(tables) if len(tables) > 1 else tables[0]
    if first.operation == Operation.DELETE:
        return Delete(first.collection, table["id"].to_pylist())
    rows = Rows(Kind(first.kind), bool(first.planar), table)
    if first.operation == Operation.REPLACE:
        return Replace(first.collection, rows)
    return Upsert(first.collection, rows)


def _split(table: pa.Table) -> Iterator[pa.Table]:
    if len(table) < 2 or table.nbytes <= PART_BYTES:
        yield table
    else:
        yield from _split(table.slice(0, len(table) // 2))
        yield from _split(table.slice(len(table) // 2))


def _serialize(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    options = _COMPRESSED if len(table) >= _COMPRESS_FROM_ROWS else _PLAIN
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())
