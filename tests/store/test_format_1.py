"""Every later version must open this store whole. Never write the fixture again.

It was made by `python -m tests.store.test_format_1 FOLDER`, and has each kind of log entry,
compressed and plain, in one part and in several.
"""

import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pytest
import shapely

from nearwise_server.model.changes import Delete, Drop, Replace, Upsert
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.store import encoding, open_store
from tests.store.samples import append, contents

FIXTURE = Path(__file__).with_name("format-1")
PARK = shapely.to_wkb(shapely.box(13.0, 52.0, 13.01, 52.01), byte_order=1)


def table(kind, planar, rows):
    columns = {name: [row.get(name) for row in rows] for row in rows for name in row}
    attributes = {
        name.removeprefix("attributes."): pa.array(
            columns.pop(name), pa.large_string() if name == "attributes.street" else None
        )
        for name in list(columns)
        if name.startswith("attributes.")
    }
    return Rows.from_columns(kind, planar, columns, attributes)


FLAT = {"id": "0870", "name": "Żółć 咖啡", "x": 13.4, "y": 52.5, "attributes.price": 55.5}
MOVED = {"id": "b", "x": -179.5, "y": -33.0, "attributes.lift": True, "attributes.street": "Ü"}
PLACES = [
    {"id": "cafe", "name": "Kaffee", "x": 13.4, "y": 52.5, "text": "coffee", "other_names": "Кафе"},
    {"id": "park", "x": 13.005, "y": 52.005, "text": "park", "shape": PARK},
]
GRID = [{"id": str(n), "x": float(n % 50), "y": float(n // 50)} for n in range(2000)]
EXPECTED = {
    "flats": (Kind.OBJECTS, False, [FLAT, MOVED]),
    "grid": (Kind.OBJECTS, True, GRID),
    "places": (Kind.FEATURES, False, PLACES),
}


def history():
    others = [{"id": id_, "x": 0.0, "y": 0.0} for id_ in "bc"]
    yield Replace("flats", table(Kind.OBJECTS, False, [FLAT, *others]))
    yield Replace("grid", table(Kind.OBJECTS, True, GRID))
    yield Replace("places", Rows.empty(Kind.FEATURES, False))
    yield Upsert("places", table(Kind.FEATURES, False, PLACES))
    yield Replace("dropped", table(Kind.OBJECTS, False, others))
    yield Upsert("flats", table(Kind.OBJECTS, False, [MOVED]))
    yield Delete("flats", ["c"])
    yield Drop("dropped")


@pytest.fixture
def copy(tmp_path):
    return str(shutil.copytree(FIXTURE, tmp_path / "store"))


def assert_as_written(name, rows):
    kind, planar, expected = EXPECTED[name]
    assert (rows.kind, rows.planar) == (kind, planar)
    assert contents(rows) == {row["id"]: row for row in expected}


def test_it_exports_whole(copy):
    with open_store(copy, create=False) as store:
        for name in EXPECTED:
            assert_as_written(name, store.read_rows(name))


def test_it_is_served_whole_and_takes_writes(copy, follow):
    live = follow(copy).live
    assert sorted(live.snapshot.collections) == sorted(EXPECTED)
    for name, collection in live.snapshot.collections.items():
        assert_as_written(name, collection.rows())
    assert live.write(Delete("flats", ["b"])) == 9


if __name__ == "__main__":
    encoding.PART_BYTES = 80_000
    with open_store(sys.argv[1], create=True) as new_store:
        append(new_store, *history())
