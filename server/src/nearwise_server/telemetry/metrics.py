"""Counters and histograms, kept as one flat array of doubles for each worker.

A search records a dozen figures. As array cells they cost a tenth of what Prometheus's own
objects do, workers can share them with their supervisor, and they outlive a worker that dies.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from ctypes import Array, c_double
from itertools import accumulate
from multiprocessing.sharedctypes import RawArray

from grpc import StatusCode
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from nearwise.v1 import ranking_pb2, service_pb2
from nearwise_server.model.errors import Reason

SERVICE = service_pb2.DESCRIPTOR.services_by_name["NearwiseService"]
Labels = dict[str, str]

_FAMILIES: list[Counter | Histogram] = []


def _size() -> int:
    return _FAMILIES[-1].cells[-1] + _FAMILIES[-1].width if _FAMILIES else 0


class _Family:
    """`cells` holds each series' first cell, in the order of `series`."""

    def __init__(self, name: str, help: str, series: Sequence[Labels], width: int):
        self.name, self.help, self.series, self.width = name, help, series, width
        self.cells = [_size() + number * width for number in range(len(series))]


class Counter(_Family):
    def __init__(self, name: str, help: str, series: Sequence[Labels] = ({},)):
        super().__init__(name, help, series, width=1)
        _FAMILIES.append(self)

    def export(self, values: Sequence[float]) -> Metric:
        family = CounterMetricFamily(self.name, self.help, labels=list(self.series[0]))
        for labels, cell in zip(self.series, self.cells, strict=True):
            family.add_metric(list(labels.values()), values[cell])
        return family


class Histogram(_Family):
    """A series is its sum, a cell for each bound, and one for what passes them all."""

    def __init__(
        self, name: str, help: str, bounds: Sequence[float], series: Sequence[Labels] = ({},)
    ):
        super().__init__(name, help, series, width=len(bounds) + 2)
        self.bounds = [float(bound) for bound in bounds]
        _FAMILIES.append(self)

    def export(self, values: Sequence[float]) -> Metric:
        family = HistogramMetricFamily(self.name, self.help, labels=list(self.series[0]))
        edges = [*map(floatToGoString, self.bounds), "+Inf"]
        for labels, cell in zip(self.series, self.cells, strict=True):
            counts = accumulate(values[cell + 1 : cell + self.width])
            buckets = list(zip(edges, counts, strict=True))
            family.add_metric(list(labels.values()), buckets, values[cell])
        return family


def _code_label(code: StatusCode) -> str:
    """Spelled as in Go, which is what stock gRPC dashboards expect."""
    unusual = {StatusCode.OK: "OK", StatusCode.CANCELLED: "Canceled"}
    return unusual.get(code, code.name.title().replace("_", ""))


_CALL_TYPES = {(False, False): "unary", (False, True): "server_stream", (True, True): "bidi_stream"}
_METHODS = [
    {
        "grpc_type": _CALL_TYPES[method.client_streaming, method.server_streaming],
        "grpc_service": SERVICE.full_name,
        "grpc_method": method.name,
    }
    for method in SERVICE.methods
]
_CODES = list(StatusCode)
_REASONS = list(Reason)
_PLANS = [{"plan": name.removeprefix("PLAN_").lower()} for name, _ in ranking_pb2.Plan.items()[1:]]
_SECONDS = [float(f"{step}e{power}") for power in range(-5, 2) for step in (1, 2.5, 5)][1:]
_COUNTS = [0, *(step * 10**power for power in range(8) for step in (1, 3))]

# These five have a series for each method, in the service's order.
STARTED = Counter("grpc_server_started", "Calls begun.", _METHODS)
RECEIVED = Counter("grpc_server_msg_received", "Messages received.", _METHODS)
SENT = Counter("grpc_server_msg_sent", "Messages sent.", _METHODS)
HANDLING = Histogram("grpc_server_handling_seconds", "Length of calls.", _SECONDS, _METHODS)
HANDLED = Counter(
    "grpc_server_handled",
    "Calls ended, by status.",
    [method | {"grpc_code": _code_label(code)} for method in _METHODS for code in _CODES],
)

QUERIES = Counter("nearwise_queries", "Completed searches, by the plan that ran.", _PLANS)
FEATURES_PRUNED = Histogram(
    "nearwise_query_features_pruned",
    "Matching features that a bound ruled out with no nearest-neighbour search.",
    _COUNTS,
)
FEATURES_EXPANDED = Histogram(
    "nearwise_query_features_expanded",
    "Features whose nearest-neighbour search was started.",
    _COUNTS,
)
NN_EXPANSIONS = Histogram(
    "nearwise_query_nn_expansions", "Neighbours that those searches produced and scored.", _COUNTS
)
JUNCTIONS_SETTLED = Histogram(
    "nearwise_query_junctions_settled",
    "Street junctions to which the shortest way was found. 0 for a search that does not walk.",
    _COUNTS,
)
COMPUTE = Histogram("nearwise_query_compute_seconds", "Time in the engine.", _SECONDS)
FIRST_HIT = Histogram(
    "nearwise_query_first_hit_seconds", "From a search's arrival to its first hit.", _SECONDS
)
HITS_SENT = Counter("nearwise_hits_sent", "Hits sent in answer to searches.")
REFUSALS = Counter(
    "nearwise_refusals", "Refusals, by reason.", [{"reason": reason.value} for reason in _REASONS]
)
WRITE = Histogram("nearwise_write_seconds", "Time to make a write durable and visible.", _SECONDS)
ROWS_WRITTEN = Counter("nearwise_rows_written", "Rows upserted and ids deleted.")
MERGE = Histogram("nearwise_merge_seconds", "Length of background merges.", [*_SECONDS[-9:], 300])
STORE_FAILURES = Counter("nearwise_store_failures", "Failures of the store's background work.")
WATCH_UPDATES = Counter("nearwise_watch_updates", "Rankings pushed to subscribers.")
WORKER_RESTARTS = Counter("nearwise_worker_restarts", "Workers that died and were replaced.")


def new_cells() -> Array[c_double]:
    return RawArray(c_double, _size())


def export(all_cells: Iterable[Array[c_double]]) -> list[Metric]:
    totals = [sum(values) for values in zip(*all_cells, strict=True)]
    return [family.export(totals) for family in _FAMILIES]


class Metrics:
    """Records into one array. Only one thread may do so."""

    def __init__(self, cells: Array[c_double]):
        self._cells = memoryview(cells).cast("B").cast("d")

    def add(self, counter: Counter, amount: float = 1, series: int = 0) -> None:
        self._cells[counter.cells[series]] += amount

    def observe(self, histogram: Histogram, value: float, series: int = 0) -> None:
        cell = histogram.cells[series]
        self._cells[cell] += value
        self._cells[cell + 1 + bisect_left(histogram.bounds, value)] += 1

    def handled(self, method: int, code: StatusCode, seconds: float) -> None:
        self.add(HANDLED, 1, method * len(_CODES) + _CODES.index(code))
        self.observe(HANDLING, seconds, method)

    def refused(self, reason: Reason) -> None:
        self.add(REFUSALS, 1, _REASONS.index(reason))
