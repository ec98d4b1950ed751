"""Which revision a call reads. Lives on the event loop."""

import asyncio
from collections.abc import Sequence
from ctypes import Array, c_uint64
from functools import partial
from typing import TYPE_CHECKING

from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.changes import Change
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.rpc.history import History
from nearwise_server.rpc.scheduling.background import Background
from nearwise_server.rpc.wire.limits import MIB
from nearwise_server.rpc.wire.refusals import not_serving, overloaded
from nearwise_server.rpc.wire.resume_tokens import expired
from nearwise_server.settings import Settings

if TYPE_CHECKING:
    from nearwise_server.store.live import LiveData

CATCH_UP_SECONDS = 5.0


class Revisions:
    """`acknowledged` holds each worker's last write, and `worker` is this one's place in it."""

    def __init__(
        self, settings: Settings, reads: Background, acknowledged: Array[c_uint64], worker: int
    ):
        self.newest = Snapshot()
        self.serving = False
        # None for plain files.
        self.live: LiveData | None = None
        self.identity = b""
        self.history = History(settings.keep_revisions, settings.max_revision_memory * MIB)
        self._settings = settings
        self._reads = reads
        self._acknowledged = memoryview(acknowledged).cast("B").cast("Q")
        self._worker = worker
        self._published = asyncio.Event()
        self._waiting = 0
        # Threads of their own: a store may be silent, and a rebuild may take seconds.
        self._lookups = Background("questions to the store", settings.max_waiting)
        self._rebuilds = Background("old revisions", settings.max_waiting)
        self._rebuilding: dict[int, asyncio.Task[Snapshot | None]] = {}
        # The revisions up to this one that calls still hold may be of a lost history.
        self._restored_after = 0

    async def passed_through(self, revision: int, stamp: str) -> bool:
        """Whether the store has that revision, even if this server is yet to see it.

        With no stamp, any revision of that number will do.
        """
        if self.live is None or (revision, stamp) == (self.newest.revision, self.newest.stamp):
            return True
        position = await self._lookups.run(partial(self.live.position_of, revision))
        return position is not None and stamp in ("", position.stamp)

    def restored(self) -> None:
        self._restored_after = self.newest.revision
        self.history.clear()

    def close(self) -> None:
        self._lookups.close()
        self._rebuilds.close()

    def publish(self, snapshot: Snapshot, changes: Sequence[Change] | None) -> None:
        self.newest = snapshot
        self.history.add(snapshot, changes)
        self._published.set()
        self._published.clear()

    def acknowledge(self, revision: int) -> None:
        """From now on no worker answers from before this write."""
        self._acknowledged[self._worker] = max(revision, self._acknowledged[self._worker])

    async def at_least(self, revision: int, field: str = "min_revision") -> Snapshot:
        if not self.serving:
            raise not_serving("still loading")
        # The revisions of plain files are hashes, and so have no order to wait in.
        if self.live is None:
            return self.newest
        revision = max(revision, *self._acknowledged)
        if self.newest.revision < revision:
            await self._catch_up(self.live, revision)
        if self.newest.revision < revision:
            message = (
                f"{field} asks for revision {revision}, but this server has only reached"
                f" {self.newest.revision}"
            )
            raise UserError(message, Reason.REVISION_NOT_REACHED, field)
        return self.newest

    async def resumed(
        self, revision: int, stamp: str, allow_newer: bool, min_revision: int
    ) -> Snapshot:
        """The revision of a resume token, or the newest where that is gone and may be replaced."""
        snapshot = None
        try:
            if self.live is None or revision >= min_revision:
                snapshot = await self._find(revision)
        except UserError as error:
            if not (allow_newer and error.reason is Reason.STORE_UNAVAILABLE):
                raise
        if snapshot and snapshot.stamp == stamp:
            return snapshot
        if allow_newer:
            return self.newest
        raise expired(revision, self.newest.revision)

    def served(self, snapshot: Snapshot) -> None:
        """A token for this snapshot has gone out, and must stay good for the full time."""
        revision = snapshot.revision
        is_old = self._restored_after < revision != self.newest.revision
        if is_old and self.history.renew(snapshot) and self.live:
            self.live.keep_resumable(revision)

    async def _find(self, revision: int) -> Snapshot | None:
        live = self.live
        if live and revision > self.newest.revision:
            # One that the store lacks was lost in a restore, and no wait would bring it.
            if not await self.passed_through(revision, ""):
                return None
            await self.at_least(revision, "resume_token")
        if revision == self.newest.revision:
            return self.newest
        if recipe := self.history.find(revision):
            return await self._reads.run(recipe.follow) if recipe.changes else recipe.start
        if live is None:
            return None
        # Callers share a rebuild, and one that gives up leaves the result for its retry.
        if revision not in self._rebuilding:
            self._rebuilding[revision] = asyncio.create_task(self._rebuild(live, revision))
        return await asyncio.shield(self._rebuilding[revision])

    async def _rebuild(self, live: LiveData, revision: int) -> Snapshot | None:
        earlier = self.history.last_before(revision)
        job = partial(live.resumable, revision, earlier.follow if earlier else None)
        try:
            snapshot = await self._rebuilds.run(job)
        finally:
            del self._rebuilding[revision]
        if snapshot:
            self.served(snapshot)
        return snapshot

    async def _catch_up(self, live: LiveData, revision: int) -> None:
        if self._waiting >= self._settings.max_waiting:
            raise overloaded(f"{self._waiting} calls are waiting for a later revision")
        live.refresh()
        self._waiting += 1
        try:
            async with asyncio.timeout(CATCH_UP_SECONDS):
                while self.newest.revision < revision:
                    await self._published.wait()
        except TimeoutError:
            pass
        finally:
            self._waiting -= 1
