"""Each rule of docs/wishes.md, on one street."""

import pandas as pd
import pytest

from nearwise import Away, InvalidArgumentError, Near
from nearwise_server import Engine
from nearwise_server.kinds.wish_terms import How
from nearwise_server.model.query import Preference, Query
from nearwise_server.search.matching.lexicon import SlowReading
from nearwise_server.search.search import Search
from tests.engine.running import snapshot_of

# Name, text, other names. Each has a flat at its door, with its row's number as id.
PLACES = [
    ("Bean", "cafe wifi", None),
    ("Cosy Cafe", "cafe", None),
    ("City Library", "library wifi", None),
    ("Pizza Express Soho", "restaurant", "Pizza Express"),
    ("Tesco Express", "supermarket", None),
    ("Express Pizza", "restaurant", "Golden; Gate"),
    ("Subway", "fast food", None),
    ("Central", "subway station", None),
    ("Golden Lion", "pub cosy t12x", None),
    ("North", "train station", None),
    ("Hill", "driving school", None),
    ("Vale", "school", None),
    ("H&M", "clothes", None),
    ("M&S", "clothes", None),
    ("星巴克咖啡", "cafe", "星巴克"),
    ("Zorblat", "marvel", None),
    ("Zorblet", "marvel", None),
]


def street(places, **attributes):
    spots = {"id": [str(n) for n in range(len(places))], "y": 0.0}
    spots["x"] = [1e4 * n for n in range(len(places))]
    features = pd.DataFrame(places, columns=["name", "text", "other_names"])
    return Engine(
        objects=pd.DataFrame(spots), features=features.assign(**spots, **attributes), planar=True
    )


@pytest.fixture(scope="module")
def engine():
    return street(PLACES, number=range(len(PLACES)))


def read(engine, wish, **options):
    (terms,) = engine.search(wish, **options).readings
    return [(term.text, term.meaning, term.how, term.places) for term in terms]


def found(engine, wish, **options):
    """The relevance of each place that matches."""
    hits = engine.search(wish, k=None, neighborhood="range", **options)
    return {hit.matches[0].name: hit.matches[0].relevance for hit in hits}


READINGS = {
    '"Subway"': [("Subway", "subway", "name", 1)],
    "“golden lion” wifi": [("golden lion", "golden lion", "name", 1), ("wifi", "wifi", "kind", 2)],
    '"golden gate"': [("golden gate", "golden gate", "name", 0)],
    "Pizza Express": [("Pizza Express", "pizza express", "name", 1)],
    "near the Golden Lion": [("Golden Lion", "golden lion", "name", 1)],
    "cosy cafe": [("cosy", "cosy", "word", 2), ("cafe", "cafe", "kind", 3)],
    "coffee Wi-Fi": [("coffee", "cafe", "kind", 3), ("Wi-Fi", "wifi", "kind", 2)],
    "a good school": [("school", "school", "kind", 1)],
    "driving schools": [("driving schools", "driving_school", "kind", 1)],
    "cafe, coffee shop": [("cafe", "cafe", "kind", 3)],
    "library or a cafe": [("library or cafe", "library or cafe", "kind", 4)],
    "cafe or wifi": [("cafe or wifi", "cafe or wifi", "kind", 4)],
    "or cafe or": [("cafe", "cafe", "kind", 3)],
    "H&M": [("H&M", "h&m", "word", 1)],
    "星巴克咖啡": [("星巴克", "星巴克", "name", 1), ("咖啡", "cafe", "kind", 3)],
    "巴克": [("巴克", "巴克", "word", 1)],
    "resturant": [("resturant", "restaurant", "spelling", 2)],
    "drivng school": [("drivng school", "driving_school", "spelling", 1)],
    "pizza expres": [("pizza expres", "pizza express", "spelling", 1)],
    "marvle": [("marvle", "marvel", "spelling", 2)],
    "zorblit": [("zorblit", "zorblit", "unknown", 0)],
    "karvel": [("karvel", "karvel", "unknown", 0)],
    "t12y": [("t12y", "t12y", "unknown", 0)],
    "library2": [("library2", "library2", "unknown", 0)],
    "Zwergenschule": [("Zwergenschule", "school", "kind", 1)],
    "Zwergenfahrschule": [("Zwergenfahrschule", "driving_school", "kind", 1)],
    "airport": [("airport", "airport", "kind", 0)],
    "near a": [],
    "no pubs or cafes": [("no pubs or cafes", "no pub or cafe", "unknown", 0)],
    "cafe without wifi": [
        ("cafe", "cafe", "kind", 3),
        ("without wifi", "without wifi", "unknown", 0),
    ],
    "not far from a school": [("school", "school", "kind", 1)],
    "parka": [("parka", "parka", "unknown", 0)],
    "cafee": [("cafee", "cafe", "spelling", 3)],
}


@pytest.mark.parametrize(("wish", "terms"), READINGS.items())
def test_reading(engine, wish, terms):
    assert read(engine, wish) == terms


def test_a_name_is_its_words_side_by_side_and_in_order(engine):
    assert found(engine, "pizza express") == {"Pizza Express Soho": 1}
    assert found(engine, '"express pizza"') == {"Express Pizza": 1}
    assert found(engine, '"soho pizza"') == {}


@pytest.mark.parametrize(("count", "brand", "is_name"), [(19, "", 0), (20, "", 1), (1, "x", 1)])
def test_words_with_a_kind_are_a_name_only_for_a_chain(count, brand, is_name):
    engine = street([("Zorba Cafe", "cafe", None)] * count, brand=brand and "ZORBA cafe")
    hows = [how for _, _, how, _ in read(engine, "zorba cafe")]
    assert hows == (["name"] if is_name else ["word", "kind"])


def test_an_opinion_counts_only_where_texts_use_it():
    places = [("Cheap Monday", "clothes", None), ("Zorba", "restaurant", None)]
    assert found(street(places), "cheap restaurants") == {"Zorba": 1}
    assert found(street(places), "cheap monday") == {"Cheap Monday": 1}
    described = found(street([*places, ("Nikos", "cheap restaurant", None)]), "cheap restaurants")
    assert described["Nikos"] == 1 > described["Zorba"]


def test_alternatives_count_once(engine):
    assert set(found(engine, "cafe or wifi").values()) == {1}
    both = found(engine, "cafe or library wifi")
    assert [name for name in both if both[name] == 1] == ["Bean", "City Library"]


def test_what_is_missing(engine):
    cafes = found(engine, "cafe")
    assert found(engine, "cafe xqzzy") == found(engine, "cafe airport") == cafes != {}
    assert found(engine, "fire station") == found(engine, "cosy xqzzy") == {}
    assert found(engine, "cafe xqzzy", match="all") == {}
    stream = engine.search("cafe airport zorblit resturant")
    assert stream.unknown_keywords == ["airport", "zorblit"]
    assert list(stream.suggestions) == ["zorblit"]


def test_a_hard_rule_means_the_whole_wish(engine):
    for wish in ("coffee wifi", "coffee wifi xqzzy"):
        assert found(engine, wish, required=True) == {"Bean": 1}
    assert found(engine, "coffee airport", required=True) == {}
    kept = engine.search(Away("pizza express", required=True), k=None)
    assert {str(n) for n in range(len(PLACES))} - {hit.id for hit in kept} == {"3"}


@pytest.mark.parametrize(
    "plain", [{"literal": True}, {"relevance": "cosine"}, {"relevance": "count"}]
)
def test_plain_words_stay_available(engine, plain):
    assert read(engine, "school resturant", **plain) == [
        ("school", "school", "word", 2),
        ("resturant", "resturant", "unknown", 0),
    ]
    assert set(found(engine, "school resturant", **plain)) == {"Hill", "Vale"}
    assert "City Library" in found(engine, "cafe wifi", required=True, **plain)


@pytest.mark.parametrize("relevance", ["coverage", "cosine", "count"])
def test_a_where_needs_no_keywords(engine, relevance):
    wish = Near(where=[("number", "in", [2, 15])], relevance=relevance)
    assert found(engine, wish) == {"City Library": 1, "Zorblat": 1}
    assert read(engine, wish) == []
    with pytest.raises(InvalidArgumentError, match="at least one word"):
        engine.search(Near())


def test_a_wish_of_too_many_terms_is_refused(engine):
    pairs = " ".join(f"t{a} or t{b}" for a in range(9) for b in range(a))
    with pytest.raises(InvalidArgumentError, match="72 terms; at most 64"):
        engine.search(pairs)


def test_common_words_that_are_no_name_are_told_so_without_reading_the_names():
    names = [f"Alder {n} Birch" for n in range(2000)] + ["Birch Alder"]
    rows = [{"id": name, "name": name, "x": 0.0, "y": 0.0} for name in names]
    snapshot = snapshot_of(rows[:1], rows)
    (reading,) = Search(snapshot, Query([Preference("alder birch")]), hurried=True).readings
    assert [term.how for term in reading.terms] == [How.WORD, How.WORD]
    with pytest.raises(SlowReading):
        Search(snapshot, Query([Preference("birch alder")]), hurried=True)
