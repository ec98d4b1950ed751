import csv
import io
import json
import subprocess
import sys

import pyogrio
import pytest
import shapely

from nearwise_server.output import FORMATS, write_hits


def written(hits, format):
    file = io.StringIO()
    assert write_hits(iter(hits), format, file, ["coffee", "park"]) == len(hits)
    return file.getvalue()


def test_table_lines_up_wide_characters(make_hit):
    assert written([make_hit("ホテル"), make_hit("Inn", 2)], "table").splitlines() == [
        "rank   score  id  name    coffee         park",
        "----  ------  --  ------  -------------  ----",
        "   1  0.7500  01  ホテル  ホテル (42 m)  -",
        "   2  0.7500  02  Inn     Inn (42 m)     -",
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_names_cannot_drive_a_terminal(make_hit, format):
    text = written([make_hit("a\x1b[2J\x9b\u202eb")], format)
    assert not set(text) & set("\x1b\x9b\u202e")


def test_json_lines_keep_names_whole(make_hit):
    name = "=é\x9b\u2028\n"
    (line,) = written([make_hit(name)], "jsonl").splitlines()
    assert json.loads(line)["name"] == name


def test_csv_has_every_attribute_and_no_formula(make_hit):
    hits = [make_hit("=1+1"), make_hit("a,\nb", 2, score="high", **{"@late": "-x"})]
    first, second = csv.DictReader(io.StringIO(written(hits, "csv")))
    assert (first["name"], first["match1_name"], first["lat"]) == ("'=1+1", "'=1+1", "-60.1")
    assert (second["name"], second["score"], second["attributes.score"]) == (
        "a,\nb",
        "0.75",
        "high",
    )
    assert (first["'@late"], second["'@late"], second["match2_distance"]) == ("", "'-x", "")


def test_geojson_opens_in_gdal(make_hit, tmp_path):
    path = tmp_path / "hits.geojson"
    path.write_text(written([make_hit(), make_hit(rank=2)], "geojson"))
    _, table = pyogrio.read_arrow(path)
    assert table["match1_distance"].to_pylist() == [42.4, 42.4]
    assert shapely.from_wkb(table["wkb_geometry"][0].as_py()) == shapely.Point(24.9, -60.1)
    assert json.loads(written([], "geojson"))["features"] == []


def test_output_imports_nothing_heavy():
    script = (
        "import sys, nearwise_server.output, nearwise_server.ingest.options; print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pyarrow", "numba", "numpy"} & set(modules)
