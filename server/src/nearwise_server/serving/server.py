"""The two ways to run a server. The engine is imported only by a process that will search."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import uvloop

from nearwise_server.rpc.access import Access
from nearwise_server.rpc.shared_memory import Shared, share_between
from nearwise_server.serving.addresses import Address, check_exposure, reserve
from nearwise_server.serving.monitoring import monitoring_port
from nearwise_server.settings import Settings
from nearwise_server.telemetry.logs import log, set_up_logs
from nearwise_server.telemetry.monitor import Monitor

if TYPE_CHECKING:
    from nearwise_server.serving.loading import Load, Progress
    from nearwise_server.serving.worker import Worker
    from nearwise_server.store.live import LiveData


def serve(settings: Settings, load: Load | None = None, progress: Progress | None = None) -> None:
    """Serve `settings.store`, or else what `load` gives, until SIGTERM or SIGINT.

    With several workers, `load` and `progress` are called in another process, so they must pickle.
    """
    address = Address.parse(settings.listen, "--listen")
    metrics = None if settings.metrics == "off" else Address.parse(settings.metrics, "--metrics")
    access = Access(settings)
    check_exposure(address, settings)
    set_up_logs(settings.log_format)
    progress = progress or _log_progress
    run: Callable[[Callable[[], None]], None]
    with reserve(address) as holder:
        address = address._replace(port=holder.getsockname()[1])
        if settings.workers > 1:
            from nearwise_server.serving.supervisor import Supervisor

            supervisor = Supervisor(settings, access, address)
            monitor, run = supervisor.monitor, partial(supervisor.run, load or dict, progress)
        else:
            [shared] = share_between(1)
            worker = _worker(settings, access, address, shared, load, progress)
            monitor = Monitor([shared.cells], worker.states)
            run = partial(worker.run_as_process, before_listening=holder.close)
        with monitoring_port(metrics, monitor) as metrics_url:
            run(partial(log, "serving", address=str(address), metrics=metrics_url))
    log("stopped")


@dataclass(frozen=True)
class LocalServer:
    address: str
    # None for plain files.
    live: LiveData | None
    monitor: Monitor


@contextmanager
def local_server(
    load: Load | None = None, progress: Progress | None = None, settings: Settings | None = None
) -> Iterator[LocalServer]:
    """One worker in a thread of this process, on a free loopback port, with no metrics port."""
    # Calls still open at the end of the block have been abandoned, so there is nothing to drain.
    settings = replace(settings or Settings(), workers=1, drain=0.05)
    [shared] = share_between(1)
    address, progress = Address("127.0.0.1", 0), progress or _log_progress
    worker = _worker(settings, Access(settings), address, shared, load, progress)
    serving: Future[None] = Future()

    def run() -> None:
        try:
            uvloop.run(worker.run(partial(serving.set_result, None)))
        except BaseException as error:
            if serving.done():
                raise
            serving.set_exception(error)

    thread = threading.Thread(target=run, name="server", daemon=True)
    thread.start()
    try:
        serving.result()
        monitor = Monitor([shared.cells], worker.states)
        yield LocalServer(str(worker.address), worker.service.revisions.live, monitor)
    finally:
        worker.stop()
        thread.join()


def _worker(
    settings: Settings,
    access: Access,
    address: Address,
    shared: Shared,
    load: Load | None,
    progress: Progress,
) -> Worker:
    from nearwise_server.serving.loading import index_files
    from nearwise_server.serving.worker import Worker

    index = partial(index_files, load or dict, progress, settings.kinds, to_serve=True)
    return Worker(settings, access, address, shared, index, progress)


def _log_progress(step: str) -> None:
    log("loading", step=step)
