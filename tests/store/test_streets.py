"""Streets in a store: beside rows that stay writable, on every server, and over a restart."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearwise_server.index import streets as street_index
from nearwise_server.index.streets import StreetIndex
from nearwise_server.model.changes import Delete, Drop, Replace, Update, Upsert
from nearwise_server.model.errors import Reason
from nearwise_server.store import encoding
from tests.serving import PATIENCE
from tests.store.programs import eventually
from tests.store.samples import flats, refused
from tests.street_maps import BLOCK, street

# The samples' rows lie one block north of the first, and two south of the second.
SOUTH, NORTH = street(13.3, 13.399, 13.401, lat=52.499), street(13.399, 13.401, lat=52.502)


def blocks_away(snapshot, name="flats"):
    """How far the collection's rows join the streets from, counting deleted ones."""
    parts, streets = snapshot.collection(name).parts, snapshot.streets["city"]
    return [round(one / BLOCK, 2) for part in parts for one in streets.connectors(part.segment)]


def test_every_server_follows_the_streets_and_rows_stay_writable(filled, store, follow):
    writer, replica = follow(filled), follow(filled)
    replica.reach(store.import_rows("city", SOUTH, replace=False))
    assert blocks_away(replica.live.snapshot, "cafes") == [1, 1]
    replica.reach(writer.write(Upsert("flats", flats("c"))))
    assert blocks_away(replica.live.snapshot) == [1, 1, 1]

    replica.reach(store.import_rows("city", NORTH, replace=True))
    assert blocks_away(replica.live.snapshot) == [2, 2, 2]
    replica.reach(writer.write(Drop("city")))
    assert not replica.live.snapshot.streets and set(replica.rows("flats")) == set("abc")
    assert store.collections() == {"cafes": "features", "flats": "objects"}
    assert writer.failures == replica.failures == []


def test_streets_take_no_writes_and_share_no_name(filled, store, follow):
    head = store.import_rows("city", SOUTH, replace=False)
    live, update = follow(filled).live, Update("city", flats("a"), {"name": [0]})
    for write, change in (
        (live.write, Upsert("city", flats("a"))),
        (live.write, Delete("city", ["a"])),
        (live.update, update),
        (store.update_rows, update),
    ):
        with refused(Reason.INVALID_FIELD, "holds streets.*import streets city FILE --replace"):
            write(change)
    with refused(Reason.COLLECTION_EXISTS):
        live.write(Replace("city", flats("")), only_if_new=True)
    for name, new in ("city", flats("a")), ("flats", SOUTH):
        with refused(Reason.COLLECTION_EXISTS):
            store.import_rows(name, new, replace=False)
    assert store.head().revision == head


def test_a_merge_keeps_the_network_and_a_restart_joins_nothing(filled, store, follow, monkeypatch):
    store.import_rows("city", SOUTH, replace=False)
    first = follow(filled)
    network = first.live.snapshot.streets["city"]
    first.write(Upsert("flats", flats("cd")))
    first.write(Delete("flats", ["a"]))
    first.live.merge()
    assert first.live.snapshot.streets["city"] is network
    first.live.close()
    monkeypatch.delattr(street_index, "build_network")
    monkeypatch.delattr(street_index, "join")
    second = follow(filled)
    assert blocks_away(second.live.snapshot) == [1, 1, 1] and second.failures == []


def test_writes_go_on_while_streets_are_indexed(filled, store, follow, monkeypatch):
    monkeypatch.setattr("nearwise_server.store.store.NOTICE_FROM_ROWS", 0)
    builds, go_on, build = [], threading.Event(), StreetIndex.build

    def building(*arguments):
        builds.append(1)
        go_on.wait(PATIENCE)
        return build(*arguments)

    monkeypatch.setattr(StreetIndex, "build", building)
    followers = [follow(filled), follow(filled)]
    with ThreadPoolExecutor(1) as pool:
        importing = pool.submit(store.import_rows, "city", SOUTH, replace=False)
        try:
            eventually(lambda: builds)
            assert followers[0].write(Upsert("flats", flats("c"))) == 3
        finally:
            go_on.set()
        assert importing.result() == 4
    for follower in followers:
        follower.reach(4)
        assert blocks_away(follower.live.snapshot) == [1, 1, 1]
    assert len(builds) == 1


def test_an_earlier_revision_has_its_own_streets(filled, store, follow):
    before = store.import_rows("city", SOUTH, replace=False)
    store.import_rows("city", NORTH, replace=True)
    live = follow(filled, token_seconds=60).live
    assert blocks_away(live.resumable(before, None)) == [1, 1]
    assert not live.resumable(before - 1, None).streets


def test_streets_outlast_compaction_and_come_back_from_several_parts(store, monkeypatch):
    monkeypatch.setattr(encoding, "PART_BYTES", 60)
    assert len(encoding.encode(Replace("city", SOUTH))) == 2
    store.import_rows("city", NORTH, replace=False)
    store.compact(store.import_rows("city", SOUTH, replace=True))
    assert store.read_rows("city") == SOUTH


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_streets_that_cannot_be_indexed_cost_nothing_else(filled, store, follow, monkeypatch):
    store.import_rows("city", SOUTH, replace=False)
    monkeypatch.delattr(street_index, "build_network")
    follower = follow(filled)
    assert "'city' could not be indexed" in str(*follower.failures)
    follower.write(Upsert("flats", flats("c")))
    follower.write(Drop("city"))
    assert not follower.live.snapshot.unindexed
