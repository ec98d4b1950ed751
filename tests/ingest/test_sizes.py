"""Small inputs that would take all the memory, or the whole stack."""

import gzip
import struct
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from nearwise_server.ingest import sizes
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.model.shape_nesting import is_shallow_wkb
from nearwise_server.model.shapes import parse_shape, to_wkt
from nearwise_server.model.validation import check_rows

LONG_LINE = "LINESTRING (" + ", ".join(["-89 0, 89 0"] * 600) + ")"


def nested(depth, order="<"):
    level = struct.pack(f"{order}BII", order == "<", 7, 1)
    return level * depth + shapely.LineString([(0, 0), (1, 1)]).wkb


@pytest.mark.parametrize("order", "<>")
def test_deeply_nested_wkb_is_a_bad_row(tmp_path, load, refusal, order):
    deep = nested(200_000, order)
    assert "line 2: geometry" in refusal(f"id,geometry\na,{deep.hex()}\n")
    columns = {"id": ["a", "b"], "lat": [0.0, 0.0], "lon": [0.0, 0.0], "shape": [nested(9), deep]}
    for metadata in None, {"nearwise": "geographic"}:
        pq.write_table(pa.table(columns, metadata=metadata), tmp_path / "a.parquet")
        assert "row 2: " in refusal(file="a.parquet")
        assert load(file="a.parquet", skip_bad_rows=True).id == ["a"]


@pytest.mark.parametrize("flavor", ["iso", "extended"])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_large_flat_wkb_is_taken(flavor, dimensions):
    ring = shapely.Point(0, 0).buffer(2).difference(shapely.Point(0, 0).buffer(1))
    members = [shapely.MultiPolygon([ring] * 70), shapely.Point(1, 2), ring.exterior]
    shape = shapely.set_srid(shapely.force_3d(shapely.GeometryCollection(members * 2)), 4326)
    options = {"flavor": flavor, "include_srid": flavor == "extended"}
    assert is_shallow_wkb(shapely.to_wkb(shape, output_dimension=dimensions, **options))


def test_the_shapes_of_a_write_or_a_file_are_limited_together(load, refusal):
    def lines(count, text):
        core = {"id": list(map(str, range(count))), "x": [0.0] * count, "y": [0.0] * count}
        return Rows.from_columns(
            Kind.FEATURES, False, core | {"shape": [parse_shape(text)[0]] * count}
        )

    check_rows(lines(1, LONG_LINE))
    check_rows(lines(2000, "LINESTRING (179.9 0, -179.9 0)"))
    with pytest.raises(UserError, match="at most 5,000,000") as caught:
        check_rows(lines(2, LONG_LINE))
    assert caught.value.reason is Reason.LIMIT_EXCEEDED
    assert len(load("wkt\n" + f'"{LONG_LINE}"\n' * 2).id) == 2
    assert "vertices" in refusal("wkt\n" + f'"{LONG_LINE}"\n' * 10)


@pytest.mark.parametrize("file", ["a.csv.gz", "a.jsonl.gz", "a.geojson.gz", "a.osm.gz"])
def test_a_gzip_that_unpacks_to_ten_gigabytes(refusal, file):
    member = gzip.compress(b"1,2\n" * (1 << 18))
    assert "unpacks to more than 100 times" in refusal(member * 10_000, file)


@pytest.mark.parametrize("file", ["a.zip", "a.xlsx"])
def test_an_archive_that_unpacks_to_too_much(tmp_path, monkeypatch, refusal, file):
    monkeypatch.setattr(sizes, "UNPACKED_ALLOWANCE", sizes.MIB)
    with zipfile.ZipFile(tmp_path / file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.shp", bytes(2 * sizes.MIB))
    assert "unpacks to more than" in refusal(file=file)


@pytest.mark.parametrize("file", ["a.csv", "a.jsonl"])
def test_a_line_of_500_megabytes(tmp_path, refusal, file):
    with (tmp_path / file).open("wb") as opened:
        opened.write(b"lat,lon\n")
        opened.truncate(500_000_000)
    assert "the line that starts at byte 8 is too long" in refusal(file=file)


def test_a_shape_too_large_to_parse_in_this_process():
    text = "LINESTRING (" + ", ".join(["0.25 0.5"] * 140_000) + ", 1 0.5)"
    wkb, _, y = parse_shape(text)
    assert (to_wkt(pa.array([None, wkb])), y) == ([None, text], 0.5)
    with pytest.raises(UserError) as caught:
        parse_shape(text[:-1], "rows[3].shape")
    assert caught.value.field == "rows[3].shape"
