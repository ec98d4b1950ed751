"""Bitmaps bound the windows of common words, and lose no feature that has several."""

import random

import pytest

from benchmarks import oracle
from nearwise_server.model.query import Match, Preference, Query, Relevance
from tests.engine.running import FEATURE_DRIVEN, OBJECT_DRIVEN, assert_agrees, run, snapshot_of

WORDS = ["t1", "t2", "t3", "t4"]


def world(seed, sharing):
    """Each feature has one word, except for `sharing` of them."""
    rng = random.Random(seed)

    def row(number):
        return {"id": str(number), "x": rng.uniform(0, 5000), "y": rng.uniform(0, 5000)}

    sizes = [rng.randint(2, 4) for _ in range(sharing)] + [1] * 6000
    texts = [" ".join(rng.sample(WORDS, size)) for size in sizes]
    return list(map(row, range(30))), [row(n) | {"text": text} for n, text in enumerate(texts)]


@pytest.mark.parametrize("seed", range(6))
def test_rankings_are_those_of_brute_force(seed):
    objects, features = world(seed, [3, 30][seed % 2])
    keywords = " ".join(WORDS[: 2 + seed % 3])
    wish = Preference(keywords, radius=3000, relevance=list(Relevance)[seed // 2])
    wish.match = Match.ALL if seed == 1 else Match.MOST
    query, snapshot = Query([wish], k=30), snapshot_of(objects, features, planar=True)
    expected = oracle.rank(objects, features, query, planar=True)
    for budget in FEATURE_DRIVEN, OBJECT_DRIVEN:
        assert_agrees(run(snapshot, query, budget=budget), expected)


def test_words_that_never_meet_are_not_scanned_to_find_that_out():
    snapshot = snapshot_of(*world(0, sharing=0), planar=True)
    stats = run(snapshot, Query([Preference("t1 t2 t3")], k=1)).stats
    assert stats.postings_read < 1000  # the two rarer words have 3,000
