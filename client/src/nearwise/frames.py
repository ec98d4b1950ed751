"""DataFrames, GeoDataFrames and Arrow tables, all as one kind of table."""

import json
import sys
from typing import Any, NamedTuple, Protocol

from nearwise import _checks as check
from nearwise.tables import library


class ArrowStream(Protocol):
    """What pandas, Arrow, Polars and DuckDB's tables have in common."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Frame(NamedTuple):
    # An Arrow table, with each geometry as WKB.
    table: Any
    # The column of the geometry that the frame itself names, and its CRS. Either may be empty.
    geometry: str = ""
    crs: str = ""
    # An unnamed index whose labels are distinct, as an Arrow array.
    index: Any = None


def is_frame(value: object) -> bool:
    return _is_pandas(value) or hasattr(value, "__arrow_c_stream__")


def read_frame(field: str, frame: Any) -> Frame:
    """`frame` is from pandas, or from any library that speaks Arrow."""
    pa = library("pyarrow")
    if _is_pandas(frame):
        return _from_pandas(pa, frame)
    try:
        return from_arrow(pa.table(frame))
    except (TypeError, ValueError):
        raise check.wrong_type(field, type(frame), "a table with named columns") from None


def from_arrow(table: Any, geometry: str = "") -> Frame:
    """Finds the geometry that GeoParquet's or GeoArrow's metadata declares."""
    geo = json.loads((table.schema.metadata or {}).get(b"geo", "{}"))
    name = geometry or geo.get("primary_column")
    if declared := geo.get("columns", {}).get(name):
        return Frame(table, name if declared.get("encoding") == "WKB" else "", _crs_of(declared))
    for column in table.schema:
        facts = column.metadata or {}
        if facts.get(b"ARROW:extension:name") == b"geoarrow.wkb" and geometry in ("", column.name):
            declared = json.loads(facts.get(b"ARROW:extension:metadata") or "{}")
            return Frame(table, column.name, _crs_of(declared))
    return Frame(table)


def _crs_of(declared: dict[str, Any]) -> str:
    crs = declared.get("crs") or ""
    return crs if isinstance(crs, str) else json.dumps(crs)


def _is_pandas(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def _from_pandas(pa: Any, frame: Any) -> Frame:
    index = frame.index
    levels = [name for name in index.names if name is not None and name not in frame.columns]
    columns = [*((name, index.get_level_values(name)) for name in levels), *frame.items()]
    table = pa.table(
        [_to_array(pa, values) for _, values in columns], [str(name) for name, _ in columns]
    )
    labels = None
    if list(index.names) == [None] and index.is_unique:
        labels = _to_array(pa, index)
    # Only a GeoDataFrame has this. Asking the frame itself could find a column of that name.
    has_geometry = hasattr(type(frame), "active_geometry_name")
    if has_geometry and frame.active_geometry_name in frame.columns:
        crs = frame.crs.to_string() if frame.crs else ""
        return Frame(table, str(frame.active_geometry_name), crs, labels)
    return Frame(table, index=labels)


def _to_array(pa: Any, values: Any) -> Any:
    """NaN is missing, and a column of mixed types is text."""
    if values.dtype.name == "geometry":
        return pa.array(library("shapely").to_wkb(values.to_numpy()), pa.large_binary())
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(values.map(_to_text, na_action="ignore"), from_pandas=True)


def _to_text(value: object) -> str:
    # A shapely geometry's own text is rounded.
    return str(getattr(value, "wkb_hex", value))
