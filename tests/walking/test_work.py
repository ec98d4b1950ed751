"""Budgets on how many junctions a search settles, which guard speed without timing anything."""

import pytest

from nearwise_server.model.query import Preference, Query
from tests.engine.running import SWEPT, measured, new_keeper, run
from tests.engine.worlds import WORDS
from tests.walking.comparing import Case

WISHES = [Preference(word, literal=True) for word in WORDS[:3]]


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return Case(7, tmp_path_factory.mktemp("town"), objects=2000, features=600, blocks=35)


def share_settled(town, query, **options):
    """Of what one field for each wish would settle."""
    junctions = town.snapshot.streets["streets"].junction_count
    return run(town.snapshot, query, **options).stats.junctions_settled / (junctions * len(WISHES))


def test_a_top_ten_hardly_walks_once_its_kinds_have_been_met(town):
    query = Query(WISHES, walk=True)
    assert share_settled(town, query, **measured(town.snapshot, query, new_keeper())) < 0.01


def test_a_first_top_ten_settles_less_than_its_fields(town):
    assert share_settled(town, Query(WISHES, walk=True)) < 0.6


def test_a_sweep_settles_each_field_once(town):
    assert 0.9 < share_settled(town, Query(WISHES, k=None, walk=True), budget=SWEPT) < 1.4


def test_a_sweep_needs_no_field_once_its_kinds_have_been_met(town):
    query = Query([Preference(kind) for kind in ("cafe", "park", "bar")], k=None, walk=True)
    keeper = measured(town.snapshot, query)["keeper"]
    assert share_settled(town, query, budget=SWEPT) > 0.9
    assert share_settled(town, query, budget=SWEPT, keeper=keeper) == 0
