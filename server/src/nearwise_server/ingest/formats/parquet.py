"""Parquet and GeoParquet."""

import json
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from nearwise_server.ingest.source import GEOMETRY, UNNAMED, Load, Source
from nearwise_server.model.errors import UserError
from nearwise_server.model.sparse import is_vast, thinned

# In an export's metadata: "planar" or "geographic".
EXPORT_KEY = b"nearwise"


def read_parquet(load: Load) -> Source:
    with pq.ParquetFile(load.path) as file:
        table, metadata = _read_columns(file), file.metadata.metadata or {}
    crs = ""
    if b"geo" in metadata:
        geo = json.loads(metadata[b"geo"])
        name = load.options.geometry_column or geo.get("primary_column")
        if declared := geo.get("columns", {}).get(name):
            crs = declared.get("crs") or ""
            crs = crs if isinstance(crs, str) else json.dumps(crs)
            if declared.get("encoding") == "WKB":
                table = table.rename_columns({name: GEOMETRY})
    source = Source.in_order(flatten(table), "row", crs)
    planar = metadata.get(EXPORT_KEY) == b"planar"
    return replace(source, exported=EXPORT_KEY in metadata, planar=planar)


def _read_columns(file: pq.ParquetFile) -> pa.Table:
    """Nulls cost a file next to nothing, so a small one can have a vast number of cells."""
    names = file.schema_arrow.names
    if not is_vast(file.metadata.num_rows, len(names)) or len(set(names)) < len(names):
        return file.read()
    return pa.table(
        {
            name: thinned(_plain(file.read([name], use_threads=False)[name]), len(names))
            for name in names
        }
    )


def flatten(table: pa.Table) -> pa.Table:
    """Plain columns: a struct's fields become `names.primary`, and encodings are undone."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in columns:
            raise UserError(f"two columns are called {name!r}; rename one")
        columns[name or UNNAMED] = _plain(column)
    return pa.table(columns)


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.string(), pa.string_view(), pa.null()):
        return column.cast(pa.large_string())
    if column.type in (pa.binary(), pa.binary_view()):
        return column.cast(pa.large_binary())
    return column
