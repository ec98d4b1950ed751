"""An import stops nothing else: not while it is indexed, and not if it cannot be."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearwise.v1 import data_pb2
from nearwise_server.cli.main import main
from nearwise_server.index.segment import Segment
from nearwise_server.model.changes import Delete, Drop, Replace, Upsert
from nearwise_server.model.errors import Reason
from nearwise_server.model.query import Preference, Query
from nearwise_server.store import notices, open_store
from nearwise_server.store.encoding import encode
from tests.engine.running import FEATURE_DRIVEN, run
from tests.serving import PATIENCE, ask, refusal, serving
from tests.store.programs import eventually
from tests.store.samples import append, cafes, flats, refused, sql


@pytest.fixture
def on_building(monkeypatch):
    """Sets what happens when rows with the attribute `marked` are about to be indexed."""
    build = Segment.build

    def set_action(action):
        def building(rows, kinds):
            if "marked" in rows.attribute_types:
                action()
            return build(rows, kinds)

        monkeypatch.setattr(Segment, "build", building)

    return set_action


def fail():
    raise OverflowError("too odd")


def test_writes_go_on_while_an_import_is_indexed(filled, store, follow, on_building, monkeypatch):
    monkeypatch.setattr("nearwise_server.store.store.NOTICE_FROM_ROWS", 0)
    builds, go_on = [], threading.Event()
    on_building(lambda: (builds.append(1), go_on.wait(PATIENCE)))
    followers = [follow(filled), follow(filled)]
    with ThreadPoolExecutor(1) as pool:
        importing = pool.submit(store.import_rows, "cafes", cafes("pqr", marked=1), replace=True)
        try:
            eventually(lambda: builds)
            assert followers[0].write(Upsert("flats", flats("abc"))) == 3
            assert followers[1].write(Upsert("cafes", cafes("z"))) == 4
            assert set(followers[1].rows("cafes")) == set("xyz")
        finally:
            go_on.set()
        assert importing.result() == 5
    assert followers[0].write(Delete("flats", ["a"])) == 6
    for follower in followers:
        follower.reach(6)
        assert (set(follower.rows("flats")), set(follower.rows("cafes"))) == (set("bc"), set("pqr"))
        found = run(follower.live.snapshot, Query([Preference("coffee")]), budget=FEATURE_DRIVEN)
        assert [(hit.id, hit.matches[0].feature_id) for hit in found.hits] == [
            ("b", "q"),
            ("c", "r"),
        ]
    # One of the two built it, before the commit, and neither did so again.
    assert len(builds) == 1
    assert sql(filled, "SELECT 1 FROM nearwise_notice_parts") == []


def test_what_a_killed_importer_left_is_cleared(filled, store, follow, monkeypatch):
    follower = follow(filled)
    store.notices.claim("left", "importer")
    store.notices._post("left", encode(Replace("cafes", cafes("p"))))
    eventually(lambda: follower.live._preparer._jobs)
    monkeypatch.setattr(notices, "_IMPORTER_LAPSE_SECONDS", 0)
    store.notices.claim("left", "importer")
    eventually(lambda: not sql(filled, "SELECT 1 FROM nearwise_notice_parts"))
    assert follower.write(Delete("flats", ["a"])) == 3
    assert set(follower.rows("cafes")) == {"x", "y"}


@pytest.mark.parametrize("cure", ["drop", "replace"])
def test_a_collection_that_cannot_be_indexed_stops_nothing(
    filled, store, follow, on_building, cure
):
    on_building(fail)
    running = follow(filled)
    running.reach(store.import_rows("odd", cafes("p", marked=1), replace=False))
    running.live.merge()
    for follower in (running, follow(filled)):
        assert ["'odd' could not be indexed" in str(error) for error in follower.failures] == [True]
        follower.write(Upsert("flats", flats("c")))
        with refused(Reason.STORE_UNREADABLE, "'odd' could not be indexed.*too odd"):
            follower.write(Upsert("odd", cafes("q")))
        with refused(Reason.COLLECTION_EXISTS):
            follower.write(Replace("odd", cafes("")), only_if_new=True)
    if cure == "drop":
        revision = running.write(Drop("odd"))
    else:
        revision = store.import_rows("odd", cafes("q"), replace=True)
    for follower in (running, follow(filled)):
        follower.reach(revision)
        assert not follower.live.snapshot.unindexed
        assert ("odd" in follower.live.snapshot.collections) == (cure == "replace")


def test_a_logged_write_that_cannot_be_indexed_is_tried_again(filled, store, follow, on_building):
    on_building(fail)
    first = follow(filled)
    with pytest.raises(OverflowError):
        first.write(Upsert("cafes", cafes("p", marked=1)))
    first.reach(append(store, Upsert("cafes", cafes("p", marked=1))).revision)
    first.reach(append(store, Delete("cafes", ["x"])).revision)
    assert (first.live.snapshot.revision, [*first.live.snapshot.unindexed]) == (4, ["cafes"])
    first.live.merge()
    on_building(lambda: None)
    assert set(follow(filled).rows("cafes")) == {"p", "y"}


def test_a_server_starts_on_it_and_tells_callers(tmp_path, on_building, capsys):
    on_building(fail)
    with open_store(str(tmp_path), create=True) as store:
        for name, rows in ("flats", flats("a")), ("odd", cafes("p", marked=1)), ("ok", cafes("x")):
            store.import_rows(name, rows, replace=False)
    with serving(store=str(tmp_path)) as served:
        listed = served.stub.ListCollections(data_pb2.ListCollectionsRequest()).collections
        assert [one.failure for one in listed] == ["", "OverflowError: 'too odd'", ""]
        assert main(["info", "--server", served.server.address]) == 0
        assert "odd: could not be indexed (OverflowError: 'too odd')" in capsys.readouterr().out
        assert len(served.hits(ask(preference={"features": "ok"}))) == 1
        named = refusal(served.stub.Search, ask(preference={"features": "odd"}))
        assert (named.reason, named.field) == ("STORE_UNREADABLE", "preferences[0].features")
        # A search that names neither is not quietly given the other.
        assert "(odd, ok)" in refusal(served.stub.Search, ask()).message
        served.stub.DropCollection(data_pb2.DropCollectionRequest(name="odd"))
        assert len(served.hits(ask())) == 1
