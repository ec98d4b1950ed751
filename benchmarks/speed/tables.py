"""Scoring every object into a table: in process, through a server, and on Dask."""

import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa

from benchmarks.harness import print_table, timed
from benchmarks.speed.subject import RADIUS, Subject, check_equal
from nearwise import Client
from nearwise_server import Engine, dask

PARTITION_ROWS = 1_000_000


def whole_table(subject: Subject) -> None:
    peer, engine, client = subject.scipy, subject.engine, subject.client
    ways = {
        "SciPy, scores alone": lambda wishes: peer.score_all(
            [(w, RADIUS, False) for w in wishes], None
        ),
        "SciPy, the table": lambda wishes: peer.table(wishes, RADIUS),
        "Engine": partial(_table, engine, False),
        "gRPC": partial(_table, client, False),
        "Engine, brief": partial(_table, engine, True),
        "gRPC, brief": partial(_table, client, True),
    }
    asked = [subject.data.wishes(subject.rng, 3) for _ in range(max(subject.queries // 10, 2) + 1)]
    medians, scores = [], []
    for way in ways.values():
        times, found = zip(*(_timed_scores(way, wishes) for wishes in asked), strict=True)
        # The first round warms everything up.
        medians.append(1000 * np.median(times[1:]))
        scores.append(found)
        check_equal(found, scores[0], atol=1e-300)
    ms = np.array(medians)
    print_table(
        f"{subject.name}: every object scored for three wishes into an Arrow table, median ms",
        [*ways, "SciPy's table ÷ Engine", "gRPC ÷ Engine"],
        [[*ms, ms[1] / ms[2], ms[3] / ms[2]]],
    )


def _table(searcher: Client | Engine, brief: bool, wishes: list[str]) -> pa.Table:
    return searcher.search(wishes, k=None, literal=True, brief=brief).to_arrow()


def _timed_scores(way: Callable[[list[str]], Any], wishes: list[str]) -> tuple[float, np.ndarray]:
    seconds, result = timed(way, wishes)
    return seconds, np.exp2(result) if isinstance(result, np.ndarray) else np.array(result["score"])


def _partition(source: Path, number: int) -> pd.DataFrame:
    """The data set's objects, each moved by up to about 100 m."""
    rng, objects = np.random.default_rng(number), pd.read_parquet(source)
    frame = objects.iloc[np.arange(PARTITION_ROWS) % len(objects)].reset_index(drop=True)
    frame["id"] = np.arange(PARTITION_ROWS) + number * PARTITION_ROWS
    frame[["lat", "lon"]] += rng.uniform(-0.001, 0.001, (PARTITION_ROWS, 2))
    return frame


def on_dask(subject: Subject) -> None:
    """Needs generated data. Every hit is written to Parquet."""
    wishes, rows = subject.data.wishes(subject.rng, 3), []
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with tempfile.TemporaryDirectory() as folder, cluster, distributed.Client(cluster) as client:
        index = Path(folder, "index")
        Engine(features=subject.data.features).save(index)
        workers = [psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()]
        # The first round opens the index and loads the kernels.
        for count in 2, 2, 10, 20:
            objects = dd.from_map(partial(_partition, subject.data.objects), range(count))
            hits = dask.search(objects, index, wishes)
            with _PeakMemory(workers) as peak:
                seconds, _ = timed(hits.to_parquet, Path(folder, "hits"), overwrite=True)
            assert len(dd.read_parquet(Path(folder, "hits"))) == count * PARTITION_ROWS
            rows.append([count * PARTITION_ROWS, seconds, seconds / count, peak.bytes / 1e6])
    header = ["objects", "seconds", "for each million", "a worker's peak MB, beside mapped files"]
    print_table(f"{subject.name}: three wishes on two Dask workers", header, rows[1:])


class _PeakMemory(threading.Thread):
    def __init__(self, processes: list[psutil.Process]):
        super().__init__()
        self._processes, self._ended, self.bytes = processes, threading.Event(), 0

    def run(self) -> None:
        while not self._ended.wait(0.02):
            for memory in (process.memory_info() for process in self._processes):
                self.bytes = max(self.bytes, memory.rss - memory.shared)

    def __enter__(self) -> _PeakMemory:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self.join()
