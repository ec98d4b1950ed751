import pytest

from benchmarks.postgres import running_postgres
from nearwise_server.store import open_store
from tests.store.programs import program
from tests.store.samples import Follower, cafes, flats


@pytest.fixture(scope="session")
def postgres():
    with running_postgres(program) as server:
        yield server


@pytest.fixture
def postgres_url(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr("nearwise_server.store.postgres.cache_folder", lambda: tmp_path)
    return postgres.new_schema()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """Where a new store can be made, on each back end in turn."""
    if request.param == "sqlite":
        return str(tmp_path / "store")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def store(location):
    with open_store(location, create=True) as store:
        yield store


@pytest.fixture
def filled(store, location):
    store.import_rows("flats", flats("ab", price=1), replace=False)
    store.import_rows("cafes", cafes("xy"), replace=False)
    return location


@pytest.fixture
def follow():
    """Starts LiveData on a location, and closes it after the test."""
    followers = []

    def start(location, **options):
        followers.append(Follower(location, **options))
        return followers[-1]

    yield start
    for follower in followers:
        follower.live.close()
