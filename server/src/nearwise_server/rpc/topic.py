"""One watched search, kept current for all who subscribe to it."""

import asyncio
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from nearwise._cursors.members import Members, Outline, members_of, outline_of
from nearwise.columns import Columns
from nearwise.hits import hits_of
from nearwise.v1.query_pb2 import SearchRequest
from nearwise.v1.ranking_pb2 import SearchResponse
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.limits import check_size
from nearwise_server.model.query import Query
from nearwise_server.rpc.revisions import Revisions
from nearwise_server.rpc.runner import Runner
from nearwise_server.rpc.scheduling.lanes import Lane, Lanes
from nearwise_server.rpc.wire import limits
from nearwise_server.rpc.wire.parsing import PIECE_BYTES
from nearwise_server.rpc.wire.query_messages import query_of
from nearwise_server.rpc.wire.resume_tokens import Tokens

# Past this many written objects, searching again is quicker than checking them.
MAX_CHECKED_IDS = 1000
# Keeps an object that ties with the last hit, whichever way its score was rounded. A subnormal
# score is too coarse for any margin, and gives no floor.
_SCORE_MARGIN = 1 - 1e-6


class Touched(NamedTuple):
    """The rows that a write changed. `ids` is None where they are too many to check."""

    collection: str
    ids: Sequence[str] | None


class Topic:
    """`result` is exactly what Search gives at `revision`. It skips ahead when writes outrun it."""

    def __init__(
        self,
        request: SearchRequest,
        revisions: Revisions,
        lanes: Lanes,
        runner: Runner,
        time_limit: float,
    ):
        self._request = request
        self._is_large = request.ByteSize() > PIECE_BYTES
        self._tokens = Tokens(request, revisions.identity)
        self._revisions = revisions
        self._lanes = lanes
        self._runner = runner
        self._time_limit = time_limit
        self._query = Query(())
        # The request names its collections.
        self.objects, self.streets = request.objects, request.streets
        self.features = [preference.features for preference in request.preferences]
        # The objects written since `revision`, or None where only a new search will do.
        self._written: set[str] | None = None
        self._stale = asyncio.Event()
        self._stale.set()

        self.revision, self.stamp = -1, ""
        self.result = SearchResponse()
        self.outline: Outline = []
        self._hits: Sequence[Any] = ()
        self._members: Members | None = None
        self._last_score = 0.0
        self.failure: Exception | None = None
        # One for each subscriber, set when there may be news for it.
        self.wakers: set[asyncio.Event] = set()
        # Those of them that also want to hear of changes to members.
        self.keen: set[asyncio.Event] = set()
        # Whether a newcomer waits for the next revision, be it news to the others or not.
        self.awaited = False
        self._task = asyncio.create_task(self._keep_current())

    @property
    def members(self) -> Members:
        if self._members is None:
            self._members = members_of(self._hits)
        return self._members

    def note(self, writes: Sequence[Touched] | None) -> None:
        """None means that anything may have changed."""
        self._stale.set()
        if writes is None:
            self._written = None
        for collection, ids in writes or ():
            if self._written is None:
                return
            if collection in self.features or collection == self.streets:
                # Even a feature far away changes the words' weights.
                self._written = None
            elif collection == self.objects:
                too_many = ids is None or len(self._written) + len(ids) > MAX_CHECKED_IDS
                self._written = None if too_many else self._written.union(ids or ())

    def end(self, failure: Exception | None) -> None:
        self.failure = failure
        self._task.cancel()
        self._wake()

    async def _keep_current(self) -> None:
        try:
            while await self._stale.wait():
                if self._written != set():
                    await self._lanes.take(Lane.WATCH)
                self._stale.clear()
                await self._catch_up(self._revisions.newest)
        except Exception as error:
            self.end(error)

    async def _catch_up(self, snapshot: Snapshot) -> None:
        written, self._written = self._written, set()
        previous, result = self.outline, self.result
        if written is None or (written and await self._could_matter(snapshot, written)):
            await self._search_again(snapshot)
        self.revision, self.stamp = snapshot.revision, snapshot.stamp
        if self.outline != previous or self.awaited:
            self.awaited = False
            self._wake()
        elif self.result is not result:
            for waker in self.keen:
                waker.set()

    async def _could_matter(self, snapshot: Snapshot, written: set[str]) -> bool:
        """No object's score depends on another, so the ranking changes only with those written."""
        if not written.isdisjoint(member[0] for member in self.outline):
            return True
        query = self._query
        ids = written if query.ids is None else written.intersection(query.ids)
        floor = query.min_score
        if len(self.outline) == query.k and self._last_score > sys.float_info.min:
            floor = self._last_score * _SCORE_MARGIN
        probe = replace(query, ids=list(ids), k=1, min_score=floor, attributes=(), routes=False)
        return bool((await self._run(snapshot, probe, suggest=False)).resume_token)

    async def _search_again(self, snapshot: Snapshot) -> None:
        read = partial(query_of, self._request, snapshot)
        self._query = query = await asyncio.to_thread(read) if self._is_large else read()
        self.result = await self._run(snapshot, query, suggest=self.revision < 0)
        hits: Sequence[Any] = self.result.hits or hits_of(*map(Columns.read, self.result.columns))
        self.outline = outline_of(hits)
        self._hits, self._members = hits, None
        self._last_score = hits[-1].score if hits else 0.0

    async def _run(self, snapshot: Snapshot, query: Query, suggest: bool) -> SearchResponse:
        result = bytearray()

        async def keep(message: bytes) -> None:
            result.extend(message)
            check_size("the watched ranking", len(result), limits.MAX_WATCH_BYTES, "bytes")

        responses = await self._runner.open(snapshot, query, self._tokens)
        if suggest:
            await self._runner.suggest(responses)
        began = monotonic()
        first = self._runner.step(responses, began, None)
        await keep(
            await self._runner.finish(responses, first, keep, began + self._time_limit, None)
        )
        return SearchResponse.FromString(bytes(result))

    def _wake(self) -> None:
        for waker in self.wakers:
            waker.set()
