import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from nearwise.v1.ranking_pb2 import SearchManyRequest
from nearwise.v1.service_pb2_grpc import NearwiseServiceStub
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.rpc.scheduling import background
from nearwise_server.rpc.scheduling.background import Background
from nearwise_server.rpc.scheduling.lanes import Lane, Lanes
from tests.serving import PATIENCE, ask, connect, eventually, hits_of, refusal, serving, town

EVERYTHING = ask(whole_ranking=True)


@pytest.fixture(scope="module")
def city():
    return town(20_000)


def stalled(served, **options):
    stream = served.stub.Search(EVERYTHING, **options)
    next(stream)
    return stream


def test_a_stalled_reader_pauses_its_search_and_a_cancel_ends_it(city):
    with serving(city) as served:
        stream = stalled(served)
        # By the time another reader has had it all, this search has had as many turns.
        assert len(served.hits(EVERYTHING)) == 20_000
        assert served.metric("nearwise_hits_sent_total") < 25_000
        assert served.metric("nearwise_search_memory_bytes") > 0
        stream.cancel()
        eventually(lambda: served.metric("grpc_server_handled_total", grpc_code="Canceled"))
        assert served.metric("nearwise_search_memory_bytes") == 0
        assert served.metric("nearwise_streams_in_flight") == 0
        assert served.metric("nearwise_queries_total") == 1


def test_the_callers_deadline_ends_a_search(city):
    with serving(city) as served:
        stream = served.stub.Search(EVERYTHING, timeout=1)
        eventually(lambda: served.metric("grpc_server_handled_total", grpc_code="DeadlineExceeded"))
        assert served.metric("nearwise_search_memory_bytes") == 0
        assert stream.code() == StatusCode.DEADLINE_EXCEEDED


def test_the_default_deadline_frees_a_stalled_search(city):
    with serving(city, default_deadline=0.2) as served:
        stream = stalled(served)
        eventually(lambda: served.metric("nearwise_search_memory_bytes") == 0)
        refused = refusal(lambda: stream)
        assert (refused.code, refused.reason) == (StatusCode.DEADLINE_EXCEEDED, "TIMED_OUT")


def test_streams_are_bounded_while_short_searches_and_health_go_on(city):
    with serving(city, max_streams=3) as served:
        streams = [stalled(served) for _ in range(3)]
        refused = refusal(served.stub.Search, EVERYTHING)
        assert (refused.code, refused.reason) == (StatusCode.RESOURCE_EXHAUSTED, "OVERLOADED")
        assert len(served.hits(ask())) == 10
        health = health_pb2_grpc.HealthStub(served.channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
        streams[0].cancel()
        eventually(lambda: served.metric("nearwise_streams_in_flight") == 2)
        assert len(served.hits(EVERYTHING)) == 20_000


def stalled_many(served):
    stream = served.stub.SearchMany(iter([SearchManyRequest(searches=[EVERYTHING])]))
    next(stream)
    return stream


def search_many_elsewhere(served):
    """Its status, on a connection of its own."""
    with connect(served.server.address) as channel:
        stream = NearwiseServiceStub(channel).SearchMany(
            iter([SearchManyRequest(searches=[ask()])])
        )
        with suppress(grpc.RpcError):
            list(stream)
        return stream.code()


def test_stalled_streams_lose_their_places_at_their_deadlines(city):
    with serving(city, max_streams=2, default_deadline=0.3) as served:
        streams = [stalled(served), stalled_many(served)]
        eventually(lambda: served.metric("nearwise_streams_in_flight") == 0)
        assert search_many_elsewhere(served) == StatusCode.OK
        assert refusal(lambda: streams[0]).reason == "TIMED_OUT"


def test_a_stalled_stream_makes_way_for_another_connection_and_can_come_back(city):
    with serving(city, max_streams=2, default_deadline=600) as served:
        streams = [served.stub.Search(EVERYTHING) for _ in range(2)]
        eventually(lambda: served.metric("nearwise_streams_in_flight") == 2)
        eventually(lambda: search_many_elsewhere(served) == StatusCode.OK)
        assert [len(hits_of(stream)) for stream in streams] == [20_000] * 2


def test_a_connection_that_piles_up_stalled_streams_is_closed(city):
    with serving(city, max_streams=2, default_deadline=0.3) as served:
        streams = []
        for _ in range(3):
            streams.append(stalled(served))
            eventually(lambda: served.metric("nearwise_streams_in_flight") == 0)
        assert [stream.code() for stream in streams] == [StatusCode.UNAVAILABLE] * 3
        eventually(lambda: served.metric("grpc_server_handled_total") == 3)
        assert search_many_elsewhere(served) == StatusCode.OK


def test_one_searchs_memory_is_bounded(city):
    with serving(city, max_stream_memory=0.01) as served:
        assert "--max-stream-memory" in refusal(served.stub.Search, EVERYTHING).message


def test_the_longest_stalled_search_gives_up_its_memory_to_newcomers(city):
    with serving(city, max_search_memory=16) as served:
        streams = [stalled(served) for _ in range(60)]
        assert len(served.hits(EVERYTHING)) == 20_000
        assert served.metric("nearwise_search_memory_bytes") <= 16 << 20
        assert refusal(lambda: streams[0]).reason == "OVERLOADED"


def test_a_burst_past_the_waiting_bound_is_shed_and_the_server_recovers(city):
    def outcome(_):
        try:
            return len(served.hits(ask(k=5000)))
        except grpc.RpcError as error:
            return error.code()

    with serving(city, max_waiting=1) as served, ThreadPoolExecutor(30) as pool:
        assert set(pool.map(outcome, range(120))) == {5000, StatusCode.RESOURCE_EXHAUSTED}
        assert outcome(None) == 5000


def test_short_searches_get_every_other_turn_beside_any_number_of_long_ones():
    async def order_of_turns():
        turns, order = Lanes(max_waiting=100), []

        async def wait(lane):
            await turns.take(lane)
            order.append(lane)

        lanes = [Lane.LONG] * 50 + [Lane.WATCH] * 50 + [Lane.SHORT] * 4
        await asyncio.gather(*map(wait, lanes))
        return order

    assert asyncio.run(order_of_turns())[:8] == [Lane.SHORT, Lane.WATCH, Lane.SHORT, Lane.LONG] * 2


def test_waiting_writes_are_bounded():
    async def third_write():
        writes, gate = Background("writes", max_waiting=2), threading.Event()
        waiting = [asyncio.create_task(writes.run(lambda: gate.wait(PATIENCE))) for _ in range(2)]
        await asyncio.sleep(0)
        with pytest.raises(UserError) as caught:
            await writes.run(lambda: None)
        gate.set()
        assert await asyncio.gather(*waiting) == [True, True]
        return caught.value.reason

    assert asyncio.run(third_write()) == Reason.OVERLOADED


def test_a_group_keeps_the_order_and_leaves_out_a_caller_that_left():
    done = []

    def work(group):
        done.append([member.item for member in group])
        for member in group:
            member.outcome.set_result(member.item)

    async def queue_up():
        writes, gate = Background("writes", max_waiting=10), threading.Event()
        jobs = [
            writes.run(lambda: gate.wait(PATIENCE)),
            *(writes.run_in_group(work, item, 1) for item in ("a", "gone", "b")),
            writes.run(lambda: done.append("alone")),
            writes.run_in_group(work, "c", 1),
            writes.run_in_group(work, "large", 1 << 20),
            writes.run_in_group(work, "d", 1),
        ]
        tasks = list(map(asyncio.create_task, jobs))
        await asyncio.sleep(0)
        gone = tasks.pop(2)
        gone.cancel()
        await asyncio.wait([gone])
        gate.set()
        return await asyncio.gather(*tasks)

    assert asyncio.run(queue_up()) == [True, "a", "b", None, "c", "large", "d"]
    assert done == [["a", "b"], "alone", ["c"], ["large"], ["d"]]


@pytest.mark.parametrize(
    ("callers", "searching", "rest"), [(3, True, 0.02), (2, True, 0), (3, False, 0)]
)
def test_only_a_crowd_of_writes_rests_for_searches(callers, searching, rest, monkeypatch):
    clock, rests = [100.0], []
    monkeypatch.setattr(background, "monotonic", lambda: clock[0])
    monkeypatch.setattr(background, "sleep", rests.append)

    def work(group):
        clock[0] += 0.02
        for member in group:
            member.outcome.set_result(None)

    async def two_groups():
        lanes, gate = Lanes(max_waiting=10), threading.Event()
        lanes.rest_ends = 100.01 if searching else 99
        writes = Background("writes", 10, lanes)
        jobs = [writes.run(partial(gate.wait, PATIENCE))]
        jobs += [writes.run_in_group(work, None, 1) for _ in range(callers)]
        waiting = asyncio.gather(*jobs)
        await asyncio.sleep(0)
        gate.set()
        await waiting
        await writes.run(list)
        await writes.run_in_group(work, None, 1)

    asyncio.run(two_groups())
    assert rests[-1] == pytest.approx(rest)
