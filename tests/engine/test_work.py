"""What the counts mean, and budgets on them, which guard speed without timing anything."""

from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks.datasets import Dataset, Recipe, generate
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.changes import Upsert
from nearwise_server.model.query import (
    Algorithm,
    Combine,
    Condition,
    Neighborhood,
    Operator,
    Preference,
    Query,
    Relevance,
)
from nearwise_server.model.rows import Box, Kind, Rows
from nearwise_server.text.analyzer import feature_words, query_words
from tests.engine.running import SWEPT, every_way, generated, measured, new_keeper, run, runs


@pytest.mark.parametrize("seed", range(30))
def test_features_pruned_is_exact_for_one_keyword_and_never_overstated(seed):
    generator, world, snapshot = generated(seed, 80, 900)
    words_of = [
        set(feature_words(f"{row.get('name') or ''} {row.get('text') or ''}"))
        for row in world.features
    ]
    wish = generator.simple_preference()
    for keywords in ("cafe", wish.keywords):
        asked = set(query_words(keywords))
        with_a_keyword = sum(bool(asked & words) for words in words_of)
        for query, options in every_way(Query([replace(wish, keywords=keywords)], k=3)):
            stats = run(snapshot, query, **options).stats
            counted = stats.features_pruned + stats.features_expanded
            assert counted == with_a_keyword if len(asked) == 1 else counted <= with_a_keyword


@pytest.fixture(scope="module")
def cities(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cities")
    data = Dataset("cities", folder / "objects.parquet", folder / "features.parquet")
    objects, features = generate(Recipe(20_000, 200_000, cities=30))
    pq.write_table(objects, data.objects)
    pq.write_table(features, data.features)
    return data, Snapshot.build({kind.value: data.rows(kind) for kind in Kind})


def near(*keywords, **options):
    return [Preference(one, **options) for one in keywords]


CHEAP = [Condition("lot", Operator.LESS, [0.1])]
# A query made of three draws of keywords, the words in each draw, and budgets for the mean
# postings read, features expanded and objects scored. Each is about a third above the count.
BUDGETS = {
    "one keyword": (lambda a, *_: Query(near(a)), 1, (180, 10, 10)),
    "five keywords": (lambda a, *_: Query(near(a)), 5, (1900, 6, 10)),
    "cosine": (lambda a, *_: Query(near(a, relevance=Relevance.COSINE)), 3, (2700, 8, 10)),
    "published": (lambda a, *_: Query(near(a), algorithm=Algorithm.PUBLISHED), 3, (1250, 40, 10)),
    "filter": (lambda a, *_: Query(near(a), where=CHEAP), 2, (1000, 53, 10)),
    "three preferences": (lambda *three: Query(near(*three)), 1, (5700, 170, 880)),
    "region": (
        lambda *three: Query(near(*three), bbox=Box(-100, 35, -90, 45)),
        1,
        (1900, 145, 265),
    ),
    "away": (lambda a, *_: Query(near(a, away=True)), 1, (3600, 640, 1040)),
}


@pytest.mark.parametrize("name", BUDGETS)
def test_work_stays_within_its_budget(name, cities):
    (data, snapshot), (make, words, budgets) = cities, BUDGETS[name]
    rng, counts = np.random.default_rng(1), []
    for _ in range(40):
        hits, _, stats = run(snapshot, make(*(data.keywords(rng, words) for _ in range(3))))
        assert len(hits) == 10
        counts.append((stats.postings_read, stats.features_expanded, stats.objects_scored))
    means = np.mean(counts, axis=0)
    assert (means <= budgets).all(), means


LOW_PRICE = Preference("", lower="price", good=10, scale=30)
# A query made of eight everyday words, and budgets for the mean objects scored and work.
WITH_PROXIMITIES = {
    "two": (lambda words: Query(near(*words[:2])), (33, 31_000)),
    "three": (lambda words: Query(near(*words[:3])), (47, 56_000)),
    "eight": (lambda words: Query(near(*words)), (240, 200_000)),
    "sum": (lambda words: Query(near(*words[:3]), combine=Combine.SUM), (48, 56_000)),
    "min": (lambda words: Query(near(*words[:3]), combine=Combine.MIN), (48, 53_000)),
    "range": (lambda words: Query(near(*words[:3], neighborhood=Neighborhood.RANGE)), (47, 56_000)),
    "nearest": (
        lambda words: Query(near(*words[:3], neighborhood=Neighborhood.NEAREST)),
        (47, 64_000),
    ),
    "offset": (lambda words: Query(near(*words[:3], offset=200)), (49, 55_000)),
    "filter": (lambda words: Query(near(*words[:3]), where=CHEAP), (40, 91_000)),
    "required": (lambda words: Query(near(*words[:3], required=True)), (47, 86_000)),
    "away": (lambda words: Query(near(*words[:2]) + near(words[2], away=True)), (47, 105_000)),
    "many": (lambda words: Query(near(words[0], many=5)), (210, 150_000)),
    "lower": (lambda words: Query([*near(*words[:2]), LOW_PRICE]), (32, 46_000)),
    "lower alone": (lambda _: Query([LOW_PRICE]), (43, 7600)),
    "or": (lambda words: Query(near(" or ".join(words[:2]), *words[2:4])), (49, 85_000)),
}


@pytest.fixture(scope="module")
def written(cities):
    """The cities after writes, everyday words, and a keeper that measured them before."""
    data, snapshot = cities
    words, keeper = data.wishes(np.random.default_rng(1), 12), new_keeper()
    measured(snapshot, Query(near(*words)), keeper)
    features = data.rows(Kind.FEATURES)
    moved = features.take(np.arange(500))
    moved = replace(moved, table=moved.table.set_column(0, "id", features.table["id"][500:1000]))
    rewritten = Upsert("objects", data.rows(Kind.OBJECTS).take(np.arange(16)))
    return snapshot.apply(Upsert("features", moved), 1).apply(rewritten, 2), words, keeper


@pytest.mark.parametrize("seed", range(40))
def test_sifting_leaves_loses_no_hit(seed, written):
    """Products of influences, over enough nodes for a threshold to be known at most of them."""
    (snapshot, words, keeper), rng = written, np.random.default_rng(seed)
    wishes = [
        Preference(
            word,
            away=rng.random() < 0.3,
            radius=rng.choice([30, 500, 500, 20_000]),
            weight=rng.choice([0.2, 1, 1, 5]),
            offset=rng.choice([0, 0, 150]),
        )
        for word in rng.choice(words, rng.integers(2, 7), replace=False).tolist()
    ]
    query = Query(wishes + [LOW_PRICE] * (seed % 4 == 0), k=int(rng.choice([1, 10, 100])))
    sifted = run(snapshot, query, **measured(snapshot, query, keeper))
    assert sifted.keys == run(snapshot, query, budget=SWEPT).keys


@pytest.mark.parametrize("name", WITH_PROXIMITIES)
def test_work_with_proximities_stays_within_its_budget(name, written):
    (snapshot, words, keeper), (make, budgets) = written, WITH_PROXIMITIES[name]
    rng, counts = np.random.default_rng(1), []
    for _ in range(20):
        query = make(rng.choice(words, 8, replace=False).tolist())
        search, found = runs(snapshot, query, **measured(snapshot, query, keeper))
        assert sum(map(len, found)) == 10
        counts.append((search.stats().objects_scored, search.work))
    means = np.mean(counts, axis=0)
    assert (means <= budgets).all(), means


def test_away_after_many_new_nuisances_stays_within_its_budget():
    """The objects near those have lost their bounds, and must not pass for the likely hits."""
    rng = np.random.default_rng(1)

    def scattered(kind, prefix, count, **columns):
        x, y = rng.uniform(0, 100_000, (2, count))
        ids = [f"{prefix}{number}" for number in range(count)]
        return Rows.from_columns(kind, True, {"id": ids, "x": x, "y": y, **columns})

    words, keeper = ["alpha", "beta", "gamma"], new_keeper()
    snapshot = Snapshot.build(
        {
            "objects": scattered(Kind.OBJECTS, "o", 200_000),
            "features": scattered(Kind.FEATURES, "f", 30_000, text=words * 10_000),
        }
    )
    query = Query(near(*words[:2]) + near("gamma", away=True))
    measured(snapshot, query, keeper)
    nuisances = scattered(Kind.FEATURES, "new", 1000, text=["gamma"] * 1000)
    snapshot = snapshot.apply(Upsert("features", nuisances), 1)
    search, found = runs(snapshot, query, **measured(snapshot, query, keeper))
    assert sum(map(len, found)) == 10
    assert search.work <= 435_000
