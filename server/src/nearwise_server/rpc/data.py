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
from nearwise_server.rpc.scheduling.background import Background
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

        revision = await self._write(call, change, count)
        return data_pb2.UpsertResponse(revision=revision).SerializeToString()

    async def update(self, call: Call) -> bytes:
        request = call.request(data_pb2.UpdateRequest, limits.MAX_WRITE_REQUEST_BYTES)

        def write(live: LiveData) -> tuple[int, int]:
            held = live.snapshot.collection(request.collection)
            return live.update(update_of(request.rows, held.name, held.kind, held.planar))

        revision, updated = await self._commit(call, write)
        skipped = len(request.rows) - updated
        response = data_pb2.UpdateResponse(revision=revision, updated=updated, skipped=skipped)
        return response.SerializeToString()

    async def delete(self, call: Call) -> bytes:
        request = call.request(data_pb2.DeleteRequest, limits.MAX_WRITE_REQUEST_BYTES)
        check_size("ids", len(request.ids), limits.MAX_ROWS, "entries")

        def change(snapshot: Snapshot) -> Change:
            return Delete(snapshot.collection(request.collection).name, list(request.ids))

        revision = await self._write(call, change, len(request.ids))
        return data_pb2.DeleteResponse(revision=revision).SerializeToString()

    async def create_collection(self, call: Call) -> bytes:
        request = call.request(data_pb2.CreateCollectionRequest)
        check_collection_name(request.name, "name")
        rows = Rows.empty(member(_KINDS, request.kind, "kind"), request.planar)
        revision = await self._write(call, lambda _: Replace(request.name, rows))
        return data_pb2.CreateCollectionResponse(revision=revision).SerializeToString()

    async def drop_collection(self, call: Call) -> bytes:
        request = call.request(data_pb2.DropCollectionRequest)
        check_collection_name(request.name, "name")
        revision = await self._write(call, lambda _: Drop(request.name))
        return data_pb2.DropCollectionResponse(revision=revision).SerializeToString()

    async def _write(self, call: Call, make: Callable[[Snapshot], Change], rows: int = 0) -> int:
        def write(live: LiveData) -> tuple[int, int]:
            change = make(live.snapshot)
            return live.write(change, only_if_new=isinstance(change, Replace)), rows

        return (await self._commit(call, write))[0]

    async def _commit(
        self, call: Call, write: Callable[[LiveData], tuple[int, int]]
    ) -> tuple[int, int]:
        """Returns what `write` does: the revision, and how many rows it wrote."""
        await self._revisions.at_least(0)
        live = self._store("could not keep a write")
        revision, rows = await self._writes.run(partial(write, live), call.request_bytes)
        self._revisions.acknowledge(revision)
        self._metrics.observe(WRITE, monotonic() - call.started)
        self._metrics.add(ROWS_WRITTEN, rows)
        return revision, rows

    def _store(self, lack: str) -> LiveData:
        if self._revisions.live is None:
            message = (
                f"this server was started from plain files and {lack};"
                " import them into a store and serve that with --store"
            )
            raise UserError(message, Reason.READ_ONLY)
        return self._revisions.live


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
