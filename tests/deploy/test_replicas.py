"""Three replicas on one PostgreSQL, behind the shipped nginx configuration."""

import itertools
import os
import re
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from benchmarks.harness import running_server
from benchmarks.postgres import running_postgres
from nearwise import Client, RevisionExpiredError, UnavailableError
from nearwise_server.cache_folder import cache_folder
from nearwise_server.store import open_store
from tests.store.programs import eventually, program
from tests.store.samples import cafes, flats

# So much that a whole ranking cannot hide in the buffers between a replica and its reader.
FLATS, NOTE = 4000, "n" * 10_000
TIMEOUT = 120


@pytest.fixture
def postgres():
    with running_postgres(program) as server:
        yield server


@pytest.fixture
def start_replica(postgres, tmp_path, monkeypatch):
    """Each has an index cache of its own, as on its own machine."""
    url, kernels, numbers = postgres.new_schema(), cache_folder() / "kernels", itertools.count()
    with open_store(url, create=True) as store:
        store.import_rows("flats", flats(range(FLATS), note=NOTE), replace=False)
        store.import_rows("cafes", cafes(["cafe"]), replace=False)
    kernels.mkdir(parents=True, exist_ok=True)

    def start():
        machine = tmp_path / f"machine{next(numbers)}"
        machine.mkdir()
        (machine / kernels.name).symlink_to(kernels)
        monkeypatch.setenv("NEARWISE_CACHE_DIR", os.fspath(machine))
        return running.enter_context(running_server("--store", url, "--drain", 0.1))

    with ExitStack() as running:
        yield start


class Traffic:
    """A writer and a searcher. Each write is a flat that ranks above all the earlier ones."""

    def __init__(self, client):
        self.client, self.stop = client, threading.Event()
        self.acknowledged, self.refused, self.searches = {}, 0, 0

    def write(self):
        for number in itertools.count():
            if self.stop.wait(0.01):
                return
            row = {"id": f"new{number}", "lat": 52.5 + 1 / (number + 10), "lon": 13.4, "new": True}
            try:
                self.acknowledged[row["id"]] = self.client.upsert("flats", [row], timeout=TIMEOUT)
            except UnavailableError:
                self.refused += 1

    def search(self):
        while not self.stop.wait(0.01):
            assert [hit.id for hit in self.client.search("coffee", k=2)] == ["0", "1"]
            self.searches += 1

    def wait_for_more(self, measure):
        before = measure()
        eventually(lambda: measure() >= before + 10)


def test_replicas_survive_a_kill_and_a_database_crash(postgres, start_replica, start_nginx):
    replicas = [start_replica() for _ in range(3)]
    proxy = start_nginx([replica.address for replica in replicas])
    ranking = [str(number) for number in range(FLATS)]

    with Client(proxy) as client, ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        traffic = Traffic(client)
        client.upsert("flats", [{"id": "first", "lat": 53, "lon": 13.4, "new": True}])
        # nginx sends each call to the least busy replica, so each gets a watch and a stream.
        watches = [
            client.watch("coffee", k=1, where=[("new", "=", True)], min_revision=3, timeout=TIMEOUT)
            for _ in replicas
        ]
        streams = [
            stack.enter_context(Client(proxy)).search("coffee", k=FLATS, min_revision=3)
            for _ in replicas
        ]
        victim = replicas[0]
        eventually(lambda: gauges(victim, "subscribers", "streams_in_flight") == [1, 1])
        tasks = [pool.submit(traffic.write), pool.submit(traffic.search)]
        try:
            traffic.wait_for_more(lambda: len(traffic.acknowledged))
            victim.process.kill()
            traffic.wait_for_more(lambda: len(traffic.acknowledged))
            for stream in streams:
                read = []
                with suppress(RevisionExpiredError):
                    read.extend(hit.id for hit in stream)
                    assert len(read) == FLATS
                assert read == ranking[: len(read)]

            postgres.stop()
            try:
                traffic.wait_for_more(lambda: traffic.refused)
                traffic.wait_for_more(lambda: traffic.searches)
            finally:
                postgres.start()
            traffic.wait_for_more(lambda: len(traffic.acknowledged))
        finally:
            traffic.stop.set()
            for task in tasks:
                task.result()

        best = {"id": "last", "lat": 52.5, "lon": 13.4, "new": True}
        last = eventually(lambda: written(client, best))
        for watch in watches:
            revisions = []
            for update in watch:
                revisions.append(update.revision)
                if update.hits[0].id == "last":
                    break
            assert revisions == sorted(set(revisions)) and revisions[-1] == last

    assert list(traffic.acknowledged.values()) == sorted(set(traffic.acknowledged.values()))
    rankings = []
    for replica in (*replicas[1:], start_replica()):
        with Client(replica.address) as client:
            hits = client.search("coffee", k=None, attributes=[], min_revision=last)
            rankings.append([(hit.id, hit.score) for hit in hits])
    assert rankings[0] == rankings[1] == rankings[2]
    assert traffic.acknowledged.keys() <= dict(rankings[0]).keys()


def written(client, row):
    with suppress(UnavailableError):
        return client.upsert("flats", [row])


def gauges(replica, *names):
    with urllib.request.urlopen(replica.metrics_url) as response:
        text = response.read().decode()
    return [float(re.search(rf"^nearwise_{name} (.*)", text, re.MULTILINE)[1]) for name in names]
