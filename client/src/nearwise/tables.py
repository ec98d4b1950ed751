"""Hits as an Arrow table or a pandas frame. Neither library is needed until then."""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearwise.columns import ITEM_MARK, Columns, Field

if TYPE_CHECKING:
    import pandas
    import pyarrow


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"tables need {name}: pip install {name}", name=name) from error


def to_arrow(runs: Iterable[tuple[Columns, int]], sort_keys: bool = False) -> pyarrow.Table:
    """From at least one run, each with the first row to take. It shares their memory."""
    pa, batches = library("pyarrow"), list[Any]()
    constants: dict[object, Any] = {}
    # Runs of one search differ only in which attributes they lack.
    layouts: dict[bytes, list[Field]] = {}
    for run, first_row in runs:
        if (fields := layouts.get(run.attribute_types)) is None:
            fields = layouts[run.attribute_types] = run.fields(sort_keys)
        arrays = [_array(pa, run, field, constants) for field in fields]
        heading = {"schema": batches[0].schema} if batches else {"names": [f.name for f in fields]}
        batches.append(pa.RecordBatch.from_arrays(arrays, **heading).slice(first_row))
    return pa.Table.from_batches(batches)


def to_pandas(table: pyarrow.Table) -> pandas.DataFrame:
    """By default pandas would make an object of each boolean and list."""
    pa, pd = library("pyarrow"), library("pandas")
    types = {kind: pd.ArrowDtype(kind) for kind in (pa.list_(pa.string()), _route_type(pa))}
    types[pa.bool_()] = pd.BooleanDtype()
    return table.to_pandas(types_mapper=types.get)


def _array(pa: Any, run: Columns, field: Field, constants: dict[object, Any]) -> Any:
    """Columns that hold one value throughout are made once, and kept in `constants`."""
    size, column = run.size, field.column
    kind = _type_of(field.kind)
    if field.kind == "rank":
        return pa.arange(run.first_rank, run.first_rank + size)
    if column is None or field.kind == "wish":
        value = None if column is None else run.wishes[column]
        if (kind, value) not in constants or len(constants[kind, value]) < size:
            constants[kind, value] = pa.repeat(pa.scalar(value, kind), size)
        return constants[kind, value].slice(0, size)
    if field.kind == "route":
        return _routes(pa, run, column)
    bits = None if field.bits is None else pa.py_buffer(run.bits[field.bits * run.bit_bytes :])
    if field.kind in ("text", "list"):
        offsets, texts = pa.py_buffer(run.offsets[column * size :]), pa.py_buffer(run.texts)
        array = pa.Array.from_buffers(pa.string(), size, [bits, offsets, texts])
        if field.kind == "text":
            return array
        compute = library("pyarrow.compute")
        return compute.list_slice(compute.split_pattern(array, ITEM_MARK), 1)
    source = memoryview(run.sort_keys).cast("d") if field.kind == "key" else run.numbers
    numbers = pa.py_buffer(source[column * size :])
    array = pa.Array.from_buffers(pa.float64(), size, [bits, numbers])
    return array.cast(kind) if field.kind == "boolean" else array


@cache
def _type_of(kind: str) -> Any:
    pa = library("pyarrow")
    kinds = {"number": pa.float64(), "boolean": pa.bool_(), "list": pa.list_(pa.string())}
    return kinds.get(kind, pa.string())


def _route_type(pa: Any) -> Any:
    return pa.list_(pa.list_(pa.float64(), 2))


def _routes(pa: Any, run: Columns, match: int) -> Any:
    """An empty one is missing."""

    def array(kind: Any, data: bytes) -> Any:
        return pa.Array.from_buffers(kind, len(data) // kind.byte_width, [None, pa.py_buffer(data)])

    starts = array(pa.int32(), run.route_starts).slice(match * run.size, run.size + 1)
    points = pa.FixedSizeListArray.from_arrays(array(pa.float64(), run.route_points), 2)
    compute, routes = library("pyarrow.compute"), pa.ListArray.from_arrays(starts, points)
    return compute.if_else(compute.equal(routes.value_lengths(), 0), None, routes)
