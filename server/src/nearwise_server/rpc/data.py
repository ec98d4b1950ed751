"""The calls that list, read and write collections."""

from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from nearwise.v1 import data_pb2
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.changes import Change, Delete, Drop, Replace, Upsert
from nearwise_server.model.errors import Reason, UserError, invalid
from nearwise_server.model.limits import check_size
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.model.validation import check_collection_name
from nearwise_server.rpc.calls import Call
from nearwise_server.rpc.revisions import Revisions
from nearwise_server.rpc.scheduling.background import Background, Member
from nearwise_server.rpc.wire import limits
from nearwise_server.rpc.wire.collection_messages import describe
from nearwise_server.rpc.wire.enum_fields import member
from nearwise_server.rpc.wire.hit_encoding import field_header
from nearwise_server.rpc.wire.row_messages import messages_of, rows_of, update_of
from nearwise_server.rpc.wire.table_messages import row_count, rows_of_table
from nearwise_server.telemetry.metrics import ROWS_WRITTEN, WRITE, Metrics

if TYPE_CHECKING:
    from nearwise_server.store.live import LiveData

_KINDS: dict[int, Kind] = {data_pb2.Kind.Value(f"KIND_{kind.name}"): kind for kind in Kind}
_GET_BATCH_ROWS = 256
_MakeChange = Callable[[Snapshot], Change]


class Data:
    def __init__(
        self, revisions: Revisions, reads: Background, writes: Background, metrics: Metrics
    ):
        self._revisions = revisions
        self._reads = reads
        self._writes = writes
        self._metrics = metrics

    async def list_collections(self, call: Call) -> bytes:
        request = call.request(data_pb2.ListCollectionsRequest)
        if not 0 <= request.words <= limits.MAX_WORDS:
            raise invalid("words", request.words, f"from 0 to {limits.MAX_WORDS:,}")
        snapshot = await self._revisions.at_least(request.min_revision)
        return await self._reads.run(lambda: describe(snapshot, request.words).SerializeToString())

    async def get(self, call: Call) -> bytes:
        request = call.request(data_pb2.GetRequest)
        check_size("ids", len(request.ids), limits.MAX_ROWS, "entries")
        snapshot = await self._revisions.at_least(request.min_revision)
        self._store("keeps only what searches need, not whole rows")
        job = partial(_get, snapshot, request.collection, request.ids)
        return await self._reads.run(job, call.request_bytes)

    async def upsert(self, call: Call) -> bytes:
        request = call.request(data_pb2.UpsertRequest, limits.MAX_WRITE_REQUEST_BYTES)
        count = len(request.rows) + row_count(request.table)
        check_size("rows", count, limits.MAX_ROWS, "entries")
        if request.rows and request.HasField("table"):
            raise UserError("give either rows or table, not both", field="table")

        def change(snapshot: Snapshot) -> Change:
            collection = snapshot.collection(request.collection)
            name, kind, planar = collection.name, collection.kind, collection.planar
            if request.HasField("table"):
                return Upsert(name, rows_of_table(request.table, kind, planar))
            return Upsert(name, rows_of(request.rows, kind, planar))

        revision = await self._edit(call, change, count)
        return data_pb2.UpsertResponse(revision=revision).SerializeToString()

    async def update(self, call: Call) -> bytes:
        request = call.request(data_pb2.UpdateRequest, limits.MAX_WRITE_REQUEST_BYTES)

        live = await self._writable()

        def write() -> tuple[int, int]:
            held = live.snapshot.collection(request.collection)
            return live.update(update_of(request.rows, held.name, held.kind, held.planar))

        revision, updated = await self._writes.run(write, call.request_bytes)
        self._written(call, revision, updated)
        skipped = len(request.rows) - updated
        response = data_pb2.UpdateResponse(revision=revision, updated=updated, skipped=skipped)
        return response.SerializeToString()

    async def delete(self, call: Call) -> bytes:
        request = call.request(data_pb2.DeleteRequest, limits.MAX_WRITE_REQUEST_BYTES)
        check_size("ids", len(request.ids), limits.MAX_ROWS, "entries")

        def change(snapshot: Snapshot) -> Change:
            return Delete(snapshot.collection(request.collection).name, list(request.ids))

        revision = await self._edit(call, change, len(request.ids))
        return data_pb2.DeleteResponse(revision=revision).SerializeToString()

    async def create_collection(self, call: Call) -> bytes:
        request = call.request(data_pb2.CreateCollectionRequest)
        check_collection_name(request.name, "name")
        rows = Rows.empty(member(_KINDS, request.kind, "kind"), request.planar)
        revision = await self._write(call, Replace(request.name, rows))
        return data_pb2.CreateCollectionResponse(revision=revision).SerializeToString()

    async def drop_collection(self, call: Call) -> bytes:
        request = call.request(data_pb2.DropCollectionRequest)
        check_collection_name(request.name, "name")
        revision = await self._write(call, Drop(request.name))
        return data_pb2.DropCollectionResponse(revision=revision).SerializeToString()

    async def _write(self, call: Call, change: Replace | Drop) -> int:
        job = partial((await self._writable()).write, change, isinstance(change, Replace))
        revision = await self._writes.run(job, call.request_bytes)
        self._written(call, revision, 0)
        return revision

    async def _edit(self, call: Call, make: _MakeChange, rows: int) -> int:
        work = partial(_write_group, await self._writable())
        revision: int = await self._writes.run_in_group(work, make, call.request_bytes)
        self._written(call, revision, rows)
        return revision

    async def _writable(self) -> LiveData:
        await self._revisions.at_least(0)
        return self._store("could not keep a write")

    def _written(self, call: Call, revision: int, rows: int) -> None:
        self._revisions.acknowledge(revision)
        self._metrics.observe(WRITE, monotonic() - call.started)
        self._metrics.add(ROWS_WRITTEN, rows)

    def _store(self, lack: str) -> LiveData:
        if self._revisions.live is None:
            message = (
                f"this server was started from plain files and {lack};"
                " import them into a store and serve that with --store"
            )
            raise UserError(message, Reason.READ_ONLY)
        return self._revisions.live


def _write_group(live: LiveData, group: list[Member[_MakeChange, int]]) -> None:
    """Most of a small write's cost is its commit and its segment, which a group shares."""
    changes, outcomes = [], []
    for make, _, outcome in group:
        try:
            changes.append(make(live.snapshot))
            outcomes.append(outcome)
        except Exception as error:
            outcome.set_exception(error)
    while outcomes:
        try:
            for revision in live.write_some(changes[-len(outcomes) :]):
                outcomes.pop(0).set_result(revision)
        except Exception as error:
            outcomes.pop(0).set_exception(error)


def _get(snapshot: Snapshot, name: str, ids: Sequence[str]) -> bytes:
    collection = snapshot.collection(name)
    response = bytearray(data_pb2.GetResponse(revision=snapshot.revision).SerializeToString())
    distinct = list(dict.fromkeys(ids))
    # In batches, so that an answer too large to send is refused before it is built.
    for start in range(0, len(distinct), _GET_BATCH_ROWS):
        # Row by row, since protobuf keeps the GIL and a row may have thousands of attributes.
        for row in messages_of(collection.get(distinct[start : start + _GET_BATCH_ROWS])):
            encoded = row.SerializeToString()
            response += field_header(data_pb2.GetResponse.ROWS_FIELD_NUMBER, len(encoded))
            response += encoded
        check_size("the answer", len(response), limits.MAX_GET_BYTES, "bytes")
    return bytes(response)
