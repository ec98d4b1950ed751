"""Numbers, points, many places and the count of results, through both clients."""

import math

import pytest
from pytest import approx

from nearwise import ArgumentTypeError, Away, Higher, InvalidArgumentError, Lower, Near, Query
from tests.serving import PATIENCE

OFFICE = Near(lat=60.17, lon=24.94, radius=3000)
CHEAP = Lower("price", good=40, scale=30)


def test_a_page_scores_as_documented_and_counts_all_its_results(client):
    wishes = [Near("supermarket", required=True, radius=200), OFFICE, CHEAP]
    options = {"objects": "flats", "where": [("price", "<", 100)], "bbox": (24.93, 60, 24.95, 61)}
    whole = list(client.search(wishes, k=None, **options))
    first = client.search(wishes, total=True, **options)
    assert list(first) == whole[:10]
    second = client.search(wishes, resume_token=first.resume_token, **options)
    assert list(second) == whole[10:20]
    third = client.search(wishes, total=True, resume_token=second.resume_token, **options)
    assert list(third) == whole[20:30]
    (result,) = client.search_many([Query(wishes, total=True, k=1, **options)])
    assert first.total == third.total == result.total == len(whole)
    with pytest.raises(RuntimeError, match="total=True"):
        _ = second.total
    for hit in whole:
        shop, office, price = hit.matches
        assert (price, office.feature_id, office.lat, office.lon) == (None, "", 60.17, 24.94)
        dearer = max(hit.attributes["price"] - 40, 0)
        assert math.log2(hit.score) == approx(
            -shop.distance / 200 - office.distance / 3000 - dearer / 30
        )


def test_options_of_a_search_reach_only_the_preferences_that_take_them(client):
    shared = {"objects": "flats", "radius": 80, "many": 2, "features": "places", "literal": True}
    given = client.search(["cafe", Away(lat=60.17, lon=24.94), CHEAP], **shared)
    own = [
        Near("cafe", radius=80, many=2, literal=True),
        Away(lat=60.17, lon=24.94, radius=80),
        CHEAP,
    ]
    assert list(given) == list(client.search(own, objects="flats"))


def test_many_gives_every_place_in_a_match_and_in_a_table(client):
    wishes = [Near("cafe", many=3, label="cafe"), Near("park", many=2)]
    (hit,) = client.search(wishes, objects="hotels", k=1)
    cafes = [hit.matches[0], *hit.matches[0].others]
    assert len({cafe.feature_id for cafe in cafes}) == 3
    assert sorted(cafes, key=lambda cafe: cafe.distance) == cafes
    assert cafes[0].score == approx(sum(2 ** (-cafe.distance / 500) for cafe in cafes) / 3)
    assert hit.score == approx(cafes[0].score * hit.matches[1].score)
    (row,) = client.search(wishes, objects="hotels", k=1).to_arrow().to_pylist()
    assert [row[f"cafe{rank}_distance"] for rank in ("", "_2", "_3")] == [
        each.distance for each in cafes
    ]
    assert row["match2_2_name"] == hit.matches[1].others[0].name


@pytest.mark.parametrize(
    ("wish", "error", "field"),
    [
        (Near("cafe", many=0), InvalidArgumentError, "many"),
        (Near("cafe", many=33), InvalidArgumentError, "many"),
        (Near("cafe", many=2.5), ArgumentTypeError, "many"),
        (Near(lat="60", lon=24), ArgumentTypeError, "lat"),
        (Lower("price", good=40, scale=-1), InvalidArgumentError, "scale"),
        (Lower("price", good="40", scale=1), ArgumentTypeError, "good"),
        (Higher("room_type", good=1, scale=1), InvalidArgumentError, "higher"),
    ],
)
def test_bad_input_names_its_field(client, wish, error, field):
    with pytest.raises(error) as refusal:
        list(client.search(wish, objects="flats"))
    assert refusal.value.field == f"preferences[0].{field}"


def test_a_watch_follows_prices_and_every_place_of_a_match(client):
    client.create_collection("rooms", "objects")
    client.create_collection("kiosks", "features")
    try:
        here = {"lat": 60.17, "lon": 24.94}
        client.upsert("rooms", [here | {"id": "a", "price": 50}, here | {"id": "b", "price": 60}])
        client.upsert("kiosks", [here | {"id": "k1", "text": "kiosk"}])
        wishes = [Near("kiosk", many=2, features="kiosks"), OFFICE, CHEAP]
        updates = iter(client.watch(wishes, objects="rooms", k=1, timeout=PATIENCE))
        assert next(updates).entered == ["a"]
        client.update("rooms", [{"id": "b", "price": 45}])
        assert next(updates).entered == ["b"]
        client.upsert("kiosks", [here | {"id": "k2", "text": "kiosk"}])
        assert next(updates).hits[0].matches[0].others[0].feature_id == "k2"
        updates.close()
        for option in "total", "brief":
            with pytest.raises(InvalidArgumentError, match=option):
                next(iter(client.watch(wishes, objects="rooms", **{option: True})))
    finally:
        client.drop_collection("rooms")
        client.drop_collection("kiosks")
