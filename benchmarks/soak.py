"""Compare rankings with the oracle through concurrent writes, merges, imports and restarts.

    python -m benchmarks.soak --merges 500

Two workers serve one store. Every write is recorded under its revision, so each answer is checked
against the rows of the revision that it names. It stops at the first difference.
"""

import argparse
import math
import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import grpc

from benchmarks import oracle
from benchmarks.harness import running_server
from nearwise.v1.data_pb2 import DeleteRequest, UpsertRequest
from nearwise.v1.query_pb2 import SearchRequest
from nearwise.v1.service_pb2_grpc import NearwiseServiceStub
from nearwise_server.model.query import Preference, Query
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.store import Store, open_store
from nearwise_server.store.version import MIN_MERGE_WEIGHT

SIZES = {Kind.OBJECTS: 200, Kind.FEATURES: 20_000}
WORDS = [f"w{number}" for number in range(100)]
SIDE, RADIUS, PAGE = 10_000.0, 50.0, 5
# The system gives each connection to one worker, so several reach both.
CONNECTIONS = 8
TIMEOUT = 120
# Deleting these changes nothing, and counts for enough to start a merge.
ABSENT = [f"absent{number}" for number in range(MIN_MERGE_WEIGHT)]


class Ledger:
    """The rows as of one revision, and the acknowledged writes that come after it."""

    def __init__(self) -> None:
        self.rows: dict[Kind, dict[str, dict]] = {kind: {} for kind in Kind}
        self._revision = 0
        self._later: dict[int, tuple] = {}
        self._recorded = threading.Condition()

    def record(self, revision: int, kind: Kind, rows=(), deleted=(), replace=False) -> None:
        with self._recorded:
            assert revision > self._revision and revision not in self._later, "a revision repeats"
            self._later[revision] = kind, rows, deleted, replace
            self._recorded.notify_all()

    def move_to(self, revision: int) -> None:
        assert revision >= self._revision, "the revision fell"
        with self._recorded:
            while self._revision < revision:
                # An answer can name a revision before its writer has heard of it.
                known = self._recorded.wait_for(lambda: self._revision + 1 in self._later, TIMEOUT)
                assert known, f"nobody wrote revision {self._revision + 1}"
                self._revision += 1
                kind, rows, deleted, replace = self._later.pop(self._revision)
                if replace:
                    self.rows[kind] = {}
                self.rows[kind].update((row["id"], row) for row in rows)
                for row_id in deleted:
                    self.rows[kind].pop(row_id, None)


class Soak:
    def __init__(self, store: Store, location: str, seed: int):
        self.counts = Counter()
        self._store = store
        self._location = location
        self._rng = random.Random(seed)
        self._ledger = Ledger()
        self._checked = 0
        self._stubs: list[NearwiseServiceStub] = []
        for kind in Kind:
            self._import(kind, self._rng)

    def serve_until(self, merges: int) -> None:
        """One life of a server."""
        with ExitStack() as stack:
            server = stack.enter_context(running_server("--store", self._location, "--workers", 2))
            self.counts["starts"] += 1
            options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
            channels = [grpc.insecure_channel(server.address, options) for _ in range(CONNECTIONS)]
            self._stubs = [NearwiseServiceStub(stack.enter_context(each)) for each in channels]
            # What the restart made of the cache, before a merge can replace it.
            for _ in range(3):
                self._check(self._rng)
            # With pauses of about a merge's length, some merges find a collection unchanged.
            tasks = [(partial(self._write, kind), 0.2) for kind in Kind]
            tasks += [(self._check, 0.001), (partial(self._import, Kind.OBJECTS), 10)]
            stop = threading.Event()
            with ThreadPoolExecutor(len(tasks) + 1) as pool:
                running = [pool.submit(_repeat, *task, self._rng.random(), stop) for task in tasks]
                running.append(pool.submit(self._cause_merges, merges, stop))
                try:
                    wait(running, return_when=FIRST_COMPLETED)
                finally:
                    stop.set()
            for task in running:
                task.result()

    def _cause_merges(self, merges: int, stop: threading.Event) -> None:
        """A merge counts when its index is in the cache, so one that is shared counts once."""
        while self.counts["merges"] < merges:
            request = DeleteRequest(collection=Kind.OBJECTS, ids=ABSENT)
            revision = self._stubs[0].Delete(request, timeout=TIMEOUT).revision
            self._ledger.record(revision, Kind.OBJECTS)
            asked = time.monotonic()
            # No merge goes by without a ranking from its revision or a later one.
            while min(self._cached_revision(), self._checked) < revision:
                assert time.monotonic() < asked + TIMEOUT, "merges have stopped"
                if stop.wait(0.005):
                    return
            self.counts["merges"] += 1

    def _cached_revision(self) -> int:
        outlines = self._store.index_folder.glob("[0-9]*-*")
        return max((int(path.name.partition("-")[0]) for path in outlines), default=0)

    def _import(self, kind: Kind, rng: random.Random) -> None:
        rows = [_row(kind, number, rng) for number in range(SIZES[kind])]
        table = Rows.from_columns(kind, True, {key: [row[key] for row in rows] for key in rows[0]})
        revision = self._store.import_rows(kind.value, table, replace=True)
        self._ledger.record(revision, kind, rows, replace=True)
        self.counts["imports"] += 1

    def _write(self, kind: Kind, rng: random.Random) -> None:
        stub, numbers = rng.choice(self._stubs), rng.sample(range(SIZES[kind]), rng.randint(1, 40))
        rows = [_row(kind, number, rng) for number in numbers]
        if rng.random() < 0.2:
            ids = [row["id"] for row in rows]
            answer = stub.Delete(DeleteRequest(collection=kind, ids=ids), timeout=TIMEOUT)
            self._ledger.record(answer.revision, kind, deleted=ids)
        else:
            answer = stub.Upsert(UpsertRequest(collection=kind, rows=rows), timeout=TIMEOUT)
            self._ledger.record(answer.revision, kind, rows)
        self.counts[f"writes of {kind}"] += 1

    def _check(self, rng: random.Random) -> None:
        """Two pages, each over any connection."""
        words = rng.sample(WORDS, rng.choice([1, 1, 2]))
        wishes = [{"keywords": word, "radius": RADIUS} for word in words]
        request = SearchRequest(preferences=wishes, k=PAGE, min_revision=self._checked)
        hits, revisions = [], set()
        for _ in range(2):
            messages = list(rng.choice(self._stubs).Search(request, timeout=TIMEOUT))
            hits += [hit for message in messages for hit in message.hits]
            revisions.add(messages[0].header.revision)
            request.resume_token = [each.resume_token for each in messages if each.hits][-1]
        assert len(revisions) == 1, f"one ranking came from revisions {revisions}"
        self._checked = revisions.pop()
        self._ledger.move_to(self._checked)
        objects, features = (self._ledger.rows[kind].values() for kind in Kind)
        # A wish of one word is scored by its own matches alone.
        matching = [feature for feature in features if feature["text"] in words]
        query = Query([Preference(word, radius=RADIUS) for word in words])
        expected = oracle.rank(objects, matching, query, planar=True)[: 2 * PAGE]
        where = f"{words} at revision {self._checked}"
        assert [hit.id for hit in hits] == [hit.id for hit in expected], f"the order of {where}"
        for hit, truth in zip(hits, expected, strict=True):
            assert math.isclose(hit.score, 2**truth.log_score, rel_tol=1e-6), f"a score of {where}"
        self.counts["rankings"] += 1


def _row(kind: Kind, number: int, rng: random.Random) -> dict:
    row = {"id": str(number), "x": rng.uniform(0, SIDE), "y": rng.uniform(0, SIDE)}
    return row | {"text": rng.choice(WORDS)} if kind is Kind.FEATURES else row


def _repeat(task: Callable, mean_pause: float, seed: float, stop: threading.Event) -> None:
    rng = random.Random(seed)
    while not stop.wait(rng.expovariate(1 / mean_pause)):
        task(rng)


def run(location: str, merges: int, restart_every: int, seed: int = 1) -> Counter:
    with open_store(location, create=True) as store:
        if store.head().revision:
            raise ValueError("the soak needs an empty store")
        soak = Soak(store, location, seed)
        while soak.counts["merges"] < merges:
            soak.serve_until(min(soak.counts["merges"] + restart_every, merges))
    return soak.counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--merges", type=int, default=500)
    parser.add_argument("--restart-every", type=int, default=25, metavar="MERGES")
    parser.add_argument("--store", help="an empty one (default: a temporary folder)")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        location = options.store or str(Path(folder, "store"))
        counts = run(location, options.merges, options.restart_every, options.seed)
    print("; ".join(f"{what}: {count:,}" for what, count in counts.items()) + "; no difference")


if __name__ == "__main__":
    main()
