"""A proximity that names the nearest features spares the search for them."""

from dataclasses import replace

import pytest

from nearwise_server.model.changes import Delete, Upsert
from nearwise_server.model.query import Preference, Query
from nearwise_server.model.rows import Kind
from nearwise_server.search.proximities.kept import LEAST_BYTES
from tests.bounds.test_keeping import FLATS, PLACES, asking, is_covered
from tests.engine.running import SWEPT, measured, new_keeper, run, snapshot_of, to_rows


@pytest.fixture(scope="module")
def snapshot():
    return snapshot_of(FLATS, PLACES, planar=True)


def is_looked_up(snapshot, keeper, word):
    """A probe scores several features for an object, and a look-up one."""
    stats = run(snapshot, asking(word, word), keeper=keeper).stats
    return stats.nn_expansions == 2 * stats.objects_scored and stats.features_expanded <= 8


def test_bounds_take_the_memory_of_the_least_demanded_names(snapshot):
    keeper = new_keeper(4 * LEAST_BYTES)
    for word in "t1", "t1", "t1", "t2":
        measured(snapshot, asking(word, word), keeper)
    assert is_looked_up(snapshot, keeper, "t1") and is_looked_up(snapshot, keeper, "t2")
    measured(snapshot, asking("t3", "t3"), keeper)
    assert [is_looked_up(snapshot, keeper, word) for word in ("t1", "t2", "t3")] == [
        True,
        False,
        False,
    ]
    assert is_covered(snapshot, keeper, "t2", "t3")
    assert keeper.bytes == 4 * LEAST_BYTES


def test_a_second_whole_ranking_has_them_measured(snapshot):
    keeper, query, kept = new_keeper(), replace(asking("t1", "t2"), k=None), []
    for _ in range(2):
        expected = run(snapshot, query, keeper=keeper, budget=SWEPT).hits
        keeper.wait()
        kept.append(keeper.bytes)
    assert kept == [0, 4 * LEAST_BYTES]
    assert run(snapshot, query, keeper=keeper, budget=SWEPT).hits == expected


def test_a_weak_match_that_is_nearest_need_not_be_best(snapshot):
    query = Query([Preference("t1")] * 2, k=None)
    keeper = measured(snapshot, query)["keeper"]
    weak = to_rows(Kind.FEATURES, [{"id": "weak", "x": 0.0, "y": 0.0, "name": "t1"}], True)
    merged = snapshot.apply(Upsert("features", weak), 1).merged()
    for each in merged, merged.apply(Delete("features", ["weak"]), 2):
        assert run(each, query, **measured(each, query, keeper)).hits == run(each, query).hits


@pytest.mark.parametrize("budget", [None, SWEPT])
def test_ids_decide_between_features_that_are_equally_near_at_each_revision(budget):
    def cafe(id_, x):
        return {"id": id_, "x": x, "y": 0.0, "text": "cafe"}

    flats = [{"id": f"flat{n}", "x": 0.0, "y": float(n)} for n in range(40)]
    first = snapshot_of(flats, [cafe("m", -5.0), cafe("k", 5.0)], planar=True)
    query = Query([Preference("cafe")] * 2, k=40)
    keeper = measured(first, query)["keeper"]
    added = first.apply(Upsert("features", to_rows(Kind.FEATURES, [cafe("a", -5.0)], True)), 1)
    deleted = added.apply(Delete("features", ["a", "k"]), 2)
    for snapshot, named in (first, "k"), (added, "a"), (deleted, "m"), (first, "k"):
        hits = run(snapshot, query, keeper=keeper, budget=budget).hits
        assert [hit.matches[0].feature_id for hit in hits] == [named] * 40
