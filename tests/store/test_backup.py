"""The backup and restore commands of docs/live-data.md, beside an open store."""

import subprocess

from nearwise_server.model.changes import Upsert
from nearwise_server.store import open_store
from tests.store.samples import append, contents, flats, sql


def assert_restores(location, copy, restored):
    with open_store(location, create=True) as store:
        store.import_rows("flats", flats("ab"), replace=False)
        append(store, Upsert("flats", flats("c", price=1)))
        expected = contents(store.read_rows("flats"))
        copy()
        append(store, Upsert("flats", flats("d")))
    with open_store(restored, create=False) as store:
        assert contents(store.read_rows("flats")) == expected
        assert store.import_rows("more", flats("e"), replace=False) == 3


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
