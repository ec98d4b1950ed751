"""A server's side of import notices: it indexes the rows while writes go on."""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from nearwise_server.index.streets import StreetIndex
from nearwise_server.store.indexer import Indexer
from nearwise_server.store.log import Log
from nearwise_server.store.notices import POLL_SECONDS, RENEW_SECONDS, Notices
from nearwise_server.store.version import MAX_MERGE_WEIGHT, Version


@dataclass
class _Job:
    thread: threading.Thread | None = None
    claimed_at: float | None = None
    # Some version with the import already in it, and the checksums that identify the import.
    prepared: tuple[Version, list[str]] | None = None


class Preparer:
    def __init__(
        self,
        notices: Notices,
        indexer: Indexer,
        newest: Callable[[], Version],
        catch_up: Callable[[], None],
    ):
        self._notices = notices
        self._indexer = indexer
        self._newest = newest
        self._catch_up = catch_up
        self._party = secrets.token_hex(8)
        self._jobs: dict[str, _Job] = {}

    def attend(self) -> None:
        """One thread calls this every `POLL_SECONDS`."""
        notices = self._notices.open()
        for notice in notices:
            self._work_on(notice, self._jobs.setdefault(notice, _Job()))
        for notice in self._jobs.keys() - notices:
            # It may have been committed a moment ago.
            self._catch_up()
            del self._jobs[notice]
            self._notices.clear_lapsed()

    def at_head(self, log: Log) -> Version | None:
        """The log's head, if all that is slow on the way there has been prepared."""
        for version, checksums in filter(None, (job.prepared for job in [*self._jobs.values()])):
            imports = log.imports_after(version.position)
            if [*imports.values()] == [checksums] and log.passed_through(version.position):
                tail = log.tail(version.position, skip=next(iter(imports)))
                return version.after(tail._replace(weight=MAX_MERGE_WEIGHT))
        return None

    def _work_on(self, notice: str, job: _Job) -> None:
        if job.thread is None or job.thread.is_alive():
            if job.claimed_at is None or time.monotonic() > job.claimed_at + RENEW_SECONDS:
                self._notices.claim(notice, self._party)
                job.claimed_at = time.monotonic()
        elif job.claimed_at is not None:
            self._notices.release(notice, self._party)
            job.claimed_at = None
        if job.thread is None:
            job.thread = threading.Thread(
                target=self._prepare, args=(notice, job), name="prepare", daemon=True
            )
            job.thread.start()

    def _prepare(self, notice: str, job: _Job) -> None:
        try:
            while (parts := self._notices.parts(notice)) is None:
                if notice not in self._notices.open():
                    return
                time.sleep(POLL_SECONDS)

            built = self._indexer.built_once(notice, parts)
            version = self._newest()
            if isinstance(built, StreetIndex):
                snapshot = version.snapshot.with_streets(built)
            else:
                snapshot = version.snapshot.with_collection(built)
            checksums = [part.checksum for part in parts]
            job.prepared = version.moved(snapshot, version.position, 0), checksums
        except Exception:
            # The import is then indexed after its commit, where a failure is reported.
            return
