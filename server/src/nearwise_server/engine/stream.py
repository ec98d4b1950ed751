"""The hits of one search of an `Engine`."""

from collections.abc import Iterable
from concurrent.futures import wait
from threading import Lock
from time import monotonic
from typing import Self

from nearwise import DeadlineExceededError, Hit, Stats
from nearwise.columns import Columns
from nearwise.hits import UnreadHits
from nearwise.results import HitStream
from nearwise.v1.query_pb2 import SearchRequest
from nearwise.v1.ranking_pb2 import Reading, SearchHeader, UnknownKeyword
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.query import Stats as SearchStats
from nearwise_server.rpc.wire.query_messages import query_of
from nearwise_server.rpc.wire.reading_messages import encoded_readings, suggestions
from nearwise_server.rpc.wire.resume_tokens import Tokens, expired
from nearwise_server.search.results.hits import Hits
from nearwise_server.search.search import Search


class EngineStream(HitStream):
    """As the client's `SearchStream`. It searches only as far as it is read."""

    _search: Search | None = None

    def __init__(self, snapshot: Snapshot, request: SearchRequest, timeout: float | None):
        self._deadline = None if timeout is None else monotonic() + timeout
        self._snapshot, self._request = snapshot, request
        key, rank, choices = None, 0, None
        if request.resume_token:
            revision, _, rank, key, choices = Tokens(request, b"").read(request.resume_token)
            if revision != snapshot.revision and not request.allow_newer_revision:
                raise expired(revision, snapshot.revision)
        self._query = query_of(request, snapshot)
        self._search = search = Search(snapshot, self._query, key, rank + 1, choices=choices)
        self._read, self._choices = search.readings, search.choices
        self._unknown_keywords = search.unknown_keywords
        self._unread = UnreadHits()
        self._last: Hits | None = None
        self._stats: SearchStats | None = None
        # Held while the search works, so that another thread can close the stream.
        self._working = Lock()
        self._discarded = False
        while self._last is None and self._wait_for_hits():
            pass

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Hit:
        while not self._unread:
            if not self._wait_for_hits():
                raise StopIteration
        return self._unread.popleft()

    def _wait_for_hits(self) -> bool:
        with self._working:
            if self._search is None:
                return False
            self._advance(self._search)
            return True

    def _advance(self, search: Search) -> None:
        left = None if self._deadline is None else self._deadline - monotonic()
        if left is not None and left <= 0:
            raise DeadlineExceededError("the timeout passed before the search had finished")
        if waiting := search.waiting:
            wait([waiting], left)
        hits, self._counted = search.advance(), search.total
        if hits is None and search.done and self._last is None:
            hits = search.no_hits()
        if hits is not None:
            self._last = hits
            self._unread.add(Columns(**hits.heading(), data=hits.data, sort_keys=hits.sort_keys))
        if search.done:
            self._stats = search.stats()
            self._end_search()

    @property
    def revision(self) -> int:
        """A hash of the data."""
        return self._snapshot.revision

    def _unknown(self) -> Iterable[UnknownKeyword]:
        words = suggestions(self._snapshot, self._query, self._read)
        return [
            UnknownKeyword(keyword=keyword, suggestion=words.get(keyword, ""))
            for keyword in self._unknown_keywords
        ]

    def _total(self) -> int | None:
        return self._counted

    def _readings(self) -> Iterable[Reading]:
        return SearchHeader.FromString(encoded_readings(self._read)).readings

    @property
    def stats(self) -> Stats:
        """Waits for the search to end, keeping the hits that are still unread."""
        while self._wait_for_hits():
            pass
        if (stats := self._stats) is None:
            raise RuntimeError("stats come at the end of a stream, which this one has not reached")
        return Stats(stats.plan.name.lower(), *stats[1:])

    @property
    def resume_token(self) -> str | None:
        """Goes on after the last hit read: at the end of a page, or after an error."""
        if self._unread or self._discarded:
            raise RuntimeError("resume_token would skip unread hits: read to the end of the page")
        if not (last := self._last):
            return self._request.resume_token or None
        rank, key = last.first_rank + len(last) - 1, last.sort_key(len(last) - 1)
        return Tokens(self._request, b"").write(self.revision, "", rank, key, self._choices)

    def close(self) -> None:
        """Stop the search and end the iteration."""
        with self._working:
            self._discarded |= bool(self._unread)
            self._unread.clear()
            self._end_search()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._end_search()

    def _end_search(self) -> None:
        if search := self._search:
            self._search = None
            search.close()
