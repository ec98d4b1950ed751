import pyarrow as pa
import pytest

from nearwise_server.model.errors import Reason, UserError
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.model.shapes import parse_shape, to_wkt
from nearwise_server.model.validation import MAX_TEXT_BYTES, check_collection_name, check_rows

LONG = "é" * (MAX_TEXT_BYTES // 2 + 1)


def rows(planar=False, attributes=None, **second):
    """A good row at the edge of the world, then one with the given values."""
    first = {"id": "a", "x": -180.0, "y": 90.0}
    second = first | {"id": "b"} | second
    core = {name: [first.get(name), value] for name, value in second.items()}
    return Rows.from_columns(Kind.FEATURES, planar, core, attributes)


@pytest.mark.parametrize(
    ("change", "field", "reason"),
    [
        ({"id": ""}, "id", Reason.INVALID_FIELD),
        ({"id": "a"}, "id", Reason.INVALID_FIELD),
        ({"id": "b" * 1025}, "id", Reason.LIMIT_EXCEEDED),
        ({"y": 90.01}, "lat", Reason.INVALID_FIELD),
        ({"x": float("nan")}, "lon", Reason.INVALID_FIELD),
        ({"x": 2e15, "planar": True}, "x", Reason.INVALID_FIELD),
        ({"shape": parse_shape("LINESTRING (0 0, 1 nan)")[0]}, "shape.lat", Reason.INVALID_FIELD),
        ({"name": "n" * 4097}, "name.size", Reason.LIMIT_EXCEEDED),
        ({"other_names": LONG}, "text.size", Reason.LIMIT_EXCEEDED),
        ({"attributes": {"v": pa.array([None, 1e999])}}, "attributes.v", Reason.INVALID_FIELD),
        (
            {"attributes": {"v": pa.array([None, LONG], pa.large_string())}},
            "attributes.size",
            Reason.LIMIT_EXCEEDED,
        ),
    ],
)
def test_a_fault_names_its_row_and_field(change, field, reason):
    check_rows(rows())
    with pytest.raises(UserError) as caught:
        check_rows(rows(**change))
    assert (caught.value.field, caught.value.reason) == (f"rows[1].{field}", reason)


@pytest.mark.parametrize("name", ["", "a/b", "..", "a=b", "a\n", "x" * 65])
def test_collection_names(name):
    check_collection_name("酒店_v1.2-b")
    with pytest.raises(UserError):
        check_collection_name(name)


def test_shapes_are_parsed_and_printed():
    wkb, x, y = parse_shape('{"type": "Polygon", "coordinates": [[[0,0],[2,0],[2,2],[0,2],[0,0]]]}')
    assert (x, y) == (1, 1)
    assert to_wkt(pa.array([wkb, None])) == ["POLYGON ((0 0, 2 0, 2 2, 0 2, 0 0))", None]
    assert parse_shape("POINT Z (1 2 3)") == (None, 1, 2)
    deep = "GEOMETRYCOLLECTION (" * 100_000 + "POINT (1 1)" + ")" * 100_000
    assert parse_shape("MULTIPOINT (" + ", ".join(["(1 2)"] * 100) + ")")[1:] == (1, 2)
    for text in deep, "", "POINT EMPTY", "POLYGON ((", "CIRCULARSTRING (0 0, 1 1, 2 0)":
        with pytest.raises(UserError):
            parse_shape(text)
