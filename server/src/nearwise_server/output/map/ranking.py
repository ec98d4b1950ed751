"""A ranking as the page's arrays, with no Python object for each hit."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise import columns
from nearwise.columns import Columns
from nearwise_server.model.maps import Points
from nearwise_server.output.map.packing import positions

MAX_HITS = 1_000_000
# Only as many of the first hits as this allows have their matches, and their attributes.
MAX_MATCHES = MAX_ATTRIBUTES = 1_000_000

type Projection = Callable[[Points], Points]


class Ranking:
    """The first `MAX_HITS` of some runs. There must be a run, even if it is empty."""

    def __init__(self, runs: Sequence[Columns]):
        self.heading = runs[0]
        self.total = sum(run.size for run in runs)
        self.size = min(self.total, MAX_HITS)
        self.explained = min(self.size, MAX_MATCHES // self.heading.match_count)
        self._runs = runs
        self.points = self._points(0, self.size)

    def hits(self, project: Projection) -> dict[str, object]:
        return positions(project(self.points)) | {
            "scores": self._numbers(columns.SCORE, self.size),
            "ids": self.ids(self.size),
            "names": self._texts(columns.NAME, self.size),
        }

    def ids(self, count: int) -> pa.Array:
        return self._texts(columns.ID, count)

    def match_points(self, count: int) -> Points:
        """Of all that the first few hits are near to."""
        count, wishes = min(count, self.explained), self.heading.wishes
        found = [
            self._points(_numbers_of(match), count)[self._presence(match, count)]
            for wish, title in enumerate(wishes)
            if not title.startswith("away: ")
            for match in (wish, *self.heading.others_of(wish))
        ]
        return np.concatenate([np.empty((0, 2)), *found])

    def matches(self, match: int, project: Projection) -> dict[str, object]:
        """One column of matches, for the hits that are explained."""
        count, numbers = self.explained, _numbers_of(match)
        present = self._presence(match, count)
        texts = columns.OWN_TEXTS + columns.MATCH_TEXTS * match
        name, kind, feature_id = (
            self._texts(texts + at, count) for at in (columns.NAME, columns.KIND, columns.ID)
        )
        for stand_in in pc.replace_substring(kind, "_", " "), feature_id:
            name = pc.if_else(pc.equal(name, ""), stand_in, name)
        points = np.where(present[:, None], self._points(numbers, count), self.points[:1])
        return positions(project(points)) | {
            "present": present,
            "names": name,
            "distances": self._numbers(numbers + columns.DISTANCE, count),
            "scores": self._numbers(numbers + columns.SCORE, count),
        }

    def attributes(self) -> dict[str, object]:
        """The values that are there, hit by hit, and how many hits that covers."""
        none = np.empty(0, np.int64)
        rows, keys, values = [none], [none], [pa.array([], pa.string())]
        covered = held = 0
        for run, _ in self._first(self.size):
            if held >= MAX_ATTRIBUTES:
                break
            for key, field in enumerate(run.attributes):
                if field.column is not None and field.bits is not None:
                    own = np.flatnonzero(_bits(run, field.bits))
                    rows.append(own + covered)
                    keys.append(np.full(len(own), key))
                    values.append(_spelt(run, field.kind, field.column, own))
                    held += len(own)
            covered += run.size
        row = np.concatenate(rows)
        starts = np.cumsum(np.bincount(row + 1, minlength=covered + 1))
        starts = starts[starts <= MAX_ATTRIBUTES]
        order = np.argsort(row, kind="stable")[: starts[-1]]
        return {
            "names": list(self.heading.attribute_names),
            "starts": starts,
            "keys": np.concatenate(keys)[order],
            "values": pa.concat_arrays(values).take(order),
        }

    def _first(self, count: int) -> Iterator[tuple[Columns, int]]:
        """The runs that hold so many hits, and how many to take of each."""
        starts = accumulate((run.size for run in self._runs), initial=0)
        for run, start in zip(self._runs, starts, strict=False):
            if run.size and start < count:
                yield run, min(run.size, count - start)

    def _numbers(self, column: int, count: int) -> NDArray[np.float64]:
        pieces = (_number_column(run, column)[:size] for run, size in self._first(count))
        return np.concatenate([np.empty(0), *pieces])

    def _points(self, first_column: int, count: int) -> Points:
        axes = columns.X, columns.Y
        return np.column_stack([self._numbers(first_column + axis, count) for axis in axes])

    def _texts(self, column: int, count: int) -> pa.Array:
        pieces = [_text_column(run, column)[:size] for run, size in self._first(count)]
        return pa.chunked_array(pieces, pa.string()).combine_chunks()

    def _presence(self, match: int, count: int) -> NDArray[np.bool_]:
        pieces = (_bits(run, match)[:size] for run, size in self._first(count))
        return np.concatenate([np.empty(0, bool), *pieces])


def _numbers_of(match: int) -> int:
    return columns.OWN_NUMBERS + columns.MATCH_NUMBERS * match


def _number_column(run: Columns, column: int) -> NDArray[np.float64]:
    return np.asarray(run.numbers[column * run.size : (column + 1) * run.size])


def _text_column(run: Columns, column: int) -> pa.Array:
    buffers = [None, pa.py_buffer(run.offsets[column * run.size :]), pa.py_buffer(run.texts)]
    return pa.Array.from_buffers(pa.string(), run.size, buffers)


def _bits(run: Columns, column: int) -> NDArray[np.bool_]:
    packed = np.asarray(run.bits[column * run.bit_bytes :])
    return np.unpackbits(packed, count=run.size, bitorder="little").view(bool)


def _spelt(run: Columns, kind: str, column: int, rows: NDArray[Any]) -> pa.Array:
    if kind in ("number", "boolean"):
        numbers = pa.array(_number_column(run, column)[rows])
        return (numbers.cast(pa.bool_()) if kind == "boolean" else numbers).cast(pa.string())
    texts = _text_column(run, column).take(rows)
    if kind == "text":
        return texts
    return pc.replace_substring(pc.utf8_slice_codeunits(texts, 1), columns.ITEM_MARK, "; ")
