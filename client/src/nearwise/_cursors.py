"""Where a search or a watch has got to, and how it goes on after a break. No input or output."""

import logging
import math
import random
import time
from collections import deque
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import grpc

from nearwise import errors
from nearwise.connection import Connection
from nearwise.hits import Hit
from nearwise.results import Ranking, Stats, Update
from nearwise.v1 import query_pb2, ranking_pb2

Item = TypeVar("Item")

_log = logging.getLogger("nearwise.client")
_log.addHandler(logging.NullHandler())

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0


class Cursor(Generic[Item]):
    """Turns responses into items. A driver in `streams` or `async_streams` does the waiting."""

    _call: Any = None
    # No more items will be added.
    _finished = False
    # Closed before all of its items were read.
    _discarded = False
    _error: errors.NearwiseError | None = None
    # The server has answered, so a failure is a break in the stream rather than a wrong address.
    _established = False
    _failures = 0
    _failing_since = 0.0

    def __init__(self, client: Connection, timeout: float | None) -> None:
        self._client = client
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._items: deque[Item] = deque()

    def _start(self, stub: Any) -> Any:
        """Make the call that goes on from here."""
        raise NotImplementedError

    def _accept(self, response: Any) -> None:
        raise NotImplementedError

    def _patience(self) -> float:
        return self._client._reconnect_timeout

    def _invoke(self, method: Any, request: object) -> Any:
        timeout = None if self._deadline is None else self._deadline - time.monotonic()
        if timeout is not None and timeout <= 0:
            raise errors.timed_out(self._client.address)
        return method(request, timeout=timeout, metadata=self._client._metadata)

    def _progress(self) -> None:
        self._established = True
        self._failures = 0

    def _can_read(self) -> bool:
        if self._error:
            raise self._error
        if self._call is None and self._client._closed:
            self._recover(None)
        return not self._finished

    def _discard(self) -> None:
        self._finished = True
        self._discarded |= bool(self._items)
        self._items.clear()

    def _recover(self, failure: grpc.RpcError | None) -> float:
        """The pause before the next call, or the error. None is a call that ended too early."""
        if self._client._closed:
            raise errors.NearwiseError("the client is closed")
        address = self._client.address
        if failure:
            error = errors.from_rpc(failure, address)
        else:
            error = errors.disconnected(address, "the stream ended early")
        now = time.monotonic()
        if not self._failures:
            self._failing_since = now
        self._failures += 1
        if self._established:
            passing = isinstance(error, errors.UnavailableError) or error.reason == "overloaded"
            retry = passing and now - self._failing_since < self._patience()
        else:
            # Once, because an idle connection is only found dead by using it.
            dropped = isinstance(error, errors.UnavailableError) and not error.reason
            retry = dropped and self._failures == 1
        if not retry:
            self._error = error
            raise error from None
        if self._established and self._failures == 1:
            _log.warning("%s; reconnecting", error)
        pause = min(_FIRST_PAUSE * 2.0 ** min(self._failures - 1, 10), _LONGEST_PAUSE)
        left = math.inf if self._deadline is None else max(self._deadline - now, 0)
        return min(pause * random.uniform(0.5, 1), left)


class SearchCursor(Cursor[Hit], Ranking):
    _header: ranking_pb2.SearchHeader | None = None
    _last: ranking_pb2.SearchResponse | None = None
    _token = ""
    _received = 0

    def __init__(
        self, client: Connection, request: query_pb2.SearchRequest, timeout: float | None
    ) -> None:
        super().__init__(client, timeout)
        self._request = request

    def _start(self, stub: Any) -> Any:
        if self._received:
            self._request.resume_token = self._token
            if not self._request.whole_ranking:
                self._request.k -= self._received
            self._received = 0
        return self._invoke(stub.Search, self._request)

    def _accept(self, response: ranking_pb2.SearchResponse) -> None:
        if response.HasField("header"):
            if self._established and response.header.revision != self.revision:
                _log.warning("going on at the newer revision %d", response.header.revision)
            self._header = response.header
        if hits := response.hits:
            self._items.extend(map(Hit, hits))
            self._token = response.resume_token
            self._received += len(hits)
            # Only with hits: until there is a token, a new call may read a newer revision.
            self._progress()
        if response.HasField("stats"):
            self._last = response
            self._finished = self._established = True

    def _recover(self, failure: grpc.RpcError | None) -> float:
        if 0 < self._received == self._request.k:
            self._finished = True
            return 0.0
        return super()._recover(failure)

    def _first(self) -> ranking_pb2.SearchHeader:
        if self._header is None or not self._established:
            raise RuntimeError("the server has not answered yet: await the stream, or read a hit")
        return self._header

    def _unknown(self) -> Iterable[ranking_pb2.UnknownKeyword]:
        return self._first().unknown_keywords

    @property
    def revision(self) -> int:
        return self._first().revision

    @property
    def stats(self) -> Stats:
        """After a resumed break, the work since then."""
        if self._last is None:
            raise RuntimeError("stats come at the end of a stream, which this one has not reached")
        return Stats.read(self._last.stats)

    @property
    def resume_token(self) -> str | None:
        """Goes on after the last hit read: at the end of a page, or after an error."""
        if self._items or self._discarded:
            raise RuntimeError("resume_token would skip unread hits: read to the end of the page")
        return self._token or self._request.resume_token or None


class WatchCursor(Cursor[Update]):
    # The newest revision at which the last update received is known to hold.
    revision = 0
    _shown: list[tuple[str, list[str]]] | None = None

    def __init__(
        self, client: Connection, search: query_pb2.SearchRequest, timeout: float | None
    ) -> None:
        super().__init__(client, timeout)
        self._search = search

    def _patience(self) -> float:
        return math.inf

    def _recover(self, failure: grpc.RpcError | None) -> float:
        if self._client._closed:
            self._finished = True
            return 0.0
        return super()._recover(failure)

    def _start(self, stub: Any) -> Any:
        self._search.min_revision = max(self._search.min_revision, self.revision)
        previous_ids = [object_id for object_id, _ in self._shown or ()]
        request = ranking_pb2.WatchRequest(search=self._search, previous_ids=previous_ids)
        return self._invoke(stub.Watch, request)

    def _accept(self, response: ranking_pb2.WatchResponse) -> None:
        self._progress()
        self.revision = response.revision
        if response.HasField("update"):
            hits = response.update.hits
            shown = [(hit.id, [match.feature_id for match in hit.matches]) for hit in hits]
            # A new call always starts with the top k, which may be no news.
            if shown != self._shown:
                self._shown = shown
                self._items.append(Update(response))
