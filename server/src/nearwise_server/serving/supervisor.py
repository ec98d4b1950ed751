"""Several workers on one port. This process holds no data and never imports the engine."""

import logging
import multiprocessing
import shutil
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from nearwise_server.model.errors import UserError
from nearwise_server.rpc.access import Access
from nearwise_server.rpc.shared_memory import Shared, share_between
from nearwise_server.serving.addresses import Address
from nearwise_server.serving.nameless_folder import NamelessFolder
from nearwise_server.settings import Settings
from nearwise_server.telemetry.logs import log, set_up_logs
from nearwise_server.telemetry.metrics import WORKER_RESTARTS, Metrics, new_cells
from nearwise_server.telemetry.monitor import Monitor, WorkerState

if TYPE_CHECKING:
    from nearwise_server.index.snapshot import Snapshot
    from nearwise_server.serving.loading import Load, Progress

# gRPC does not survive a fork.
_SPAWN = multiprocessing.get_context("spawn")
_INDEX = "index"
_RESTART_PAUSE_SECONDS = 1.0
_STATE_SECONDS = 2.0
_EXIT_SECONDS = 5.0


class _Child:
    """A process whose first message is None once it is ready, or else why it never will be."""

    def __init__(self, main: Callable[..., None], *arguments: object):
        self._pipe, theirs = _SPAWN.Pipe()
        self.process = _SPAWN.Process(target=_child_main, args=(theirs, main, *arguments))
        self.process.start()
        theirs.close()
        self.ready = False
        self._asking = threading.Lock()

    @property
    def next_event(self) -> Connection | int:
        return self.process.sentinel if self.ready else self._pipe

    def await_ready(self) -> None:
        try:
            failure = self._pipe.recv()
        except EOFError, OSError:
            self.process.join()
            failure = UserError(f"a worker died while starting (exit code {self.process.exitcode})")
        if failure:
            raise failure
        self.ready = True

    def states(self) -> list[WorkerState]:
        with self._asking, suppress(EOFError, OSError):
            if self.ready:
                # An answer that came too late for the last question.
                while self._pipe.poll():
                    self._pipe.recv()
                self._pipe.send(None)
                if self._pipe.poll(_STATE_SECONDS):
                    return list(self._pipe.recv())
        return []


class Supervisor:
    def __init__(self, settings: Settings, access: Access, address: Address):
        self._settings = settings
        self._access = access
        self._failed_starts = 0
        self._address = address
        self._shares = share_between(settings.workers)
        self._children: list[_Child] = []
        own_cells = new_cells()
        self._metrics = Metrics(own_cells)
        self.monitor = Monitor([own_cells, *(share.cells for share in self._shares)], self._states)

    def run(self, load: Load, progress: Progress, on_serving: Callable[[], None]) -> None:
        """Returns after SIGTERM or SIGINT."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with self._access.reloading(), suppress(KeyboardInterrupt):
            try:
                index = self._build(load, progress)
                start = partial(_Child, _work, self._settings, self._access, self._address, index)
                self._children.extend(start(share) for share in self._shares)
                for child in self._children:
                    child.await_ready()
                on_serving()
                while True:
                    self._tend(start)
            finally:
                self._stop_children()

    def _build(self, load: Load, progress: Progress) -> NamelessFolder:
        """In a process of its own, which takes the memory of the build with it."""
        with TemporaryDirectory(prefix="nearwise-") as folder:
            builder = _Child(_prepare, self._settings, Path(folder), load, progress)
            try:
                builder.await_ready()
                return NamelessFolder(Path(folder, _INDEX))
            finally:
                builder.process.kill()
                builder.process.join()

    def _states(self) -> list[WorkerState]:
        return [state for child in list(self._children) for state in child.states()]

    def _tend(self, start: Callable[[Shared], _Child]) -> None:
        """Wait until a worker dies or its replacement is ready."""
        events = wait([child.next_event for child in self._children])
        for worker, child in enumerate(self._children):
            if child.next_event not in events:
                continue
            if not child.ready:
                try:
                    child.await_ready()
                    self._failed_starts = 0
                    log("worker replaced", worker=worker)
                    continue
                except UserError as error:
                    log("worker failed to start", logging.ERROR, worker=worker, error=str(error))
                    self._give_up_if_hopeless(error)
                    time.sleep(_RESTART_PAUSE_SECONDS)
            child.process.join()
            log("worker died", logging.ERROR, worker=worker, exit_code=child.process.exitcode)
            self._metrics.add(WORKER_RESTARTS)
            self._children[worker] = start(self._shares[worker])

    def _give_up_if_hopeless(self, error: UserError) -> None:
        """A server that cannot serve exits, so that whatever runs it can start it afresh."""
        if not any(child.ready for child in self._children):
            self._failed_starts += 1
            if self._failed_starts > len(self._children):
                raise UserError(f"no worker is left, and none will start: {error}")

    def _stop_children(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        for child in self._children:
            child.process.terminate()
        deadline = time.monotonic() + self._settings.drain + _EXIT_SECONDS
        for child in self._children:
            child.process.join(max(0, deadline - time.monotonic()))
            child.process.kill()


def _child_main(
    pipe: Connection, main: Callable[..., None], settings: Settings, *rest: object
) -> None:
    # Ctrl-C reaches the whole process group, and it is the supervisor that acts on it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    set_up_logs(settings.log_format)
    try:
        main(pipe, settings, *rest)
    except UserError as error:
        pipe.send(error)
    except OSError as error:
        pipe.send(UserError(str(error)))


def _prepare(
    pipe: Connection, settings: Settings, folder: Path, load: Load, progress: Progress
) -> None:
    """Do once what every worker would otherwise do for itself."""
    from nearwise_server.index.files import save
    from nearwise_server.serving.loading import index_files, load_kernels

    try:
        if settings.store:
            load_kernels(progress, for_writes=True)
        else:
            save(index_files(load, progress, settings.kinds), folder / _INDEX)
        # The supervisor ends this process, so what follows is for when it has been killed itself.
        with suppress(EOFError, OSError):
            pipe.send(None)
            pipe.recv()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _work(
    pipe: Connection,
    settings: Settings,
    access: Access,
    address: Address,
    index: NamelessFolder,
    shared: Shared,
) -> None:
    from nearwise_server.index.files import load
    from nearwise_server.precompile import warm_up
    from nearwise_server.serving.worker import Worker

    def map_index() -> Snapshot:
        warm_up()
        with index.named() as folder:
            return load(folder)

    worker = Worker(settings, access, address, shared, map_index, lambda _: None)

    def answer_supervisor() -> None:
        with suppress(EOFError, OSError):
            while True:
                pipe.recv()
                pipe.send(worker.states())
        # It was killed, and nobody else would ever stop this worker.
        worker.stop()

    threading.Thread(target=answer_supervisor, daemon=True).start()
    worker.run_as_process(partial(pipe.send, None))
