"""The bound on open streams. One that is waiting for its client does not keep others out."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from time import monotonic

from nearwise_server.rpc.scheduling.connections import disconnect
from nearwise_server.rpc.wire.refusals import overloaded
from nearwise_server.telemetry.logs import log

# A client that has kept its stream waiting for this long has stalled.
_STALL_SECONDS = 1.0
_EXPIRY_SECONDS = 0.25


class Place:
    def __init__(self, places: Places, peer: str):
        self._places = places
        self.peer = peer
        self.waiting_since = self.deadline = 0.0

    async def wait[T](self, client: Awaitable[T], deadline: float) -> T:
        """Wait for the client. A place that is lost meanwhile must be won again."""
        places = self._places
        self.waiting_since, self.deadline = monotonic(), deadline
        if self in places.held:
            places.waiting[self] = None
        try:
            result = await client
        finally:
            places.waiting.pop(self, None)
        if self not in places.held:
            places.take(self)
        return result


class Places:
    def __init__(self, max_streams: int):
        self._max_streams = max_streams
        self._loop = asyncio.get_running_loop()
        self._expiring = False
        self.held: set[Place] = set()
        # Those of them that are waiting for their client, the longest first.
        self.waiting: dict[Place, None] = {}
        # Streams that have lost their place. gRPC still holds a message for each.
        self._displaced: set[Place] = set()

    @contextmanager
    def place(self, peer: str) -> Iterator[Place]:
        place = Place(self, peer)
        self.take(place)
        try:
            yield place
        finally:
            self.held.discard(place)
            self._displaced.discard(place)

    def take(self, place: Place) -> None:
        longest = None
        if len(self.held) >= self._max_streams:
            longest = next((each for each in self.waiting if each.peer != place.peer), None)
            if longest is None or monotonic() - longest.waiting_since < _STALL_SECONDS:
                raise overloaded(f"{len(self.held)} streams are open (--max-streams)")
        self._displaced.discard(place)
        if longest:
            self._displace(longest)
        self.held.add(place)
        if not self._expiring:
            self._expire()

    def _expire(self) -> None:
        now = monotonic()
        for place in [each for each in self.waiting if each.deadline < now]:
            self._displace(place)
        self._expiring = bool(self.held)
        if self._expiring:
            self._loop.call_later(_EXPIRY_SECONDS, self._expire)

    def _displace(self, place: Place) -> None:
        del self.waiting[place]
        self.held.remove(place)
        self._displaced.add(place)
        if len(self._displaced) > self._max_streams:
            [(peer, streams)] = Counter(each.peer for each in self._displaced).most_common(1)
            self._displaced = {each for each in self._displaced if each.peer != peer}
            log("stalled connection closed", logging.WARNING, peer=peer, streams=streams)
            self._loop.run_in_executor(None, disconnect, peer)
