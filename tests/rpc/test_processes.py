import os
import signal
import subprocess
import urllib.request

import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from nearwise.v1.data_pb2 import CreateCollectionRequest, GetRequest, UpsertRequest
from nearwise.v1.ranking_pb2 import WatchRequest
from nearwise.v1.service_pb2_grpc import NearwiseServiceStub
from nearwise_server.ingest import write_rows
from tests.serving import (
    NARROW_WINDOW,
    PATIENCE,
    SERVE,
    ask,
    connect,
    eventually,
    hits_of,
    next_event,
    refusal,
    server_process,
)


@pytest.fixture(scope="module")
def files(tmp_path_factory, collections):
    folder = tmp_path_factory.mktemp("town")
    for name, rows in collections.items():
        write_rows(rows, folder / f"{name}.parquet")
    return ["--objects", folder / "flats.parquet", "--features", folder / "places.parquet"]


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def call_on_new_connection(server, call):
    with connect(server.address) as channel:
        return call(NearwiseServiceStub(channel))


def assert_port_is_refused(files, *flags):
    second = subprocess.run(
        [*SERVE, *files, *flags], capture_output=True, text=True, timeout=PATIENCE
    )
    assert second.returncode != 0
    [line] = second.stderr.splitlines()
    assert "Address already in use" in line


def test_sigterm_lets_a_search_finish_and_sends_watches_away(files):
    with server_process(*files) as server, connect(server.address, NARROW_WINDOW) as channel:
        assert_port_is_refused(files, "--listen", server.address, "--metrics", "off")
        metrics_address = server.metrics_url.split("/")[2]
        assert_port_is_refused(files, "--listen", "127.0.0.1:0", "--metrics", metrics_address)
        assert urllib.request.urlopen(f"http://{metrics_address}/ready").status == 200

        stub = NearwiseServiceStub(channel)
        search, watch = stub.Search(ask(whole_ranking=True)), stub.Watch(WatchRequest(search=ask()))
        health = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        first, _, _ = next(search), next(watch), next(health)
        server.process.send_signal(signal.SIGTERM)
        assert next(health).status == health_pb2.HealthCheckResponse.NOT_SERVING
        health.cancel()
        assert refusal(lambda: watch).reason == "NOT_SERVING"
        assert len(hits_of([first, *search])) == 3000
        assert server.process.wait(PATIENCE) == 0


def test_workers_share_a_port_and_their_metrics_and_a_dead_one_is_replaced(files):
    def search_twenty_times():
        for _ in range(20):
            assert call_on_new_connection(server, lambda stub: hits_of(stub.Search(ask()))) == top

    with server_process(*files, "--workers", 2) as server:
        assert_port_is_refused(
            files, "--listen", server.address, "--workers", "2", "--metrics", "off"
        )
        top = call_on_new_connection(server, lambda stub: hits_of(stub.Search(ask())))
        search_twenty_times()
        assert server.metric("nearwise_collection_rows", kind="objects") == 3000

        first, second = workers_of(server)
        os.kill(first.pid, signal.SIGKILL)
        next_event(server.process, "worker died")
        search_twenty_times()
        next_event(server.process, "worker replaced")
        os.kill(second.pid, signal.SIGKILL)
        next_event(server.process, "worker died")
        search_twenty_times()
        assert server.metric("nearwise_query_features_pruned_count") == 61
        assert server.metric("nearwise_worker_restarts_total") == 2
        workers = workers_of(server)
    assert server.process.returncode == 0
    assert not any(worker.is_running() for worker in workers)


def test_every_worker_sees_an_acknowledged_write_and_none_outlives_the_supervisor(tmp_path):
    with server_process("--store", tmp_path / "store", "--workers", 2) as server:
        create = CreateCollectionRequest(name="flats", kind="KIND_OBJECTS")
        call_on_new_connection(server, lambda stub: stub.CreateCollection(create))
        for row_id in map(str, range(20)):
            upsert = UpsertRequest(rows=[{"id": row_id, "lat": 0, "lon": 0}])
            get = GetRequest(ids=[row_id])
            call_on_new_connection(server, lambda stub, request=upsert: stub.Upsert(request))
            assert call_on_new_connection(server, lambda stub, request=get: stub.Get(request)).rows
        workers = workers_of(server)
        assert len(workers) == 2
        server.process.kill()
        eventually(lambda: all(map(has_ended, workers)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
