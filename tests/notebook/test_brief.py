"""A brief search gives the same ranking and distances, and nothing else of its matches."""

import csv
import io
import json

import pandas as pd
import pytest

from nearwise import Away, Client, InvalidArgumentError, Near
from nearwise_server import Engine
from nearwise_server.model.rows import Kind
from nearwise_server.output import formats
from tests.client.support import file_server
from tests.engine.running import to_rows
from tests.engine.worlds import ATTRIBUTES
from tests.notebook.asking import arguments_of
from tests.notebook.test_same_ranking import made
from tests.output.test_formats import written

FLATS = pd.DataFrame({"id": ["a", "b"], "x": [1.0, 90.0], "y": 0.0, "rent": [5.0, None]})
CAFES = pd.DataFrame({"id": ["c", "d"], "x": [4.0, 8.0], "y": 0.0, "text": "cafe"})
WISHES = [Near("cafe", many=2, label="cafe"), Away("cafe", radius=9, neighborhood="range")]


@pytest.fixture(scope="module")
def engine():
    return Engine(FLATS, CAFES, planar=True)


@pytest.mark.parametrize("seed", range(3100, 3112))
def test_its_table_is_the_full_one_less_some_columns(seed):
    generator, world, objects, features = made(seed, *((2500, 12) if seed % 4 == 0 else (90, 60)))
    engine = Engine(objects, features, planar=world.planar)
    rows = {
        kind: to_rows(kind, one, world.planar, ATTRIBUTES)
        for kind, one in zip(Kind, world, strict=False)
    }
    with file_server(rows) as server, Client(server.address) as client:
        for query in generator.query(), generator.query(), generator.query():
            wishes, options = arguments_of(query, world.planar)
            full = engine.search(wishes, **options).to_pandas()
            kept = [name for name in full if not name.startswith("match") or "_distance" in name]
            for searcher in engine, client:
                brief = searcher.search(wishes, **options | {"brief": True}).to_pandas()
                pd.testing.assert_frame_equal(brief, full[kept], check_exact=True)


def test_a_match_has_its_distance_and_says_why_it_has_no_more(engine):
    far, near = engine.search(WISHES, combine="sum", brief=True)
    assert far.to_dict()["matches"] == [{"distance": 82, "others": [{"distance": 86}]}, None]
    assert (near.attributes, near.matches[1].distance) == ({"rent": 5}, 3)
    assert "Match(distance=3)" in repr(near)
    for field in "feature_id", "name", "kind", "score", "relevance", "x":
        with pytest.raises(RuntimeError, match="brief"):
            getattr(near.matches[0], field)


def test_one_wish_pages_on_with_or_without_it(engine):
    first = engine.search("cafe", k=1, brief=True)
    assert [hit.matches[0].distance for hit in first] == [3]
    (second,) = engine.search("cafe", resume_token=first.resume_token)
    assert (second.rank, second.matches[0].feature_id) == (2, "d")


@pytest.mark.parametrize("least_in_bulk", [1, 1000])
def test_every_format_spells_it(engine, least_in_bulk, monkeypatch):
    monkeypatch.setattr(formats, "_LEAST_IN_BULK", least_in_bulk)
    runs = [run for run, _ in engine.search(["cafe", WISHES[1]], combine="sum", brief=True).runs()]
    far, near = map(json.loads, written(runs, "jsonl").splitlines())
    assert (far["matches"], near["matches"]) == ([{"distance": 82}, None], [{"distance": 3}] * 2)
    columns = ["rank", "id", "name", "score", "x", "y", "match1_distance", "match2_distance"]
    header, row, _ = csv.reader(io.StringIO(written(runs, "csv")))
    assert (header, row[-3:]) == ([*columns, "rent"], ["82.0", "", ""])
    assert list(json.loads(written(runs, "geojson"))["features"][0]["properties"]) == columns
    assert written(runs, "table").splitlines()[2].split()[-2:] == ["82", "-"]


def test_it_does_not_go_with_routes(engine):
    with pytest.raises(InvalidArgumentError, match="false with routes"):
        engine.search("cafe", brief=True, routes=True)
