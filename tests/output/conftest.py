import pytest

from nearwise import Hit
from nearwise.v1 import ranking_pb2


@pytest.fixture
def make_hit():
    """A hit for two preferences, the second unexplained."""

    def make_hit(name="Inn", rank=1, lon=24.9, **attributes):
        match = {"feature_id": "f", "name": name, "distance": 42.4, "score": 0.9}
        message = ranking_pb2.Hit(
            rank=rank,
            id=f"0{rank}",
            name=name,
            score=0.75,
            lat=-60.1,
            lon=lon,
            attributes={key: {"text": value} for key, value in attributes.items()},
            matches=[match | {"lat": -60.101, "lon": lon + 0.001}, {}],
        )
        return Hit(message)

    return make_hit
