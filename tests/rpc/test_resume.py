import pytest
from grpc import StatusCode

from nearwise.v1 import data_pb2
from nearwise_server.rpc import revisions
from nearwise_server.store import log, open_store
from tests.serving import ask, eventually, hits_of, refusal, serving, town
from tests.store.samples import flats, forget_after, sql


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
    assert live.metric("nearwise_retained_revisions") == 2
    # The store still has it, as it was before the other collections came.
    assert ids(live.hits(ask(resume_token=token))) == "cde"


def pages_through_writes(live):
    """The rest of the ranking, by token, at each of a series of revisions."""
    expected = {}
    for write in (
        lambda: live.put("flats", a=7, f=6),
        lambda: live.remove("flats", "d"),
        lambda: live.put("places", "coffee", kiosk=6),
        lambda: live.put("flats", d=3, g=1),
        lambda: live.remove("places", "cafe"),
    ):
        write()
        expected[token_after(live, ask(k=2))] = live.hits(ask())[2:]
    return expected


def assert_resumes(served, expected):
    for token, rest in expected.items():
        assert served.hits(ask(resume_token=token)) == rest


def test_a_token_works_on_a_server_that_skipped_its_revision(live, tmp_path):
    with serving(store=str(tmp_path / "store")) as other:
        with other.server.live._turn:
            expected = pages_through_writes(live)
        assert_resumes(other, expected)


@pytest.mark.parametrize("since", ["merges", "an import", "a drop"])
def test_a_token_works_on_a_server_that_started_later(live, tmp_path, since):
    expected = pages_through_writes(live)
    if since == "an import":
        with open_store(str(tmp_path / "store"), create=False) as store:
            store.import_rows("flats", flats("xyz"), replace=True)
    elif since == "a drop":
        live.stub.DropCollection(data_pb2.DropCollectionRequest(name="flats"))
    for number in range(3):
        live.put("places", "coffee", **{f"new{number}": number})
        live.server.live.merge()
    with serving(store=str(tmp_path / "store")) as later:
        assert_resumes(later, expected)


def test_a_token_that_is_kept_in_use_stays_good_on_other_servers(live, tmp_path, monkeypatch):
    def let_pass(seconds):
        now = log.now_ms
        monkeypatch.setattr(log, "now_ms", lambda ahead=0: now(ahead + seconds))

    def compact():
        live.put("flats", z=9)
        live.server.live.merge()
        live.server.live.merge()

    location = str(tmp_path / "store")
    idle = token_after(live, ask(k=2))
    live.put("flats", a=7)
    used, rest = token_after(live, ask(k=2)), live.hits(ask())[2:]
    live.remove("flats", "d")
    let_pass(50)
    with serving(store=location) as second:
        assert_resumes(second, {used: rest})
        second.server.live._lease()
    let_pass(50)
    compact()
    with serving(store=location) as third:
        assert refusal(third.stub.Search, ask(resume_token=idle)).reason == "REVISION_EXPIRED"
        assert_resumes(third, {used: rest})
        third.server.live._lease()
    let_pass(100)
    compact()
    assert sql(location, "SELECT count(*) FROM nearwise_log WHERE collection = 'flats'") == [(2,)]


def test_a_token_from_a_history_that_a_restore_lost_has_expired(live, tmp_path):
    location = str(tmp_path / "store")
    lost = live.put("flats", z=0)
    token = token_after(live, ask(k=2))
    forget_after(location, lost - 1)
    eventually(lambda: ids(live.hits(ask())) == "abcde")
    assert refusal(live.stub.Search, ask(resume_token=token)).reason == "REVISION_EXPIRED"
    assert ids(live.hits(ask(resume_token=token, allow_newer_revision=True))) == "bcde"


def test_a_lost_token_is_not_taken_for_a_later_revision_of_its_number(live, tmp_path):
    lost = live.put("flats", z=0)
    request = ask(resume_token=token_after(live, ask(k=2)))
    restored = tmp_path / "restored"
    restored.mkdir()
    sql(str(tmp_path / "store"), f"VACUUM INTO '{restored}/store.sqlite'")
    forget_after(str(restored), lost - 1)
    with serving(store=str(restored)) as later:
        assert refusal(later.stub.Search, request).reason == "REVISION_EXPIRED"
        deletion = data_pb2.DeleteRequest(collection="flats", ids=["c"])
        assert later.stub.Delete(deletion).revision == lost
        assert refusal(later.stub.Search, request).reason == "REVISION_EXPIRED"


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
