"""Rankings against the oracle, with a write forced into each step of a merge."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import oracle
from nearwise_server.index import files, gaps
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.changes import Replace, Upsert
from nearwise_server.model.query import Preference, Query
from nearwise_server.model.rows import Kind
from nearwise_server.store.index_cache import IndexCache
from nearwise_server.store.indexer import Indexer
from tests.engine.running import FEATURE_DRIVEN, OBJECT_DRIVEN, run, snapshot_of, to_rows

_rng = random.Random(1)
FEATURES = [
    {"id": f"f{n}", "x": _rng.uniform(0, 1000), "y": _rng.uniform(0, 1000), "text": f"w{n % 4}"}
    for n in range(4000)
]
# The old objects keep to one corner, so the gaps around the new ones are wide until lowered.
OLD = [{"id": f"old{n}", "x": _rng.uniform(0, 99), "y": _rng.uniform(0, 99)} for n in range(20)]
NEW = [{"id": f"new{n}", "x": FEATURES[n]["x"], "y": FEATURES[n]["y"]} for n in range(4)]
WRITE = Upsert("objects", to_rows(Kind.OBJECTS, NEW, planar=True))


def assert_true_rankings(snapshot):
    for word in range(4):
        query = Query([Preference(f"w{word}", radius=10.0)], objects="objects", k=5)
        expected = [hit.id for hit in oracle.rank(OLD + NEW, FEATURES, query, planar=True)[:5]]
        for budget in (FEATURE_DRIVEN, OBJECT_DRIVEN):
            assert [hit.id for hit in run(snapshot, query, budget=budget).hits] == expected


def after_first(monkeypatch, owner, name, action):
    """Runs `action` when the function has next done its work, before it returns."""
    original = getattr(owner, name)

    def interrupted(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        result = original(*arguments, **options)
        action()
        return result

    monkeypatch.setattr(owner, name, interrupted)


def test_an_index_saved_halfway_through_a_lowering_is_exact(monkeypatch, tmp_path):
    snapshot = snapshot_of(OLD, FEATURES, planar=True)
    saver = threading.Thread(target=files.save, args=(snapshot.merged(), tmp_path / "index"))
    # A save that rightly waits for the lowering to end outlasts the join.
    after_first(monkeypatch, gaps, "_lower_features", lambda: (saver.start(), saver.join(0.3)))
    snapshot.apply(WRITE, 1)
    saver.join()
    assert_true_rankings(files.load(tmp_path / "index").apply(WRITE, 1))


def test_a_lowering_that_fails_halfway_leaves_safe_gaps(monkeypatch):
    def run_out_of_memory():
        raise MemoryError

    snapshot = snapshot_of(OLD, FEATURES, planar=True)
    after_first(monkeypatch, gaps, "_lower_features", run_out_of_memory)
    with pytest.raises(MemoryError):
        snapshot.apply(WRITE, 1)
    assert_true_rankings(snapshot.apply(WRITE, 1))


@pytest.mark.parametrize("cached", [False, True], ids=["new gaps", "cached gaps"])
@pytest.mark.parametrize(
    "step",
    [(Snapshot, "merged"), (IndexCache, "save"), (Indexer, "merged")],
    ids=["built", "saved", "mapped"],
)
def test_a_write_in_the_midst_of_a_merge_is_ranked(step, cached, tmp_path, follow, monkeypatch):
    location = str(tmp_path / "store")
    first = follow(location)
    # Only this test may start a merge.
    monkeypatch.setattr("nearwise_server.store.version.MIN_MERGE_WEIGHT", 10**6)
    monkeypatch.setattr("nearwise_server.store.version.MAX_MERGE_WEIGHT", 10**6)
    first.write(Replace("objects", to_rows(Kind.OBJECTS, OLD, planar=True)))
    first.write(Replace("features", to_rows(Kind.FEATURES, FEATURES, planar=True)))
    if cached:
        first.live.merge()
        first.write(Replace("other", to_rows(Kind.OBJECTS, [], planar=True)))
    halfway, merge_done = threading.Event(), threading.Event()
    writes = []
    with ThreadPoolExecutor(1) as pool:

        def write_halfway():
            after_first(
                monkeypatch, gaps, "_lower_features", lambda: (halfway.set(), merge_done.wait(0.15))
            )
            writes.append(pool.submit(first.write, WRITE))
            assert halfway.wait(120)

        after_first(monkeypatch, *step, write_halfway)
        first.live.merge()
        merge_done.set()
        writes[0].result()
    assert_true_rankings(first.live.snapshot)
    assert_true_rankings(follow(location).live.snapshot)
