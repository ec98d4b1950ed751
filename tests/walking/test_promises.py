"""Exact, Ordered and Final on foot, for every option and strategy, against SciPy's Dijkstra."""

from dataclasses import replace

import pytest

from benchmarks import oracle
from nearwise_server.index import collection
from nearwise_server.index.snapshot import Unindexed
from nearwise_server.model.changes import Delete, Upsert
from nearwise_server.model.errors import UserError
from nearwise_server.model.query import Algorithm, Preference, Query
from nearwise_server.model.rows import Kind
from nearwise_server.model.streets import Streets
from nearwise_server.search import search as search_module
from tests.engine.running import SWEPT, new_keeper, run, to_rows
from tests.engine.worlds import ATTRIBUTES, WORDS
from tests.walking.comparing import BY_FIELDS, FROM_EACH_OBJECT, Case, every_way


def everyday_query(town, k):
    """Few options, so that the search leans on its bounds."""
    words = town.rng.sample(WORDS[:6], town.rng.choice([1, 2, 3]))
    wishes = [Preference(word, radius=town.radius(), literal=True) for word in words]
    return Query(wishes, k=k, walk=True)


@pytest.mark.parametrize("seed", range(24))
def test_exact(seed, tmp_path):
    case = Case(seed, tmp_path)
    for query in everyday_query(case.town, None), *(case.town.query() for _ in range(3)):
        expected = run(case.snapshot, query)
        case.assert_agrees(query, expected)
        for variant, options in every_way(query):
            assert run(case.snapshot, variant, **options)[:2] == expected[:2]


@pytest.mark.parametrize("seed", range(1000, 1006))
def test_final(seed, tmp_path):
    """Every prefix, and every page after a hit, is that part of the exhaustive ranking."""
    case = Case(seed, tmp_path, objects=300, features=[40, 300][seed % 2], blocks=10)
    town, snapshot = case.town, case.snapshot
    for query in everyday_query(town, None), town.query(), town.query():
        whole = run(snapshot, replace(query, algorithm=Algorithm.IFA))
        k, skipped = town.rng.choice([1, 7, 40]), town.rng.randint(0, len(whole.keys))
        for variant, options in every_way(replace(query, k=k)):
            assert run(snapshot, variant, **options).hits == whole.hits[:k]
            if skipped:
                page = run(snapshot, variant, after=whole.keys[skipped - 1], **options)
                assert page.keys == whole.keys[skipped : skipped + k]


@pytest.mark.parametrize("seed", range(2000, 2002))
def test_a_deep_ranking_starts_as_a_shallow_one_does(seed, tmp_path):
    case = Case(seed, tmp_path, objects=4200, features=60, blocks=12)
    for query in everyday_query(case.town, None), case.town.query():
        whole = run(case.snapshot, query)
        assert whole.keys == run(case.snapshot, query, budget=BY_FIELDS).keys
        for variant, options in every_way(replace(query, k=10)):
            assert run(case.snapshot, variant, **options).hits == whole.hits[:10]


@pytest.mark.parametrize("seed", range(3000, 3004))
def test_the_shortest_slices_change_nothing(seed, tmp_path, monkeypatch):
    case = Case(seed, tmp_path, objects=60, features=60)
    queries = [everyday_query(case.town, 10), replace(case.town.query(), k=10)]
    expected = [run(case.snapshot, query).hits for query in queries]
    monkeypatch.setattr(search_module, "SLICE_WORK", 1)
    for query, hits in zip(queries, expected, strict=True):
        for variant, options in every_way(query):
            assert run(case.snapshot, variant, **options).hits == hits


@pytest.mark.parametrize("seed", range(4000, 4004))
def test_every_revision_answers_as_a_rebuilt_snapshot_does(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(collection, "_LEAST_SIZE", 2)
    case = Case(seed, tmp_path, objects=120, features=60, blocks=6)
    town, snapshot, keeper, past = case.town, case.snapshot, new_keeper(), []
    rng, queries = town.rng, [everyday_query(town, 10), replace(town.query(), k=10)]
    held = {Kind.OBJECTS: case.objects, Kind.FEATURES: case.features}
    for revision in range(1, 7):
        kind = rng.choice([Kind.FEATURES, *Kind])
        make = town.row if kind == Kind.OBJECTS else town.feature
        rows = [make(number) for number in rng.sample(range(130), rng.choice([1, 5, 20]))]
        ids = [row["id"] for row in rows]
        held[kind] = [row for row in held[kind] if row["id"] not in ids]
        if rng.random() < 0.4:
            change = Delete(kind, ids)
        else:
            change = Upsert(kind, to_rows(kind, rows, False, ATTRIBUTES))
            held[kind] += rows
        snapshot, rebuilt = snapshot.apply(change, revision), case.build(*held.values())
        for query in queries:
            past.append((snapshot, query, run(rebuilt, query).hits))
            assert run(snapshot, query, keeper=keeper).hits == past[-1][2]
        keeper.wait()
    for old, query, hits in reversed(past):
        for budget in BY_FIELDS, FROM_EACH_OBJECT, SWEPT:
            assert run(old, query, budget=budget, keeper=keeper).hits == hits


@pytest.mark.parametrize("seed", range(5000, 5008))
def test_a_route_is_the_walk_that_was_measured(seed, tmp_path):
    case = Case(seed, tmp_path, objects=40, features=30)
    for query in everyday_query(case.town, 6), replace(case.town.query(), k=6):
        plain, query = run(case.snapshot, query), replace(query, routes=True)
        for budget in BY_FIELDS, FROM_EACH_OBJECT:
            result = run(case.snapshot, query, budget=budget)
            assert result.keys == plain.keys
            for hit in result.hits:
                for preference, best in zip(query.preferences, hit.matches, strict=True):
                    for match in (best, *best.others[:2]) if best else ():
                        if oracle.walks(query, preference):
                            case.assert_is_route(hit, match)
                        else:
                            assert match.route == ()


def test_each_strategy_can_be_forced(tmp_path):
    case = Case(7, tmp_path, objects=300, features=300, blocks=12)
    query = Query([Preference("cafe", literal=True)], k=None)
    assert run(case.snapshot, query).stats.junctions_settled == 0
    by_fields, from_each = (
        run(case.snapshot, replace(query, walk=True), budget=budget).stats.junctions_settled
        for budget in (BY_FIELDS, FROM_EACH_OBJECT)
    )
    # A field settles a junction again when it finds a slightly shorter way there.
    assert 0 < by_fields < 1.5 * case.snapshot.streets["streets"].junction_count < from_each


def test_streets_that_could_not_be_indexed_are_not_replaced_by_others(tmp_path):
    broken = {"old town": Unindexed(Streets.kind, False, "MemoryError")}
    snapshot = replace(Case(7, tmp_path).snapshot, unindexed=broken)
    query = Query([Preference("cafe")], walk=True)
    with pytest.raises(UserError, match=r"name of some streets \(old town, streets\)"):
        run(snapshot, query)
    with pytest.raises(UserError, match="could not be indexed"):
        run(replace(snapshot, streets={}), query)
