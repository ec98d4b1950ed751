"""One search, as a series of encoded `SearchResponse` messages."""

from collections.abc import Iterator, Sequence

from nearwise.v1.ranking_pb2 import SearchResponse
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.errors import UserError
from nearwise_server.model.query import Query, Stats
from nearwise_server.model.rows import Kind
from nearwise_server.rpc.wire.hit_encoding import HitEncoder
from nearwise_server.rpc.wire.limits import SMALL_ANSWER_BYTES
from nearwise_server.rpc.wire.resume_tokens import Place, Tokens
from nearwise_server.search.search import Search

_MAX_SUGGESTIONS = 3


class Responses:
    """Nothing outside holds its snapshot, so `close` frees everything, even in a stalled call."""

    def __init__(
        self, snapshot: Snapshot, query: Query, tokens: Tokens, after: Place | None = None
    ):
        self._search = search = Search(snapshot, query, after.key if after else None)
        self._rank = after.rank if after else 0
        self._encoder = HitEncoder(search, self._rank + 1)
        self._tokens = tokens
        # The last slice's hits, of which `_taken` have gone into messages.
        self._pieces: Iterator[tuple[bytes, int]] = iter(())
        self._found = self._taken = 0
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

    def step(self) -> bytes:
        """Do one slice of work. Gives the next message, or nothing where there is no news."""
        if self._refusal:
            raise self._refusal
        search, response, hits = self._search, self._response, b""
        if self._taken == self._found and not search.done:
            self._found, self._taken = search.advance(), 0
            if self._found:
                self._pieces = self._encoder.encode(SearchResponse.HITS_FIELD_NUMBER)
        if self._taken < self._found:
            hits, last = next(self._pieces)
            self.hits += last + 1 - self._taken
            self._taken = last + 1
            response.resume_token = self._tokens.write(
                self.revision, self._rank + self.hits, search.sort_key(last)
            )
        # A call's last message waits for its reader where no bound counts it, so it stays small.
        if self._taken == self._found and search.done and len(hits) <= SMALL_ANSWER_BYTES:
            self.stats = search.stats()
            for name, value in zip(Stats._fields, self.stats, strict=True):
                setattr(response.stats, name, value)
        elif not hits:
            return b""
        # Protobuf reads messages laid end to end as one.
        message = hits + response.SerializeToString()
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
            del self._search, self._encoder, self._pieces, self.snapshot


def suggestions(snapshot: Snapshot, query: Query, unknown_keywords: Sequence[str]) -> list[str]:
    """Takes milliseconds for each word, so it is not for the event loop."""
    found = []
    for keyword in unknown_keywords[:_MAX_SUGGESTIONS]:
        names = (p.features for p in query.preferences if keyword in p.keywords)
        features = snapshot.collection(next(names, query.preferences[0].features), Kind.FEATURES)
        found.append(features.suggest(keyword) or "")
    return found
