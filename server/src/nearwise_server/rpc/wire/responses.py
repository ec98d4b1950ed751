"""One search, as a series of encoded `SearchResponse` messages."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from nearwise.v1.ranking_pb2 import SearchResponse
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.errors import UserError
from nearwise_server.model.query import Query, Stats
from nearwise_server.model.rows import Kind
from nearwise_server.rpc.wire.hit_encoding import Piece, as_columns, as_messages
from nearwise_server.rpc.wire.limits import SMALL_ANSWER_BYTES
from nearwise_server.rpc.wire.resume_tokens import Place, Tokens
from nearwise_server.search.results.hits import Hits
from nearwise_server.search.search import Search

_MAX_SUGGESTIONS = 3


class Responses:
    """Nothing outside holds its snapshot, so `close` frees everything, even in a stalled call."""

    def __init__(
        self,
        snapshot: Snapshot,
        query: Query,
        tokens: Tokens,
        after: Place | None = None,
    ):
        key, self._rank = (after.key, after.rank) if after else (None, 0)
        self._search = search = Search(snapshot, query, key, self._rank + 1, on_loop=True)
        self._encode = as_columns if query.columns else as_messages
        self._tokens = tokens
        # The run being sent, of which `_taken` hits have gone into messages.
        self._run: Hits | None = None
        self._pieces: Iterator[Piece] = iter(())
        self._taken = 0
        # All of the next message but its hits.
        self._response = SearchResponse()
        self._response.header.revision = self.revision = snapshot.revision
        self.snapshot = snapshot
        self.query = query
        self.unknown_keywords = search.unknown_keywords
        for keyword in self.unknown_keywords:
            self._response.header.unknown_keywords.add(keyword=keyword)
        self.hits = 0
        # Set by the step that gives the last message.
        self.stats: Stats | None = None
        self.closed = False
        self._refusal: UserError | None = None

    @property
    def memory_bytes(self) -> int:
        return self._search.memory_bytes

    @property
    def waiting(self) -> Future[Any] | None:
        """Work in other threads, before which a step would find nothing to do."""
        return None if self.closed or self._run else self._search.waiting

    def step(self) -> bytes:
        """Do one slice of work. Gives the next message, or nothing where there is no news."""
        if self._refusal:
            raise self._refusal
        search, response = self._search, self._response
        if self._run is None and not search.done:
            self._run, self._taken = search.advance(), 0
            if self._run:
                self._pieces = self._encode(self._run)
        encoded: list[bytes | memoryview] = []
        if run := self._run:
            encoded, end = next(self._pieces)
            self.hits += end - self._taken
            self._run, self._taken = run if end < len(run) else None, end
            response.resume_token = self._tokens.write(
                self.revision, self.snapshot.stamp, self._rank + self.hits, run.sort_key(end - 1)
            )
        elif search.done and not self.hits and self.query.columns:
            encoded = next(as_columns(search.no_hits())).encoded
        # A call's last message waits for its reader where no bound counts it, so it stays small.
        is_small = not self.hits or sum(map(len, encoded)) <= SMALL_ANSWER_BYTES
        if search.done and not self._run and is_small:
            self.stats = search.stats()
            for name, value in zip(Stats._fields, self.stats, strict=True):
                setattr(response.stats, name, value)
        elif not encoded:
            return b""
        # Protobuf reads messages laid end to end as one.
        message = b"".join([*encoded, response.SerializeToString()])
        response.Clear()
        return message

    def add_suggestions(self, suggestions: Sequence[str]) -> None:
        for unknown, word in zip(self._response.header.unknown_keywords, suggestions, strict=False):
            unknown.suggestion = word

    def close(self, refusal: UserError | None = None) -> None:
        """The next step, if there is to be one, raises `refusal`."""
        if not self.closed:
            self.closed, self._refusal = True, refusal
            self._search.close()
            del self._search, self._run, self._pieces, self.snapshot


def suggestions(snapshot: Snapshot, query: Query, unknown_keywords: Sequence[str]) -> list[str]:
    """Takes milliseconds for each word, so it is not for the event loop."""
    found = []
    for keyword in unknown_keywords[:_MAX_SUGGESTIONS]:
        names = (p.features for p in query.preferences if keyword in p.keywords)
        features = snapshot.collection(next(names, query.preferences[0].features), Kind.FEATURES)
        found.append(features.suggest(keyword) or "")
    return found
