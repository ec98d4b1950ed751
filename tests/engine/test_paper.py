"""The paper's worked example. We lack its figure, so the positions are made up to fit its text."""

import math

import pytest

from nearwise_server.model.query import Algorithm, Preference, Query, Relevance
from tests.engine.running import run, snapshot_of

OBJECTS = [(1, 9), (2, 2), (6, 6), (9, 1), (9, 9), (1, 5), (8, 3), (5, 3.4)]
FEATURES = [
    (1, 8, "Coffee"),
    (3, 9, "Pizza"),
    (5, 5, "Coffee WiFi"),
    (9, 2, "WiFi"),
    (7, 9, "Bar"),
    (2, 1, "Coffee Cake"),
]


@pytest.mark.parametrize("algorithm", [Algorithm.AUTO, Algorithm.PUBLISHED])
@pytest.mark.parametrize("k", [1, 2])
def test_worked_example(algorithm, k):
    snapshot = snapshot_of(
        [{"id": f"o{n}", "x": x, "y": y} for n, (x, y) in enumerate(OBJECTS, 1)],
        [{"id": f"f{n}", "x": x, "y": y, "text": t} for n, (x, y, t) in enumerate(FEATURES, 1)],
        planar=True,
    )
    wish = Preference("Coffee WiFi", radius=1.7, relevance=Relevance.COUNT)
    hits, _, stats = run(snapshot, Query([wish], k=k, algorithm=algorithm))

    assert [hit.id for hit in hits] == ["o3", "o8"][:k]
    assert round(hits[0].score, 3) == 1.124
    assert hits[0].matches[0].feature_id == "f3"
    assert hits[0].matches[0].distance == pytest.approx(math.sqrt(2))
    assert (stats.features_pruned, stats.features_expanded, stats.nn_expansions) == (3, 1, k)
