"""Frames in and tables out, through both clients."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely

from nearwise import Hit, InvalidArgumentError, Near, NearwiseError
from nearwise.results import runs_of
from nearwise.v1.ranking_pb2 import SearchResponse
from tests.client.support import FLATS, Relay, store_server

WISHES = [Near("cafe", label="cafe"), "park"]


@pytest.mark.parametrize("k", [3, None])
def test_a_table_has_the_hits_and_makes_no_object_for_them(client, monkeypatch, k):
    hits = list(client.search(WISHES, objects="flats", k=k))
    monkeypatch.delattr(Hit, "__init__")
    frame = client.search(WISHES, objects="flats", k=k).to_pandas()
    assert list(frame["id"]) == [hit.id for hit in hits]
    assert list(frame["cafe_distance"]) == [hit.matches[0].distance for hit in hits]
    assert list(frame["match2_name"]) == [hit.matches[1].name for hit in hits]
    assert list(frame["lift"]) == [hit.attributes["lift"] for hit in hits]


def test_an_empty_table_has_the_same_columns(client):
    empty, full = (
        client.search(WISHES, objects="flats", ids=ids).to_arrow() for ids in ([], ["1"])
    )
    assert (len(empty), len(full), empty.schema) == (0, 1, full.schema)


def test_a_table_is_whole_after_a_break(connect, client, city_address):
    with Relay(city_address, budget=500_000) as relay:
        table = connect(relay.address).search(WISHES, objects="flats", k=None).to_arrow()
    assert relay.connections > 1 and len(table) == FLATS
    assert table == client.search(WISHES, objects="flats", k=None).to_arrow()


def test_the_results_of_many_searches_and_of_a_watch_are_tables_too(client):
    expected = client.search(WISHES, objects="flats").to_arrow()
    assert next(client.search_many([WISHES], objects="flats")).to_arrow() == expected
    assert next(client.watch(WISHES, objects="flats")).to_arrow() == expected


def test_hits_that_are_not_in_columns_are_not_taken_for_none():
    with pytest.raises(NearwiseError, match="upgrade the server"):
        runs_of(SearchResponse(hits=[{"id": "a"}]))


@pytest.fixture
def writer(connect, tmp_path):
    with store_server(tmp_path, {}) as server:
        client = connect(server.address)
        client.create_collection("flats", "objects")
        client.create_collection("places", "features")
        yield client


def test_frames_are_upserted_as_an_engine_reads_them(writer):
    flats = pd.DataFrame({"id": [7.0, 8.0], "Latitude": 52.5, "Longitude": [13.4, 13.5]})
    flats = flats.assign(price=[50, np.nan], blank=np.nan, lift=[True, None], code=[2**60 + 1, 1])
    points = gpd.points_from_xy(flats.Longitude, flats.Latitude, crs=4326)
    located = gpd.GeoDataFrame(flats.drop(columns=["Latitude", "Longitude"]), geometry=points)
    for frame in (
        flats,
        flats.astype({"id": int}).set_index("id"),
        pa.Table.from_pandas(flats),
        located.to_crs(25833),
        located.to_crs(3857).to_arrow(),
    ):
        writer.delete("flats", ["7", "8"])
        writer.upsert("flats", frame)
        first, second = writer.get("flats", ["7", "8"])
        place = {"lat": pytest.approx(52.5), "lon": pytest.approx(13.4)}
        assert first == {"id": "7", **place, "price": 50, "lift": True, "code": str(2**60 + 1)}
        assert second.keys() == {"id", "lat", "lon", "code"}
    writer.upsert("flats", flats[:0])
    writer.upsert("flats", [{"id": "9", "lat": 0, "lon": 0, "blank": "any type will do"}])
    park = shapely.box(13.3, 52.4, 13.45, 52.6)
    writer.upsert("places", gpd.GeoDataFrame({"id": [1], "category": "park"}, geometry=[park]))
    assert [(hit.id, hit.score == 1) for hit in writer.search("park", k=2)] == [
        ("7", True),
        ("8", False),
    ]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"lat": [1, 2], "lon": 1}, "no column of ids"),
        ({"id": [1, 2], "lat": [1, None], "lon": 1}, "row 2: no position"),
        ({"id": [1, 1], "lat": 1, "lon": 1}, "row 2: id is '1'; it must be unique"),
        ({"id": [1, 2], "up": 1}, "no position among its columns"),
        ({"id": [None, None]}, "ids and positions"),
    ],
)
def test_a_frame_with_a_bad_row_is_refused_whole(writer, columns, message):
    with pytest.raises(InvalidArgumentError, match=message) as caught:
        writer.upsert("flats", pd.DataFrame(columns))
    assert "--" not in str(caught.value)
    assert writer.collections()[0].size == 0
