import math

import pytest

from nearwise_server.model.changes import Delete, Replace
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.model.query import (
    Algorithm,
    Circle,
    Combine,
    Condition,
    Neighborhood,
    Operator,
    Preference,
    Query,
    Relevance,
)
from nearwise_server.model.rows import Box, Kind, Rows
from nearwise_server.search import search as search_module
from nearwise_server.search.search import Search
from tests.engine.running import run, snapshot_of


@pytest.fixture(scope="module")
def snapshot():
    rows = [
        {
            "id": id_,
            "x": 0.0,
            "y": 0.0,
            "text": "cafe",
            "attributes": {"price": price, "open": True},
        }
        for id_, price in (("cheap", 0.5), ("dear", 7.0))
    ]
    return snapshot_of(rows, rows, attribute_types={"price": float, "open": bool})


def asking(keywords="cafe", query=None, **options):
    return Query([Preference(keywords, **options)], **(query or {}))


def where(attribute, operator, *values):
    return asking(query={"where": [Condition(attribute, Operator(operator), values)]})


@pytest.mark.parametrize(
    ("query", "field", "says"),
    [
        (Query([]), "preferences", "empty"),
        (Query([Preference("cafe")] * 17), "preferences", "at most 16"),
        (asking(" ?! "), "preferences[0].keywords", "at least one word"),
        (asking("a" * 5000), "preferences[0].keywords", "at most 4,096"),
        (asking(" ".join(map(str, range(65)))), "preferences[0].keywords", "at most 64"),
        (asking(radius=0), "preferences[0].radius", "is 0"),
        (asking(radius=math.nan), "preferences[0].radius", "is nan"),
        (asking(weight=-1), "preferences[0].weight", "above 0"),
        (asking(weight=2, query={"combine": Combine.MIN}), "preferences[0].weight", "min"),
        (asking(offset=-1), "preferences[0].offset", "from 0"),
        (asking(away=True, relevance=Relevance.COUNT), "preferences[0].relevance", "Away"),
        (
            asking(away=True, neighborhood=Neighborhood.NEAREST),
            "preferences[0].neighborhood",
            "Away",
        ),
        (asking(quality="price"), "preferences[0].quality", "holds 7"),
        (asking(quality="price", quality_scale=5), "preferences[0].quality", "0 to 5, but"),
        (asking(quality_scale=0), "preferences[0].quality_scale", "above 0"),
        (asking(query={"brief": True}), "brief", "set with columns"),
        (asking(many=0), "preferences[0].many", "from 1 to 32"),
        (asking(many=33), "preferences[0].many", "from 1 to 32"),
        (asking(many=2, neighborhood=Neighborhood.NEAREST), "preferences[0].many", "nearest"),
        (asking(many=2, query={"algorithm": Algorithm.PUBLISHED}), "algorithm", "many"),
        (asking(lat=1, lon=2), "preferences[0].keywords", "left out with a point"),
        (asking("", lat=1, lon=2, many=2), "preferences[0].many", "left out with a point"),
        (asking("", lat=1), "preferences[0].lon", "set"),
        (asking("", lat=91, lon=0), "preferences[0].lat", "-90 to 90"),
        (asking("", lat=0, lon=math.nan), "preferences[0].lon", "is nan"),
        (asking("", x=1, y=2), "preferences[0].x", "lat and lon"),
        (asking("", lower="price", good=1, scale=0), "preferences[0].scale", "above 0"),
        (asking("", lower="price", good=1), "preferences[0].scale", "halves"),
        (asking("", lower="price", scale=1), "preferences[0].good", "scores 1"),
        (asking("", lower="price", good=math.inf, scale=1), "preferences[0].good", "finite"),
        (asking("", good=1, scale=1), "preferences[0].lower", "an attribute"),
        (asking("", lower="price", higher="price"), "preferences[0].lower", "empty with higher"),
        (asking("", higher="open", good=1, scale=1), "preferences[0].higher", "numbers"),
        (asking("", higher="size", good=1, scale=1), "preferences[0].higher", "(open, price)"),
        (asking("", lower="price", away=True), "preferences[0].away", "left out with lower"),
        (
            Query([Preference("cafe", many=2, label="a"), Preference("cafe", label="a_2")]),
            "preferences[1].label",
            "unlike",
        ),
        (asking(quality="open"), "preferences[0].quality", "numbers"),
        (asking(features="objects"), "preferences[0].features", "(features)"),
        (asking(query={"k": 0}), "k", "at least 1"),
        (asking(query={"min_score": math.inf}), "min_score", "finite"),
        (asking(query={"objects": "flats"}), "objects", "(objects)"),
        (asking(query={"attributes": ["size"]}), "attributes", "(open, price)"),
        (asking(query={"bbox": Box(0, 0, math.inf, 1)}), "bbox.east", "is inf"),
        (asking(query={"bbox": Box(0, 0, 1, 91)}), "bbox.north", "-90 to 90"),
        (asking(query={"bbox": Box(0, 2, 1, 1)}), "bbox.south", "at most north"),
        (asking(query={"circle": Circle(0, 91, 5)}), "circle.lat", "-90 to 90"),
        (asking(away=True, query={"algorithm": Algorithm.PUBLISHED}), "algorithm", "one Near"),
        (where("size", "<", 1.0), "where[0].attribute", "(open, price)"),
        (where("price", "<", "60"), "where[0].values", "a finite number"),
        (where("price", "=", True), "where[0].values", "a finite number"),
        (where("price", "<"), "where[0].values", "one value"),
        (where("open", "<", True), "where[0].operator", "=, !="),
    ],
)
def test_the_error_names_the_field_and_what_is_allowed(snapshot, query, field, says):
    with pytest.raises(UserError) as refusal:
        Search(snapshot, query)
    assert refusal.value.field == field
    assert field in str(refusal.value)
    assert says in str(refusal.value)


def test_a_deleted_row_does_not_spoil_a_quality(snapshot):
    cleaned = snapshot.apply(Delete("features", ["dear"]), 1)
    assert run(cleaned, asking(quality="price")).hits[0].score == 0.5


def test_planar_and_geographic_do_not_mix(snapshot):
    mixed = snapshot.apply(Replace("features", Rows.empty(Kind.FEATURES, planar=True)), 1)
    with pytest.raises(UserError, match="must be geographic"):
        Search(mixed, asking())


def test_ifa_is_refused_past_its_limit(snapshot, monkeypatch):
    monkeypatch.setattr(search_module, "MOST_PAIRS", 3)
    with pytest.raises(UserError, match="this query has 4") as refusal:
        Search(snapshot, asking(query={"algorithm": Algorithm.IFA}))
    assert refusal.value.reason == Reason.LIMIT_EXCEEDED
