"""The Watch call. Subscribers with equal searches share one topic."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy

from nearwise._cursors.members import Members, changed
from nearwise.v1.query_pb2 import SearchRequest
from nearwise.v1.ranking_pb2 import WatchRequest, WatchResponse
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.changes import Change, Delete, Upsert
from nearwise_server.model.errors import Reason, UserError, invalid
from nearwise_server.model.limits import MOST_PREFERENCES, check_size
from nearwise_server.model.rows import Kind
from nearwise_server.rpc.calls import Call
from nearwise_server.rpc.revisions import Revisions
from nearwise_server.rpc.topic import MAX_CHECKED_IDS, Topic, Touched
from nearwise_server.rpc.wire import limits
from nearwise_server.rpc.wire.refusals import not_serving, overloaded
from nearwise_server.telemetry.metrics import WATCH_UPDATES, Metrics

PROGRESS_SECONDS = 10.0


class Watches:
    def __init__(
        self,
        max_subscribers: int,
        revisions: Revisions,
        new_topic: Callable[[SearchRequest], Topic],
        metrics: Metrics,
    ):
        self._max_subscribers = max_subscribers
        self._revisions = revisions
        self._new_topic = new_topic
        self._metrics = metrics
        self._topics: dict[bytes, Topic] = {}
        self._stopped = False
        self.subscribers = 0

    def publish(self, changes: Sequence[Change] | None) -> None:
        if self._topics:
            writes = _touched(changes)
            for topic in self._topics.values():
                topic.note(writes)

    def stop(self) -> None:
        """A watch never ends by itself, so it is sent away at once to find another server."""
        self._stopped = True
        for topic in self._topics.values():
            topic.end(not_serving("stopping"))

    async def watch(self, call: Call) -> None:
        request = call.request(WatchRequest)
        _check(request)
        restored = await self._was_lost(request)
        snapshot = await self._revisions.at_least(0 if restored else request.search.min_revision)
        request.search.ClearField("min_revision")
        _name_collections(request.search, snapshot)
        with self._subscription(request.search, request.changes) as (topic, waker):
            while topic.revision < snapshot.revision:
                topic.awaited = True
                await _news(topic, waker)
            # Nothing is queued: a reader that was slow finds only the latest state.
            ids, outline = list(request.previous_ids), None
            sent: Members = {}

            def has_news() -> bool:
                return topic.outline != outline or bool(sent and changed(sent, topic.members))

            while True:
                response = WatchResponse(revision=topic.revision, stamp=topic.stamp)
                if has_news():
                    outline, ids = topic.outline, _describe_update(response, topic, ids)
                    if request.changes:
                        response.update.changed.extend(changed(sent, topic.members))
                        sent = topic.members
                    response.update.restored, restored = restored, False
                    self._metrics.add(WATCH_UPDATES)
                else:
                    response.progress.SetInParent()
                await call.send(response.SerializeToString())
                with suppress(TimeoutError):
                    async with asyncio.timeout(PROGRESS_SECONDS):
                        while not has_news():
                            await _news(topic, waker)

    async def _was_lost(self, request: WatchRequest) -> bool:
        """Whether a caller that reconnects last heard a revision that the store no longer has."""
        revisions, heard = self._revisions, request.search.min_revision
        await revisions.at_least(0)
        is_ahead = request.previous_ids and heard > revisions.newest.revision
        if revisions.live is None or not (request.stamp or is_ahead):
            return False
        try:
            return not await revisions.passed_through(heard, request.stamp)
        except UserError as error:
            # A watch outlasts an outage. If it is ahead, it will be refused and will ask again.
            if error.reason is Reason.STORE_UNAVAILABLE:
                return False
            raise

    @contextmanager
    def _subscription(
        self, search: SearchRequest, changes: bool
    ) -> Iterator[tuple[Topic, asyncio.Event]]:
        if self._stopped:
            raise not_serving("stopping")
        if self.subscribers >= self._max_subscribers:
            raise overloaded(f"{self.subscribers} watches are open (--max-subscribers)")
        key, waker = search.SerializeToString(), asyncio.Event()
        topic = self._topics.get(key)
        if topic is None or topic.failure:
            topic = self._topics[key] = self._new_topic(search)
        topic.wakers.add(waker)
        if changes:
            topic.keen.add(waker)
        self.subscribers += 1
        try:
            yield topic, waker
        finally:
            self.subscribers -= 1
            topic.wakers.remove(waker)
            topic.keen.discard(waker)
            if not topic.wakers:
                topic.end(None)
                if self._topics.get(key) is topic:
                    del self._topics[key]


async def _news(topic: Topic, waker: asyncio.Event) -> None:
    await waker.wait()
    waker.clear()
    if topic.failure:
        # Each raise adds to an exception's traceback, so subscribers do not share a refusal.
        raise copy(topic.failure) if isinstance(topic.failure, UserError) else topic.failure


def _check(request: WatchRequest) -> None:
    search, allowed = request.search, f"at most {limits.MAX_WATCH_K:,} in a watch"
    if search.whole_ranking or search.k > limits.MAX_WATCH_K:
        raise invalid("k", search.k or None, allowed, Reason.LIMIT_EXCEEDED)
    if search.resume_token:
        raise invalid("resume_token", search.resume_token, "empty in a watch")
    if search.total:
        raise invalid("total", True, "false in a watch, which follows only the top k")
    if search.brief:
        raise invalid("brief", True, "false in a watch, which follows the features of its hits")
    check_size("previous_ids", len(request.previous_ids), limits.MAX_WATCH_K, "entries")
    # It is held for as long as the watch lasts.
    check_size("request", request.ByteSize(), limits.MAX_WATCH_REQUEST_BYTES, "bytes")


def _name_collections(search: SearchRequest, snapshot: Snapshot) -> None:
    """An empty name stands for the only collection of its kind, which it may not stay."""
    check_size("preferences", len(search.preferences), MOST_PREFERENCES, "entries")
    search.objects = snapshot.collection(search.objects, Kind.OBJECTS, "objects").name
    for index, preference in enumerate(search.preferences):
        if preference.keywords or preference.where:
            field = f"preferences[{index}].features"
            preference.features = snapshot.collection(
                preference.features, Kind.FEATURES, field
            ).name
    walks = search.walk or any(preference.walk for preference in search.preferences)
    if walks and not search.streets and len(snapshot.street_names) == 1:
        [search.streets] = snapshot.street_names


def _describe_update(response: WatchResponse, topic: Topic, previous: Sequence[str]) -> list[str]:
    """Returns the members' ids."""
    ranks = {member[0]: rank for rank, member in enumerate(topic.outline)}
    previous_ranks = {hit_id: rank for rank, hit_id in enumerate(previous)}
    update = response.update
    update.SetInParent()
    update.objects, update.streets = topic.objects, topic.streets
    update.features.extend(topic.features)
    update.hits.extend(topic.result.hits)
    update.columns.extend(topic.result.columns)
    update.unknown_keywords.extend(topic.result.header.unknown_keywords)
    update.readings.extend(topic.result.header.readings)
    update.entered.extend(hit_id for hit_id in ranks if hit_id not in previous_ranks)
    update.left.extend(hit_id for hit_id in previous_ranks if hit_id not in ranks)
    update.moved.extend(
        hit_id for hit_id, rank in ranks.items() if previous_ranks.get(hit_id, rank) != rank
    )
    return list(ranks)


def _touched(changes: Sequence[Change] | None) -> list[Touched] | None:
    if changes is None:
        return None
    writes = []
    for change in changes:
        if isinstance(change, Upsert):
            few = len(change.rows) <= MAX_CHECKED_IDS
            ids = change.rows.table["id"].to_pylist() if few else None
            writes.append(Touched(change.collection, ids))
        elif isinstance(change, Delete):
            writes.append(Touched(change.collection, change.ids))
        else:
            writes.append(Touched(change.collection, None))
    return writes
