"""DataFrames, GeoDataFrames and Arrow tables, all as one kind of table."""

import sys
from contextlib import suppress
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from nearwise import _checks as check
from nearwise import _geoarrow as geoarrow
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
    # It is all of a table, and not one write of many, so each column can be judged as a whole.
    whole: bool = False


def is_frame(value: object) -> bool:
    return _is_pandas(value) or hasattr(value, "__arrow_c_stream__")


def read_frame(field: str, frame: Any) -> Frame:
    """`frame` is from pandas, or from any library that speaks Arrow."""
    pa = library("pyarrow")
    if _is_pandas(frame):
        found = _from_pandas(pa, frame)
    else:
        try:
            found = from_arrow(pa.table(frame))
        except TypeError, ValueError:
            raise check.wrong_type(field, type(frame), "a table with named columns") from None
    table = found.table
    while any(pa.types.is_struct(column.type) for column in table.schema):
        table = table.flatten()
    table = pa.table(list(map(as_written, table.columns)), table.column_names)
    return found._replace(table=table, whole=True)


def from_arrow(table: Any, geometry: str = "") -> Frame:
    """Finds the geometry that GeoParquet's or GeoArrow's metadata declares."""
    declared = geoarrow.find(table.schema, geometry)
    if declared is None:
        return Frame(table, whole=True)
    wkb = geoarrow.to_wkb(table[declared.name], declared.encoding)
    table = table.set_column(table.column_names.index(declared.name), declared.name, wkb)
    return Frame(table, declared.name, declared.crs, whole=True)


def as_written(column: Any) -> Any:
    """Undoes encodings. A float32 is the number that was typed; UUIDs and times are text."""
    pa = library("pyarrow")
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_fixed_size_list(column.type):
        return column.cast(pa.large_list(column.type.value_type))
    if column.type == pa.float32():
        # Widened directly, 4.1 would be 4.099999904632568.
        return column.cast(pa.large_string()).cast(pa.float64())
    if column.type == pa.binary(16):
        texts = [cell and str(UUID(bytes=cell)) for cell in column.to_pylist()]
        return pa.chunked_array([texts], pa.large_string())
    return _iso_text(pa, column) if pa.types.is_timestamp(column.type) else column


def _iso_text(pa: Any, times: Any) -> Any:
    pc = library("pyarrow.compute")
    text = pc.replace_substring(times.cast(pa.large_string()), " ", "T")
    text = pc.replace_substring_regex(text, r"\.0+($|[-+Z])", r"\1")
    # Pandas has no type for days, and keeps each as its midnight.
    if pc.all(pc.match_substring_regex(text, r"T00:00:00($|[-+Z])")).as_py():
        return pc.replace_substring_regex(text, "T.*", "")
    return pc.replace_substring_regex(text, r"([-+]\d\d)(\d\d)$", r"\1:\2")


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
        labels = as_written(_to_array(pa, index))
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
    types = set(map(type, values)) if values.dtype == object else set()
    # Arrow would take a text among lists for a list of letters.
    if not {list, str} <= types:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values, from_pandas=True)
    convert = _to_texts if list in types else _to_text
    return pa.array(values.map(convert, na_action="ignore"), from_pandas=True)


def _to_texts(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [_to_text(item) for item in items if item is not None]


def _to_text(value: object) -> str:
    # A shapely geometry's own text is rounded.
    return str(getattr(value, "wkb_hex", value))
