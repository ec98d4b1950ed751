"""Which kinds a feature has, as the index holds them."""

import random

import pyarrow as pa
import pytest

from nearwise_server.index.snapshot import Snapshot
from nearwise_server.kernel.strings import to_arrow
from nearwise_server.kinds.vocabulary import KIND_MARK, table_with
from nearwise_server.model.changes import Delete, Upsert
from nearwise_server.model.rows import ARROW_TYPES, AttributeType, Kind, Rows

_TYPES = {str: AttributeType.TEXT, bool: AttributeType.BOOLEAN, float: AttributeType.NUMBER}


def to_rows(places, first_id=0):
    core = {
        "id": [str(first_id + at) for at in range(len(places))],
        "x": [at / 100 for at in range(len(places))],
        "y": [0.0] * len(places),
    } | {name: [place.get(name) for place in places] for name in ("name", "text")}
    types = {key: type(value) for place in places for key, value in place.items()}
    attributes = {
        key: pa.array([place.get(key) for place in places], ARROW_TYPES[_TYPES[held]])
        for key, held in types.items()
        if key not in core
    }
    return Rows.from_columns(Kind.FEATURES, False, core, attributes)


def indexed(places, additions=""):
    return Snapshot.build({"f": to_rows(places)}, kinds=table_with(additions))


def kinds_by_id(snapshot):
    found = {}
    for part in snapshot.collections["f"].parts:
        index = part.segment.inverted_file
        words, own = to_arrow(index.vocabulary).to_pylist(), index.feature_words
        for row, id in enumerate(part.segment.array("id").to_pylist()):
            tokens = (words[word] for word in own.words[own.starts[row] : own.starts[row + 1]])
            found[id] = {token[1:] for token in tokens if token.startswith(KIND_MARK)} - {""}
    return found


CASES = [
    # Tags, and the text that goes with them.
    ({"amenity": "restaurant", "cuisine": "thai; sushi"}, "sushi thai place_to_eat", "cafe"),
    ({"amenity": "driving_school", "text": "driving_school"}, "driving_school", "school"),
    ({"amenity": "odd_school", "text": "odd_school"}, "", "school"),
    ({"amenity": "bicycle_parking", "text": "bicycle_parking"}, "bicycle_parking", "parking"),
    ({"amenity": "bank", "text": "bank cafe"}, "bank", "cafe"),
    ({"amenity": "cafe", "text": "cosy, with Wi-Fi"}, "cafe wifi", ""),
    ({"cuisine": "sushi", "text": "bar"}, "bar sushi", ""),
    ({"shop": "unheard_of"}, "shop", ""),
    ({"shop": "no", "text": "cafe"}, "cafe", "shop"),
    ({"amenity": "parking", "fee": "no"}, "free_parking", ""),
    ({"amenity": "parking", "fee": "yes"}, "parking", "free_parking"),
    ({"shop": "bicycle"}, "bicycle_repair", ""),
    ({"shop": "bicycle", "service:bicycle:repair": "no"}, "shop", "bicycle_repair"),
    # Categories and plain texts.
    ({"category": "Driving Schools"}, "driving_school", "school"),
    ({"category": "afghan_restaurant"}, "restaurant", ""),
    ({"text": "fire_station"}, "fire_station", "train_station"),
    ({"category": "Restaurant Supply Store"}, "", "restaurant"),
    ({"category": "Restaurants, Suppliers"}, "restaurant", ""),
    ({"category": "business_park"}, "office", "park"),
    ({"name": "Acme Hotel Supplies"}, "", "hotel"),
    ({"text": "car park"}, "parking", "park"),
    ({"text": "car; park"}, "park", "parking"),
    ({"text": "busstop"}, "bus_stop public_transport", ""),
    ({"text": "shop pet"}, "pet_shop", ""),
    ({"text": "shop hairdresser"}, "hairdresser shop", ""),
    ({"text": "barber"}, "", "bar"),
    ({"text": "bank", "payment_type": "cash machine"}, "bank", "atm"),
    # Names.
    ({"amenity": "fast_food", "name": "Church's Chicken"}, "fast_food", "church"),
    ({"amenity": "restaurant", "name": "Pizza Roma"}, "pizza", ""),
    ({"amenity": "restaurant", "name": "Sushi Bar Ken"}, "sushi", "bar"),
    ({"shop": "clothes", "name": "Pizza Socks"}, "shop", "pizza"),
    ({"name": "Joe's Bakery"}, "bakery", ""),
    ({"name": "Quick Driving School"}, "driving_school", "school"),
    ({"category": "Retailers - other", "name": "Hill Pharmacy"}, "pharmacy", ""),
    ({"category": "zxqv", "name": "Hill Pharmacy"}, "", "pharmacy"),
    ({"text": "zxqv", "name": "Hill Pharmacy"}, "", "pharmacy"),
    ({"name": "Church Street Bakery"}, "bakery", "church"),
    ({"name": "Bad Ems"}, "", "ambulance_station"),
    ({"name": "Stadtmuseum"}, "museum", ""),
    ({}, "", "shop"),
]


@pytest.mark.parametrize(("place", "has", "lacks"), CASES, ids=str)
def test_a_places_kinds(place, has, lacks):
    kinds = kinds_by_id(indexed([place]))["0"]
    assert set(f"{has} {lacks}".split()) <= table_with("").definitions.keys()
    assert set(has.split()) <= kinds
    assert not set(lacks.split()) & kinds


def test_a_compound_is_of_the_longest_kind_that_ends_it():
    additions = '[school]\nphrases = ["Schule"]\n[driving_school]\nphrases = ["Fahrschule"]'
    names = ["Goetheschule", "Cityfahrschule", "Schulenburg"]
    kinds = kinds_by_id(indexed([{"name": name} for name in names], additions))
    assert ["school" in kinds[id] for id in "012"] == [True, False, False]
    assert "driving_school" in kinds["1"]


def test_a_rows_kinds_depend_on_that_row_alone():
    rng = random.Random(1)
    places = [place for place, _, _ in CASES]
    alone = [kinds_by_id(indexed([place]))["0"] for place in places]
    picks = [*range(len(places)), *rng.choices(range(6), k=400)]
    snapshot = indexed([places[pick] for pick in picks])
    assert snapshot.collections["f"].parts[0].segment.rare_attributes
    for pick in rng.sample(range(len(places)), 10):
        snapshot = snapshot.apply(Upsert("f", to_rows([places[pick]], len(picks))), 1)
        picks.append(pick)
    expected = {str(id): alone[pick] for id, pick in enumerate(picks)}
    assert kinds_by_id(snapshot) == kinds_by_id(snapshot.merged()) == expected


@pytest.mark.parametrize(
    ("key", "same", "other"),
    [("wheelchair", ["yes", "true", True], False), ("capacity:disabled", ["2", 2.0], 0.0)],
)
def test_an_attributes_type_changes_no_kind(key, same, other):
    def kinds(value):
        return kinds_by_id(indexed([{"amenity": "parking", key: value}]))["0"]

    assert all(kinds(value) == kinds(same[0]) > kinds(other) for value in same)


def test_kinds_are_counted_and_are_no_words():
    places = [{"shop": "bakery", "text": "zq zq"}, {"shop": "shoes"}, {"amenity": "bench"}]
    collection = indexed(places).apply(Delete("f", ["2"]), 1).collections["f"]
    counts = dict(collection.kind_counts)
    assert (counts["shop"], counts["bakery"], "bench" in counts) == (2, 1, False)
    assert collection.common_words(10) == [("zq", 1)]
    plain = indexed([{"text": place.get("text", "")} for place in places]).collections["f"]
    with_kinds, without = (one.parts[0].segment.inverted_file for one in (collection, plain))
    assert with_kinds.norms.tolist() == without.norms.tolist()
