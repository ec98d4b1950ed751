"""Joins the attributes of runs of rows, and chooses which get a column and which are rare."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from nearwise_server.model.sparse import Entries, is_rare, present, spread


class Gathering:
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
