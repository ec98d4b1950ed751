"""Work that would stall the event loop, done in a thread behind a bounded queue."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from time import monotonic, sleep
from typing import Any, NamedTuple

from nearwise_server.rpc.scheduling.lanes import Lanes
from nearwise_server.rpc.wire.limits import MIB
from nearwise_server.rpc.wire.refusals import overloaded

_MAX_WAITING_BYTES = 128 * MIB
# These bound what the first of a group waits for the others.
_MOST_IN_A_GROUP, _GROUP_BYTES = 64, 64 << 10
# Fewer callers than this would lose more by a rest than they gain by sharing a group.
_CROWD, _LONGEST_REST_SECONDS = 3, 0.1


class Member[Item, Result](NamedTuple):
    item: Item
    size: int
    outcome: Future[Result]


class Background:
    """One thread, so that jobs run in the order given."""

    def __init__(self, name: str, max_waiting: int, searches: Lanes | None = None):
        """Groups that come thick and fast leave half of the time to `searches`."""
        self._name = name
        self._max_waiting = max_waiting
        self._thread = ThreadPoolExecutor(1, name)
        self.waiting = 0
        self._waiting_bytes = 0
        # The last job, if it is a group that has not started.
        self._group: list[Member[Any, Any]] | None = None
        self._joining = threading.Lock()
        self._searches, self._rest_ends = searches, 0.0

    async def run[T](self, job: Callable[[], T], size: int = 0) -> T:
        """A job whose caller is cancelled before it starts never runs."""
        self._admit()
        self._group = None
        return await self._wait(self._thread.submit(job), size)

    async def run_in_group[Item, T](
        self, work: Callable[[list[Member[Item, T]]], None], item: Item, size: int
    ) -> T:
        """As `run`, but items that wait side by side share one call of the first one's `work`.

        That must settle every outcome.
        """
        self._admit()
        member = Member(item, size, Future[T]())
        with self._joining:
            if self._group and _has_room(self._group, size):
                self._group.append(member)
            else:
                self._group = [member]
                self._thread.submit(self._start_group, work, self._group)
        return await self._wait(member.outcome, size)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _admit(self) -> None:
        if self.waiting >= self._max_waiting or self._waiting_bytes > _MAX_WAITING_BYTES:
            raise overloaded(f"{self.waiting} {self._name} are waiting")

    async def _wait[T](self, outcome: Future[T], size: int) -> T:
        self.waiting += 1
        self._waiting_bytes += size
        try:
            return await asyncio.wrap_future(outcome)
        finally:
            self.waiting -= 1
            self._waiting_bytes -= size

    def _start_group[Item, T](
        self, work: Callable[[list[Member[Item, T]]], None], group: list[Member[Item, T]]
    ) -> None:
        # Only a group that can still grow makes up for a rest.
        if self._group is group and _has_room(group, 0):
            sleep(max(self._rest_ends - monotonic(), 0))
        with self._joining:
            if self._group is group:
                self._group = None
        began = monotonic()
        work([member for member in group if member.outcome.set_running_or_notify_cancel()])
        is_crowded, now = len(group) + len(self._group or ()) >= _CROWD, monotonic()
        if is_crowded and self._searches and self._searches.were_busy_after(began):
            self._rest_ends = now + min(now - began, _LONGEST_REST_SECONDS)


def _has_room(group: list[Member[Any, Any]], size: int) -> bool:
    taken = sum(member.size for member in group)
    return len(group) < _MOST_IN_A_GROUP and taken + size <= _GROUP_BYTES
