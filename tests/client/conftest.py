import asyncio
import inspect
from functools import partial

import pytest

from nearwise import AsyncClient, Client
from tests.client.support import city, store_server


class Blocking:
    """Makes an asynchronous client or stream block, so that one test serves both clients."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        found = getattr(self._target, name)
        return partial(self._call, found) if inspect.ismethod(found) else found

    def _call(self, method, *arguments, **options):
        result = method(*arguments, **options)
        if inspect.isawaitable(result):
            result = self._loop.run_until_complete(result)
        return Blocking(result, self._loop) if hasattr(result, "__anext__") else result

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return self._loop.run_until_complete(anext(self._target))
        except StopAsyncIteration:
            raise StopIteration from None


@pytest.fixture(scope="session")
def city_address(tmp_path_factory):
    with store_server(tmp_path_factory.mktemp("city"), city()) as server:
        yield server.address


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    loop, clients = asyncio.new_event_loop(), []

    def connect(address, **options):
        if request.param == "blocking":
            clients.append(Client(address, **options))
        else:
            clients.append(Blocking(AsyncClient(address, **options), loop))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()


@pytest.fixture
def client(connect, city_address):
    return connect(city_address)
