import random

import pytest
from grpc import StatusCode

from nearwise.v1.data_pb2 import DropCollectionRequest, UpsertRequest
from nearwise.v1.ranking_pb2 import WatchRequest
from nearwise_server.rpc import watches
from nearwise_server.rpc.topic import Topic
from tests.serving import PATIENCE, ask, eventually, refusal


def watch(served, search, **fields):
    return served.stub.Watch(WatchRequest(search=search, **fields), timeout=PATIENCE)


def summary(response):
    update = response.update
    members = [hit.id for hit in update.hits]
    return tuple("".join(ids) for ids in (members, update.entered, update.left, update.moved))


@pytest.fixture
def searches_run(monkeypatch):
    revisions, search_again = [], Topic._search_again

    def noted(topic, snapshot):
        revisions.append(snapshot.revision)
        return search_again(topic, snapshot)

    monkeypatch.setattr(Topic, "_search_again", noted)
    return revisions


def test_updates_say_what_entered_left_and_moved(live):
    stream = watch(live, ask(k=3))
    assert summary(next(stream)) == ("abc", "abc", "", "")
    revision = live.put("flats", z=1.5)
    response = next(stream)
    assert (response.revision, summary(response)) == (revision, ("azb", "z", "c", "b"))
    live.remove("flats", "b")
    assert summary(next(stream)) == ("azc", "c", "b", "")


def test_another_explaining_feature_is_an_update(live):
    stream = watch(live, ask(k=1))
    next(stream)
    live.put("places", "coffee", nearer=0.9)
    response = next(stream)
    assert summary(response) == ("a", "", "", "")
    assert response.update.hits[0].matches[0].feature_id == "nearer"


def test_an_object_that_ties_with_the_last_hit_can_enter(live):
    stream = watch(live, ask(k=2))
    next(stream)
    live.put("flats", B=2)
    assert summary(next(stream)) == ("aB", "B", "b", "")


def test_each_update_equals_search_and_none_is_missed(live):
    rng = random.Random(5)
    requests = [ask(k=3), ask(k=50), ask(k=2, ids={"values": list("abcx")}), ask("coffee wifi")]
    streams = [watch(live, request) for request in requests]
    heard = [next(stream).update.hits for stream in streams]

    def outline(hits):
        return [(hit.id, hit.matches[0].feature_id) for hit in hits]

    for _ in range(60):
        collection = rng.choice(["flats", "flats", "places"])
        row_id, text = rng.choice("abcdexyz"), rng.choice(["coffee", "coffee wifi", "park"])
        if rng.random() < 0.3:
            revision = live.remove(collection, row_id)
        else:
            revision = live.put(collection, text, **{row_id: rng.randrange(-9, 9)})
        for index, request in enumerate(requests):
            expected = live.hits(request)
            if outline(expected) != outline(heard[index]):
                response = next(streams[index])
                heard[index] = response.update.hits
                assert (response.revision, list(heard[index])) == (revision, expected)


def test_equal_searches_share_their_work_and_a_far_object_causes_none(live, searches_run):
    streams = [watch(live, ask(k=2)) for _ in range(5)]
    for stream in streams:
        next(stream)
    far = live.put("flats", far=900)
    assert next(watch(live, ask(k=2))).revision == far
    near = live.put("flats", near=0)
    assert [next(stream).revision for stream in streams] == [near] * 5
    assert searches_run == [far - 1, near]


def test_a_quiet_stream_gets_progress(live, monkeypatch):
    monkeypatch.setattr(watches, "PROGRESS_SECONDS", 0.01)
    stream = watch(live, ask(k=1))
    next(stream)
    revision = live.put("flats", far=900)
    while (response := next(stream)).revision < revision:
        assert response.HasField("progress")
    assert response.HasField("progress")


def test_a_slow_subscriber_gets_the_latest_state_not_a_queue(live):
    bulky = {"id": "bulky", "lat": 0, "lon": 0, "attributes": {"note": {"text": "x" * 500_000}}}
    live.stub.Upsert(UpsertRequest(collection="flats", rows=[bulky]))
    stream = watch(live, ask(k=2))
    revisions = [next(stream).revision]
    for number in range(30):
        last = live.put("flats", **{f"n{number}": 0.9 - number / 100})
    while revisions[-1] < last:
        revisions.append(next(stream).revision)
    assert len(revisions) < 10
    assert revisions == sorted(set(revisions))


def test_a_reconnecting_subscriber_hears_what_it_missed(live):
    response = next(watch(live, ask(k=3), previous_ids=["b", "q", "c"]))
    assert summary(response) == ("abc", "a", "q", "b")


def test_a_watch_ends_when_its_collection_is_dropped(live):
    stream = watch(live, ask(objects="flats"))
    next(stream)
    live.stub.DropCollection(DropCollectionRequest(name="flats"))
    assert refusal(lambda: stream).code == StatusCode.NOT_FOUND


@pytest.mark.parametrize("search", [ask(whole_ranking=True), ask(k=1001), ask(k=0)])
def test_a_watch_needs_a_bounded_k(plain, search):
    assert refusal(watch, plain, search).field == "k"


@pytest.mark.parametrize("store_settings", [{"max_subscribers": 1}])
def test_subscribers_are_bounded(live):
    stream = watch(live, ask())
    next(stream)
    assert refusal(watch, live, ask()).code == StatusCode.RESOURCE_EXHAUSTED
    stream.cancel()
    eventually(lambda: live.metric("nearwise_subscribers") == 0)
    assert next(watch(live, ask())).update.hits
