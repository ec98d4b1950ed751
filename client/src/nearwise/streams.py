"""The blocking iterators that `Client` returns."""

import queue
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any, Self

import grpc

from nearwise._cursors.base import Cursor
from nearwise._cursors.many import ManyCursor
from nearwise._cursors.search import SearchCursor
from nearwise._cursors.watch import WatchCursor
from nearwise.connection import Connection
from nearwise.hits import Hit
from nearwise.results import HitStream, SearchResult, Stats, Update
from nearwise.v1 import ranking_pb2
from nearwise.v1.service_pb2_grpc import NearwiseServiceStub


class BlockingConnection(Connection):
    """What the streams need of a `Client`."""

    def _open(self) -> None:
        self._check_interceptors(grpc)
        # Otherwise gRPC starts a thread for each search, and hands every message across. An
        # interceptor needs that thread, to wait on a call or be called back by it.
        if not self._interceptors:
            self._options["SingleThreadedUnaryStream"] = 1
        self._connect(grpc)
        self._stub = NearwiseServiceStub(grpc.intercept_channel(self._channel, *self._interceptors))
        # A call's status follows its last message. It is read while the next call waits anyway.
        self._answered: deque[Any] = deque()

    def _finish_calls(self) -> None:
        while self._answered:
            # Another thread may have taken it.
            with suppress(IndexError):
                _finish(self._answered.popleft())


def _finish(call: Any) -> None:
    """Read the status of a call whose last message is in."""
    with suppress(grpc.RpcError):
        next(call, None)
    _abandon(call)


def _abandon(call: Any) -> None:
    call.cancel()
    # A single-threaded call holds its memory until every event has been taken from it, and gRPC
    # has no public way to take them after a cancel.
    if hasattr(call, "_consume_next_event"):
        while call._state.due:
            call._consume_next_event()


class _Stream[Item](Cursor[Item]):
    _client: BlockingConnection

    def _begin(self) -> Self:
        """Wait for the server's first answer, so that a refusal is raised by the call itself."""
        self._reading = threading.Lock()
        while not (self._established or self._finished):
            self._read()
        return self

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        while not self._items:
            if self._finished:
                raise StopIteration
            self._read()
        return self._items.popleft()

    def _read(self) -> None:
        if not self._can_read():
            return
        with self._reading:
            if self._call is None:
                self._call = self._start(self._client._stub)
                self._client._finish_calls()
            failure = response = None
            try:
                if not self._finished:
                    response = next(self._call, None)
            except grpc.RpcError as error:
                failure = error.with_traceback(None)
            except BaseException:
                # On Ctrl-C gRPC has freed the call's events, so they must not be asked for again.
                self._detach().cancel()
                raise
            if response is None or self._finished:
                _abandon(self._detach())
            else:
                self._accept(response)
                if self._finished:
                    self._client._answered.append(self._detach())
                return
        if not self._finished:
            time.sleep(self._recover(failure))

    def _detach(self) -> Any:
        call, self._call = self._call, None
        return call

    def close(self) -> None:
        """Stop the server's work and end the iteration. Another thread may call this."""
        self._discard()
        if call := self._call:
            call.cancel()
            # Otherwise the reader, woken by the cancel, lets go of the call.
            if self._reading.acquire(blocking=False):
                if self._call:
                    _abandon(self._detach())
                self._reading.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._call:
            self.close()


class SearchStream(_Stream[Hit], SearchCursor, HitStream):
    """The hits of one search, best first."""

    def _wait_for_hits(self) -> bool:
        if self._finished:
            return False
        self._read()
        return True

    @property
    def stats(self) -> Stats:
        """Waits for the search to end, keeping the hits that are still unread."""
        while not self._finished:
            self._read()
        return super().stats


class WatchStream(_Stream[Update], WatchCursor):
    """The top k now, and again whenever it changes."""


class ResultStream(_Stream[SearchResult], ManyCursor):
    """A result for each query, in their order."""

    def _outbox(self) -> object:
        outbox: queue.SimpleQueue[ranking_pb2.SearchManyRequest | None] = queue.SimpleQueue()
        self._send = outbox.put
        return iter(outbox.get, None)

    def _detach(self) -> Any:
        # Frees gRPC's thread that waits for the next request.
        self._send(None)
        return super()._detach()
