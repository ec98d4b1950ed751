import pytest

from nearwise_server import Engine, demo


@pytest.fixture(scope="session")
def helsinki():
    return Engine(demo.OBJECTS, demo.FEATURES)
