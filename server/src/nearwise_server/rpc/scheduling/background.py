"""Work that would stall the event loop, done in a thread behind a bounded queue."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from nearwise_server.rpc.wire.limits import MIB
from nearwise_server.rpc.wire.refusals import overloaded

_MAX_WAITING_BYTES = 128 * MIB


class Background:
    """One thread, so that jobs run in the order given."""

    def __init__(self, name: str, max_waiting: int):
        self._name = name
        self._max_waiting = max_waiting
        self._thread = ThreadPoolExecutor(1, name)
        self.waiting = 0
        self._waiting_bytes = 0

    async def run[T](self, job: Callable[[], T], size: int = 0) -> T:
        """A job whose caller is cancelled before it starts never runs."""
        if self.waiting >= self._max_waiting or self._waiting_bytes > _MAX_WAITING_BYTES:
            raise overloaded(f"{self.waiting} {self._name} are waiting")
        self.waiting += 1
        self._waiting_bytes += size
        try:
            return await asyncio.wrap_future(self._thread.submit(job))
        finally:
            self.waiting -= 1
            self._waiting_bytes -= size

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
