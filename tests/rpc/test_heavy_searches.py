"""Searches that would hold up a worker, or fill its memory, if they ran as quick ones do."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearwise import Client
from nearwise_server.search import search, sweep
from tests.serving import PATIENCE, eventually, serving, town


@pytest.mark.parametrize(
    ("options", "on_loop"),
    [
        ({"where": [("price", "<", 50)]}, True),
        ({"where": [("price", "not in", range(5000))]}, False),
        ({"where": [("price", ">", 0)] * 64}, False),
        ({"ids": list(map(str, range(5000)))}, False),
    ],
)
def test_long_lists_are_looked_up_off_the_event_loop(plain, monkeypatch, options, on_loop):
    threads, select = [], search.select

    def noted(*arguments):
        threads.append(threading.current_thread().name)
        return select(*arguments)

    monkeypatch.setattr(search, "select", noted)
    with Client(plain.server.address) as client:
        list(client.search("coffee", **options))
        next(client.watch("coffee", **options))
    assert [name == "server" for name in threads] == [on_loop] * 2


def test_sweeps_that_wait_their_turn_hold_no_memory(monkeypatch):
    gate, started, new_found = threading.Event(), [], sweep.new_found

    def held_up(*arguments):
        started.append(arguments)
        gate.wait(PATIENCE)
        return new_found(*arguments)

    def size_of_ranking(_):
        return len(client.search(["coffee", "park"], k=None, attributes=[]).to_arrow())

    monkeypatch.setattr(sweep, "new_found", held_up)
    with (
        serving(town(20_000)) as served,
        Client(served.server.address) as client,
        ThreadPoolExecutor(6) as pool,
    ):
        sizes = pool.map(size_of_ranking, range(6))
        eventually(lambda: started and sweep._threads().turns._work_queue.qsize() == 5)
        assert len(started) == 1
        assert len(list(client.search("coffee"))) == 10
        gate.set()
        assert list(sizes) == [20_000] * 6
