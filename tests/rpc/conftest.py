import pytest

from nearwise.v1 import data_pb2
from tests.serving import serving, town


@pytest.fixture(scope="session")
def collections():
    return town()


@pytest.fixture(scope="module")
def plain(collections):
    with serving(collections) as served:
        yield served


@pytest.fixture
def store_settings():
    return {}


@pytest.fixture
def live(tmp_path, store_settings):
    """A store with one cafe, and flats a to e, each 111 m further north of it than the last."""
    with serving(store=str(tmp_path / "store"), **store_settings) as served:
        stub = served.stub
        for name, kind in (("flats", "KIND_OBJECTS"), ("places", "KIND_FEATURES")):
            stub.CreateCollection(data_pb2.CreateCollectionRequest(name=name, kind=kind))

        def put(collection, text="", **steps_north):
            rows = [
                {"id": row_id, "lat": steps / 1000, "lon": 0, "text": text}
                for row_id, steps in steps_north.items()
            ]
            return stub.Upsert(data_pb2.UpsertRequest(collection=collection, rows=rows)).revision

        def remove(collection, *ids):
            return stub.Delete(data_pb2.DeleteRequest(collection=collection, ids=ids)).revision

        served.put, served.remove = put, remove
        put("places", "coffee", cafe=0)
        put("flats", a=1, b=2, c=3, d=4, e=5)
        yield served
