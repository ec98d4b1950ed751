"""The asynchronous iterators that `AsyncClient` returns."""

import asyncio
from collections.abc import AsyncIterator, Generator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import grpc
import grpc.aio

from nearwise import tables
from nearwise._cursors.base import Cursor
from nearwise._cursors.many import ManyCursor
from nearwise._cursors.search import SearchCursor
from nearwise._cursors.watch import WatchCursor
from nearwise.connection import Connection
from nearwise.hits import Hit
from nearwise.results import SearchResult, Update
from nearwise.v1 import ranking_pb2
from nearwise.v1.service_pb2_grpc import NearwiseServiceStub

_REFUSAL_SECONDS = 0.5
if TYPE_CHECKING:
    import pandas
    import pyarrow


class AsyncConnection(Connection):
    """What the streams need of an `AsyncClient`."""

    def _open(self) -> None:
        self._check_interceptors(grpc.aio)

    @cached_property
    def _stub(self) -> Any:
        # Made on first use, because a channel belongs to the loop that is running then.
        self._connect(grpc.aio, interceptors=self._interceptors or None)
        return NearwiseServiceStub(self._channel)


class _AsyncStream[Item](Cursor[Item]):
    """Starts when first iterated, entered or awaited. The last two wait for the first answer."""

    _client: AsyncConnection

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        while not (self._established or self._finished):
            await self._read()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        while not self._items:
            if self._finished:
                if self._call:
                    # Dropping the call before its status is in would count as a cancel.
                    with suppress(grpc.RpcError):
                        await self._call.read()
                    self._abandon()
                raise StopAsyncIteration
            await self._read()
        return self._items.popleft()

    async def _read(self) -> None:
        if not self._can_read():
            return
        if self._call is None:
            self._call = self._start(self._client._stub)
        failure = response = None
        try:
            if not self._finished:
                response = await self._call.read()
        except grpc.RpcError as error:
            failure = error
        except asyncio.CancelledError:
            # gRPC also raises this in a task whose stream or client another task has closed.
            if (task := asyncio.current_task()) and task.cancelling():
                self._abandon()
                raise
        if response and not self._finished:
            self._accept(response)
            return
        self._abandon()
        if not self._finished:
            await asyncio.sleep(self._recover(failure))

    def _abandon(self) -> None:
        if self._call:
            self._call.cancel()
            self._call = None

    def close(self) -> None:
        """Stop the server's work and end the iteration."""
        self._discard()
        self._abandon()

    def __del__(self) -> None:
        # A loop that has closed has taken its calls with it.
        with suppress(RuntimeError):
            self._abandon()


class AsyncSearchStream(_AsyncStream[Hit], SearchCursor):
    """The hits of one search, best first."""

    _table: pyarrow.Table | None = None

    async def to_arrow(self) -> pyarrow.Table:
        """Read to the end, and give the hits that had not been read, a row each."""
        if self._table is None:
            tables.library("pyarrow")
            while not self._finished:
                await self._read()
            runs = [self._unread.take_run()]
            while self._unread:
                runs.append(self._unread.take_run())
            # This reads the call's status.
            await anext(self, None)
            self._table = tables.to_arrow(runs)
        return self._table

    async def to_pandas(self) -> pandas.DataFrame:
        """The same as `to_arrow`, as a DataFrame."""
        return tables.to_pandas(await self.to_arrow())


class AsyncWatchStream(_AsyncStream[Update], WatchCursor):
    """The top k now, and again whenever it changes."""


class AsyncResultStream(_AsyncStream[SearchResult], ManyCursor):
    """A result for each query, in their order."""

    def _outbox(self) -> object:
        outbox: asyncio.Queue[ranking_pb2.SearchManyRequest | None] = asyncio.Queue()
        self._send = outbox.put_nowait

        # grpc.aio loses the status of a call that ends while it is sending. So a second attempt
        # gives a refusal the time to arrive first.
        pause = _REFUSAL_SECONDS if self._failures and not self._established else 0

        async def requests() -> AsyncIterator[ranking_pb2.SearchManyRequest]:
            await asyncio.sleep(pause)
            while request := await outbox.get():
                yield request

        return requests()

    def _abandon(self) -> None:
        if self._call:
            # Ends gRPC's task that waits for the next request.
            self._send(None)
        super()._abandon()
