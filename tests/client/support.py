"""Real servers with a little data, and a network that can be cut."""

import random
import re
import socket
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa

from nearwise_server import demo
from nearwise_server.ingest import read_rows
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.serving.server import local_server
from nearwise_server.settings import Settings
from nearwise_server.store import open_store

ROOT = Path(__file__).parents[2]
FLATS = 6000


def flats(count=FLATS, seed=1):
    """Several share each position, so that the ranking has ties."""
    rng = random.Random(seed)
    spots = [(rng.uniform(24.93, 24.96), rng.uniform(60.16, 60.18)) for _ in range(count // 4)]
    x, y = zip(*rng.choices(spots, k=count), strict=True)
    attributes = {
        "price": pa.array([float(rng.randrange(20, 200)) for _ in x]),
        "room_type": pa.array(rng.choices(["Entire home/apt", "Room"], k=count), pa.large_string()),
        "postcode": pa.array(rng.choices(["0870", "870", "a, b"], k=count), pa.large_string()),
        "lift": pa.array(rng.choices([True, False], k=count)),
    }
    core = {"id": [str(number) for number in range(count)], "x": x, "y": y}
    return Rows.from_columns(Kind.OBJECTS, False, core, attributes)


def places():
    rows, _ = read_rows(demo.FEATURES, Kind.FEATURES)
    rating = pa.array([index % 11 / 10 for index in range(len(rows))])
    return Rows(rows.kind, False, rows.table.append_column("attributes.rating", rating))


def city():
    hotels, _ = read_rows(demo.OBJECTS, Kind.OBJECTS)
    return {"flats": flats(), "hotels": hotels, "sites": flats(200, 2), "places": places()}


def file_server(collections, **settings):
    return local_server(lambda: collections, settings=Settings(**settings))


@contextmanager
def store_server(folder, collections, **settings):
    with open_store(str(folder), create=True) as store:
        for name, rows in collections.items():
            store.import_rows(name, rows, replace=False)
    with local_server(settings=Settings(store=str(folder), **settings)) as server:
        yield server


@contextmanager
def refusing_address():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


class Relay:
    """Forwards each connection to the next of `targets`, the last of which stays.

    A connection is cut once it has carried `budget` bytes of answers. While `silent`, what
    is sent is lost.
    """

    def __init__(self, *targets, budget=float("inf")):
        self.targets = list(targets)
        self.connections = 0
        self.silent = False
        self._budget = budget
        self._open = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _shut(self._listener)
        self.cut()

    def cut(self):
        _shut(*self._open)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                target = self.targets.pop(0) if len(self.targets) > 1 else self.targets[0]
                host, port = target.split(":")
                try:
                    far = socket.create_connection((host, int(port)))
                except ConnectionError:
                    near.close()
                    continue
                self.connections += 1
                self._open += [near, far]
                for route in (near, far, float("inf")), (far, near, self._budget):
                    threading.Thread(target=self._pump, args=route, daemon=True).start()

    def _pump(self, source, sink, budget):
        with suppress(OSError):
            while budget > 0 and (data := source.recv(4096)):
                if not self.silent:
                    sink.sendall(data)
                budget -= len(data)
        _shut(source, sink)


def _shut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
