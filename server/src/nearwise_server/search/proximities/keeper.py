"""Has proximities measured when they are first wanted, and keeps those in most demand."""

import os
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import numpy as np

from nearwise_server.index.collection import Collection
from nearwise_server.index.proximity import Proximity, code_count, nearest_bytes
from nearwise_server.index.segment import Segment
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.index.streets import StreetIndex
from nearwise_server.kernel.structs import Bytes
from nearwise_server.search.proximities.files import NEAREST_SUFFIX, name_of, shared
from nearwise_server.search.proximities.kept import LEAST_BYTES, Kept, Subject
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
        # For covering.py to remember what it has found, until what is kept changes.
        self.covers: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
        self._demand: Counter[Subject] = Counter()
        self._asked = 0
        self.forget_threads()

    def forget_threads(self) -> None:
        self._lock, self._measuring = threading.Lock(), threading.Lock()
        self._wanted: dict[_Key, _Job] = {}
        self._thread: threading.Thread | None = None

    @property
    def bytes(self) -> int:
        return sum(kept.bound_bytes + kept.nearest_bytes for kept in self._kept.values())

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

    def count(self, subjects: list[Subject], times: int = 1) -> None:
        for subject in subjects:
            self._demand[subject] += times
        self._asked += times * len(subjects)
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
        measured = cache(partial(measure, objects, base, subject, job.streets, _is_ending))
        name = cache(partial(name_of, objects, base, subject))

        def stored(suffix: str, content: Callable[[], Bytes]) -> Bytes:
            if not (self.folder and job.is_first):
                return content()
            return shared(self.folder / (name() + suffix), content, self.most_bytes)

        with self._measuring, suppress(Abandoned):
            kept, demand = self._kept.get(job.key), self._demand[subject]
            if kept is None:
                if not self._make_room(2 * code_count(objects.size), demand, for_bounds=True):
                    return
                codes = stored("", lambda: measured().codes).view(np.uint16)
                kept = Kept(subject, codes, objects, base)
            kept.catch_up(objects, job.features, hurried=False)
            self._keep({**self._kept, job.key: kept})
            size = nearest_bytes(objects.size, on_foot=bool(job.streets))
            lacks_nearest = subject.can_name_nearest and not kept.nearest_bytes
            if lacks_nearest and self._make_room(size, demand, for_bounds=False):
                kept.name_nearest(stored(NEAREST_SUFFIX, lambda: measured().nearest), objects)
                self._keep(self._kept)

    def _keep(self, kept: dict[_Key, Kept]) -> None:
        self._kept, self.covers = kept, WeakKeyDictionary()

    def _make_room(self, size: int, demand: int, for_bounds: bool) -> bool:
        """Bounds save far more time than naming the nearest does, so they always come first."""
        self._kept = kept = {key: one for key, one in self._kept.items() if key[0]() and key[1]()}
        excess = self.bytes + max(size, LEAST_BYTES) - self.most_bytes
        demands = {key: self._demand[key[2]] for key in kept}
        weakest_first, unnamed, staying = sorted(kept, key=demands.__getitem__), [], dict(kept)
        for key in weakest_first:
            if excess > 0 and (for_bounds or demand > _CLEAR_LEAD * demands[key]):
                unnamed.append(kept[key])
                excess -= kept[key].nearest_bytes
        for key in weakest_first if for_bounds else ():
            if excess > 0 and demand > _CLEAR_LEAD * demands[key]:
                excess -= staying.pop(key).bound_bytes
        if excess > 0:
            return False
        for one in unnamed:
            one.forget_nearest()
        self._keep(staying)
        return True


def _is_ending() -> bool:
    """The process waits for the measuring thread, which must therefore notice."""
    return not threading.main_thread().is_alive()


# One for the process, as its memory is.
KEEPER = Keeper(Settings.max_proximity_memory << 20)
os.register_at_fork(after_in_child=KEEPER.forget_threads)
