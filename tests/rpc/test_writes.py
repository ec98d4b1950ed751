import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc import StatusCode

from nearwise.v1.data_pb2 import (
    CreateCollectionRequest,
    DeleteRequest,
    DropCollectionRequest,
    GetRequest,
    ListCollectionsRequest,
    Row,
    UpsertRequest,
)
from nearwise_server.store import open_store
from tests.serving import ask, eventually, refusal

HERE = {"lat": 0, "lon": 0}


def test_a_search_sees_the_write_before_it(live):
    written = live.put("flats", z=0)
    [message] = live.stub.Search(ask(k=1))
    assert (message.header.revision, message.hits[0].id) == (written, "z")
    assert live.remove("flats", "z", "never there") == written + 1
    assert live.hits(ask())[0].id == "a"
    assert live.metric("nearwise_revision") == written + 1


def test_get_gives_back_what_was_written(live):
    attributes = {"seats": {"number": 0}, "open": {"boolean": False}, "note": {"text": ""}}
    square = "POLYGON ((0 0, 0.01 0, 0.01 0.01, 0 0.01, 0 0))"
    rows = [
        Row(id="0870", name="Café", text="tea", other_names="咖啡", attributes=attributes, **HERE),
        Row(id="park", shape=square, lat=0.005, lon=0.005),
    ]
    live.stub.Upsert(UpsertRequest(collection="places", rows=rows))
    found = live.stub.Get(GetRequest(collection="places", ids=["park", "missing", "0870"]))
    assert list(found.rows) == rows[::-1]


def test_a_shape_needs_no_position(live):
    line = '{"type": "LineString", "coordinates": [[-0.01, 0.003], [0.01, 0.003]]}'
    live.stub.Upsert(
        UpsertRequest(collection="places", rows=[Row(id="l", text="tram", shape=line)])
    )
    assert live.hits(ask("tram"))[0].id == "c"


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        (Row(id="y"), "rows[1]"),
        (Row(id="y", x=1, y=2), "rows[1]"),
        (Row(id="y", lat=91, lon=0), "rows[1].lat"),
        (Row(id="y", lat=0, lon=math.nan), "rows[1].lon"),
        (Row(**HERE), "rows[1].id"),
        (Row(id="z", **HERE), "rows[1].id"),
        (Row(id="y", shape="POLYGON (("), "rows[1].shape"),
        (Row(id="y", shape="POINT (50 1)", **HERE), "rows[1].shape"),
        (Row(id="y", shape="GEOMETRYCOLLECTION (" * 100_000), "rows[1].shape"),
        (Row(id="y", shape="010700000001000000" * 100_000), "rows[1].shape"),
        (Row(id="y", attributes={"price": {"text": "low"}}, **HERE), "rows[1].attributes.price"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_bad_row_refuses_the_whole_batch(live, bad, field):
    good = Row(id="z", attributes={"price": {"number": 1}}, **HERE)
    refused = refusal(live.stub.Upsert, UpsertRequest(collection="flats", rows=[good, bad]))
    assert (refused.code, refused.field) == (StatusCode.INVALID_ARGUMENT, field)
    assert not live.stub.Get(GetRequest(collection="flats", ids=["z"])).rows


def test_collections_are_created_once_and_dropped_once(live):
    create = CreateCollectionRequest(name="plots", kind="KIND_OBJECTS", planar=True)
    live.stub.CreateCollection(create)
    live.stub.Upsert(UpsertRequest(collection="plots", rows=[Row(id="p", x=500, y=0)]))
    assert refusal(live.stub.CreateCollection, create).code == StatusCode.ALREADY_EXISTS
    plots = live.stub.ListCollections(ListCollectionsRequest()).collections[-1]
    assert (plots.name, plots.planar, plots.size) == ("plots", True, 1)
    drop = DropCollectionRequest(name="plots")
    live.stub.DropCollection(drop)
    assert refusal(live.stub.DropCollection, drop).code == StatusCode.NOT_FOUND
    assert refusal(live.stub.CreateCollection, CreateCollectionRequest(name="a")).field == "kind"


def test_a_server_of_plain_files_refuses_writes_and_get(plain):
    refused = refusal(plain.stub.Delete, DeleteRequest(collection="flats", ids=["flat1"]))
    assert (refused.code, refused.reason) == (StatusCode.FAILED_PRECONDITION, "READ_ONLY")
    assert refusal(plain.stub.Get, GetRequest(collection="places")).reason == "READ_ONLY"


def test_writes_that_wait_together_are_indexed_together_and_fail_alone(live, tmp_path):
    def put(row_id, lat=0, **attributes):
        row = Row(id=row_id, lat=lat, lon=0, attributes=attributes)
        return live.stub.Upsert.future(UpsertRequest(collection="flats", rows=[row]))

    first = put("priced", price={"number": 1}).result().revision
    kept = live.metric("nearwise_retained_revisions")
    received = live.metric("grpc_server_msg_received_total", grpc_method="Upsert")
    with open_store(str(tmp_path / "store"), create=False) as store, store.writing():
        good = [put(f"new{number}") for number in range(10)]
        bad = [put("off the globe", lat=91), put("mistyped", price={"text": "low"})]
        good += [put(f"new{number}") for number in range(10, 20)]
        eventually(
            lambda: (
                live.metric("grpc_server_msg_received_total", grpc_method="Upsert") == received + 22
            )
        )
    assert sorted(one.result().revision - first for one in good) == list(range(1, 21))
    assert [one.code() for one in bad] == [StatusCode.INVALID_ARGUMENT] * 2
    assert len(live.hits(ask(k=100))) == 5 + 1 + 20
    assert live.metric("nearwise_retained_revisions") - kept <= 3


@pytest.mark.parametrize("seed", range(3))
def test_many_callers_leave_what_their_writes_would_in_the_order_of_their_revisions(live, seed):
    steps = dict(zip("abcde", range(1, 6), strict=True))

    def write(number):
        rng = random.Random(1000 * seed + number)
        row_id, north = rng.choice("abcdefgh"), rng.choice([None, number + 10, number + 10])
        revision = live.put("flats", **{row_id: north}) if north else live.remove("flats", row_id)
        assert next(live.stub.Search(ask())).header.revision >= revision
        return revision, row_id, north

    with ThreadPoolExecutor(12) as callers:
        written = sorted(callers.map(write, range(120)))
    assert len({revision for revision, _, _ in written}) == 120
    steps |= {row_id: north for _, row_id, north in written}
    expected = sorted((north, row_id) for row_id, north in steps.items() if north)
    assert [(round(hit.lat * 1000), hit.id) for hit in live.hits(ask())] == expected
