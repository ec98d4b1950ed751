"""Proximities change the work and never the hits, be they missing, on their way or out of date."""

from dataclasses import replace

import pytest

from nearwise_server.index import collection
from nearwise_server.model.changes import Delete, Upsert
from nearwise_server.model.query import Combine, Preference, Query
from nearwise_server.model.rows import Kind
from nearwise_server.search import search as search_module
from nearwise_server.search.proximities import kept
from nearwise_server.search.search import Search
from tests.engine.running import (
    OBJECT_DRIVEN,
    SWEPT,
    measured,
    new_keeper,
    run,
    snapshot_of,
    to_rows,
)
from tests.engine.worlds import ATTRIBUTES, WORDS, Generator, WishGenerator


def everyday_query(generator):
    """With none of the options under which proximities are of little use."""
    rng, combine = generator.rng, generator.rng.choice(list(Combine))
    words = getattr(generator, "TEXTS", WORDS)[:6]
    preferences = [
        replace(
            generator.preference(combine),
            keywords=word,
            quality="",
            where=(),
            exclude_same_id=False,
        )
        for word in rng.sample(words, rng.choice([1, 2, 3, 5]))
    ]
    preferences += [generator.any_preference(combine) for _ in range(rng.choice([0, 0, 1]))]
    return Query(preferences, combine=combine, where=generator.conditions(0.2))


def queries_of(generator, count):
    made = [make(generator) for make in (everyday_query, type(generator).query) * count]
    return [replace(query, k=generator.rng.choice([1, 10, 60])) for query in made]


def built(seed, *sizes):
    generator = (Generator, WishGenerator)[seed % 2](seed)
    world = generator.world(*sizes)
    return generator, world, snapshot_of(*world, ATTRIBUTES)


@pytest.mark.parametrize("seed", range(14))
def test_a_tree_tall_enough_to_look_ahead_gives_the_same_hits_and_pages(seed):
    generator, _, snapshot = built(seed, 4097 + 700 * (seed % 3), [60, 900][seed // 2 % 2])
    keeper = new_keeper()
    for query in queries_of(generator, 5):
        expected = run(snapshot, replace(query, k=2 * query.k), budget=SWEPT)
        options = measured(snapshot, query, keeper)
        assert run(snapshot, query, **options).hits == expected.hits[: query.k]
        if len(expected.keys) > query.k:
            page = run(snapshot, query, after=expected.keys[query.k - 1], **options)
            assert page.keys == expected.keys[query.k :]


@pytest.mark.parametrize("seed", range(100, 116))
def test_they_hold_for_every_revision_before_and_after_the_one_measured(seed, monkeypatch):
    monkeypatch.setattr(collection, "_LEAST_SIZE", 2)
    # Some searches then find too much to catch up with, and go without.
    monkeypatch.setattr(kept, "_MOST_VISITS", [2000, 10][seed // 2 % 2])
    generator, world, snapshot = built(seed, 400, 300)
    rng, keeper, queries, past = generator.rng, new_keeper(), queries_of(generator, 3), []
    for revision in range(1, 10):
        kind = rng.choice([Kind.FEATURES, *Kind])
        make = generator.row if kind == Kind.OBJECTS else generator.feature
        rows = [make(number) for number in rng.sample(range(500), rng.choice([1, 5, 20]))]
        change = Upsert(kind, to_rows(kind, rows, world.planar, ATTRIBUTES))
        if rng.random() < 0.4:
            change = Delete(kind, [row["id"] for row in rows])
        snapshot = snapshot.apply(change, revision)
        for query in queries:
            past.append((snapshot, query, run(snapshot, query, budget=SWEPT).hits))
            assert run(snapshot, query, budget=OBJECT_DRIVEN, keeper=keeper).hits == past[-1][2]
        keeper.wait()
    assert keeper.bytes
    for old, query, hits in reversed(past):
        assert run(old, query, **measured(old, query, keeper)).hits == hits
        assert run(old, query, budget=SWEPT, keeper=keeper).hits == hits


@pytest.mark.parametrize("seed", range(200, 210))
def test_a_search_takes_them_up_on_its_way(seed, monkeypatch):
    generator, _, snapshot = built(seed, 4200, 400)
    monkeypatch.setattr(search_module, "SLICE_WORK", 3000)
    for query in queries_of(generator, 2):
        keeper, keys = new_keeper(), []
        with keeper._measuring:
            search = Search(snapshot, query, budget=OBJECT_DRIVEN, keeper=keeper)
            runs = [
                search.advance() for _ in range(generator.rng.choice([1, 8])) if not search.done
            ]
        keeper.wait()
        while not search.done:
            if search.waiting:
                search.waiting.result()
            runs.append(search.advance())
        keys = [hits.sort_key(at) for hits in runs if hits for at in range(len(hits))]
        search.close()
        assert keys == run(snapshot, query, budget=SWEPT).keys


def test_a_deleted_nuisance_no_longer_holds_a_flat_back():
    flats = [{"id": f"flat{n}", "x": 100.0 * n, "y": 0.0} for n in range(300)]
    clubs = [{"id": f"club{n}", "x": 100.0 * n, "y": 1.0 + n, "text": "disco"} for n in range(300)]
    before = snapshot_of(flats, clubs, planar=True)
    query = Query([Preference("disco", away=True)], k=1)
    options = measured(before, query)
    after = before.apply(Delete("features", [f"club{n}" for n in range(10)]), 1)
    for snapshot, quietest in (before, "flat299"), (after, "flat0"), (before, "flat299"):
        assert run(snapshot, query, **options).hits[0].id == quietest


def test_features_of_a_new_word_do_not_each_visit_every_object(monkeypatch):
    monkeypatch.setattr(collection, "_GROWTH", 0)
    generator, world, snapshot = built(0, 4200, 300)
    rows = [generator.feature(1000 + number) | {"text": "t12x"} for number in range(1500)]
    snapshot = snapshot.apply(Upsert("features", to_rows(Kind.FEATURES, rows, world.planar)), 1)
    calls, loosen = [], kept.loosen
    monkeypatch.setattr(kept, "loosen", lambda *given: calls.append(given) or loosen(*given))
    query = Query([Preference("t12x")] * 2)
    assert run(snapshot, query, **measured(snapshot, query)).hits == run(snapshot, query).hits
    assert 0 < len(calls) < 60  # a pass for each feature takes over 200
