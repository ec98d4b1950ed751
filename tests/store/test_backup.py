"""The backup and restore commands of docs/live-data.md, and a store that changes under a server."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from nearwise_server.model.changes import Delete, Replace, Upsert
from nearwise_server.model.errors import Reason
from nearwise_server.store import open_store
from tests.store.programs import eventually
from tests.store.samples import append, contents, flats, forget_after, refused, sql
from tests.street_maps import street


def assert_restores(location, copy, restored):
    with open_store(location, create=True) as store:
        store.import_rows("flats", flats("ab"), replace=False)
        append(store, Upsert("flats", flats("c", price=1)))
        store.import_rows("city", street(13.3, 13.5), replace=False)
        expected = contents(store.read_rows("flats"))
        copy()
        append(store, Upsert("flats", flats("d")))
    with open_store(restored, create=False) as store:
        assert contents(store.read_rows("flats")) == expected
        assert store.read_rows("city") == street(13.3, 13.5)
        assert store.import_rows("more", flats("e"), replace=False) == 4


def test_a_folder_is_restored_to_the_moment_of_its_backup(tmp_path):
    location = str(tmp_path / "data")
    backup = f"VACUUM INTO '{tmp_path}/store.sqlite'"
    assert_restores(location, lambda: sql(location, backup), str(tmp_path))


def test_a_database_is_restored_to_the_moment_of_its_backup(postgres, tmp_path):
    location, restored, dump = postgres.new_database(), postgres.new_database(), tmp_path / "dump"

    def copy():
        for name, *arguments in (
            ("pg_dump", "--format=custom", f"--file={dump}", location),
            ("pg_restore", f"--dbname={restored}", dump),
        ):
            subprocess.run([postgres.bin / name, *arguments], check=True)

    assert_restores(location, copy, restored)


def test_a_long_reader_of_a_restored_folder_stops_no_write(tmp_path, follow):
    original = str(tmp_path / "data")
    follow(original).write(Replace("flats", flats("a")))
    sql(original, f"VACUUM INTO '{tmp_path}/store.sqlite'")
    assert sql(str(tmp_path), "PRAGMA journal_mode") == [("delete",)]
    follower = follow(str(tmp_path))
    assert sql(str(tmp_path), "PRAGMA journal_mode") == [("wal",)]
    with closing(sqlite3.connect(tmp_path / "store.sqlite", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM nearwise_log").fetchall()
        assert follower.write(Upsert("flats", flats("b"))) == 2


def test_no_write_is_acknowledged_once_the_folder_is_gone_or_another(tmp_path, follow):
    location = str(tmp_path / "data")
    follower = follow(location)
    follower.write(Replace("flats", flats("a")))
    shutil.rmtree(location)
    with refused(Reason.STORE_UNAVAILABLE, "store.sqlite"):
        follower.write(Upsert("flats", flats("b")))
    with open_store(location, create=True) as other:
        with refused(Reason.STORE_UNAVAILABLE, "store.sqlite"):
            follower.write(Upsert("flats", flats("b")))
        assert other.head().revision == 0
    assert set(follower.rows("flats")) == {"a"}
    eventually(lambda: follower.failures)


def test_a_folder_that_goes_in_the_midst_of_a_write_fails_it(tmp_path):
    location = str(tmp_path / "data")
    store = open_store(location, create=True)
    with store, refused(Reason.STORE_UNAVAILABLE, "store.sqlite"), store.writing():
        shutil.rmtree(location)


def test_an_index_of_a_history_lost_in_a_restore_is_not_used(filled, store, follow):
    first = follow(filled)
    first.write(Upsert("flats", flats(["lost"])))
    first.live.merge()
    first.live.close()
    forget_after(filled, 2)
    append(store, Upsert("flats", flats(["kept"])))
    assert set(follow(filled).rows("flats")) == {"a", "b", "kept"}


def test_servers_follow_a_restored_store_and_their_revisions_never_fall(filled, store, follow):
    followers = [follow(filled), follow(filled)]
    followers[1].reach(followers[0].write(Upsert("flats", flats(["lost"]))))
    lost = store.head()
    forget_after(filled, 2)
    for follower in followers:
        follower.reach(4)
        assert (set(follower.rows("flats")), follower.restores) == ({"a", "b"}, 1)
        assert [snapshot.revision for snapshot, _ in follower.publications] == [2, 3, 4]
        assert follower.publications[-1][1] is None
        assert not follower.live.passed_through(*lost)
    assert followers[1].write(Delete("flats", ["a"])) == 5
    assert set(follow(filled).rows("flats")) == {"b"}


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        ("UPDATE nearwise_store SET identity = 'other'", "another store has taken its place"),
        ("ALTER TABLE nearwise_log DROP CONSTRAINT nearwise_log_pkey", "being restored"),
    ],
)
def test_another_or_a_half_restored_store_is_not_written_to(postgres_url, follow, harm, message):
    follower = follow(postgres_url)
    follower.write(Replace("flats", flats("a")))
    sql(postgres_url, harm)
    forget_after(postgres_url, 0)
    with refused(Reason.STORE_UNAVAILABLE, message):
        follower.write(Delete("flats", ["a"]))
    assert sql(postgres_url, "SELECT 1 FROM nearwise_revisions") == []
    assert set(follower.rows("flats")) == {"a"}
