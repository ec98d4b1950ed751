"""Several everyday wishes through a server with a store, against numpy over columns."""

import multiprocessing
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import grpc
import numpy as np

from benchmarks.datasets import EVERYDAY
from benchmarks.harness import NEARWISE, health_check, print_table, running_server, timed
from benchmarks.live import SINGLE_WRITES_A_SECOND, write_for
from benchmarks.speed.peer_columns import ColumnsPeer
from benchmarks.speed.subject import Subject, check_equal, measure
from nearwise import Away, Client, Near

# Each makes the wishes and options of a search from a function that draws one wish.
CASES: dict[str, Callable] = {
    **{f"{n} wishes": lambda draw, n=n: ([draw() for _ in range(n)], {}) for n in (2, 3, 5, 8)},
    "sum": lambda draw: ([draw(), draw(), draw()], {"combine": "sum"}),
    "min": lambda draw: ([draw(), draw(), draw()], {"combine": "min"}),
    "range": lambda draw: ([draw(neighborhood="range") for _ in range(3)], {}),
    "nearest": lambda draw: ([draw(neighborhood="nearest") for _ in range(3)], {}),
    "price filter": lambda draw: ([draw(), draw(), draw()], {"where": [("price", "<", 50)]}),
    "required": lambda draw: ([draw(), draw(), draw(required=True)], {}),
    "Away": lambda draw: ([draw(), draw(), draw(Away)], {}),
}
_WRITING_SECONDS = 60
# With this between them, nearly every search beside the writes is the first of its revision.
_PAUSE = 0.005


def _searches(subject: Subject, case: str) -> list[tuple[list[Near], dict]]:
    def one() -> tuple[list[Near], dict]:
        kinds = iter(subject.rng.permutation(EVERYDAY).tolist())

        def draw(kind_of_wish: type = Near, **options: object) -> Near:
            return kind_of_wish(next(kinds), radius=subject.rng.uniform(300, 800), **options)

        return CASES[case](draw)

    return [one() for _ in range(subject.queries)]


def _served(client: Client, searches: list) -> tuple[np.ndarray, list]:
    return measure(lambda one: [hit.score for hit in client.search(one[0], **one[1])], searches)


def seconds_to_meet(client: Client, wishes: list, most_scored: int = 100) -> float:
    """Until the server answers with proximities."""
    started = time.perf_counter()
    while client.search(wishes).stats.objects_scored > most_scored:
        time.sleep(0.05)
    return time.perf_counter() - started


def meet_every_kind(client: Client) -> float:
    return sum(
        seconds_to_meet(client, [Near(one), Near(other)])
        for one, other in zip(EVERYDAY[::2], EVERYDAY[1::2], strict=True)
    )


def several_wishes(subject: Subject) -> None:
    """Needs `berlin` or towns, whose places have kinds."""
    objects = subject.object_table
    peer_seconds, peer = timed(
        ColumnsPeer, subject.object_points, objects["attributes.price"].to_numpy(), subject.places
    )
    three = [Near(kind) for kind in EVERYDAY[:3]]
    with tempfile.TemporaryDirectory() as store:
        for kind, file in ("objects", subject.data.objects), ("features", subject.data.features):
            command = [NEARWISE, "import", kind, kind, file, "--store", store]
            subprocess.run(command, check=True, capture_output=True)
        with running_server("--store", store) as server, Client(server.address) as client:
            client.collections()
            first_ms = _served(client, [(three, {})])[0][0]
            seconds = meet_every_kind(client)
        megabytes = sum(path.stat().st_size for path in Path(store).glob("*/proximities/*")) / 1e6
        with running_server("--store", store) as server, Client(server.address) as client:
            client.collections()
            restarted_ms = _served(client, [(three, {})])[0][0]
            meet_every_kind(client)
            _compare(subject, peer, server.address, client)
    print_table(
        f"{subject.name}: setting up {len(EVERYDAY)} kinds",
        ["numpy, s", "MB", "Nearwise, s", "MB", "first three wishes, ms", "after a restart"],
        [
            [
                peer_seconds,
                sum(one.nbytes for one in peer.columns.values()) / 1e6,
                seconds,
                megabytes,
                first_ms,
                restarted_ms,
            ]
        ],
    )


def _compare(subject: Subject, peer: ColumnsPeer, address: str, client: Client) -> None:
    def health_ms() -> np.ndarray:
        with grpc.insecure_channel(address) as channel:
            check = health_check(channel)
            return measure(lambda _: check(), range(1000))[0]

    rows = {}
    for case in CASES:
        searches = _searches(subject, case)
        peer_ms, expected = measure(lambda one: peer.top(one[0], **one[1]), searches)
        served_ms, served = _served(client, searches)
        check_equal(served, expected, atol=1e-6)
        p50, p99 = np.percentile(served_ms, [50, 99])
        health = np.median(health_ms())
        rows[case] = [
            case,
            np.median(peer_ms),
            p50,
            p99,
            np.median(peer_ms) / p50,
            p50 / health,
        ]
    searches = {case: _searches(subject, case) for case in CASES}

    def in_turn(pause: float, is_over: Callable[[], bool]) -> dict[str, list]:
        ms: dict[str, list] = {case: [] for case in CASES}
        while not is_over():
            for case in CASES:
                search = searches[case][subject.rng.integers(subject.queries)]
                ms[case] += [*_served(client, [search])[0]]
                time.sleep(pause)
        return ms

    end = time.monotonic() + _WRITING_SECONDS / 3
    idle = in_turn(_PAUSE, lambda: time.monotonic() > end)
    end += _WRITING_SECONDS / 6
    idle_unpaused = in_turn(0, lambda: time.monotonic() > end)
    # Of the idle server, just before the writes and just after, since the host's speed drifts.
    health = np.median(health_ms())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        revision = client.collections()[0].revision
        arguments = address, subject.name, _WRITING_SECONDS, 1, SINGLE_WRITES_A_SECOND
        writing = pool.submit(write_for, *arguments)
        while client.collections()[0].revision == revision and not writing.done():
            time.sleep(0.05)
        half_way = time.monotonic() + _WRITING_SECONDS / 2
        paced = in_turn(_PAUSE, lambda: time.monotonic() > half_way)
        busy = in_turn(0, writing.done)
    health, (rate, write_ms) = (health + np.median(health_ms())) / 2, writing.result()
    print_table(
        f"{subject.name}: k = 10, ms; then beside {rate:.0f} writes a second"
        f" of {write_ms:.0f} ms each",
        [
            "case",
            "numpy p50",
            "gRPC p50",
            "p99",
            "numpy ÷ gRPC",
            "gRPC ÷ health",
            "beside writes: p50",
            "p99",
            "p50 ÷ idle",
            "p50 ÷ idle health",
            "with pauses: idle p50",
            "beside writes",
        ],
        [
            [
                *rows[c],
                *np.percentile(busy[c], [50, 99]),
                np.median(busy[c]) / np.median(idle_unpaused[c]),
                np.median(busy[c]) / health,
                np.median(idle[c]),
                np.median(paced[c]),
            ]
            for c in CASES
        ],
    )
