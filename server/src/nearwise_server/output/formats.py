"""The formats of `--format`."""

from __future__ import annotations

import csv
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, TextIO

from nearwise_server.model.escaping import inert_cell, json_text, printable
from nearwise_server.output.table import write_table

if TYPE_CHECKING:
    from nearwise import Hit

_MATCH_FIELDS = ("feature_id", "name", "distance", "relevance", "score")


def write_hits(hits: Iterable[Hit], format: str, file: TextIO, labels: Sequence[str]) -> int:
    """Write hits and count them. There is one label for each preference."""
    counter = count()
    _WRITERS[format]((hit for hit, _ in zip(hits, counter, strict=False)), file, labels)
    return next(counter)


def _write_json_lines(hits: Iterator[Hit], file: TextIO, labels: Sequence[str]) -> None:
    for hit in hits:
        file.write(json_text(hit.to_dict()) + "\n")


def _write_csv(hits: Iterator[Hit], file: TextIO, labels: Sequence[str]) -> None:
    # The last hit may bring an attribute that the header needs, so rows wait on disk.
    columns: dict[str, None] = {}
    with tempfile.TemporaryFile("w+") as waiting:
        for hit in hits:
            record = _flat_record(hit, labels)
            columns |= dict.fromkeys(record)
            waiting.write(json.dumps(record) + "\n")
        waiting.seek(0)
        writer = csv.writer(file)
        writer.writerow(map(_csv_cell, columns or ("rank", "id", "name", "score")))
        for record in map(json.loads, waiting):
            writer.writerow(_csv_cell(record.get(name)) for name in columns)


def _csv_cell(value: object) -> object:
    """Standard output may be a terminal as well as a spreadsheet's file."""
    if isinstance(value, str):
        value = "\n".join(map(printable, value.replace("\r\n", "\n").split("\n")))
    return inert_cell(value)


def _write_geojson(hits: Iterator[Hit], file: TextIO, labels: Sequence[str]) -> None:
    file.write('{"type": "FeatureCollection", "features": [')
    for index, hit in enumerate(hits):
        position = [hit.x, hit.y] if hit.lat is None else [hit.lon, hit.lat]
        feature = {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": position},
            "properties": _flat_record(hit, labels),
        }
        file.write(("," if index else "") + "\n" + json_text(feature))
    file.write("\n]}\n")


def _flat_record(hit: Hit, labels: Sequence[str]) -> dict[str, Any]:
    """Spreadsheets and GIS tables have no nested values."""
    axes = ("x", "y") if hit.lat is None else ("lat", "lon")
    record = {name: getattr(hit, name) for name in ("rank", "id", "name", "score", *axes)}
    for number, (label, match) in enumerate(zip(labels, hit.matches, strict=True), start=1):
        record[f"match{number}_preference"] = label
        for name in (*_MATCH_FIELDS, *axes):
            record[f"match{number}_{name}"] = getattr(match, name, None)
    for name, value in sorted(hit.attributes.items()):
        record[f"attributes.{name}" if name in record else name] = value
    return record


_WRITERS = {
    "table": write_table,
    "jsonl": _write_json_lines,
    "csv": _write_csv,
    "geojson": _write_geojson,
}
FORMATS = tuple(_WRITERS)
