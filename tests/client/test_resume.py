import pytest

from nearwise import Client, RevisionExpiredError, UnavailableError
from tests.client.support import FLATS, Relay, file_server, flats, places, refusing_address

# Room for a message of a thousand hits, but not for the whole ranking.
BUDGET = 400_000
SEARCH = {"objects": "flats", "neighborhood": "range"}


@pytest.fixture(scope="module")
def ranking(city_address):
    with Client(city_address) as client:
        return list(client.search("cafe", k=None, **SEARCH))


@pytest.fixture(scope="module")
def old_and_new():
    with (
        file_server({"flats": flats(), "places": places()}) as old,
        file_server({"flats": flats(FLATS + 4), "places": places()}) as new,
    ):
        yield old.address, new.address


def test_pages_have_no_gap_or_repeat(client, ranking):
    hits, token = [], None
    for _ in range(len(ranking) // 700 + 3):
        page = client.search("cafe", k=700, resume_token=token, **SEARCH)
        hits += page
        token = page.resume_token
    assert hits == ranking


def test_no_token_is_given_that_would_skip_hits(client):
    page = client.search("cafe", **SEARCH)
    next(page)
    page.close()
    with pytest.raises(RuntimeError, match="skip"):
        _ = page.resume_token


@pytest.mark.parametrize("k", [None, 5000])
def test_a_dropped_connection_is_resumed(connect, city_address, ranking, caplog, k):
    with Relay(city_address, budget=BUDGET) as relay:
        assert list(connect(relay.address).search("cafe", k=k, **SEARCH)) == ranking[:k]
    assert relay.connections > 2
    assert "reconnecting" in caplog.text


def test_a_stream_that_cannot_be_resumed_raises_and_gives_a_token(connect, city_address, ranking):
    hits = []
    with refusing_address() as gone, Relay(city_address, gone, budget=BUDGET) as relay:
        stream = connect(relay.address, reconnect_timeout=0.1).search("cafe", k=None, **SEARCH)
        with pytest.raises(UnavailableError):
            hits.extend(stream)
        with pytest.raises(UnavailableError):
            next(stream)
    assert 0 < len(hits) < len(ranking)
    hits += connect(city_address).search("cafe", k=None, resume_token=stream.resume_token, **SEARCH)
    assert hits == ranking


def test_changed_data_is_never_read_in_silence(connect, old_and_new):
    with Relay(*old_and_new, budget=BUDGET) as relay, pytest.raises(RevisionExpiredError):
        list(connect(relay.address).search("cafe", k=None, **SEARCH))


def test_the_caller_may_choose_to_go_on_on_newer_data(connect, old_and_new):
    with Relay(*old_and_new, budget=BUDGET) as relay:
        stream = connect(relay.address).search("cafe", k=4000, allow_newer_revision=True, **SEARCH)
        first_revision = stream.revision
        assert [hit.rank for hit in stream] == list(range(1, 4001))
    assert first_revision != stream.revision == connect(old_and_new[1]).collections()[0].revision
