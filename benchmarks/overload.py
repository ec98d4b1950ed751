"""A server of our own under more than it can take: stalled streams, twice its capacity, a soak.

    python -m benchmarks.overload --dataset 1M-5M --soak-seconds 600

It also measures what a second worker adds to memory.
"""

import argparse
import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import grpc
import numpy as np
import psutil
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.datasets import Dataset, dataset
from benchmarks.harness import OWN_CONNECTION, Server, print_table, running_server
from nearwise.v1.query_pb2 import SearchRequest

STALLED_STREAMS = 200
PARTS = ("stalled", "capacity", "soak", "workers")


def memory_mb(server: Server) -> float:
    """PSS, which counts a shared page once."""
    main = psutil.Process(server.process.pid)
    return sum(p.memory_full_info().pss for p in (main, *main.children(recursive=True))) / 1e6


def requests(data: Dataset, **fields: object) -> Iterator[bytes]:
    rng = np.random.default_rng(6)
    keywords = [data.keywords(rng, 1 + number % 3) for number in range(500)]
    made = (SearchRequest(preferences=[{"keywords": words}], **fields) for words in keywords)
    return itertools.cycle([request.SerializeToString() for request in made])


class Caller:
    """One connection. Responses stay unparsed, to leave the machine to the server."""

    def __init__(self, server: Server):
        self.channel = grpc.aio.insecure_channel(server.address, OWN_CONNECTION)
        self.stream = self.channel.unary_stream("/nearwise.v1.NearwiseService/Search")

    async def search(self, request: bytes) -> tuple[str, float]:
        """The status, and the milliseconds that it took."""
        started, status = time.perf_counter(), "OK"
        try:
            async for _ in self.stream(request, timeout=30):
                pass
        except grpc.RpcError as error:
            status = error.code().name
        return status, 1e3 * (time.perf_counter() - started)

    async def median_ms(self, searches: Iterator[bytes], count: int = 200) -> float:
        results = [await self.search(next(searches)) for _ in range(count)]
        assert {status for status, _ in results} == {"OK"}, Counter(s for s, _ in results)
        return float(np.median([ms for _, ms in results]))

    async def worst_health_ms(self, seconds: float) -> float:
        check, worst = health_pb2_grpc.HealthStub(self.channel).Check, 0.0
        end = time.perf_counter() + seconds
        while (started := time.perf_counter()) < end:
            await check(health_pb2.HealthCheckRequest(), timeout=30)
            worst = max(worst, time.perf_counter() - started)
            await asyncio.sleep(0.05)
        return 1e3 * worst

    async def keep_busy(self, searches: Iterator[bytes], seconds: float) -> int:
        end, answered = time.perf_counter() + seconds, 0
        while time.perf_counter() < end:
            answered += (await self.search(next(searches)))[0] == "OK"
        return answered


async def stalled(server: Server, data: Dataset, seconds: float) -> None:
    top, everything = requests(data), requests(data, whole_ranking=True)
    caller, staller, rows = Caller(server), Caller(server), []

    async def measure(when: str) -> None:
        p50, health = await asyncio.gather(caller.median_ms(top), caller.worst_health_ms(seconds))
        rows.append((when, p50, health, memory_mb(server)))

    await measure("idle")
    streams = [staller.stream(next(everything)) for _ in range(STALLED_STREAMS)]
    await measure("while they fill their windows")
    firsts = await asyncio.gather(*(stream.read() for stream in streams), return_exceptions=True)
    await measure(f"{sum(isinstance(first, bytes) for first in firsts)} stalled")
    await staller.channel.close()
    await measure("after they are cancelled")
    header = ["", "top-10 p50, ms", "slowest health check, ms", "PSS, MB"]
    print_table(f"Beside {STALLED_STREAMS} whole rankings that nobody reads", header, rows)


async def capacity(server: Server, data: Dataset, seconds: float) -> None:
    # Dear enough that one Python process can ask for twice what the server can give.
    searches, caller, rows = requests(data, k=3000), Caller(server), []
    answered = await asyncio.gather(*(caller.keep_busy(searches, seconds) for _ in range(4)))
    most = sum(answered) / seconds
    for load in (0.5, 2, 0.5):
        health = asyncio.create_task(Caller(server).worst_health_ms(seconds))
        started, calls = time.perf_counter(), []
        for number in range(int(load * most * seconds)):
            await asyncio.sleep(started + number / (load * most) - time.perf_counter())
            calls.append(asyncio.create_task(caller.search(next(searches))))
        offered = len(calls) / (time.perf_counter() - started)
        results = await asyncio.gather(*calls)
        elapsed = time.perf_counter() - started
        ok, shed = ([ms for s, ms in results if s == want] for want in ("OK", "RESOURCE_EXHAUSTED"))
        medians = [float(np.median(times)) if times else "" for times in (ok, shed)]
        failed = len(results) - len(ok) - len(shed)
        rows.append((offered, len(ok) / elapsed, len(shed), failed, *medians, await health))
    header = ["offered/s", "answered/s", "shed", "failed", "answer p50, ms", "refusal p50, ms"]
    title = f"Half, twice, then half of capacity ({most:,.0f} searches a second at k = 3,000)"
    print_table(title, [*header, "slowest health check, ms"], rows)


async def soak(server: Server, data: Dataset, seconds: float) -> None:
    caller, everything, rows = Caller(server), requests(data, whole_ranking=True), []
    mixes = [requests(data), requests(data), requests(data, k=3000), requests(data, k=0)]

    async def abandon_streams() -> None:
        while True:
            stream = caller.stream(next(everything))
            with suppress(grpc.RpcError):
                await stream.read()
            await asyncio.sleep(0.05)
            stream.cancel()

    abandoning = asyncio.create_task(abandon_streams())
    for tenth in range(1, 11):
        answered = await asyncio.gather(*(caller.keep_busy(mix, seconds / 10) for mix in mixes))
        rows.append((tenth * seconds / 10, sum(answered), memory_mb(server)))
    abandoning.cancel()
    title = "Soak: short, long, refused and abandoned searches"
    print_table(title, ["seconds", "answered", "PSS, MB"], rows)


async def memory_in_use(server: Server, data: Dataset, seconds: float) -> float:
    """With enough connections that every worker has searched."""
    searches = requests(data)
    await asyncio.gather(*(Caller(server).keep_busy(searches, seconds) for _ in range(16)))
    return memory_mb(server)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="1M-5M")
    parser.add_argument("--seconds", type=float, default=10, help="for each step but the soak")
    parser.add_argument("--soak-seconds", type=float, default=600)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    data, seconds, parts = dataset(arguments.dataset), arguments.seconds, arguments.parts
    files = ("--objects", data.objects, "--features", data.features)
    with running_server(*files) as server:
        memory = [await memory_in_use(server, data, seconds)]
        if "stalled" in parts:
            await stalled(server, data, seconds)
        if "capacity" in parts:
            await capacity(server, data, seconds)
        if "soak" in parts:
            await soak(server, data, arguments.soak_seconds)
    if "workers" in parts:
        for workers in (2, 3):
            with running_server(*files, "--workers", workers) as server:
                memory.append(await memory_in_use(server, data, seconds))
        rows = [(n, mb, f"{mb / memory[0] - 1:+.0%}") for n, mb in enumerate(memory, 1)]
        print_table("Memory of all processes", ["workers", "PSS, MB", "against one"], rows)


if __name__ == "__main__":
    asyncio.run(main())
