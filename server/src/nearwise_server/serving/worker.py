"""The life of one gRPC server: load, listen, serve, drain."""

import asyncio
import gc
import logging
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

import grpc
import pyarrow as pa
import uvloop
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from nearwise_server.cache_folder import private_folder
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.ingest.street_coverage import report_on
from nearwise_server.kinds.vocabulary import load_table
from nearwise_server.model.errors import UserError
from nearwise_server.precompile import warm_up_walks
from nearwise_server.rpc.access import Access
from nearwise_server.rpc.service import Service
from nearwise_server.rpc.shared_memory import Shared
from nearwise_server.rpc.wire import limits
from nearwise_server.search.proximities.keeper import KEEPER
from nearwise_server.serving.addresses import Address
from nearwise_server.serving.health import Health
from nearwise_server.serving.loading import load_kernels
from nearwise_server.serving.lull import Lull
from nearwise_server.settings import Settings
from nearwise_server.telemetry.logs import log
from nearwise_server.telemetry.metrics import SERVICE
from nearwise_server.telemetry.monitor import WorkerState

_NO_LIMIT = 2**31 - 1
_OPTIONS = {
    "grpc.max_receive_message_length": limits.MAX_MESSAGE_BYTES,
    "grpc.keepalive_time_ms": 60_000,
    "grpc.keepalive_timeout_ms": 20_000,
    # This, a minute by default, is how long gRPC really waits for a keepalive's answer.
    "grpc.http2.ping_timeout_ms": 20_000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.http2.min_ping_interval_without_data_ms": 5_000,
    # gRPC would cancel calls once 1,000 had queued inside it, or after 30 s. Those reach no metric
    # and get no reason, so every call waits to be answered or refused by the service.
    "grpc.server.max_pending_requests": _NO_LIMIT,
    "grpc.server.max_pending_requests_hard_limit": _NO_LIMIT,
    "grpc.server_max_unrequested_time_in_server": _NO_LIMIT,
}
# The loop gives up the GIL on every pass. By default a busy thread would then keep it for 5 ms.
_SWITCH_SECONDS = 0.0002


Step = Callable[[], None]


def _nothing() -> None:
    pass


class Worker:
    """`index` loads the kernels and gives the snapshot of plain files. A store does not use it."""

    def __init__(
        self,
        settings: Settings,
        access: Access,
        address: Address,
        shared: Shared,
        index: Callable[[], Snapshot],
        progress: Callable[[str], None],
    ):
        self._settings = settings
        self._access = access
        self._shared = shared
        self._index = index
        self._progress = progress
        self._stop: Future[None] = Future()
        self._serving = False
        self.address = address
        self.service: Service

    def stop(self) -> None:
        """Drain and return from `run`. Any thread may call it, as it may `states`."""
        with suppress(InvalidStateError):
            self._stop.set_result(None)

    def states(self) -> list[WorkerState]:
        return [self.service.state()] if self._serving else []

    def run_as_process(self, on_serving: Step, before_listening: Step = _nothing) -> None:
        """Like `run`, with the signals and the tuning that affect a whole process."""

        def tune() -> None:
            # What numba and the imports leave would make each full collection a long pause.
            gc.collect()
            gc.freeze()
            # What the build has freed. The second pool is the C library's, which numpy uses.
            pa.default_memory_pool().release_unused()
            pa.system_memory_pool().release_unused()
            sys.setswitchinterval(_SWITCH_SECONDS)
            on_serving()

        async def main() -> None:
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, self.stop)
            await self.run(tune, before_listening)

        uvloop.run(main())

    async def run(self, on_serving: Step, before_listening: Step = _nothing) -> None:
        self.service = Service(self._settings, self._shared)
        stop = asyncio.wrap_future(self._stop)
        try:
            with self._access.reloading():
                # The port stays closed meanwhile. Balancers pass over a refused connection, but
                # would hand a refused call back to its caller.
                loading = asyncio.wrap_future(_in_daemon_thread(self._load))
                await asyncio.wait((loading, stop), return_when=asyncio.FIRST_COMPLETED)
                if stop.done():
                    loading.cancel()
                    return
                loading.result()
                before_listening()
                await self._serve(on_serving, stop)
        finally:
            self.service.close()

    async def _serve(self, on_serving: Step, stop: asyncio.Future[None]) -> None:
        shares_port = self._settings.workers > 1
        server = grpc.aio.server(options=[*_OPTIONS.items(), ("grpc.so_reuseport", shares_port)])
        status = Health()
        health_pb2_grpc.add_HealthServicer_to_server(status, server)
        names = (SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, server)
        lull = Lull(self.service.handler(self._access))
        server.add_generic_rpc_handlers([lull])
        try:
            self.service.revisions.serving = True
            await self._listen(server)
            self._serving = True
            on_serving()
            await stop
        finally:
            self._serving = False
            status.stopping.set()
            await lull.wait()
            self.service.watches.stop()
            await server.stop(self._settings.drain)

    async def _listen(self, server: grpc.aio.Server) -> None:
        credentials, target = self._access.server_credentials(), str(self.address)
        try:
            if credentials:
                port = server.add_secure_port(target, credentials)
            else:
                port = server.add_insecure_port(target)
        except RuntimeError:
            raise UserError(f"cannot listen on {target}; choose another --listen") from None
        self.address = self.address._replace(port=port)
        await server.start()

    def _load(self) -> None:
        revisions = self.service.revisions
        KEEPER.most_bytes = self._settings.max_proximity_memory * limits.MIB
        if self._settings.store:
            # Plain files have no use for the database drivers.
            from nearwise_server.store.live import LiveData

            kinds = load_table(self._settings.kinds)
            revisions.live = live = LiveData(self._settings.store, self.service, kinds)
            KEEPER.folder = live.proximity_folder
            revisions.identity = str(live.identity).encode()
            load_kernels(self._progress, for_writes=True)
            self._progress("loading the store")
            live.start()
            if not self._shared.worker:
                _log_streets(live.snapshot)
        else:
            KEEPER.folder = None
            if not self._settings.no_cache:
                with suppress(OSError):
                    KEEPER.folder = private_folder("proximities")
            snapshot = self._index()
            if snapshot.streets:
                warm_up_walks()
            self.service.published(snapshot, None)


def _log_streets(snapshot: Snapshot) -> None:
    """Whoever imported them, or the rows beside them, may not be whoever runs the server."""
    report = report_on(snapshot)
    for lines in report.lines.values():
        log("streets", summary="; ".join(lines))
    for warning in report.warnings.values():
        log("streets", logging.WARNING, warning=warning)


def _in_daemon_thread(job: Callable[[], None]) -> Future[None]:
    """An executor's thread would make a stop in the middle of a long load wait for its end."""
    done: Future[None] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            job()
            done.set_result(None)
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, name="load", daemon=True).start()
    return done
