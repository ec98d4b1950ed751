import asyncio
import os
import shutil
import signal
import subprocess
import urllib.request
from collections import Counter
from contextlib import suppress

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.harness import OWN_CONNECTION
from nearwise.v1.data_pb2 import CreateCollectionRequest, GetRequest, UpsertRequest
from nearwise.v1.ranking_pb2 import WatchRequest
from nearwise.v1.service_pb2_grpc import NearwiseServiceStub
from nearwise_server.ingest import write_rows
from nearwise_server.model.errors import UserError
from nearwise_server.serving.addresses import Address, reserve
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
        # The watch ends, or it would hold up the exit for the whole drain.
        assert list(health) == []
        assert refusal(lambda: watch).reason == "NOT_SERVING"
        assert len(hits_of([first, *search])) == 3000
        assert server.process.wait(PATIENCE) == 0


def test_a_port_is_taken_before_anything_listens_on_it():
    with reserve(Address("127.0.0.1", 0)) as holder:
        address = Address(*holder.getsockname())
        with pytest.raises(UserError, match="Address already in use"), reserve(address):
            pass
    with reserve(address) as holder:
        assert holder.getsockname() == address


def test_every_call_of_a_burst_is_answered_or_refused_and_counted(files):
    async def outcomes():
        async with grpc.aio.insecure_channel(server.address, OWN_CONNECTION) as channel:
            search = channel.unary_unary("/nearwise.v1.NearwiseService/Search")
            await search(request)
            # They pile up meanwhile, and reach it all at once.
            server.process.send_signal(signal.SIGSTOP)
            try:
                calls = [search(request, timeout=PATIENCE) for _ in range(4000)]
                await search(request, timeout=0.2).code()
            finally:
                server.process.send_signal(signal.SIGCONT)
            return Counter([(await call.code()).name for call in calls])

    request = ask(k=1).SerializeToString()
    with server_process(*files) as server:
        codes = asyncio.run(outcomes())
        assert codes.keys() <= {"OK", "RESOURCE_EXHAUSTED"}
        assert server.metric("grpc_server_handled_total") > 4000


def test_workers_share_a_port_and_their_metrics_and_a_dead_one_is_replaced(
    files, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))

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

        # So there is nothing for a cleaner to remove, or for a kill to leave behind.
        assert list(tmp_path.iterdir()) == []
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


def test_workers_follow_the_token_file_and_a_new_one_starts_from_the_last_good(files, tmp_path):
    def accepted(token):
        metadata = [("authorization", f"Bearer {token}")]
        with connect(server.address) as channel, suppress(grpc.RpcError):
            return bool(list(NearwiseServiceStub(channel).Search(ask(), metadata=metadata)))
        return False

    tokens = tmp_path / "tokens"
    tokens.write_text("read:old\n")
    with server_process(*files, "--workers", 2, "--token-file", tokens) as server:
        tokens.write_text("read:new\n")
        assert len({next_event(server.process, "reloaded")["pid"] for _ in range(3)}) == 3
        assert [(accepted("old"), accepted("new")) for _ in range(10)] == [(False, True)] * 10
        tokens.write_text("rea")
        for worker in workers_of(server):
            worker.kill()
        next_event(server.process, "worker replaced")
        assert accepted("new")


def test_a_server_whose_workers_cannot_be_replaced_exits(tmp_path):
    store = tmp_path / "store"
    with server_process("--store", store, "--workers", 2) as server:
        workers = workers_of(server)
        for worker in workers:
            worker.suspend()
        shutil.rmtree(store)
        store.write_text("not a folder")
        for worker in workers:
            worker.kill()
        assert server.process.wait(PATIENCE) != 0
        assert "no worker is left" in server.process.stderr.read()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
