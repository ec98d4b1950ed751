import re
import shlex
from pathlib import Path

import pytest

from nearwise import AnyOf, Away, Circle, Client, Higher, Lower, Near, SearchOptions
from nearwise_server import demo
from tests.client.support import FLATS, code_blocks, refusing_address

FILES = "--objects hotels.csv --features places.csv"
DISTRICT = "POLYGON ((24 60, 24.94 60, 24.94 61, 24 61, 24 60))"


@pytest.fixture
def query(nearwise):
    return lambda line: nearwise("query", "--format", "jsonl", *shlex.split(line))


@pytest.mark.parametrize(
    ("flags", "preferences", "options"),
    [
        ("coffee wifi --radius 300 -k 3", "coffee wifi", {"radius": 300, "k": 3}),
        ("--relevance cosine park --algorithm ifa", "park", {"relevance": "cosine"}),
        (
            "--near tram --with radius=90 weight=2 required --away bar --with required=no"
            " --near cafe --with quality=rating 'where=rating<0.5' --radius 200 --combine sum",
            [
                Near("tram", radius=90, weight=2, required=True),
                Away("bar"),
                Near("cafe", quality="rating", where=[("rating", "<", 0.5)]),
            ],
            {"radius": 200, "combine": "sum"},
        ),
        (
            "bar --where postcode=0870 --where 'price <= 60' --where lift=true --where lift=t",
            "bar",
            {"where": [("postcode", "=", "0870"), ("price", "<=", 60), ("lift", "=", True)]},
        ),
        (
            """bar --where 'postcode NOT IN (870, "a, b")' --where "room_type!='Room'" """,
            "bar",
            {"where": [("postcode", "=", "0870"), ("room_type", "!=", "Room")]},
        ),
        (
            "bar --where 'PRICE<30' --or 'room_type has Room' --or 'lift is missing'"
            " --where 'id not in 1,2' --where 'name is missing' --where 'price IS PRESENT'",
            "bar",
            {
                "where": [
                    AnyOf(("price", "<", 30), ("room_type", "=", "Room")),
                    ("id", "not in", ["1", "2"]),
                ]
            },
        ),
        (
            "bar --with 'where=rating<0.2' 'or=rating>0.8' --where 'postcode>=100'",
            Near("bar", where=[AnyOf(("rating", "<", 0.2), ("rating", ">", 0.8))]),
            {"where": [("postcode", "in", ["0870", "870"])]},
        ),
        ("""bar --where "postcode>'870'" """, "bar", {"where": [("postcode", "=", "a, b")]}),
        ("bar --where 'postcode<=0870'", "bar", {"where": [("postcode", "=", "0870")]}),
        (f"bar --within '{DISTRICT}'", "bar", {"bbox": (24, 60, 24.94, 61)}),
        ("bar --bbox -10,60,24.94,61", "bar", {"bbox": (-10, 60, 24.94, 61)}),
        (
            "bar --circle lon=24.95,lat=60.17,radius=99",
            "bar",
            {"circle": Circle(lat=60.17, lon=24.95, radius=99)},
        ),
        ("bar --ids 5,7 --ids 9 --attributes ''", "bar", {"ids": list("579"), "attributes": []}),
        (
            "--lower price --with good=30 scale=20 weight=2 --near lat=60.17,lon=24.94 --radius 900"
            " --away lon=24.95,lat=60.17 --with radius=50 --near cafe --many 3",
            [
                Lower("price", good=30, scale=20, weight=2),
                Near(lat=60.17, lon=24.94, radius=900),
                Away(lat=60.17, lon=24.95, radius=50),
                Near("cafe", radius=900, many=3),
            ],
            {},
        ),
        ("--higher price --with good=500 scale=9", Higher("price", good=500, scale=9), {}),
        (
            "bar --quality rating --quality-scale 5",
            Near("bar", quality="rating", quality_scale=5),
            {},
        ),
        ("bar -k all --min-score 0.98", "bar", {"k": None, "min_score": 0.98}),
    ],
)
def test_flags_ask_what_the_client_asks(query, served_city, flags, preferences, options):
    with Client(served_city) as client:
        hits = [hit.to_dict() for hit in client.search(preferences, objects="flats", **options)]
    assert query(f"{flags} --objects flats").records == hits != []


def test_a_number_and_a_point_need_no_features(nearwise):
    Path("flats.csv").write_text("id,lat,lon,PRICE\na,60,24,90\nb,60.001,24,45.5\nc,61,24,\n")
    flags = "--lower price --with good=40 scale=30 --near lat=60,lon=24 --total -k 1"
    status, out, err = nearwise("query", "--objects", "flats.csv", *flags.split())
    assert (status, out.splitlines()[-1].split()) == (0, ["1", "0.7549", "b", "45.5", "111", "m"])
    assert "3 results" in err
    assert "good=N scale=N" in nearwise("query", "--lower", "price").err
    assert "lat=52.5,lon=13.4" in nearwise("query", "--near", "lat=60").err


def test_a_region_may_be_in_a_file(query):
    Path("district.wkt").write_text(DISTRICT)
    asked = "bar --objects flats --within"
    assert query(f"{asked} district.wkt").records == query(f"{asked} '{DISTRICT}'").records


def test_every_option_of_search_has_a_flag(nearwise, capsys):
    with pytest.raises(SystemExit):
        nearwise("query", "--help")
    flags = set(re.findall(r"--([\w-]+)", capsys.readouterr().out))
    assert {name.replace("_", "-") for name in SearchOptions.__annotations__} <= flags


def test_files_a_server_and_the_demo_agree(query, nearwise):
    from_files = query(f"'coffee wifi' {FILES}")
    assert from_files.records == query("'coffee wifi' --objects hotels").records
    assert "hotels.csv: loaded" in from_files.err
    shown = nearwise("demo")
    best = from_files.records[0]
    assert best["name"] in shown.out and best["matches"][0]["name"] in shown.out
    assert demo.CREDIT in shown.err


def test_with_sets_options_for_one_file(query):
    Path("a=b.csv").write_bytes("id,up,across,name\n1,60.17,24.94,Pöllö\n".encode("cp1252"))
    refused = query("bar --objects a=b.csv --features places.csv")
    assert refused.status == 1 and "--with encoding=" in refused.err
    found = query(
        "bar --objects a=b.csv --with encoding=cp1252 lat-column=up lon_column=across"
        " --objects other=hotels.csv --features places.csv --objects objects"
    )
    assert [hit["name"] for hit in found.records] == ["Pöllö"]


def test_stats_give_the_token_of_the_next_page(query):
    first = query("bar --objects flats -k 4 --stats")
    [token] = re.findall(r"--resume-token=\S+", first.err)
    rest = query(f"bar --objects flats -k all {token}").records
    assert first.records + rest == query(f"bar --objects flats -k {FLATS}").records
    assert "features_pruned=" in first.err


def test_an_unknown_keyword_gets_a_hint_and_an_empty_answer(query):
    status, out, err = query("cofee --literal --objects hotels")
    assert (status, out) == (0, "")
    assert "no feature has 'cofee'; did you mean 'coffee'?" in err


def test_the_reading_is_printed(query):
    status, out, err = query("resturant --away airport --objects hotels")
    assert status == 0 and out
    assert re.search(r"resturant → restaurant \(spelling\), \d+ places", err)
    assert "airport → airport (kind), understood, but none here" in err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give keywords"),
        ("--objects hotels.csv --with id-column=none bar", "right after --with"),
        ("bar -k 0", "k is '0'; it must be at least 1"),
        ("bar --radius far", "--radius: 'far' must be metres, such as 400, or minutes"),
        ("bar --radius nan --objects flats", "radius is nan"),
        ("bar --with radios=3", "'radios'; it must be one of radius"),
        ("--with radius=3 --near bar", "--with must follow"),
        ("bar --where price", "must be like 'price<=60'"),
        ("bar --objects flats --where cost=1", "price"),
        ("bar --objects flats --where 'price<cheap'", "cheap"),
        ("bar --or price=1", "must follow a --where"),
        ("bar --within none.geojson", "a readable file"),
        ("bar --bbox 1,2,3", "WEST,SOUTH,EAST,NORTH"),
        ("bar --circle 60,24,5", "lat=52.5"),
        ("bar --objects hostels", "hotels"),
        ("bar --objects hotels.csv", "both --objects FILE and --features FILE"),
        ("bar --objects missing.csv --features places.csv", "missing.csv"),
        (f"bar {FILES} --objects places.csv", "NAME=places.csv"),
        (f"bar {FILES} --server SERVER", "either --server or files"),
        (f"bar {FILES} --map hotels.csv", "a .html file"),
        ("bar --server SERVER", "no connection"),
        ("bar --token-file missing", "missing: No such file"),
        ("bar '--\x1b[2J\n'", "unrecognized"),
    ],
)
def test_a_mistake_is_one_line(query, flags, message):
    with refusing_address() as address:
        status, out, err = query(flags.replace("SERVER", address))
    assert status and not out
    assert message in err and err.startswith("nearwise: ") and err[:-1].isprintable()


@pytest.mark.parametrize("page", ["cli.md", "recipes.md"])
def test_the_documented_commands_work(nearwise, page):
    lines = "".join(code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    commands = [shlex.split(line)[1:] for line in lines if not line.startswith("nearwise serve")]
    assert commands
    for words in commands:
        status, out, err = nearwise(*words)
        assert status == 0 and "no feature" not in err and "no object" not in err, (words, err)
        assert out or words[0] in ("import", "export", "update")


def test_a_date_may_be_typed_as_the_file_spells_it(nearwise, tmp_path):
    rows = ["15.12.2026,10.20.2026", "31.01.2027,soon", "01.02.2027,later"]
    lines = [f"{number},1,1,0,{row}" for number, row in enumerate(rows)]
    (tmp_path / "dates.csv").write_text("\n".join(["id,lat,lon,price,free,code", *lines]))

    def query(where):
        flags = "--lower price --with good=1 scale=1 --format jsonl --no-cache"
        return nearwise("query", "--objects", "dates.csv", *flags.split(), "--where", where)

    for where, ids in {
        "free<31.01.2027": "0",
        "free>=15 Jan 2027": "12",
        "free=31.01.2027": "1",
        "free!=1/31/2027": "02",
        "free in 15.12.2026,2027-02-01": "02",
        "code=10.20.2026": "0",
        "code>'01.02.2027'": "012",
    }.items():
        assert "".join(hit["id"] for hit in query(where).records) == ids
    assert "2027-02-01 or 2027-01-02" in query("free<01.02.2027").err
    assert "plain number" in query("code>1,000").err
