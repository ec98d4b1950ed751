"""A change as the log holds it: checksummed parts, each an Arrow IPC stream."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum, auto
from typing import NamedTuple

import pyarrow as pa
import xxhash

from nearwise_server.model.changes import Change, Delete, Drop, Replace, Upsert
from nearwise_server.model.rows import ATTRIBUTE_PREFIX, CORE_SCHEMA, Kind, Rows, split
from nearwise_server.model.streets import Streets

# Far below what either database allows in one value.
PART_BYTES = 32 << 20
# A payload is copied with the GIL held, so one of a few huge shapes is compressed too.
_COMPRESS_FROM_ROWS, _COMPRESS_FROM_BYTES = 1000, 1 << 20
# Rare attributes are written as columns, which every reader of the format knows, unless that takes
# more empty cells than this, and more than this for each row.
_MOST_PADDING, _MOST_PADDING_PER_ROW = 20_000_000, 32
_CELL_BYTES = 8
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


class _Payload(NamedTuple):
    row_count: int
    data: bytes


def encode(change: Change) -> list[LogPart]:
    kind, planar = "", False
    payloads: Iterable[_Payload]
    match change:
        case Replace(rows=rows) | Upsert(rows=rows):
            operation = Operation.REPLACE if isinstance(change, Replace) else Operation.UPSERT
            kind, planar = str(rows.kind), rows.planar
            payloads = _row_payloads(rows)
        case Delete(ids=ids):
            operation, table = Operation.DELETE, pa.table({"id": pa.array(ids, pa.large_string())})
            payloads = map(_serialize, split(table, PART_BYTES))
        case Drop():
            operation, payloads = Operation.DROP, [_serialize(pa.table({}))]
    pieces = list(payloads)
    header = (len(pieces), change.collection, operation.value, kind, int(planar))
    parts = (
        LogPart(number, *header, row_count, "", payload)
        for number, (row_count, payload) in enumerate(pieces)
    )
    return [part._replace(checksum=part.expected_checksum()) for part in parts]


def decode(parts: Sequence[LogPart]) -> Change:
    first = parts[0]
    if first.operation == Operation.DROP:
        return Drop(first.collection)
    tables = (pa.ipc.open_stream(part.payload, options=_READING).read_all() for part in parts)
    if first.operation == Operation.DELETE:
        return Delete(
            first.collection, [id_ for table in tables for id_ in table["id"].to_pylist()]
        )
    if first.kind == Streets.kind:
        return Replace(first.collection, Streets(pa.concat_tables(tables)))
    # Each part sheds its empty cells before the next is read.
    pieces = [Rows(Kind(first.kind), bool(first.planar), table).compacted() for table in tables]
    rows = Rows.concat(pieces) if len(pieces) > 1 else pieces[0]
    if first.operation == Operation.REPLACE:
        return Replace(first.collection, rows)
    return Upsert(first.collection, rows)


def _row_payloads(rows: Rows | Streets) -> Iterator[_Payload]:
    if isinstance(rows, Streets) or not _is_worth_padding(rows):
        yield from map(_serialize, split(rows.table, PART_BYTES))
        return
    for table in split(rows.table, PART_BYTES, _CELL_BYTES * len(rows.rare_attributes)):
        piece = replace(rows, table=table)
        columns = {name: table[name] for name in CORE_SCHEMA.names}
        columns |= {
            ATTRIBUTE_PREFIX + name: piece.attribute(name) for name in piece.attribute_types
        }
        yield _serialize(pa.table(columns), is_padded=True)


def _is_worth_padding(rows: Rows) -> bool:
    width, most = len(rows.rare_attributes), max(_MOST_PADDING, _MOST_PADDING_PER_ROW * len(rows))
    return width > 0 and width * len(rows) <= most


def _serialize(table: pa.Table, is_padded: bool = False) -> _Payload:
    sink = pa.BufferOutputStream()
    is_large = len(table) >= _COMPRESS_FROM_ROWS or table.nbytes >= _COMPRESS_FROM_BYTES
    options = _COMPRESSED if is_padded or is_large else _PLAIN
    # Every chunk of any column would start a batch of all the columns.
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table.combine_chunks() if is_padded else table)
    return _Payload(len(table), bytes(sink.getvalue()))
