"""A watch through the changes around it: more collections, and a restore from a backup."""

import pytest

from nearwise import Client
from nearwise.v1.ranking_pb2 import WatchRequest
from nearwise.v1.service_pb2_grpc import NearwiseServiceStub
from tests.client.support import Relay, store_server
from tests.serving import PATIENCE, ask, connect
from tests.store.samples import cafes, flats, sql


def put(client, flat_id, steps_north):
    return client.upsert("flats", [{"id": flat_id, "lat": 52.5 + steps_north / 1e4, "lon": 13.4}])


@pytest.fixture
def server(tmp_path):
    with store_server(tmp_path / "data", {"flats": flats(""), "cafes": cafes("x")}) as server:
        yield server


def test_a_watch_keeps_the_collections_that_it_resolved(server):
    with (
        Relay(server.address) as relay,
        Client(relay.address) as far,
        Client(server.address) as near,
    ):
        watch = far.watch("coffee", k=1, timeout=PATIENCE)
        next(watch)
        near.create_collection("hotels", "objects")
        near.create_collection("parks", "features")
        put(near, "a", 9)
        assert next(watch).entered == ["a"]
        relay.cut()
        put(near, "b", 8)
        assert next(watch).entered == ["b"]


@pytest.mark.parametrize("writes_since", [1, 3, 5], ids=["behind", "level", "ahead"])
def test_a_watch_notices_a_restore_and_sends_the_current_ranking(server, tmp_path, writes_since):
    (tmp_path / "restored").mkdir()
    sql(str(tmp_path / "data"), f"VACUUM INTO '{tmp_path}/restored/store.sqlite'")
    with (
        store_server(tmp_path / "restored", {}) as restored,
        Client(server.address) as before,
        Client(restored.address) as after,
        Relay(server.address, restored.address) as relay,
        Client(relay.address) as client,
    ):
        heard = [put(before, "lost", 1) for _ in range(3)][-1]
        newest = [put(after, "kept", 5) for _ in range(writes_since)][-1]
        watch = client.watch("coffee", k=1, timeout=PATIENCE)
        first = next(watch)
        assert (first.revision, first.restored) == (heard, False)
        relay.cut()
        update = next(watch)
        assert (update.revision, update.restored) == (newest, True)
        assert (update.entered, update.left) == (["kept"], ["lost"])
        relay.cut()
        put(after, "later", 2)
        update = next(watch)
        assert (update.entered, update.restored) == (["later"], False)


def test_a_caller_with_no_stamp_is_not_left_waiting_for_a_lost_revision(server):
    request = WatchRequest(search=ask(min_revision=99), previous_ids=["lost"])
    with connect(server.address) as channel:
        response = next(NearwiseServiceStub(channel).Watch(request, timeout=PATIENCE))
    assert (response.revision, response.update.restored) == (2, True)
    assert response.update.left == ["lost"]
