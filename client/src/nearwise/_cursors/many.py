"""Where a stream of many searches has got to. No input or output."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from nearwise import _checks as check
from nearwise import errors
from nearwise._cursors.base import Cursor
from nearwise._requests.search import search_request
from nearwise.connection import CallOptions, Connection
from nearwise.query import Preference, Preferences, Query
from nearwise.results import SearchResult
from nearwise.v1 import query_pb2, ranking_pb2


class ManyCursor(Cursor[SearchResult]):
    """Keeps a few batches in flight, so that the server never waits for the reader."""

    _BATCH = 64
    _BATCH_BYTES = 1 << 20
    _AHEAD = 256

    # Queues a request on the open call; None ends the requests.
    _send: Callable[[ranking_pb2.SearchManyRequest | None], None]

    def __init__(
        self,
        client: Connection,
        queries: Iterable[Query | Preferences],
        options: Mapping[str, Any],
        call: CallOptions,
    ) -> None:
        super().__init__(client, call)
        if isinstance(queries, Preference):
            raise check.wrong_type("queries", queries, "a list")
        self._queries: Iterator[Any] | None = iter(check.items("queries", queries, "a list"))
        # Every query uses the shared options, so an iterator among them must outlast the first.
        self._options = {
            name: list(value) if isinstance(value, Iterator) else value
            for name, value in options.items()
        }
        search_request((), self._options)
        # In order. A query that could not be made into a request has its error already.
        self._pending: deque[tuple[query_pb2.SearchRequest | None, SearchResult]] = deque()

    def _outbox(self) -> object:
        """Set `_send`, and return the requests of a new call."""
        raise NotImplementedError

    def _start(self, stub: Any) -> Any:
        requests = self._outbox()
        for _, result in self._pending:
            result._received.clear()
        self._send_all(request for request, _ in self._pending)
        if self._queries is None:
            self._send(None)
        self._advance()
        return self._invoke(stub.SearchMany, requests)

    def _accept(self, response: ranking_pb2.SearchManyResponse) -> None:
        for answer in response.answers:
            result = self._pending[0][1]
            if answer.HasField("error"):
                result.error = errors.from_status(answer.error)
            else:
                part = answer.response
                result._received.append(part)
                if not part.HasField("stats"):
                    continue
            self._items.append(self._pending.popleft()[1])
            self._progress()
            self._pass_refused()
        self._advance()

    def _pass_refused(self) -> None:
        while self._pending and self._pending[0][0] is None:
            self._items.append(self._pending.popleft()[1])

    def _advance(self) -> None:
        while self._queries is not None and len(self._pending) <= self._AHEAD - self._BATCH:
            batch = [self._prepare(query) for query in islice(self._queries, self._BATCH)]
            self._pending.extend(batch)
            self._send_all(request for request, _ in batch)
            self._pass_refused()
            if len(batch) < self._BATCH:
                self._queries = None
                self._send(None)
        self._finished = self._queries is None and not self._pending

    def _prepare(self, query: Any) -> tuple[query_pb2.SearchRequest | None, SearchResult]:
        options = self._options
        if isinstance(query, Query):
            query, options = query.preferences, {**options, **query.options}
        try:
            return search_request(query, options), SearchResult()
        except errors.InvalidArgumentError as error:
            return None, SearchResult(error)

    def _send_all(self, requests: Iterable[query_pb2.SearchRequest | None]) -> None:
        batch: list[query_pb2.SearchRequest] = []
        size = 0
        for request in filter(None, requests):
            request_size = request.ByteSize()
            if batch and size + request_size > self._BATCH_BYTES:
                self._send(ranking_pb2.SearchManyRequest(searches=batch))
                batch, size = [], 0
            batch.append(request)
            size += request_size
        if batch:
            self._send(ranking_pb2.SearchManyRequest(searches=batch))
