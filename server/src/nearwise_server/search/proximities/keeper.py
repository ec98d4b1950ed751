"""Has proximities measured when they are first wanted, and keeps those in most demand."""

import os
import threading
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from weakref import ref

from nearwise_server.index.collection import Collection
from nearwise_server.index.proximity import Proximity, code_count
from nearwise_server.index.segment import Segment
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.index.streets import StreetIndex
from nearwise_server.search.proximities.files import LEAST_BYTES, name_of, shared
from nearwise_server.search.proximities.kept import Kept, Subject
from nearwise_server.search.proximities.measuring import Abandoned, measure
from nearwise_server.settings import Settings

# Demand is halved after so many wishes, so that it follows what is asked now.
_MEMORY_OF_DEMAND = 20_000
# One takes another's place only with more than this many times its demand, or they would alternate.
_CLEAR_LEAD = 2

_Key = tuple[ref[Segment], ref[Segment], Subject]


class _Job(NamedTuple):
    subject: Subject
    objects: Segment
    features: Collection
    streets: StreetIndex | None
    # Only the first part of the objects lasts long enough to be worth a file.
    is_first: bool

    @property
    def key(self) -> _Key:
        return ref(self.objects), ref(self.features.parts[0].segment), self.subject


class Keeper:
    """Any thread may call any method."""

    def __init__(self, most_bytes: int, least_objects: int = 256):
        """A segment of fewer than `least_objects` gets no proximities of its own."""
        self.most_bytes, self._least_objects = most_bytes, least_objects
        # Where to share them with other processes, if anywhere.
        self.folder: Path | None = None
        # Replaced and never changed, so that readers need no lock.
        self._kept: dict[_Key, Kept] = {}
        self._demand: Counter[Subject] = Counter()
        self._asked = 0
        self.forget_threads()

    def forget_threads(self) -> None:
        self._lock, self._measuring = threading.Lock(), threading.Lock()
        self._wanted: dict[_Key, _Job] = {}
        self._thread: threading.Thread | None = None

    @property
    def bytes(self) -> int:
        return sum(max(kept.bytes, LEAST_BYTES) for kept in self._kept.values())

    def covered_segments(self, objects: Collection) -> list[Segment]:
        """The first parts, as far as they are worth it."""
        segments = []
        for part in objects.parts:
            if part.segment.size < self._least_objects:
                break
            segments.append(part.segment)
        return segments

    def find(self, subject: Subject, objects: Segment, features: Collection) -> Proximity | None:
        kept = self._kept.get((ref(objects), ref(features.parts[0].segment), subject))
        return kept.proximity if kept and kept.catch_up(objects, features, hurried=True) else None

    def knows(self, subject: Subject) -> bool:
        return subject in self._demand

    def count(self, subject: Subject) -> None:
        self._demand[subject] += 1
        self._asked += 1
        if self._asked >= _MEMORY_OF_DEMAND:
            counts, self._asked = list(self._demand.items()), 0
            self._demand = Counter({each: count // 2 for each, count in counts if count > 1})

    def want(
        self,
        subject: Subject,
        objects: Collection,
        features: Collection,
        streets: StreetIndex | None = None,
    ) -> None:
        """Does not wait. `streets` are those that the subject names."""
        jobs = self._jobs(subject, objects, features, streets)
        with self._lock:
            self._wanted.update((job.key, job) for job in jobs)
            if self._wanted and not self._thread and not _is_ending():
                self._thread = threading.Thread(target=self._work, name="proximities", daemon=False)
                self._thread.start()

    def wait(self) -> None:
        """Until all that is wanted has been measured, or turned down."""
        while thread := self._thread:
            thread.join()

    def renew(self, snapshot: Snapshot) -> None:
        """Measure now what is in demand, for a merged snapshot that searches are about to get."""
        held = {kept.subject for kept in self._kept.values() if self._demand[kept.subject]}
        streets = {"": None} | {each.digest: each for each in snapshot.streets.values()}
        held = {subject for subject in held if subject.streets in streets}
        for subject in sorted(held, key=lambda subject: -self._demand[subject]):
            features = snapshot.collections.get(subject.features)
            if features and (features.parts[0].segment, subject.objects) in snapshot.gaps:
                objects = snapshot.collections[subject.objects]
                for job in self._jobs(subject, objects, features, streets[subject.streets]):
                    self._do(job)

    def _jobs(
        self,
        subject: Subject,
        objects: Collection,
        features: Collection,
        streets: StreetIndex | None,
    ) -> list[_Job]:
        segments = self.covered_segments(objects)
        return [_Job(subject, one, features, streets, one is segments[0]) for one in segments]

    def _work(self) -> None:
        try:
            while job := self._next_job():
                self._do(job)
        except BaseException:
            self._thread = None
            raise

    def _next_job(self) -> _Job | None:
        with self._lock:
            if not self._wanted or _is_ending():
                self._thread = None
                return None
            jobs = self._wanted.values()
            job = max(jobs, key=lambda job: (job.is_first, self._demand[job.subject]))
            return self._wanted.pop(job.key)

    def _do(self, job: _Job) -> None:
        subject, objects, base = job.subject, job.objects, job.features.parts[0].segment
        with self._measuring, suppress(Abandoned):
            kept = self._kept.get(job.key)
            if kept is None:
                if not self._make_room(2 * code_count(objects.size), self._demand[subject]):
                    return
                codes = partial(measure, objects, base, subject, job.streets, _is_ending)
                if self.folder and job.is_first:
                    path = self.folder / name_of(objects, base, subject)
                    codes = partial(shared, path, codes, self.most_bytes)
                kept = Kept(subject, codes(), objects, base)
            kept.catch_up(objects, job.features, hurried=False)
            self._kept = {**self._kept, job.key: kept}

    def _make_room(self, size: int, demand: int) -> bool:
        self._kept = kept = {key: one for key, one in self._kept.items() if key[0]() and key[1]()}
        excess, staying = self.bytes + max(size, LEAST_BYTES) - self.most_bytes, dict(kept)
        while excess > 0:
            weakest = min(staying, key=lambda key: self._demand[key[2]], default=None)
            if weakest is None or demand <= _CLEAR_LEAD * self._demand[weakest[2]]:
                return False
            excess -= max(staying.pop(weakest).bytes, LEAST_BYTES)
        self._kept = staying
        return True


def _is_ending() -> bool:
    """The process waits for the measuring thread, which must therefore notice."""
    return not threading.main_thread().is_alive()


# One for the process, as its memory is.
KEEPER = Keeper(Settings.max_proximity_memory << 20)
os.register_at_fork(after_in_child=KEEPER.forget_threads)
