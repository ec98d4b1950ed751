import shlex

import pytest

from nearwise import Client
from nearwise_server.cli.main import main
from nearwise_server.serving.server import local_server
from nearwise_server.settings import Settings
from tests.walking import riverside


@pytest.fixture
def folder(tmp_path, monkeypatch):
    riverside.write_all(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def nearwise(folder, capsys):
    """The exit status, and what it wrote to standard output and to standard error."""
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.fixture
def server(folder, nearwise):
    for what in "objects flats flats.csv", "features places places.csv", "streets town streets.osm":
        status, _, errors = nearwise(f"import {what} --store store")
        assert status == 0, errors
    with local_server(settings=Settings(store=str(folder / "store"))) as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.address, timeout=120) as connected:
        yield connected
