"""What every row must satisfy, whether it comes from a file or from a write."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.model import shapes
from nearwise_server.model.errors import Reason, UserError, invalid, quoted
from nearwise_server.model.limits import check_size
from nearwise_server.model.lists import LIST_TYPE, packed
from nearwise_server.model.rows import RARE_COLUMN, AttributeType, Kind, Rows
from nearwise_server.model.sparse import Entries

MAX_ID_BYTES = 1 << 10
MAX_NAME_BYTES = 4 << 10
# For a row's text with its other names, and again for all of its attributes that hold text.
MAX_TEXT_BYTES = 1 << 20
MAX_ATTRIBUTES = 2_000
MAX_ATTRIBUTE_NAME_BYTES = 1 << 10
# For one shape, and again for all the shapes of one write.
MAX_SHAPE_VERTICES = 5_000_000
# A few bytes can describe a line round the globe. The vertices that the index adds to a file's
# shapes may number this many, and this many more for each vertex in the file.
MAX_FILE_CUTS, MAX_CUTS_PER_VERTEX = 20_000_000, 10
MAX_PLANAR_COORDINATE = 1e15
# For the whole rows that one update writes again.
MAX_UPDATED_BYTES = 512 << 20

# Names become metric labels and appear in NAME=FILE, so they stay plain.
_COLLECTION_NAME = re.compile(r"\w[\w.-]{0,63}")


class Fault(NamedTuple):
    """The rows that break one rule, in order, and the first one's value."""

    indices: NDArray[np.intp]
    field: str
    value: object
    allowed: str
    reason: Reason = Reason.INVALID_FIELD

    def error(self, prefix: str = "") -> UserError:
        return invalid(prefix + self.field, self.value, self.allowed, self.reason)


def check_collection_name(name: str, field: str = "collection") -> None:
    if not _COLLECTION_NAME.fullmatch(name):
        allowed = "1 to 64 letters, digits, '_', '.' or '-', and not start with '.' or '-'"
        raise invalid(field, name, allowed)


def check_rows(rows: Rows) -> None:
    """Refuse the rows if any breaks a rule, naming it like `rows[3].lat`."""
    check_attribute_count(len(rows.attribute_types))
    for fault in find_faults(rows, most_vertices=MAX_SHAPE_VERTICES):
        raise fault.error(f"rows[{fault.indices[0]}].")


def check_attribute_count(count: int) -> None:
    if count > MAX_ATTRIBUTES:
        allowed = f"at most {MAX_ATTRIBUTES:,}"
        raise invalid("the number of attributes", count, allowed, Reason.LIMIT_EXCEEDED)


def check_fit(
    rows: Rows, collection: str, kind: Kind, planar: bool, held: Mapping[str, AttributeType]
) -> None:
    """Refuse rows that do not suit a collection of that kind, with those attributes."""
    if (rows.kind, rows.planar) != (kind, planar):
        position = "x and y" if planar else "lat and lon"
        raise UserError(f"{collection} holds {kind} with {position}; rows must too", field="rows")
    for name, given in rows.attribute_types.items():
        if given != held.get(name, given):
            message = (
                f"attribute {quoted(name)} is {given}; in {collection} it must be {held[name]}"
            )
            raise UserError(message, field="rows")
    # A collection that is already past the limit still takes rows that add no attribute.
    if added := len(rows.attribute_types.keys() - held.keys()):
        check_size(
            "the collection with these rows", len(held) + added, MAX_ATTRIBUTES, "attributes"
        )


def check_file_shapes(column: pa.ChunkedArray, planar: bool) -> None:
    if not planar and column.null_count < len(column):
        measures = shapes.measure(column, planar)
        given = int(measures.vertices.sum())
        _check_total(measures, given + MAX_FILE_CUTS + MAX_CUTS_PER_VERTEX * given)


def _check_total(measures: shapes.Measures, most: int) -> None:
    """A shape that is too large by itself is the fault of its row."""
    vertices = measures.vertices + measures.cuts
    unit = f"vertices, with one for each {shapes.EDGE_DEGREES}° of outline"
    check_size(
        "the sum of the shapes", int(vertices[vertices <= MAX_SHAPE_VERTICES].sum()), most, unit
    )


def find_faults(rows: Rows, most_vertices: int | None = None) -> Iterator[Fault]:
    """Faults of single rows. One that no choice of rows can mend is raised instead."""
    _check_attribute_names(rows)
    yield from _shape_faults(rows, most_vertices)
    yield from _position_faults(rows)
    yield from _id_faults(rows.table["id"])
    yield from _size_faults(rows)
    yield from _number_faults(rows)


def faults_where(
    mask: NDArray[np.bool_],
    field: str,
    values: pa.Array | pa.ChunkedArray | NDArray[np.generic],
    allowed: str,
    reason: Reason = Reason.INVALID_FIELD,
) -> Iterator[Fault]:
    """One fault for the rows in `mask`, or none."""
    if mask.any():
        indices = np.flatnonzero(mask)
        first = values[indices[0]]
        value = first.item() if isinstance(first, np.generic) else first.as_py()
        yield Fault(indices, field, value, allowed, reason)


def _check_attribute_names(rows: Rows) -> None:
    for name in rows.attribute_types:
        if not 0 < len(name.encode()) <= MAX_ATTRIBUTE_NAME_BYTES:
            raise invalid("an attribute's name", name, f"1 to {MAX_ATTRIBUTE_NAME_BYTES:,} bytes")


def _axes(planar: bool) -> tuple[tuple[str, float], tuple[str, float]]:
    if planar:
        return ("x", MAX_PLANAR_COORDINATE), ("y", MAX_PLANAR_COORDINATE)
    return ("lon", 180), ("lat", 90)


def _range_faults(field: str, values: NDArray[np.float64], limit: float) -> Iterator[Fault]:
    # Negated, so that NaN is out of range.
    outside = ~(np.abs(values) <= limit)
    return faults_where(outside, field, values, f"between {-limit:g} and {limit:g}")


def _position_faults(rows: Rows) -> Iterator[Fault]:
    for column, (field, limit) in zip("xy", _axes(rows.planar), strict=True):
        yield from _range_faults(field, rows.table[column].to_numpy(), limit)


def _shape_faults(rows: Rows, most_vertices: int | None) -> Iterator[Fault]:
    column = rows.table["shape"]
    if column.null_count == len(column):
        return
    measures = shapes.measure(column, rows.planar)
    given, cuts, *farthest = measures
    unreadable = column.is_valid().to_numpy() & (given == 0)
    yield from faults_where(unreadable, "shape", column, "valid WKB, and not empty")
    vertices = given + cuts
    allowed = f"at most {MAX_SHAPE_VERTICES:,}"
    too_many = vertices > MAX_SHAPE_VERTICES
    yield from faults_where(too_many, "shape.vertices", vertices, allowed, Reason.LIMIT_EXCEEDED)
    for values, (field, limit) in zip(farthest, _axes(rows.planar), strict=True):
        yield from _range_faults(f"shape.{field}", values, limit)
    if most_vertices:
        _check_total(measures, most_vertices)


def _number_faults(rows: Rows) -> Iterator[Fault]:
    columns = rows.dense_columns()
    if rows.rare_attributes:
        entries = rows.rare_entries()
        for code in np.unique(entries.attributes[~np.isfinite(entries.numbers)]):
            name = rows.rare_attributes[code]
            columns[name] = rows.attribute(name)
    for name, values in columns.items():
        if values.type == pa.float64():
            broken = pc.invert(pc.is_finite(values))
            if pc.any(broken).as_py():
                mask = broken.fill_null(False).to_numpy()
                yield from faults_where(mask, f"attributes.{name}", values, "a finite number")


def _id_faults(ids: pa.ChunkedArray) -> Iterator[Fault]:
    ids = ids.fill_null("") if ids.null_count else ids
    sizes = _byte_sizes(ids)
    yield from faults_where(sizes == 0, "id", ids, "set")
    allowed = f"at most {MAX_ID_BYTES:,} bytes"
    yield from faults_where(sizes > MAX_ID_BYTES, "id", ids, allowed, Reason.LIMIT_EXCEEDED)
    if len(ids) > 1:
        # Codes are given out in order of first use, so a repeat sets no new highest code.
        codes = ids.combine_chunks().dictionary_encode().indices.to_numpy()
        repeated = np.diff(np.maximum.accumulate(codes), prepend=-1) == 0
        yield from faults_where(repeated & (sizes > 0), "id", ids, "unique, but it is repeated")


def _size_faults(rows: Rows) -> Iterator[Fault]:
    texts = [
        packed(column) if column.type == LIST_TYPE else column
        for column in rows.dense_columns().values()
        if column.type in (pa.large_string(), LIST_TYPE)
    ]
    if rows.rare_attributes:
        texts.append(rows.table[RARE_COLUMN])
    for field, columns, limit in (
        ("name", [rows.table["name"]], MAX_NAME_BYTES),
        ("text", [rows.table["text"], rows.table["other_names"]], MAX_TEXT_BYTES),
        ("attributes", texts, MAX_TEXT_BYTES),
    ):
        if sum(column.get_total_buffer_size() for column in columns) <= limit:
            continue
        sizes = sum(map(_byte_sizes, columns), np.zeros(len(rows), np.int64))
        allowed = f"at most {limit:,} bytes"
        yield from faults_where(
            sizes > limit, f"{field}.size", sizes, allowed, Reason.LIMIT_EXCEEDED
        )


def _byte_sizes(column: pa.ChunkedArray) -> NDArray[np.int64]:
    if pa.types.is_large_list(column.type):
        entries = Entries.of_lists(column)
        return np.bincount(entries.rows, _byte_sizes(entries.texts), len(column)).astype(np.int64)
    sizes = pc.binary_length(column)
    return np.asarray(sizes.fill_null(0) if sizes.null_count else sizes)
