"""Real servers for tests, in this process or in their own, and raw stubs to call them with."""

import json
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass

import grpc
import numpy as np
import pyarrow as pa
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness import OWN_CONNECTION
from nearwise.v1 import errors_pb2
from nearwise.v1.query_pb2 import SearchRequest
from nearwise.v1.service_pb2_grpc import NearwiseServiceStub
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.serving.server import LocalServer, local_server
from nearwise_server.settings import Settings

# Only a test that is going to fail waits this long.
PATIENCE = 120
# Without this, gRPC widens the window until a reader that has stalled still takes megabytes.
NARROW_WINDOW = (("grpc.http2.bdp_probe", 0),)


def town(objects=3000, seed=1):
    """Flats with a price and a 200-byte description, among cafes and parks."""
    rng = np.random.default_rng(seed)

    def places(prefix, count):
        ids = [f"{prefix}{number}" for number in range(count)]
        return {"id": ids, "x": rng.uniform(13.3, 13.5, count), "y": rng.uniform(52.4, 52.6, count)}

    attributes = {
        "price": pa.array(rng.integers(20, 200, objects), pa.float64()),
        "description": pa.array(["x" * 200] * objects, pa.large_string()),
    }
    texts = {"text": rng.choice(["coffee", "coffee wifi", "park"], 300)}
    return {
        "flats": Rows.from_columns(Kind.OBJECTS, False, places("flat", objects), attributes),
        "places": Rows.from_columns(Kind.FEATURES, False, places("place", 300) | texts),
    }


def ask(keywords="coffee", preference=None, **fields):
    return SearchRequest(preferences=[{"keywords": keywords, **(preference or {})}], **fields)


def hits_of(messages):
    return [hit for message in messages for hit in message.hits]


def connect(address, options=()):
    """A channel with a connection of its own."""
    return grpc.insecure_channel(address, [*OWN_CONNECTION, *options])


@dataclass
class Refusal:
    code: grpc.StatusCode
    reason: str
    field: str
    message: str


def refusal(call, *arguments, **options):
    """How the call is refused. A stream is read to its end."""
    with pytest.raises(grpc.RpcError) as caught:
        list(call(*arguments, **options))
    error = caught.value
    trailer = dict(error.trailing_metadata()).get("grpc-status-details-bin")
    assert trailer, error
    detail = errors_pb2.ErrorDetail()
    assert errors_pb2.Status.FromString(trailer).details[0].Unpack(detail)
    reason = errors_pb2.ErrorReason.Name(detail.reason).removeprefix("ERROR_REASON_")
    return Refusal(error.code(), reason, detail.field, error.details())


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def _total(families, name, labels):
    values = [
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    assert values, f"no series {name}{labels}"
    return sum(values)


@dataclass
class Served:
    server: LocalServer
    channel: grpc.Channel
    stub: NearwiseServiceStub

    def hits(self, request):
        return hits_of(self.stub.Search(request, timeout=PATIENCE))

    def metric(self, name, **labels):
        return _total(self.server.monitor.collect(), name, labels)


@contextmanager
def serving(collections=None, **settings):
    with (
        local_server(lambda: collections, settings=Settings(**settings)) as server,
        connect(server.address, NARROW_WINDOW) as channel,
    ):
        yield Served(server, channel, NearwiseServiceStub(channel))


SERVE = [sys.executable, "-m", "nearwise_server.cli", "serve"]


@dataclass
class ServerProcess:
    process: subprocess.Popen
    address: str
    metrics_url: str

    def metric(self, name, **labels):
        with urllib.request.urlopen(self.metrics_url) as response:
            return _total(text_string_to_metric_families(response.read().decode()), name, labels)


def next_event(process, event):
    """The fields of the server's next log line of this kind."""
    lines = []
    for line in process.stderr:
        lines.append(line)
        if line.startswith("{") and (fields := json.loads(line))["event"] == event:
            return fields
    raise AssertionError(f"the server ended without logging {event!r}:\n{''.join(lines)}")


@contextmanager
def server_process(*arguments):
    """`nearwise serve` on free loopback ports."""
    command = [*SERVE, "--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            fields = next_event(process, "serving")
            yield ServerProcess(process, fields["address"], fields["metrics"])
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait(PATIENCE)
