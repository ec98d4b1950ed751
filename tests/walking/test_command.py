"""Walks, minutes and routes on the command line."""

import csv
import io
import json

import pytest
import shapely
from pytest import approx

from tests.walking.riverside import ON_FOOT, ROUTE_ACROSS, STEP, in_steps, write_streets

QUERY = "query --objects flats.csv --features places.csv --streets streets.osm"


@pytest.fixture
def query(nearwise):
    def query(flags):
        status, out, errors = nearwise(f"{QUERY} {flags}")
        assert status == 0, errors
        return out

    return query


def across(out):
    return next(hit for hit in map(json.loads, out.splitlines()) if hit["id"] == "across")


@pytest.mark.parametrize(
    "flags",
    [
        "--near supermarket --with walk --near supermarket",
        "--walk --near supermarket --near supermarket --with walk=false",
    ],
)
def test_one_wish_may_differ(query, flags):
    matches = across(query(f"{flags} --format jsonl"))["matches"]
    assert [match["distance"] for match in matches] == approx([ON_FOOT["across"], 1.2 * STEP])


def test_minutes_are_80_metres_and_only_a_table_shows_them(query, nearwise):
    in_minutes = "--radius 10min --offset 1.5min --circle lat=0,lon=0,radius=2min"
    in_metres = "--radius 800 --offset 120 --circle lat=0,lon=0,radius=160"
    one, other = (query(f"supermarket --walk {it} --format csv") for it in (in_minutes, in_metres))
    assert one == other and len(one.splitlines()) == 3

    table = query("--walk --near supermarket --with radius=10min --away nightclub")
    assert "(29.5 min)" in table and "(133 m)" in table
    assert "(2357 m)" in query("supermarket --walk")
    assert "  2357 m" in query("supermarket --walk --brief")
    assert "add --walk" in nearwise(f"{QUERY} supermarket --radius 5min")[2]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("", "these distances are in a straight line; add --walk"),
        ("--routes", "routes need a Near that walks; add walk"),
        ("--walk --brief --map a.html", "does not go with --brief"),
        ("--walk --routes -k all", "k is 'all'; it must be at most 1,000 with routes"),
    ],
)
def test_a_query_that_is_half_a_walk_is_told_the_rest(nearwise, flags, advice):
    assert advice in nearwise(f"{QUERY} supermarket {flags}")[2]
    assert "straight line" not in nearwise(f"{QUERY} supermarket --walk")[2]


def test_each_format_has_routes_in_its_own_form(query):
    flags = "supermarket --away nightclub --walk --ids across --routes --format"
    shop, club = across(query(f"{flags} jsonl"))["matches"]
    assert (in_steps(shop["route"]), club["route"]) == (ROUTE_ACROSS, [])

    [row] = csv.DictReader(io.StringIO(query(f"{flags} csv")))
    assert in_steps(shapely.from_wkt(row["match1_route"]).coords) == ROUTE_ACROSS
    assert row["match2_route"] == ""

    point, line = json.loads(query(f"{flags} geojson"))["features"]
    assert in_steps(shapely.geometry.shape(line["geometry"]).coords) == ROUTE_ACROSS
    assert line["properties"]["id"] == point["properties"]["id"] == "across"
    assert line["properties"]["distance"] == point["properties"]["match1_distance"]

    for format in "jsonl", "csv", "geojson":
        assert "route" not in query(f"supermarket --walk --format {format}")


def test_a_servers_streets_are_named_where_there_are_several(server, client, nearwise, folder):
    write_streets(folder / "later.osm", with_footbridge=True)
    revision = client.collections()[0].revision + 1
    assert nearwise("import streets plans later.osm --store store")[0] == 0
    flags = f"supermarket --walk --server {server.address} --min-revision {revision}"

    status, _, errors = nearwise(f"query {flags}")
    assert status == 1 and "plans, town" in errors
    _, table, errors = nearwise(f"query {flags} --streets town --stats")
    assert "(2357 m)" in table and "junctions_settled=" in errors
    assert "(1.7 min)" in nearwise(f"watch {flags} --streets plans --radius 5min --updates 1")[1]
