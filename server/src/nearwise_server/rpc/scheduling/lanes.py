"""Shares the event loop between slices of searches, and between them and gRPC itself.

Kernels run on the loop. gRPC takes in at most one call for each pass of the loop, so slices that
ran back to back would leave a backlog inside it, unseen, with health checks stuck at its end.
Hence the loop rests after each slice, and the backlog forms here, where it can be refused.
"""

import asyncio
from collections import deque
from enum import IntEnum
from itertools import cycle
from time import monotonic

from nearwise_server.rpc.wire.refusals import overloaded

# A rest lasts as long as the slice before it. A loop with nothing to do runs through this many
# passes in a few microseconds, which ends it early; a call needs about half as many.
_REST_PASSES = 12
_MAX_WAIT_SECONDS = 1.0


class Lane(IntEnum):
    SHORT = 0
    LONG = 1
    WATCH = 2


class Lanes:
    def __init__(self, max_waiting: int):
        self._max_waiting = max_waiting
        self._lanes: list[deque[tuple[asyncio.Future[None], float]]] = [deque() for _ in Lane]
        # However many long searches and watches wait, short searches get half of the turns.
        self._order = cycle((Lane.SHORT, Lane.WATCH, Lane.SHORT, Lane.LONG))
        self._loop = asyncio.get_running_loop()
        self._granting = False
        self.rest_ends = 0.0

    def worked_since(self, began: float) -> None:
        now = monotonic()
        self.rest_ends = now + (now - began)

    def were_busy_after(self, moment: float) -> bool:
        """Any thread may ask."""
        return self.rest_ends > moment

    def admit(self, lane: Lane) -> None:
        """Refuse a newcomer to a lane that is too far behind."""
        waiting = self._lanes[lane]
        if len(waiting) >= self._max_waiting or (
            lane is Lane.SHORT and waiting and monotonic() - waiting[0][1] > _MAX_WAIT_SECONDS
        ):
            raise overloaded(f"{len(waiting)} searches are waiting")

    async def take(self, lane: Lane, first: bool = False) -> None:
        """`first` jumps the queue: finishing one short search beats advancing them all."""
        turn = self._loop.create_future()
        waiting = self._lanes[lane]
        if first and waiting:
            waiting.appendleft((turn, waiting[0][1]))
        else:
            waiting.append((turn, monotonic()))
        if not self._granting:
            self._granting = True
            self._loop.call_soon(self._grant, _REST_PASSES)
        await turn

    def _grant(self, passes: int) -> None:
        if passes and monotonic() < self.rest_ends:
            self._loop.call_soon(self._grant, passes - 1)
            return
        while any(self._lanes):
            waiting = self._lanes[next(self._order)]
            if waiting and not (turn := waiting.popleft()[0]).cancelled():
                # Its search is scheduled first, so the next grant sees the rest that it has earned.
                turn.set_result(None)
                self._loop.call_soon(self._grant, _REST_PASSES)
                return
        self._granting = False
