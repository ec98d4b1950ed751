"""The same searches through everything that users call."""

import asyncio
import subprocess
import time

import numpy as np

from benchmarks.harness import NEARWISE, print_table, timed
from benchmarks.speed.subject import Subject, measure
from nearwise import AsyncClient
from nearwise.v1 import query_pb2, service_pb2_grpc


def interfaces(subject: Subject) -> None:
    client, count = subject.client, 10 * subject.queries
    stub = service_pb2_grpc.NearwiseServiceStub(subject.channel)

    def by_stub(keywords: str) -> list[str]:
        request = query_pb2.SearchRequest(preferences=[{"keywords": keywords}])
        return [hit.id for response in stub.Search(request) for hit in response.hits]

    def by_client(keywords: str) -> list[str]:
        return [hit.id for hit in client.search(keywords)]

    async def by_async_client(asked: list[str]) -> np.ndarray:
        async with AsyncClient(subject.server.address) as other:
            moments = [time.perf_counter()]
            for keywords in asked:
                [hit.id async for hit in other.search(keywords)]
                moments.append(time.perf_counter())
        return 1000 * np.diff(moments)

    def by_command(keywords: str) -> None:
        command = [NEARWISE, "query", keywords, "--server", subject.server.address]
        subprocess.run(command, check=True, capture_output=True)

    timings = {
        "health check": subject.health_ms(),
        "Client": measure(by_client, subject.draw(3, count))[0],
        "generated stub": measure(by_stub, subject.draw(3, count))[0],
        "AsyncClient": asyncio.run(by_async_client(subject.draw(3, count))),
        "command line": measure(by_command, subject.draw(3, 5))[0],
    }
    health = np.median(timings["health check"])
    rows = [
        [name, np.median(ms), np.percentile(ms, 99), np.median(ms) / health, 1000 / ms.mean()]
        for name, ms in timings.items()
    ]
    asked = subject.draw(3, 3 * count)
    seconds, _ = timed(lambda: [[hit.id for hit in one.hits] for one in client.search_many(asked)])
    rows.append(["search_many", "", "", "", len(asked) / seconds])
    header = ["through", "p50 ms", "p99 ms", "p50 ÷ health", "queries a second"]
    print_table(f"{subject.name}: 3 keywords, k = 10, one caller", header, rows)

    rows = []
    for k in (1000, 10_000, 100_000, None):
        ms, counts = measure(
            lambda keywords, k=k: len(
                [(hit.id, hit.score) for hit in client.search(keywords, k=k)]
            ),
            subject.draw(3, 5),
        )
        rows.append([k or "all", ms.mean(), 1000 * sum(counts) / ms.sum()])
    print_table(
        f"{subject.name}: long streams into Client", ["k", "mean ms", "hits a second"], rows
    )
