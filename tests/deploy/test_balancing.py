"""Replicas that come and go, behind the shipped nginx configuration and behind round_robin."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import pytest
import uvloop

from benchmarks.harness import OWN_CONNECTION, free_port
from nearwise import Client
from nearwise.v1.ranking_pb2 import WatchRequest
from nearwise.v1.service_pb2_grpc import NearwiseServiceStub
from nearwise_server.rpc.access import Access
from nearwise_server.rpc.shared_memory import share_between
from nearwise_server.serving.addresses import Address
from nearwise_server.serving.loading import index_files
from nearwise_server.serving.worker import Worker
from nearwise_server.settings import Settings
from tests.serving import PATIENCE, ask, eventually, serving, town

ROUND_ROBIN = {"grpc.lb_policy_name": "round_robin", "grpc.max_reconnect_backoff_ms": 100}


@contextmanager
def replica(address, while_loading=lambda: None):
    def index():
        while_loading()
        return index_files(lambda: town(50), print)

    settings, [shared], ready = Settings(), share_between(1), threading.Event()
    worker = Worker(settings, Access(settings), Address.parse(address, ""), shared, index, print)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(uvloop.run, worker.run(ready.set))
        try:
            eventually(lambda: ready.is_set() or running.done())
            yield
        finally:
            worker.stop()
            running.result()


@pytest.mark.parametrize("balancer", ["nginx", "round_robin"])
def test_a_rolling_restart_fails_no_call(balancer, start_nginx):
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(3)]
    target = start_nginx(addresses) if balancer == "nginx" else "ipv4:" + ",".join(addresses)
    answers, stop = [], threading.Event()

    def keep_calling():
        while not stop.is_set():
            # A call that the client would not send again by itself.
            answers.append(len(client.collections(timeout=PATIENCE)))

    def wait_for_answers():
        enough = len(answers) + 300
        eventually(lambda: len(answers) > enough or any(caller.done() for caller in callers))

    with ExitStack() as stack:
        slots = [stack.enter_context(ExitStack()) for _ in addresses]
        for slot, address in zip(slots, addresses, strict=True):
            slot.enter_context(replica(address))
        client = stack.enter_context(Client(target, channel_options=ROUND_ROBIN))
        pool = stack.enter_context(ThreadPoolExecutor(4))
        stack.callback(stop.set)
        callers = [pool.submit(keep_calling) for _ in range(4)]
        for slot, address in zip(slots, addresses, strict=True):
            wait_for_answers()
            slot.close()
            slot.enter_context(replica(address, while_loading=wait_for_answers))
    assert [caller.exception() for caller in callers] == [None] * 4
    assert set(answers) == {2}


def test_nginx_carries_as_many_watches_as_a_server_allows(start_nginx):
    async def first_updates(proxy):
        async with grpc.aio.insecure_channel(proxy, OWN_CONNECTION) as channel:
            stub, request = NearwiseServiceStub(channel), WatchRequest(search=ask(k=1))
            watches = [stub.Watch(request, timeout=PATIENCE) for _ in range(most)]
            return await asyncio.gather(*(watch.read() for watch in watches))

    most = Settings().max_subscribers
    with serving(town(50)) as served:
        updates = asyncio.run(first_updates(start_nginx([served.server.address] * 3)))
    assert [len(each.update.hits) for each in updates] == [1] * most
