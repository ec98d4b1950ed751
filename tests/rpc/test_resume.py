import pytest
from grpc import StatusCode

from nearwise.v1 import data_pb2
from nearwise_server.rpc import revisions
from tests.serving import ask, eventually, hits_of, refusal, serving, town


def token_after(served, request):
    return [m.resume_token for m in served.stub.Search(request) if m.hits][-1]


def ids(hits):
    return "".join(hit.id for hit in hits)


def test_pages_join_up_among_ties(live):
    live.put("flats", **{f"tie{number}": 2 for number in range(50)})
    for preference in ({}, {"neighborhood": "NEIGHBORHOOD_RANGE"}):
        paged, token = [], ""
        while hits := hits_of(
            page := list(live.stub.Search(ask(preference=preference, k=7, resume_token=token)))
        ):
            paged += hits
            token = [message.resume_token for message in page if message.hits][-1]
        assert len(paged) > 50
        assert paged == live.hits(ask(preference=preference, whole_ranking=True))


def test_a_broken_stream_resumes_after_any_message(plain):
    messages = list(plain.stub.Search(ask(whole_ranking=True)))
    for index, message in enumerate(messages):
        if message.hits:
            rest = plain.hits(ask(whole_ranking=True, resume_token=message.resume_token))
            assert rest == hits_of(messages[index + 1 :])


def test_a_token_fits_only_its_own_query(plain):
    token = token_after(plain, ask())
    for request in (ask("park", resume_token=token), ask(resume_token=token[:-2])):
        assert refusal(plain.stub.Search, request).field == "resume_token"


def test_a_token_outlives_a_restart_on_the_same_files_only(plain):
    request = ask(resume_token=token_after(plain, ask()))
    with serving(town()) as restarted:
        assert restarted.hits(request) == plain.hits(ask(k=20))[10:]
    with serving(town(seed=2)) as changed:
        assert refusal(changed.stub.Search, request).reason == "REVISION_EXPIRED"


def test_one_revision_is_read_from_first_hit_to_last(live):
    many = {f"flat{number}": number / 1000 for number in range(20_000)}
    revision = live.put("flats", **many)
    before = live.hits(ask(whole_ranking=True))
    stream = live.stub.Search(ask(whole_ranking=True))
    first = next(stream)
    live.remove("flats", *many)
    live.put("places", "coffee", cafe=20)
    live.server.live.merge()
    assert live.metric("nearwise_streams_in_flight") == 1
    assert first.header.revision == revision
    assert hits_of([first, *stream]) == before
    assert ids(live.hits(ask())) == "edcba"


def test_every_revision_of_a_busy_minute_can_be_resumed(live):
    expected = {}
    for number in range(80):
        live.put("flats", **{"abcde"[number % 5]: number % 7 + 1})
        expected[token_after(live, ask(k=2))] = live.hits(ask())[2:]
        if number == 70:
            live.server.live.merge()
    for token in list(expected)[::-7]:
        assert live.hits(ask(resume_token=token)) == expected[token]


@pytest.mark.parametrize("store_settings", [{"keep_revisions": 0.01}])
def test_an_expired_revision_is_refused_unless_newer_data_is_allowed(live):
    token = token_after(live, ask(k=2))
    newest = live.remove("flats", "c")
    eventually(lambda: live.metric("nearwise_retained_revisions") == 0)
    refused = refusal(live.stub.Search, ask(resume_token=token))
    assert (refused.code, refused.reason) == (StatusCode.FAILED_PRECONDITION, "REVISION_EXPIRED")
    messages = list(live.stub.Search(ask(resume_token=token, allow_newer_revision=True)))
    assert messages[0].header.revision == newest
    assert [(hit.rank, hit.id) for hit in hits_of(messages)] == [(3, "d"), (4, "e")]


@pytest.mark.parametrize("store_settings", [{"max_revision_memory": 5}])
def test_old_revisions_give_way_when_they_fill_their_memory(live):
    token = token_after(live, ask(k=2))
    for number in range(5):
        request = data_pb2.CreateCollectionRequest(name=f"spare{number}", kind="KIND_OBJECTS")
        live.stub.CreateCollection(request)
    assert refusal(live.stub.Search, ask(resume_token=token)).reason == "REVISION_EXPIRED"


def test_min_revision_waits_for_a_write(live):
    wanted = live.put("flats", a=1) + 1
    stream = live.stub.Search(ask(min_revision=wanted))
    eventually(lambda: live.metric("grpc_server_started_total", grpc_method="Search"))
    live.remove("flats", "a")
    assert ids(hits_of(stream)) == "bcde"


def test_min_revision_gives_up(live, monkeypatch):
    monkeypatch.setattr(revisions, "CATCH_UP_SECONDS", 0.01)
    refused = refusal(live.stub.Search, ask(min_revision=1000))
    assert (refused.code, refused.reason) == (StatusCode.UNAVAILABLE, "REVISION_NOT_REACHED")
