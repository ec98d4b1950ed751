from itertools import count, islice

import pytest

from nearwise import ArgumentTypeError, Away, InvalidArgumentError, Near, Query
from tests.client.support import FLATS, Relay


def test_results_equal_single_searches_and_a_bad_query_fails_alone(client):
    wishes = [Near("park"), Away("bar")]
    queries = [7, "cofee sushi", Query("tram", radius=-1), Query(wishes, k=None), Query("a", k="1")]
    results = list(client.search_many(queries, objects="flats", k=3))
    errors = [ArgumentTypeError, type(None), InvalidArgumentError, type(None), ArgumentTypeError]
    assert [type(result.error) for result in results] == errors
    with pytest.raises(InvalidArgumentError, match="radius"):
        list(results[2])
    single = client.search("cofee sushi", objects="flats", k=3)
    assert results[1].hits == list(single)
    for name in "revision", "readings", "unknown_keywords", "resume_token":
        assert getattr(results[1], name) == getattr(single, name)
    assert results[3].hits == list(client.search(wishes, objects="flats", k=None))
    assert len(results[3].hits) > FLATS / 2


@pytest.mark.parametrize("size", [0, 64, 300])
def test_it_ends_though_nothing_was_sent(client, size):
    assert [bool(result.error) for result in client.search_many([None] * size)] == [True] * size


def test_queries_may_be_endless(client):
    queries = (Query("bar", k=index % 5 + 1) for index in count())
    results = islice(client.search_many(queries, objects="hotels", attributes=iter([])), 600)
    assert [len(result.hits) for result in results] == [1, 2, 3, 4, 5] * 120


def test_large_queries_are_not_batched_past_the_size_of_a_message(client):
    ids = ["1", *(f"{number:01000}" for number in range(200))]
    results = client.search_many(["bar"] * 64, objects="flats", ids=ids)
    assert [result.hits[0].id for result in results] == ["1"] * 64


def test_a_bad_shared_option_fails_the_call(client):
    with pytest.raises(InvalidArgumentError, match="combine"):
        client.search_many(["bar"], combine="max")
    with pytest.raises(ArgumentTypeError, match="queries"):
        client.search_many("bar")


def test_unanswered_queries_are_sent_again_after_a_break(connect, client, city_address):
    queries = [Query("bar", k=1500 if index % 100 == 50 else index % 9) for index in range(400)]

    def answers(client):
        results = client.search_many(queries, objects="flats")
        return [str(result.error) if result.error else result.hits for result in results]

    with Relay(city_address, budget=700_000) as relay:
        assert answers(connect(relay.address)) == answers(client)
    assert relay.connections > 1


def test_a_break_while_queries_are_being_sent_is_a_break_like_any_other(connect, city_address):
    # Each connection is cut after a few batches, at about the moment that the next is sent.
    with Relay(city_address, budget=60_000) as relay:
        results = connect(relay.address).search_many(["bar"] * 800, objects="flats", k=4)
        assert [len(result.hits) for result in results] == [4] * 800
    assert relay.connections > 5
