"""A real full disk: a small tmpfs, in a mount namespace that ends with the scenario."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from nearwise import Client, ResourceExhaustedError
from nearwise_server.model.errors import Reason
from nearwise_server.serving.server import local_server
from nearwise_server.settings import Settings
from nearwise_server.store import open_store
from tests.store.programs import program, unavailable
from tests.store.samples import flats, refused


def test_a_full_disk_fails_writes_cleanly_while_reads_go_on(tmp_path):
    mount = 'mount -t tmpfs -o size=4m none "$0" && exec "$@"'
    on_small_disk = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if subprocess.run([*on_small_disk, "true"]).returncode:
        unavailable("this system does not let users mount a tmpfs")
    scenario = [sys.executable, "-m", "tests.store.test_full_disk", tmp_path]
    result = subprocess.run(
        on_small_disk + scenario, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def fill(file):
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        file.write_bytes(bytes(8 << 20))


def batch(prefix):
    return [{"id": f"{prefix}{n}", "lat": 52.5, "lon": 13.4 + n / 1e4} for n in range(500)]


def ranked(client):
    return {hit.id for hit in client.search("coffee", k=None)}


def scenario(disk):
    settings = Settings(store=str(disk / "store"))
    kept = {row["id"] for row in batch("before")}
    with local_server(settings=settings) as server, Client(server.address) as client:
        client.create_collection("flats", "objects")
        client.create_collection("cafes", "features")
        client.upsert("cafes", [{"id": "c", "lat": 52.5, "lon": 13.4, "text": "coffee"}])
        revision = client.upsert("flats", batch("before"))

        fill(disk / "filler")
        with pytest.raises(ResourceExhaustedError, match="out of disk space") as caught:
            client.upsert("flats", batch("refused"))
        assert caught.value.reason == "store_full"
        with open_store(settings.store, create=False) as store, refused(Reason.STORE_FULL):
            store.import_rows("flats", flats(range(5000)), replace=True)
        with refused(Reason.STORE_FULL):
            open_store(str(disk / "another"), create=True)
        server.live.merge()
        assert server.live.snapshot.recent_rows == 0
        assert list(store.index_folder.iterdir()) == []
        assert ranked(client) == kept

        (disk / "filler").unlink()
        assert client.upsert("flats", batch("after")) == revision + 1
    with local_server(settings=settings) as server, Client(server.address) as client:
        assert ranked(client) == kept | {row["id"] for row in batch("after")}


if __name__ == "__main__":
    scenario(Path(sys.argv[1]))
