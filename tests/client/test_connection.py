from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from nearwise import ArgumentTypeError, AsyncClient, Client, InvalidArgumentError, UnavailableError
from nearwise_server.rpc.calls import Call
from tests.client.support import Relay
from tests.serving import PATIENCE


@pytest.fixture
def received(monkeypatch):
    """The method and the test's own metadata of each call that the server takes."""
    calls, start = [], Call.__init__

    def record(call, context, request, route):
        metadata = {key: value for key, value in context.invocation_metadata() if key[0] == "x"}
        calls.append((route.name, metadata))
        start(call, context, request, route)

    monkeypatch.setattr(Call, "__init__", record)
    return calls


def call_in_each_way(client, **options):
    client.collections(**options)
    assert len(list(client.search("bar", objects="flats", **options))) == 10
    assert len(list(client.search_many(["bar"], objects="flats", **options))) == 1
    watch = client.watch("bar", objects="flats", **options)
    assert next(watch).hits
    watch.close()
    client.delete("flats", [], **options)
    return ["ListCollections", "Search", "SearchMany", "Watch", "Delete"]


def test_a_calls_metadata_joins_the_clients(connect, city_address, received):
    client = connect(city_address, metadata={"X-Team": "maps", "x-request-id": "none"})
    methods = call_in_each_way(client, metadata=[("x-request-id", "7"), ("x-bin", b"\0")])
    client.collections()
    sent = {"x-team": "maps", "x-request-id": "7", "x-bin": b"\0"}
    assert received[:-1] == [(method, sent) for method in methods]
    assert received[-1][1] == {"x-team": "maps", "x-request-id": "none"}


def test_bad_metadata_is_refused_without_being_shown(city_address):
    for metadata in "hunter2", ["hunter2"], {"a b": ""}, {"a": "hunter2\n"}, {"a-bin": "hunter2"}:
        with pytest.raises(InvalidArgumentError, match="metadata") as caught:
            Client(city_address, metadata=metadata)
        assert "hunter2" not in str(caught.value)
    with pytest.raises(InvalidArgumentError, match="unencrypted"):
        Client(f"ipv4:{city_address}", metadata={"authorization": "Bearer hunter2"})


def taggers(api):
    def tag(_, proceed, details, request):
        return proceed(details._replace(metadata=[("x-tag", "seen")]), request)

    async def tag_async(*arguments):
        return await tag(*arguments)

    for shape in "unary_unary", "unary_stream", "stream_stream":
        kind = getattr(api, shape.title().replace("_", "") + "ClientInterceptor")
        yield type("Tagger", (kind,), {f"intercept_{shape}": tag if api is grpc else tag_async})()


def test_interceptors_see_every_call(connect, city_address, received, request):
    api = grpc if request.node.callspec.params["connect"] == "blocking" else grpc.aio
    methods = call_in_each_way(connect(city_address, interceptors=taggers(api)))
    assert received == [(method, {"x-tag": "seen"}) for method in methods]


def test_the_other_clients_interceptors_are_refused(city_address):
    for kind, api in (Client, grpc.aio), (AsyncClient, grpc):
        with pytest.raises(ArgumentTypeError, match="interceptors"):
            kind(city_address, interceptors=taggers(api))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "dns:///127.0.0.1"])
def test_calls_to_loopback_go_through_no_proxy(connect, city_address, monkeypatch, host):
    with Relay(city_address) as proxy:
        for name in "no_grpc_proxy", "no_proxy", "grpc_proxy":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("https_proxy", f"http://{proxy.address}")
        assert connect(city_address.replace("127.0.0.1", host), token="secret").collections()
    assert proxy.connections == 0


def test_a_server_that_falls_silent_is_noticed_by_keepalive(city_address):
    options = {"grpc.keepalive_time_ms": 100, "grpc.keepalive_timeout_ms": 1000}
    with Relay(city_address) as relay, Client(relay.address, channel_options=options) as client:
        client.collections()
        relay.silent = True
        # Without an answer to its ping, gRPC would by default wait for a minute.
        with pytest.raises(UnavailableError):
            client.collections(timeout=45)


def test_a_write_that_a_stopping_server_never_began_is_sent_again(connect):
    attempts = []

    def delete(request, context):
        attempts.append(request)
        if len(attempts) == 1:
            context.abort(grpc.StatusCode.CANCELLED, "CANCELLED")
        return b"\x08\x07"

    methods = {"Delete": grpc.unary_unary_rpc_method_handler(delete)}
    handler = grpc.method_handlers_generic_handler("nearwise.v1.NearwiseService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        ids = ["x" * 1000] * 1000
        assert connect(f"127.0.0.1:{port}").delete("flats", ids, timeout=PATIENCE) == 7
    finally:
        server.stop(None)
    assert len(attempts) == 2
