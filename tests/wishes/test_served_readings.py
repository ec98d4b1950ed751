"""Readings through a real server."""

import threading
from functools import partial

import pytest

from nearwise import Client, InvalidArgumentError, Term
from nearwise.v1.query_pb2 import SearchRequest
from nearwise_server.kinds.wish_terms import Choice, How
from nearwise_server.model.errors import UserError
from nearwise_server.model.query import SortKey
from nearwise_server.model.rows import Kind
from nearwise_server.rpc.wire.resume_tokens import Tokens
from nearwise_server.search.matching import lexicon
from tests.client.support import file_server, store_server
from tests.engine.running import to_rows

FLATS = to_rows(Kind.OBJECTS, [{"id": str(n), "x": n / 1000, "y": 0.0} for n in range(6)])
PLACES = [("Golden Lion", "restaurant"), ("Zorba", "cafe"), ("Lion", "cafe")]


def city(places):
    rows = [
        {"id": str(n), "x": n / 1000, "y": 0.0, "name": name, "text": text}
        for n, (name, text) in enumerate(places)
    ]
    return {"flats": FLATS, "places": to_rows(Kind.FEATURES, rows)}


def test_streams_results_and_updates_have_readings(tmp_path):
    expected = [
        [Term("resturant", "restaurant", "spelling", 1)],
        [Term("Golden Lion", "golden lion", "name", 1), Term("xqzzy", "xqzzy", "unknown", 0)],
    ]
    wishes = ["resturant", "Golden Lion xqzzy"]
    with store_server(tmp_path, city(PLACES)) as server, Client(server.address) as client:
        assert client.search(wishes).readings == expected
        assert [result.readings for result in client.search_many([wishes])] == [expected]
        with client.watch(wishes) as updates:
            assert next(updates).readings == expected
            client.upsert("places", [{"id": "9", "lon": 0.005, "lat": 0, "name": "Resturant"}])
            assert next(updates).readings[0] == [Term("resturant", "resturant", "word", 1)]
    assert str(expected[0][0]) == "resturant → restaurant (spelling), 1 place"


@pytest.mark.parametrize("wish", ["resturant", "zorba cafe", "cafe xqzzy", "golden lion"])
def test_a_token_keeps_its_reading_on_newer_data(wish):
    newer = [("Golden Lion Resturant", "restaurant xqzzy"), *[("Zorba Cafe", "cafe")] * 20]

    def meanings(stream):
        return [(term.meaning, term.how) for term in stream.readings[0]]

    with (
        file_server(city(PLACES)) as old_server,
        file_server(city(newer)) as new_server,
        Client(old_server.address) as old,
        Client(new_server.address) as new,
    ):
        page = old.search(wish, k=1)
        first = meanings(page)
        assert meanings(new.search(wish)) != first
        for _ in range(2):
            list(page)
            page = new.search(wish, k=1, resume_token=page.resume_token, allow_newer_revision=True)
            assert meanings(page) == first
        list(page)
        with pytest.raises(InvalidArgumentError, match="same query"):
            new.search(wish, literal=True, resume_token=page.resume_token)


@pytest.mark.parametrize(
    "choice", [(1, 0, 2, ""), (0, 1, 9, ""), (0, 1, 4, 5), (0, 1, 4, "\ud800"), 1]
)
def test_a_token_with_impossible_choices_is_refused(choice):
    tokens, key = Tokens(SearchRequest(), b""), SortKey(0.0, 0.0, "a\nb")
    sound = ((Choice(0, 1, How.SPELLING, "é"),),)
    assert tokens.read(tokens.write(1, "stamp", 2, key, sound)) == (1, "stamp", 2, key, sound)
    with pytest.raises(UserError, match="resume_token"):
        tokens.read(tokens.write(1, "", 2, key, ((choice,),)))


def test_repairs_and_long_counts_are_made_off_the_event_loop_and_once(monkeypatch):
    threads = []

    def noting(original, *arguments):
        threads.append(threading.current_thread().name)
        return original(*arguments)

    for name in ("within_edits", "holdings"):
        monkeypatch.setattr(lexicon, name, partial(noting, getattr(lexicon, name)))
    with (
        file_server(city([("Golden Lion", "restaurant")] * 2000)) as server,
        Client(server.address) as client,
    ):
        threads.clear()
        for wish in ["golden lion", "goldan"] * 2:
            assert client.search(wish).readings[0][0].places == 2000
    assert [name.split("_")[0] for name in threads] == ["reads"] * 2
