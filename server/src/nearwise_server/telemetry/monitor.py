"""What a scrape sees: the counts of all workers, and gauges of what they hold now."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from ctypes import Array, c_double
from dataclasses import dataclass

import psutil
from prometheus_client.core import GaugeMetricFamily, Metric

from nearwise_server.telemetry import metrics


@dataclass
class WorkerState:
    """What a serving worker holds just now."""

    revision: int
    lag_seconds: float
    recent_rows: int
    retained_revisions: int
    streams: int
    subscribers: int
    search_memory: int
    # By collection and kind.
    sizes: dict[tuple[str, str], int]


@dataclass(eq=False)
class Monitor:
    """Combines the workers. `states` leaves out any that is not serving."""

    cells: Sequence[Array[c_double]]
    states: Callable[[], Sequence[WorkerState]]

    def collect(self) -> Iterator[Metric]:
        yield from metrics.export(self.cells)
        states = self.states()
        yield _gauge("workers", "Workers that are serving.", len(states))
        yield _gauge("memory_bytes", "Memory of all the server's processes (PSS).", _memory())
        if states:
            yield from _state_gauges(states)


def _state_gauges(states: Sequence[WorkerState]) -> Iterator[Metric]:
    oldest = min(states, key=lambda state: state.revision)
    yield _gauge("revision", "The revision that every worker has reached.", oldest.revision)
    yield _gauge("recent_rows", "Rows written since the last merge.", oldest.recent_rows)
    yield _gauge(
        "replica_lag_seconds",
        "Time since the data was last known to be the store's newest.",
        max(state.lag_seconds for state in states),
    )
    yield _gauge(
        "retained_revisions",
        "Old revisions that a resume token can still read.",
        max(state.retained_revisions for state in states),
    )
    yield _gauge("streams_in_flight", "Open result streams.", sum(s.streams for s in states))
    yield _gauge("subscribers", "Open watches.", sum(state.subscribers for state in states))
    yield _gauge(
        "search_memory_bytes",
        "Working memory of the open searches.",
        sum(state.search_memory for state in states),
    )
    rows = GaugeMetricFamily(
        "nearwise_collection_rows", "Rows in a collection.", labels=["collection", "kind"]
    )
    for labels, size in oldest.sizes.items():
        rows.add_metric(labels, size)
    yield rows


def _gauge(name: str, help: str, value: float) -> Metric:
    return GaugeMetricFamily(f"nearwise_{name}", help, value)


def _memory() -> int:
    """Counts a page of the shared index once, however many workers map it."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children()):
        with suppress(psutil.Error):
            memory = process.memory_full_info()
            # Only Linux reports PSS.
            total += getattr(memory, "pss", memory.rss)
    return total
