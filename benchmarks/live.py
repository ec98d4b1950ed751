"""Live data through a real server: restart, write rate, searches beside writes, and watches.

    python -m benchmarks.live --dataset 1M-5M

Writers and searchers are separate processes, so that neither waits for the other's interpreter.
"""

import argparse
import asyncio
import itertools
import json
import multiprocessing
import subprocess
import tempfile
import time
import urllib.request
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.datasets import dataset
from benchmarks.harness import NEARWISE, running_server, timed
from nearwise import AsyncClient, Client
from nearwise_server.model.rows import Kind

BATCH_ROWS = 100
SINGLE_WRITES_A_SECOND = 100
_CALLERS = 16


class RowMaker:
    """New rows near existing ones, alternately objects and features."""

    def __init__(self, name: str, prefix: str):
        self._data = dataset(name)
        self._rng = np.random.default_rng(list(prefix.encode()))
        table = self._data.rows(Kind.OBJECTS).table.slice(0, 65_536)
        self._places = table.select(["y", "x"]).rename_columns(["lat", "lon"]).to_pylist()
        self._texts = [self._data.keywords(self._rng, 3) for _ in range(1000)]
        if self._data.has_kinds:
            self._texts[::2] = [self._data.wishes(self._rng, 1)[0] for _ in range(500)]
        self._ids = (f"{prefix}{number}" for number in itertools.count())
        self._collections = itertools.cycle(["objects", "features"])

    def batch(self, size: int) -> tuple[str, list[dict]]:
        collection, rows = next(self._collections), []
        for pick in self._rng.integers(1 << 30, size=size).tolist():
            place = self._places[pick % len(self._places)]
            row = {"id": next(self._ids), "lat": place["lat"] + 1e-4, "lon": place["lon"]}
            if collection == "features":
                row["text"] = self._texts[pick % len(self._texts)]
            rows.append(row)
        return collection, rows


class Written(NamedTuple):
    rows_a_second: float
    median_ms: float


def write_for(address: str, name: str, seconds: float, size: int, rate: float = np.inf) -> Written:
    """With a `rate` of writes, several may be under way, or slow answers would lighten the load."""
    maker, callers = RowMaker(name, f"size{size}-"), 1 if rate == np.inf else _CALLERS
    with Client(address) as client, ThreadPoolExecutor(callers) as threads:
        started, answers = time.monotonic(), []
        while (now := time.monotonic()) < started + seconds:
            time.sleep(max(0, started + len(answers) / rate - now))
            batch = maker.batch(size)
            if len(answers) >= callers:
                answers[-callers].result()
            answers.append(threads.submit(timed, client.upsert, *batch))
        median_ms = 1000 * np.median([answer.result()[0] for answer in answers])
    return Written(len(answers) * size / (time.monotonic() - started), median_ms)


def search_while(client: Client, queries: list[str], going_on) -> dict:
    latencies = []
    for keywords in itertools.takewhile(lambda _: going_on(), itertools.cycle(queries)):
        started = time.perf_counter()
        list(client.search(keywords, k=10))
        latencies.append(time.perf_counter() - started)
        # Leaves the server time of its own, as real traffic does.
        time.sleep(0.005)
    return percentiles(latencies)


def searches_beside_writes(server, name: str, queries: list[str], seconds: float) -> dict:
    spawn = multiprocessing.get_context("spawn")
    with Client(server.address) as client, ProcessPoolExecutor(1, spawn) as pool:
        for keywords in queries:
            list(client.search(keywords, k=10))
        until = time.monotonic() + seconds / 4
        idle = search_while(client, queries, lambda: time.monotonic() < until)
        merges, revision = merge_count(server), client.collections()[0].revision
        writing = pool.submit(write_for, server.address, name, seconds, 1, SINGLE_WRITES_A_SECOND)
        while client.collections()[0].revision == revision and not writing.done():
            time.sleep(0.05)
        busy = search_while(client, queries, lambda: not writing.done())
    return {
        "idle": idle,
        "beside_writes": busy,
        "ratios": {key: round(busy[key] / idle[key], 2) for key in ("p50_ms", "p99_ms")},
        "writes_a_second": round(writing.result().rows_a_second, 1),
        "write_p50_ms": round(writing.result().median_ms, 1),
        "merges": merge_count(server) - merges,
    }


async def watch_delays(address: str, queries: list[str], writes: int) -> dict:
    """From sending a write until each subscriber whose top k it changed has the update."""
    tops, sent, arrivals = {}, {}, []
    heard = asyncio.Event()

    async def subscribe(client, keywords):
        async for update in client.watch(keywords, k=10):
            if keywords in tops:
                arrivals.append((update.revision, time.perf_counter()))
            tops[keywords] = update.hits
            heard.set()

    async def until_quiet():
        while heard.is_set():
            heard.clear()
            await asyncio.sleep(0.25)

    async with AsyncClient(address) as client:
        tasks = []
        for keywords in queries:
            tasks.append(asyncio.create_task(subscribe(client, keywords)))
            async with asyncio.timeout(60):
                while keywords not in tops:
                    await asyncio.sleep(0.001)
        targets = itertools.cycle([keywords for keywords in queries if tops[keywords]])
        for number, collection in zip(range(2 * writes), itertools.cycle(["objects", "features"])):
            keywords = next(targets)
            # An object on the best feature, or a perfect feature on the last object: both move it.
            place = tops[keywords][0].matches[0] if collection == "objects" else tops[keywords][-1]
            row = {"id": f"!watched{number}", "lat": place.lat, "lon": place.lon}
            row |= {"text": keywords} if collection == "features" else {}
            started, before = time.perf_counter(), len(arrivals)
            sent[await client.upsert(collection, [row])] = collection, started
            # One write at a time, so that an update's revision names the write that caused it.
            while len(arrivals) == before and time.perf_counter() < started + 5:
                await asyncio.sleep(0.01)
            await until_quiet()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    delays = {"objects": [], "features": []}
    for revision, arrived in arrivals:
        collection, started = sent[revision]
        delays[collection].append(arrived - started)
    unheard = len(sent.keys() - {revision for revision, _ in arrivals})
    return {"subscribers": len(queries), "writes_that_nobody_heard": unheard} | {
        collection: percentiles(values) for collection, values in delays.items()
    }


def percentiles(seconds: list[float]) -> dict:
    p50, p99 = np.percentile(seconds, [50, 99]) * 1000
    return {"p50_ms": round(p50, 2), "p99_ms": round(p99, 2), "count": len(seconds)}


def merge_count(server) -> int:
    with urllib.request.urlopen(server.metrics_url) as response:
        families = text_string_to_metric_families(response.read().decode())
    samples = {sample.name: sample.value for family in families for sample in family.samples}
    return int(samples["nearwise_merge_seconds_count"])


def report(name: str, value: object) -> None:
    print(json.dumps({name: value}), flush=True)


def measure(store: str, name: str, seconds: float, subscribers: int, watched_writes: int) -> None:
    data, rng = dataset(name), np.random.default_rng(1)
    queries = list(dict.fromkeys(data.keywords(rng, 1 + n % 3) for n in range(1000)))
    for kind, file in (("objects", data.objects), ("features", data.features)):
        subprocess.run([NEARWISE, "import", kind, kind, file, "--store", store], check=True)

    def timed_start(label):
        with running_server("--store", store) as server:
            report(label, round(server.seconds_to_serving, 2))

    timed_start("first_start_seconds")
    timed_start("restart_seconds")
    with running_server("--store", store) as server:
        watched = watch_delays(server.address, queries[:subscribers], watched_writes)
        report("watch", asyncio.run(watched))
        report("searches", searches_beside_writes(server, name, queries, seconds))
        merges = merge_count(server)
        rate = write_for(server.address, name, seconds / 2, BATCH_ROWS).rows_a_second
        report("batches", {"rows_a_second": round(rate), "merges": merge_count(server) - merges})
        server.process.kill()
    timed_start("restart_after_kill_during_batches_seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dataset", default="1M-5M")
    parser.add_argument("--seconds", type=float, default=130, help="long enough for a merge")
    parser.add_argument("--subscribers", type=int, default=200)
    parser.add_argument("--watched-writes", type=int, default=50, help="of each kind")
    parser.add_argument("--store", help="an empty store; by default a temporary folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = options.store or folder
        measure(
            store, options.dataset, options.seconds, options.subscribers, options.watched_writes
        )


if __name__ == "__main__":
    main()
