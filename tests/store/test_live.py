"""LiveData on both back ends. Two of them on one store stand for two workers or replicas."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import grimp
import pytest

from nearwise_server.cache_folder import source_files
from nearwise_server.index import files
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.changes import Delete, Drop, Replace, Upsert
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.store.version import MAX_MERGE_WEIGHT, MIN_MERGE_WEIGHT
from tests.store.programs import eventually
from tests.store.samples import append, cafes, contents, flats, refused, sql


def index_names(store):
    return [path.name.partition("-")[0] for path in store.index_folder.glob("[0-9]*")]


def test_a_write_is_published_when_answered_and_survives_a_restart(location, follow):
    first = follow(location)
    assert first.live.snapshot.revision == 0
    changes = [
        Replace("flats", flats("")),
        Upsert("flats", flats("abc", price=1)),
        Delete("flats", ["b"]),
        Replace("cafes", cafes("")),
        Drop("cafes"),
    ]
    for revision, change in enumerate(changes, 1):
        assert first.write(change) == revision
        snapshot, published = first.publications[-1]
        assert (snapshot.revision, published) == (revision, [change])
    first.live.close()
    second = follow(location)
    assert second.live.snapshot.revision == 5
    assert list(second.live.snapshot.collections) == ["flats"]
    assert second.rows("flats") == first.rows("flats")
    assert set(second.rows("flats")) == {"a", "c"}


def test_a_refused_write_leaves_no_trace(filled, store, follow):
    follower = follow(filled)
    with refused(Reason.COLLECTION_NOT_FOUND):
        follower.write(Upsert("hotels", flats("a")))
    with refused(Reason.INVALID_FIELD, "price"):
        follower.write(Upsert("flats", flats("c", price="cheap")))
    with refused(Reason.COLLECTION_EXISTS):
        follower.write(Replace("flats", flats("")), only_if_new=True)
    assert store.head().revision == 2
    assert follower.write(Delete("flats", ["a"])) == 3


def test_concurrent_writers_share_one_order(filled, store, follow):
    followers = [follow(filled) for _ in range(3)]

    def write(n):
        return followers[n % 3].write(Upsert("flats", flats([n, "contested"], price=n)))

    with ThreadPoolExecutor(6) as pool:
        revisions = list(pool.map(write, range(60)))
    assert sorted(revisions) == list(range(3, 63))
    for follower in followers:
        follower.reach(62)
        assert follower.rows("flats") == contents(store.read_rows("flats"))
        assert follower.rows("flats")["contested"]["attributes.price"] == revisions.index(62)
        for snapshot, _ in follower.publications[1:]:
            # Each revision added one row, so this shows that every snapshot is a true one.
            assert len(snapshot.collection("flats")) == snapshot.revision + 1
        seen = [snapshot.revision for snapshot, _ in follower.publications]
        assert seen == sorted(seen)


def test_of_two_clashing_writers_one_is_refused(filled, follow):
    followers = [follow(filled), follow(filled)]
    together = threading.Barrier(2)

    def write(follower, attributes):
        together.wait()
        try:
            return bool(follower.write(Upsert("flats", flats("c", **attributes))))
        except UserError:
            return False

    with ThreadPoolExecutor(2) as pool:
        for name in "pqrstuvw":
            assert sum(pool.map(write, followers, [{name: 1}, {name: "one"}])) == 1


def test_an_attribute_keeps_its_type_whenever_a_replica_merged(filled, follow):
    first = follow(filled)
    first.write(Upsert("flats", flats("c", floor=3)))
    first.write(Delete("flats", ["c"]))
    replayed = follow(filled)
    first.live.merge()
    for follower in (first, replayed, follow(filled)):
        with refused(Reason.INVALID_FIELD, "floor"):
            follower.write(Upsert("flats", flats("d", floor="top")))


@pytest.mark.parametrize("size", [500, MAX_MERGE_WEIGHT])
def test_an_import_is_picked_up_whole(filled, store, follow, size):
    follower = follow(filled)
    store.import_rows("flats", flats(range(size), price="low"), replace=True)
    # This is checked against the import, whether or not the follower has seen it yet.
    assert follower.write(Upsert("flats", flats("z", price="high"))) == 4
    sizes = [len(snapshot.collection("flats")) for snapshot, _ in follower.publications]
    assert sorted(set(sizes)) == [2, size, size + 1]
    follower.reach(store.import_rows("hotels", flats("h"), replace=False))
    assert set(follower.rows("hotels")) == {"h"}
    eventually(lambda: index_names(store) == ["5"])


def test_a_collection_that_came_and_went_unseen_still_moves_the_revision(filled, store, follow):
    follower = follow(filled)
    append(store, Replace("brief", flats("")), Drop("brief"))
    follower.reach(4)
    assert sorted(follower.live.snapshot.collections) == ["cafes", "flats"]


def test_enough_writes_start_a_merge_that_other_workers_adopt(filled, store, follow, monkeypatch):
    followers = [follow(filled), follow(filled)]
    merged, merges = Snapshot.merged, []
    monkeypatch.setattr(Snapshot, "merged", lambda self: merges.append(1) or merged(self))
    followers[0].write(Upsert("flats", flats(range(MIN_MERGE_WEIGHT))))
    for follower in followers:
        eventually(lambda: follower.merges)  # noqa: B023
        assert follower.live.snapshot.recent_rows == 0
        assert len(follower.rows("flats")) == MIN_MERGE_WEIGHT + 2
    assert len(merges) == 1
    assert index_names(store) == ["3"]


def test_writes_during_merges_are_kept_and_the_log_stays_short(filled, store, follow):
    follower = follow(filled)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(
            lambda: [follower.write(Upsert("flats", flats([n], price=n))) for n in range(150)]
        )
        while not writing.done():
            follower.live.merge()
        writing.result()
    assert set(follower.rows("flats")) == {"a", "b", *map(str, range(150))}
    for _ in range(2):
        follower.live.merge()
    assert len(sql(filled, "SELECT 1 FROM nearwise_log")) < 20
    assert contents(store.read_rows("flats")) == follower.rows("flats")


def test_a_replica_from_before_a_compaction_rebuilds(filled, store, follow):
    follow(filled).live.close()
    append(store, Delete("flats", ["a"]), Upsert("flats", flats("c")), Drop("cafes"))
    store.compact(5)
    follower = follow(filled)
    assert list(follower.live.snapshot.collections) == ["flats"]
    assert set(follower.rows("flats")) == {"b", "c"}


def test_a_restart_maps_the_cached_index_and_replays_the_rest(filled, store, follow, monkeypatch):
    first = follow(filled)
    first.write(Upsert("flats", flats("cd")))
    first.write(Delete("flats", ["a", "c"]))
    first.live.close()
    monkeypatch.delattr(Snapshot, "merged")
    assert follow(filled).rows("flats") == first.rows("flats")
    assert index_names(store) == ["2"]


def largest_file(folder):
    return max((path for path in folder.rglob("*") if path.is_file()), key=size)


def size(path):
    return path.stat().st_size


def scramble(folder):
    file = largest_file(folder)
    file.write_bytes(file.read_bytes()[::-1])


@pytest.mark.parametrize("harm", [shutil.rmtree, scramble, lambda f: largest_file(f).unlink()])
def test_a_missing_or_damaged_index_is_rebuilt(filled, store, follow, harm):
    follow(filled).live.close()
    harm(store.index_folder)
    assert follow(filled).rows("flats") == contents(flats("ab", price=1))
    assert index_names(store) == ["2"]


def test_a_server_without_room_for_an_index_works_and_says_so(filled, store, follow):
    store.index_folder.parent.mkdir(exist_ok=True)
    store.index_folder.write_text("in the way")
    follower = follow(filled)
    assert set(follower.rows("flats")) == {"a", "b"}
    assert "cannot keep the index" in str(follower.failures[0])


def test_an_index_of_other_code_is_rebuilt(filled, store, follow, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(files, "code_version", lambda: b"another version")
        follow(filled).live.close()
    before = set(store.index_folder.glob("piece-*"))
    assert follow(filled).rows("flats") == contents(flats("ab", price=1))
    assert before and before.isdisjoint(store.index_folder.iterdir())


def test_the_index_files_know_every_source_that_they_depend_on():
    graph = grimp.build_graph("nearwise_server", cache_dir=None)
    # That one says only where compiled kernels go.
    used = graph.find_upstream_modules(files.__name__) - {"nearwise_server.cache_folder"}
    assert "nearwise_server.spatial.forest" in used
    assert {Path(find_spec(module).origin) for module in used} <= set(
        source_files(*files._SOURCE_PACKAGES)
    )


def test_a_merge_writes_and_maps_only_what_changed(filled, store, follow):
    def untouched(follower):
        snapshot = follower.live.snapshot
        segment = snapshot.collection("cafes").parts[0].segment
        return segment, snapshot.gaps[segment, "hotels"]

    def inodes():
        return {path: path.stat().st_ino for path in store.index_folder.glob("piece-*/index.bin")}

    store.import_rows("hotels", flats("h"), replace=False)
    followers = [follow(filled), follow(filled)]
    mapped, before = [*map(untouched, followers)], inodes()
    followers[1].reach(followers[0].write(Upsert("flats", flats("c"))))
    for follower in followers:
        follower.live.merge()
        assert follower.live.snapshot.recent_rows == 0
    assert [*map(untouched, followers)] == mapped
    # Of three collections and two sets of gaps, the flats and their gaps are new.
    assert (len(inodes()), len(inodes().items() & before.items())) == (5, 3)


def test_a_merge_makes_up_for_a_cache_that_was_removed(filled, store, follow, monkeypatch):
    first = follow(filled)
    shutil.rmtree(store.index_folder)
    first.write(Upsert("flats", flats("c")))
    first.live.merge()
    monkeypatch.delattr(Snapshot, "merged")
    assert set(follow(filled).rows("cafes")) == {"x", "y"}


def test_routine_writes_share_a_commit_but_not_a_revision(filled, store, follow):
    follower = follow(filled, token_seconds=600)
    changes = [
        Upsert("flats", flats("cd", price=2)),
        Delete("flats", ["a", "c"]),
        Upsert("cafes", cafes("z")),
        Upsert("flats", flats("ad", price=3)),
    ]
    published = len(follower.publications)
    assert follower.live.write_some(changes) == range(3, 7)
    assert len(follower.publications) == published + 1
    prices = {id_: row["attributes.price"] for id_, row in follower.rows("flats").items()}
    assert prices == {"a": 3, "b": 1, "d": 3}
    assert follower.rows("flats") == contents(store.read_rows("flats"))
    assert set(follower.rows("cafes")) == set("xyz")
    between = follower.live.resumable(4, None)
    assert set(contents(between.collection("flats").rows())) == set("bd")


@pytest.mark.parametrize(
    "unusual",
    [
        Upsert("flats", flats("d", floor=3)),
        Upsert("flats", flats("d", price="cheap")),
        Upsert("flats", cafes("d")),
        Delete("hotels", ["a"]),
        Drop("cafes"),
    ],
)
def test_a_group_ends_before_a_write_that_could_fail_or_fail_another(filled, follow, unusual):
    routine = Upsert("flats", flats("c", price=2))
    assert follow(filled).live.write_some([routine, routine, unusual, routine]) == range(3, 5)


def test_a_write_that_adds_an_attribute_goes_alone(filled, follow):
    changes = [Upsert("flats", flats("c", floor=3)), Upsert("flats", flats("d", floor="top"))]
    live = follow(filled).live
    assert live.write_some(changes) == range(3, 4)
    with refused(Reason.INVALID_FIELD, "floor"):
        live.write_some(changes[1:])
