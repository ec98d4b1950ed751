"""A segment is a batch of rows with its index. It never changes; a part adds deletion marks."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.index.attributes import NO_RARE_VALUES, DenseColumn, view_column
from nearwise_server.index.inverted_file import (
    IN_TEXT,
    FeaturePart,
    FeatureWords,
    InvertedFile,
    build_inverted_file,
)
from nearwise_server.index.object_tree import ObjectTree, build_object_tree
from nearwise_server.kernel.bits import as_mask, no_bits
from nearwise_server.kernel.strings import (
    Strings,
    StringTable,
    build_table,
    find_all,
    view_strings,
)
from nearwise_server.kernel.structs import Bytes, Floats, Ints, Ints32
from nearwise_server.model.rows import ATTRIBUTE_PREFIX, Box, Kind, Rows
from nearwise_server.spatial.ordering import hilbert_order, rtree_order


@dataclass(frozen=True)
class Column:
    """An attribute as numbers, with NaN where it is missing. Text is its place in `texts`."""

    numbers: Floats
    texts: pa.Array | None

    @cached_property
    def outside_unit_range(self) -> Ints:
        return np.flatnonzero((self.numbers < 0) | (self.numbers > 1))


class Segment:
    def __init__(
        self,
        rows: Rows,
        index: ObjectTree | InvertedFile,
        extent: Box,
        id_table: StringTable | None = None,
    ):
        """`rows` are in the index's order, in one chunk."""
        self.rows = rows
        self.index = index
        self.extent = extent
        self.size = len(rows)
        self.attribute_types = rows.attribute_types
        self.ids = view_strings(self.array("id"))
        self.names = view_strings(self.array("name"))
        # The attributes that are not among `dense_columns`, and their values.
        self.rare_attributes: list[str] = []
        self.rare_values = NO_RARE_VALUES
        self._columns: dict[str, Column] = {}
        if id_table:
            self.id_table = id_table

    @staticmethod
    def build(rows: Rows) -> Segment:
        ranked = rows.kind == Kind.OBJECTS
        x, y = rows.table["x"].to_numpy(), rows.table["y"].to_numpy()
        order = rtree_order(x, y) if ranked else hilbert_order(x, y)
        rows = replace(rows, table=rows.table.take(order).combine_chunks())
        index = build_object_tree(rows) if ranked else build_inverted_file(rows)
        return Segment(rows, index, _extent(x, y))

    def drop_what_only_writes_need(self) -> None:
        unused = ["text", "other_names", "shape"]
        if isinstance(self.index, InvertedFile):
            unused += ["x", "y"]
            no_words = FeatureWords(
                starts=np.empty(0, np.int64),
                words=np.empty(0, np.int32),
                occurrences=np.empty(0, np.uint16),
            )
            self.index.set(feature_words=no_words, all_boxes=np.empty(0, np.float32))
        self.rows = replace(self.rows, table=self.rows.table.drop_columns(unused))

    @cached_property
    def id_table(self) -> StringTable:
        return build_table(self.ids)

    @property
    def inverted_file(self) -> InvertedFile:
        assert isinstance(self.index, InvertedFile)
        return self.index

    def array(self, column: str) -> pa.Array:
        chunked = self.rows.table[column]
        return chunked.chunk(0) if len(chunked) else pa.array([], chunked.type)

    @cached_property
    def dense_columns(self) -> dict[str, DenseColumn]:
        return {
            name: view_column(self.array(ATTRIBUTE_PREFIX + name)) for name in self.attribute_types
        }

    def column(self, attribute: str) -> Column:
        if attribute not in self._columns:
            self._columns[attribute] = self._to_numbers(attribute)
        return self._columns[attribute]

    def _to_numbers(self, attribute: str) -> Column:
        if attribute not in self.attribute_types:
            return Column(np.full(self.size, np.nan), None)
        values, texts = self.rows.attribute(attribute), None
        if values.type == pa.large_string():
            texts = pc.unique(values).drop_null().sort()
            values = pc.index_in(values, texts)
        return Column(values.cast(pa.float64()).to_numpy(), texts)


@dataclass(frozen=True, eq=False)
class Part:
    segment: Segment
    deleted: Bytes
    deleted_count: int = 0
    # Sorted: for each word of each deleted feature, twice its number plus IN_TEXT.
    deleted_words: Ints32 = field(default_factory=lambda: np.empty(0, np.int32))

    @staticmethod
    def whole(segment: Segment) -> Part:
        return Part(segment, no_bits(segment.size))

    def __len__(self) -> int:
        return self.segment.size - self.deleted_count

    def find(self, ids: Strings) -> Ints:
        """Each id's row, or -1 where it is absent or deleted."""
        rows = find_all(self.segment.id_table, self.segment.ids, ids)
        if self.deleted_count:
            rows[self.deleted[rows >> 3] >> (rows & 7) & 1 == 1] = -1
        return rows

    @cached_property
    def extent(self) -> Box:
        if not self.deleted_count:
            return self.segment.extent
        live = ~as_mask(self.deleted, self.segment.size)
        return _extent(*(self.segment.array(axis).to_numpy()[live] for axis in "xy"))

    @cached_property
    def features(self) -> FeaturePart:
        return FeaturePart(
            index=self.segment.inverted_file,
            has_deleted=self.deleted_count > 0,
            deleted=self.deleted,
            deleted_word_count=len(self.deleted_words),
            deleted_words=self.deleted_words,
            ids=self.segment.ids,
            names=self.segment.names,
        )

    def live_rows(self) -> Rows:
        rows = self.segment.rows
        return rows.filter(~as_mask(self.deleted, len(rows))) if self.deleted_count else rows

    def without(self, ids: Strings) -> Part:
        rows = self.find(ids)
        rows = np.unique(rows[rows >= 0])
        if not len(rows):
            return self
        deleted = self.deleted.copy()
        np.bitwise_or.at(deleted, rows >> 3, (1 << (rows & 7)).astype(np.uint8))
        words = self.deleted_words
        if isinstance(self.segment.index, InvertedFile):
            gone = _word_codes(self.segment.index.feature_words, rows)
            words = np.insert(words, np.searchsorted(words, gone), gone)
        return Part(self.segment, deleted, self.deleted_count + len(rows), words)

    def outside_unit_range(self, attribute: str) -> float | None:
        """A live value of the attribute that is below 0 or above 1, if there is one."""
        column = self.segment.column(attribute)
        rows = column.outside_unit_range
        live = rows[self.deleted[rows >> 3] >> (rows & 7) & 1 == 0] if len(rows) else rows
        return float(column.numbers[live[0]]) if len(live) else None


def _extent(x: Floats, y: Floats) -> Box:
    return Box(*map(float, (x.min(), y.min(), x.max(), y.max()) if len(x) else (0, 0, 0, 0)))


def _word_codes(found: FeatureWords, features: Ints) -> Ints32:
    starts = found.starts[features]
    counts = found.starts[features + 1] - starts
    entries = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return np.sort(2 * found.words[entries] + (found.occurrences[entries] & IN_TEXT))
