"""One worker's parts, put together. Everything here belongs to its event loop."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial

import grpc

from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.changes import Change
from nearwise_server.model.errors import UserError
from nearwise_server.rpc.access import Access
from nearwise_server.rpc.calls import Method, service_handler
from nearwise_server.rpc.data import Data
from nearwise_server.rpc.revisions import Revisions
from nearwise_server.rpc.runner import Runner
from nearwise_server.rpc.scheduling.background import Background
from nearwise_server.rpc.scheduling.lanes import Lanes
from nearwise_server.rpc.searches import Searches
from nearwise_server.rpc.shared_memory import Shared
from nearwise_server.rpc.topic import Topic
from nearwise_server.rpc.watches import Watches
from nearwise_server.search.proximities.keeper import KEEPER
from nearwise_server.settings import Settings
from nearwise_server.telemetry.logs import log, log_bug
from nearwise_server.telemetry.metrics import MERGE, STORE_FAILURES, Metrics
from nearwise_server.telemetry.monitor import WorkerState

_EXPIRY_SECONDS = 0.25


class Service:
    """It is also the store's `Listener`, whose methods are called from other threads."""

    def __init__(self, settings: Settings, shared: Shared):
        self._loop = asyncio.get_running_loop()
        self.token_seconds = settings.keep_revisions
        self._metrics = metrics = Metrics(shared.cells)
        self._reads = reads = Background("reads", settings.max_waiting)
        lanes = Lanes(settings.max_waiting)
        self._writes = Background("writes", settings.max_waiting, lanes)
        self.revisions = revisions = Revisions(settings, reads, shared.acknowledged, shared.worker)
        self._runner = runner = Runner(settings, revisions, lanes, reads)
        self._searches = Searches(settings, revisions, lanes, runner, metrics)
        new_topic = partial(
            Topic,
            revisions=revisions,
            lanes=lanes,
            runner=runner,
            time_limit=settings.default_deadline,
        )
        self.watches = Watches(settings.max_subscribers, revisions, new_topic, metrics)
        self._expiring = asyncio.create_task(self._keep_expiring())

    def handler(self, access: Access) -> grpc.GenericRpcHandler:
        data = Data(self.revisions, self._reads, self._writes, self._metrics)
        methods: dict[str, Method] = {
            "Search": self._searches.search,
            "SearchMany": self._searches.search_many,
            "Watch": self.watches.watch,
            "ListCollections": data.list_collections,
            "Get": data.get,
            "Upsert": data.upsert,
            "Update": data.update,
            "Delete": data.delete,
            "CreateCollection": data.create_collection,
            "DropCollection": data.drop_collection,
        }
        return service_handler(methods, access, self._metrics)

    def state(self) -> WorkerState:
        """Any thread may ask."""
        revisions, snapshot = self.revisions, self.revisions.newest
        return WorkerState(
            revision=snapshot.revision,
            lag_seconds=revisions.live.lag if revisions.live else 0,
            recent_rows=snapshot.recent_rows,
            retained_revisions=len(revisions.history),
            streams=self._searches.streams,
            subscribers=self.watches.subscribers,
            search_memory=self._runner.memory,
            sizes={(name, c.kind.value): len(c) for name, c in snapshot.collections.items()},
        )

    def close(self) -> None:
        self._expiring.cancel()
        self._reads.close()
        self._writes.close()
        self.revisions.close()
        if self.revisions.live:
            self.revisions.live.close()

    def published(self, snapshot: Snapshot, changes: Sequence[Change] | None) -> None:
        self._loop.call_soon_threadsafe(self._publish, snapshot, changes)

    def restored(self) -> None:
        log("store restored", logging.WARNING)
        self._loop.call_soon_threadsafe(self.revisions.restored)

    def prepare(self, snapshot: Snapshot) -> None:
        KEEPER.renew(snapshot)

    def merged(self, seconds: float) -> None:
        log("merged", seconds=round(seconds, 3))
        self._loop.call_soon_threadsafe(self._metrics.observe, MERGE, seconds)

    def failed(self, error: Exception) -> None:
        if isinstance(error, UserError | OSError):
            log("store failed", logging.ERROR, error=str(error))
        else:
            log_bug("store failed", error)
        self._loop.call_soon_threadsafe(self._metrics.add, STORE_FAILURES)

    def _publish(self, snapshot: Snapshot, changes: Sequence[Change] | None) -> None:
        self.revisions.publish(snapshot, changes)
        self.watches.publish(changes)

    async def _keep_expiring(self) -> None:
        """One timer for all, as one for each search would cost the quickest of them dearly."""
        while True:
            await asyncio.sleep(_EXPIRY_SECONDS)
            self._runner.expire()
            self.revisions.history.expire()
