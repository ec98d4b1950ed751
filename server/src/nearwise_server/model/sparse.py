"""Values that few rows have, kept as entries and not as columns that are mostly empty."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.model.lists import LIST_TYPE, lists_of, packed, unpacked

Ints = NDArray[np.int64]

_ENTRY = pa.struct({"attribute": pa.int32(), "number": pa.float64(), "text": pa.large_string()})
# An attribute is rare if fewer than one row in this many has it.
_RARE_SHARE = 16
# In a table of more columns than this, the fixed cost of each counts as this many rows.
_WIDE_COLUMNS, _COLUMN_ROWS = 128, 1024
# A thin column pays for a chunk where a plain one pays for this many cells.
_CHUNK_CELLS = 128
_MOST_PLAIN_CELLS = 20_000_000
_THINNINGS, _RELEASE_EVERY = itertools.count(), 32


def is_rare(count: int, length: int, width: int) -> bool:
    """For an attribute with `count` values, in `length` rows with `width` attributes."""
    return _RARE_SHARE * (count + 1) < length + (_COLUMN_ROWS if width > _WIDE_COLUMNS else 0)


class Entries(NamedTuple):
    """A text or a packed list is in `texts`, and a number or a boolean (0 or 1) in `numbers`."""

    rows: Ints
    attributes: NDArray[np.int32]
    numbers: NDArray[np.float64]
    texts: pa.Array

    @staticmethod
    def of_values(rows: Ints, attribute: int, values: pa.Array) -> Entries:
        codes = np.full(len(rows), attribute, np.int32)
        if values.type == LIST_TYPE:
            values = packed(values)
        if values.type == pa.large_string():
            return Entries(rows, codes, np.zeros(len(rows)), values)
        numbers = values.to_numpy(zero_copy_only=False).astype(np.float64)
        return Entries(rows, codes, numbers, pa.nulls(len(rows), pa.large_string()))

    @staticmethod
    def of_lists(column: pa.ChunkedArray) -> Entries:
        lists = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        attributes, numbers, texts = lists.flatten().flatten()
        rows = pc.list_parent_indices(lists).to_numpy()
        return Entries(rows, attributes.to_numpy(), numbers.to_numpy(), texts)

    @staticmethod
    def concat(parts: Sequence[Entries]) -> Entries:
        rows, attributes, numbers, texts = zip(*parts, strict=True)
        return Entries(
            np.concatenate(rows),
            np.concatenate(attributes),
            np.concatenate(numbers),
            pa.concat_arrays(texts),
        )

    def take(self, at: Ints) -> Entries:
        return Entries(self.rows[at], self.attributes[at], self.numbers[at], self.texts.take(at))

    def to_lists(self, length: int) -> pa.Array:
        """A list for each row, in the order of the attributes."""
        keys = self.rows * (int(self.attributes.max(initial=0)) + 1) + self.attributes
        ordered = self.take(np.argsort(keys, kind="stable"))
        values = pa.StructArray.from_arrays(ordered[1:], fields=list(_ENTRY))
        return lists_of(ordered.rows, values, length)

    def by_attribute(self, count: int) -> list[Ints]:
        """The places of each attribute's entries, in the order of the rows."""
        order = np.lexsort((self.rows, self.attributes))
        return np.split(order, np.searchsorted(self.attributes[order], np.arange(1, count)))

    def values(self, arrow_type: pa.DataType) -> pa.Array:
        if arrow_type == pa.large_string():
            return self.texts
        if arrow_type == LIST_TYPE:
            return unpacked(self.texts)
        return pa.array(self.numbers != 0 if arrow_type == pa.bool_() else self.numbers)


def present(column: pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """The rows that have a value, and those values."""
    if column.null_count == len(column):
        return np.empty(0, np.int64), pa.nulls(0, column.type)
    rows = pc.indices_nonzero(column.is_valid()).to_numpy().astype(np.int64)
    return rows, column.drop_null().combine_chunks()


def is_vast(length: int, width: int) -> bool:
    """Whether a table has too many cells to give each of them memory."""
    return width > _WIDE_COLUMNS and length * width > _MOST_PLAIN_CELLS


def is_thin(count: int, length: int, width: int) -> bool:
    return is_vast(length, width) and count * _CHUNK_CELLS < length


def spread(rows: Ints, values: pa.Array, length: int, width: int) -> pa.ChunkedArray:
    """A column with the values at those rising rows. If it is thin, its gaps take no memory."""
    if not is_thin(len(rows), length, width):
        slots = np.full(length, -1)
        slots[rows] = np.arange(len(rows))
        return pa.chunked_array([values.take(pa.array(slots, mask=slots < 0))])
    nulls, chunks, end = _nulls(length, values.type), [], 0
    firsts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
    for first, last in itertools.pairwise([*firsts, len(rows)]):
        row = int(rows[first])
        chunks += [nulls.slice(0, row - end), values.slice(first, last - first)]
        end = row + last - first
    return pa.chunked_array([*chunks, nulls.slice(0, length - end)])


def thinned(column: pa.ChunkedArray, width: int) -> pa.ChunkedArray:
    """The same column of a table that is `width` wide, made thin if that saves memory."""
    if is_thin(len(column) - column.null_count, len(column), width):
        if next(_THINNINGS) % _RELEASE_EVERY == 0:
            # Small buffers land between the plain columns, and keep malloc from reusing those.
            pa.default_memory_pool().release_unused()
        return spread(*present(column), len(column), width)
    return column


@lru_cache(4)
def _nulls(length: int, arrow_type: pa.DataType) -> pa.Array:
    return pa.nulls(length, arrow_type)


class Gathering:
    """Joins the attributes of runs of rows, and chooses which get a column and which are rare."""

    def __init__(self, length: int):
        self._length = length
        # Of every attribute, in the order of first use.
        self.types: dict[str, pa.DataType] = {}
        # For each attribute that is dense in some runs: the first row of each, and its column.
        self._pieces: dict[str, list[tuple[int, pa.ChunkedArray]]] = defaultdict(list)
        self._rare: list[tuple[list[str], Entries]] = []

    def add_types(self, types: Mapping[str, pa.DataType]) -> None:
        for name, given in types.items():
            held = self.types.setdefault(name, given)
            if held is not given and held != given:
                raise TypeError(f"attribute {name!r} is both {held} and {given}")

    def add_column(self, name: str, start: int, values: pa.Array | pa.ChunkedArray) -> None:
        column = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
        self._pieces[name].append((start, column))

    def add_entries(self, names: list[str], start: int, entries: Entries) -> None:
        self._rare.append((names, entries._replace(rows=entries.rows + start)))

    def finish(self) -> tuple[dict[str, pa.ChunkedArray], pa.Array | None]:
        """The dense attributes' columns and, if there are others, each row's list of those."""
        names, width = list(self.types), len(self.types)
        codes = {name: code for code, name in enumerate(names)}
        found, counts = [], np.zeros(width, np.int64)
        for own_names, entries in self._rare:
            recoded = np.array([codes[name] for name in own_names], np.int32)[entries.attributes]
            found.append(entries._replace(attributes=recoded))
            counts += np.bincount(recoded, minlength=width)

        columns = {}
        # An attribute that is dense in no run stays rare, so that taking a few rows is cheap.
        for name, pieces in self._pieces.items():
            scattered = int(counts[codes[name]])
            count = scattered + sum(len(piece) - piece.null_count for _, piece in pieces)
            # An empty name, which is refused later, cannot have a column beside the rare ones.
            if is_rare(count, self._length, width) or (not name and width > 1):
                if count > scattered:
                    found.append(_to_entries(pieces, codes[name]))
            elif scattered:
                own = [each.take(np.flatnonzero(each.attributes == codes[name])) for each in found]
                columns[name] = self._from_entries(name, [*own, _to_entries(pieces, 0)])
            else:
                columns[name] = self._joined(pieces)

        columns = {name: columns[name] for name in names if name in columns}
        if len(columns) == width:
            return columns, None
        is_listed = np.array([name not in columns for name in names])
        entries = Entries.concat(found or [_NO_ENTRIES])
        entries = entries.take(np.flatnonzero(is_listed[entries.attributes]))
        places = (np.cumsum(is_listed) - 1).astype(np.int32)[entries.attributes]
        return columns, entries._replace(attributes=places).to_lists(self._length)

    def _joined(self, pieces: Sequence[tuple[int, pa.ChunkedArray]]) -> pa.ChunkedArray:
        arrow_type, end = pieces[0][1].type, 0
        chunks = []
        for start, piece in pieces:
            if start > end:
                chunks.append(pa.nulls(start - end, arrow_type))
            chunks += piece.chunks
            end = start + len(piece)
        if end < self._length:
            chunks.append(pa.nulls(self._length - end, arrow_type))
        return pa.chunked_array(chunks, arrow_type)

    def _from_entries(self, name: str, parts: Sequence[Entries]) -> pa.ChunkedArray:
        entries = Entries.concat(parts)
        values = entries.values(self.types[name])
        return spread(entries.rows, values, self._length, width=1)


_NO_ENTRIES = Entries.of_values(np.empty(0, np.int64), 0, pa.nulls(0, pa.large_string()))


def _to_entries(pieces: Sequence[tuple[int, pa.ChunkedArray]], code: int) -> Entries:
    chunks = [chunk for _, piece in pieces for chunk in piece.chunks]
    at, values = present(pa.chunked_array(chunks, pieces[0][1].type))
    starts, lengths = np.array([(start, len(piece)) for start, piece in pieces]).T
    ends = np.cumsum(lengths)
    shifts = starts - (ends - lengths)
    return Entries.of_values(at + shifts[np.searchsorted(ends, at, "right")], code, values)
