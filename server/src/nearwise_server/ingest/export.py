"""Writing a collection to a file that reads back unchanged."""

import csv
import json
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearwise_server.ingest import values
from nearwise_server.ingest.column_names import (
    DECLARED_TYPE,
    MORE_NAMES,
    USUAL_NAMES,
    hinting,
    named,
)
from nearwise_server.ingest.formats.json_files import GENERATOR
from nearwise_server.ingest.formats.parquet import EXPORT_KEY
from nearwise_server.ingest.options import ReadingBack
from nearwise_server.ingest.reading import by_extension, read
from nearwise_server.ingest.roles import dates
from nearwise_server.model import shapes
from nearwise_server.model.errors import UserError, quoted
from nearwise_server.model.escaping import inert_cell, json_text
from nearwise_server.model.extras import geo_library
from nearwise_server.model.lists import LIST_TYPE, packed
from nearwise_server.model.rows import ATTRIBUTE_PREFIX, CORE_SCHEMA, Kind, Rows
from nearwise_server.model.sparse import is_thin, present

_BATCH_CELLS = 1 << 18
_SHAPES_AT_ONCE = 1 << 16
_TEXT_COLUMNS = ("name", "text", "other_names")


def write(rows: Rows, path: Path) -> None:
    """The file appears only once it has been read back and compared."""
    writers: dict[str, Callable[[Rows, Path], None]] = {
        ".parquet": _write_parquet,
        ".csv": _write_csv,
        ".jsonl .ndjson": _write_json_lines,
        ".geojson": _write_geojson,
    }
    writer = by_extension(path, writers)
    with drafted(path) as draft:
        writer(rows, draft)
        if loss := _find_loss(rows, draft):
            raise UserError(f"{path}: this format would change {loss}; use .parquet")


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A file that takes the place of `path` if the block ends well."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".nearwise-") as folder:
            draft = Path(folder, path.name)
            yield draft
            draft.replace(path)
    except OSError as error:
        raise UserError(f"{path}: it cannot be written: {error.strerror or error}") from error


def _find_loss(rows: Rows, draft: Path) -> str:
    copy, _ = read(draft, rows.kind, ReadingBack(planar=rows.planar))
    if len(copy) != len(rows):
        return "the number of rows"
    held, read_back = rows.attribute_types, copy.attribute_types
    if changed := held.keys() ^ read_back.keys():
        return f"the column {quoted(min(changed))}"
    for name in (*CORE_SCHEMA.names, *(ATTRIBUTE_PREFIX + name for name in held)):
        title = quoted(name.removeprefix(ATTRIBUTE_PREFIX))
        before, after = _column(rows, name), _column(copy, name)
        if name in _TEXT_COLUMNS:
            before, after = before.fill_null(""), after.fill_null("")
        if before.type != after.type:
            return f"the type of {title}"
        if not before.equals(after):
            if before.type == LIST_TYPE:
                before, after = packed(before), packed(after)
            same = pc.coalesce(pc.equal(before, after), pc.and_(before.is_null(), after.is_null()))
            row_id = rows.table["id"][pc.index(same, False).as_py()].as_py()
            return f"{title} in the row with id {quoted(row_id)}"
    return ""


def _column(rows: Rows, name: str) -> pa.ChunkedArray:
    if name in CORE_SCHEMA.names:
        return rows.table[name]
    return rows.attribute(name.removeprefix(ATTRIBUTE_PREFIX))


def _flat_table(rows: Rows, typed: Callable[[pa.ChunkedArray], bool]) -> pa.Table:
    """Columns under the names that readers know. `typed` says if a column will keep its type."""
    table = rows.table
    axes = {"x": "x", "y": "y"} if rows.planar else {"lat": "y", "lon": "x"}
    columns = {"id": table["id"], "name": table["name"]}
    columns |= {title: table[name] for title, name in axes.items()}
    # Even an empty column tells a reader not to make one from the attributes.
    made = (
        ["text", "other_names"]
        if any(map(MORE_NAMES.fullmatch, rows.attribute_types))
        else ["text"]
    )
    for name in ("text", "other_names", "shape"):
        if table[name].null_count < len(table) or (name in made and rows.kind is Kind.FEATURES):
            columns[name] = table[name]
    for name, attribute_type in rows.attribute_types.items():
        column = rows.attribute(name)
        plain = typed(column) and not _has_role(name) and not _would_be_respelt(column)
        columns[name if plain else f"{name} [{attribute_type}]"] = column
    return pa.table(columns)


def _would_be_respelt(column: pa.ChunkedArray) -> bool:
    is_text = column.type == pa.large_string()
    return is_text and not dates.of_text(column, "", lambda _: None).equals(column)


def _has_role(name: str) -> bool:
    if DECLARED_TYPE.fullmatch(name) or hinting("geometry", [name]):
        return True
    return any(named(role, [name]) for role in USUAL_NAMES if role != "category")


def _records(table: pa.Table) -> Iterator[dict[str, Any]]:
    """The first has every column. Later ones have a thin column only where it has a value."""
    rare: dict[int, dict[str, Any]] = defaultdict(dict)
    plain = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if is_thin(len(column) - column.null_count, *table.shape):
            rows, cells = present(column)
            for row, cell in zip(rows.tolist(), cells.to_pylist(), strict=True):
                rare[row][name] = cell
        else:
            plain.append(name)
    batches = table.select(plain).to_batches(_BATCH_CELLS // len(plain) + 1)
    for row, record in enumerate(record for batch in batches for record in batch.to_pylist()):
        start = {} if row else dict.fromkeys(table.column_names)
        yield start | record | rare.pop(row, {})


def _with_wkt(table: pa.Table) -> pa.Table:
    if "shape" not in table.column_names:
        return table
    starts = range(0, len(table), _SHAPES_AT_ONCE)
    pieces = (table["shape"].slice(start, _SHAPES_AT_ONCE) for start in starts)
    wkt = pa.chunked_array(map(shapes.to_wkt, pieces), pa.large_string())
    return table.set_column(table.column_names.index("shape"), "shape", wkt)


def _write_parquet(rows: Rows, path: Path) -> None:
    table = _flat_table(rows, typed=lambda _: True)
    space = "planar" if rows.planar else "geographic"
    pq.write_table(table.replace_schema_metadata({EXPORT_KEY: space}), path)


def _write_csv(rows: Rows, path: Path) -> None:
    def typed(column: pa.ChunkedArray) -> bool:
        if column.type == LIST_TYPE:
            return False
        distinct = column.unique().drop_null()
        cells = pa.chunked_array([list(map(str, distinct.to_pylist()))], pa.large_string())
        _, inferred = values.to_attribute("", cells, ".", lambda _: None)
        return inferred is not None and bool(inferred.type == column.type)

    table = _with_wkt(_flat_table(rows, typed))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert_cell, table.column_names))
        blank = dict.fromkeys(table.column_names)
        for record in _records(table):
            cells = {
                name: json_text(value) if isinstance(value, list) else inert_cell(value)
                for name, value in record.items()
            }
            writer.writerow((blank | cells).values())


def _json_table(rows: Rows) -> pa.Table:
    """A column of nulls shows no type in JSON."""
    return _flat_table(rows, typed=lambda column: column.null_count < len(column))


def _write_json_lines(rows: Rows, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json_text(row) + "\n" for row in _records(_with_wkt(_json_table(rows))))


def _write_geojson(rows: Rows, path: Path) -> None:
    # Called planar only so that the axes are named x and y.
    table = _json_table(replace(rows, planar=True))
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"type": "FeatureCollection", "generator": "{GENERATOR}", "features": [')
        for index, row in enumerate(_records(table)):
            geometry = {"type": "Point", "coordinates": [row.pop("x"), row.pop("y")]}
            if wkb := row.pop("shape", None):
                shapely = geo_library("shapely")
                geometry = json.loads(shapely.to_geojson(shapely.from_wkb(wkb)))
            feature = {"type": "Feature", "id": row["id"], "geometry": geometry, "properties": row}
            file.write(("," if index else "") + "\n" + json_text(feature))
        file.write("\n]}\n")
