"""A segment is a batch of rows with its index. It never changes; a part adds deletion marks."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from nearwise_server.index.attributes import (
    BLOCK_ROWS,
    NO_RARE_VALUES,
    PACKED_PREFIX,
    RANKS_PREFIX,
    Column,
    DenseColumn,
    prepare_for_conditions,
    view_column,
    view_rare,
)
from nearwise_server.index.inverted_file import (
    IN_TEXT,
    FeaturePart,
    FeatureWords,
    InvertedFile,
    build_inverted_file,
)
from nearwise_server.index.number_tree import NumberTree, build_number_tree
from nearwise_server.index.object_tree import NO_ANCHORS, ObjectTree, build_object_tree
from nearwise_server.index.piles import feature_order
from nearwise_server.index.sorted_texts import SortedTexts
from nearwise_server.kernel.bits import as_mask, no_bits
from nearwise_server.kernel.strings import (
    Strings,
    StringTable,
    build_table,
    find_all,
    view_strings,
)
from nearwise_server.kernel.structs import Bytes, Floats, Ints, Ints32
from nearwise_server.kinds.vocabulary import KindTable
from nearwise_server.model.limits import MOST_PREFERENCES
from nearwise_server.model.rows import ATTRIBUTE_PREFIX, RARE_COLUMN, AttributeType, Box, Kind, Rows
from nearwise_server.spatial.ordering import hilbert_order, rtree_order

_RARE_COLUMNS_KEPT = 2 * MOST_PREFERENCES


class Segment:
    def __init__(
        self,
        rows: Rows,
        index: ObjectTree | InvertedFile,
        extent: Box,
        kinds: KindTable,
        id_table: StringTable | None = None,
    ):
        """`rows` are in the index's order, in one chunk, and prepared for conditions."""
        self.rows = rows
        self.index = index
        self.extent = extent
        self.kinds = kinds
        # Set for a segment of objects that is not its collection's first.
        self.anchors = NO_ANCHORS
        self.size = len(rows)
        self.attribute_types = rows.attribute_types
        self.ids = view_strings(self.array("id"))
        self.names = view_strings(self.array("name"))
        # The attributes that are not among `dense_columns`, and their values.
        self.rare_attributes = rows.rare_attributes
        self.rare_values = (
            view_rare(self.array(RARE_COLUMN))
            if self.rare_attributes and self.size
            else NO_RARE_VALUES
        )
        self._rare_codes = {name: code for code, name in enumerate(self.rare_attributes)}
        self._columns: dict[str, Column] = {}
        self._absent = Column(self.size, NO_RARE_VALUES.numbers, rare=NO_RARE_VALUES)
        # A rare column that has served as a quality holds a number for every row, so few are kept.
        self._rare_columns: dict[str, Column] = {}
        if rows.kind == Kind.FEATURES:
            for name, held in self.attribute_types.items():
                if held is AttributeType.NUMBER and name not in self._rare_codes:
                    # Found now, and not by the first search that takes it as a quality.
                    _ = self.column(name).block_ranges
        # Those that searches have lately ranked by.
        self.number_trees: dict[str, NumberTree] = {}
        if id_table:
            self.id_table = id_table

    @staticmethod
    def build(rows: Rows, kinds: KindTable, hastily: bool = False) -> Segment:
        """Objects that are searched only once are not worth the time of packing an R-tree."""
        ranked = rows.kind == Kind.OBJECTS
        x, y = rows.table["x"].to_numpy(), rows.table["y"].to_numpy()
        order_objects = hilbert_order if hastily else rtree_order
        order = order_objects(x, y) if ranked else feature_order(rows.table)
        rows = replace(rows, table=rows.table.take(order).combine_chunks())
        rows = replace(rows, table=prepare_for_conditions(rows))
        index = build_object_tree(rows) if ranked else build_inverted_file(rows, kinds)
        return Segment(rows, index, _extent(x, y), kinds)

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
    def row_bytes(self) -> int:
        return int(self.rows.table.nbytes)

    @cached_property
    def coordinates(self) -> tuple[Floats, Floats]:
        return self.array("x").to_numpy(), self.array("y").to_numpy()

    @cached_property
    def id_table(self) -> StringTable:
        return build_table(self.ids)

    @property
    def inverted_file(self) -> InvertedFile:
        assert isinstance(self.index, InvertedFile)
        return self.index

    @property
    def object_tree(self) -> ObjectTree:
        assert isinstance(self.index, ObjectTree)
        return self.index

    def array(self, column: str) -> pa.Array:
        chunked = self.rows.table[column]
        return chunked.chunk(0) if len(chunked) else pa.array([], chunked.type)

    @cached_property
    def dense_columns(self) -> dict[str, DenseColumn]:
        prefixes = {AttributeType.LIST: PACKED_PREFIX + ATTRIBUTE_PREFIX}
        return {
            name: view_column(self.array(prefixes.get(held, ATTRIBUTE_PREFIX) + name))
            for name, held in self.attribute_types.items()
            if name not in self._rare_codes
        }

    def column(self, attribute: str) -> Column:
        if column := self._columns.get(attribute) or self._rare_columns.get(attribute):
            return column
        if attribute not in self.attribute_types or not self.size:
            return self._absent
        if attribute not in self._rare_codes:
            column = self._columns[attribute] = self._dense_column(attribute)
            return column
        column = self._rare_column(attribute)
        latest = list(self._rare_columns.items())[-_RARE_COLUMNS_KEPT:]
        self._rare_columns = dict([*latest, (attribute, column)])
        return column

    def number_tree(self, attribute: str) -> NumberTree:
        if tree := self.number_trees.get(attribute):
            return tree
        tree = build_number_tree(self.column(attribute).numbers)
        latest = list(self.number_trees.items())[-MOST_PREFERENCES:]
        self.number_trees = dict([*latest, (attribute, tree)])
        return tree

    def _dense_column(self, attribute: str) -> Column:
        name = ATTRIBUTE_PREFIX + attribute
        match self.attribute_types[attribute]:
            case AttributeType.NUMBER:
                return Column(self.size, view_column(self.array(name)).numbers)
            case AttributeType.BOOLEAN:
                return Column(self.size, self.array(RANKS_PREFIX + name).to_numpy())
            case _:
                texts = SortedTexts(self.array(name), self.array(RANKS_PREFIX + name))
                return Column(self.size, texts.ranks, texts)

    def _rare_column(self, attribute: str) -> Column:
        rare, code = self.rare_values, self._rare_codes[attribute]
        if self.attribute_types[attribute] is not AttributeType.TEXT:
            return Column(self.size, rare.numbers, None, rare, code)
        return Column(self.size, self._rare_texts.ranks, self._rare_texts, rare, code)

    @cached_property
    def _rare_texts(self) -> SortedTexts:
        texts = self.array(RARE_COLUMN).values.field("text")
        return SortedTexts(texts, self.array(RANKS_PREFIX + RARE_COLUMN).values)


@dataclass(frozen=True, eq=False)
class Part:
    segment: Segment
    deleted: Bytes
    deleted_count: int = 0
    # Sorted: for each word of each deleted feature, twice its number plus IN_TEXT.
    deleted_words: Ints32 = field(default_factory=lambda: np.empty(0, np.int32))
    # The feature of each of those.
    deleted_owners: Ints32 = field(default_factory=lambda: np.empty(0, np.int32))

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
        return _extent(*(axis[live] for axis in self.segment.coordinates))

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
        if rows.max(initial=-1) < 0:
            return self
        rows = np.unique(rows[rows >= 0])
        deleted = self.deleted.copy()
        np.bitwise_or.at(deleted, rows >> 3, (1 << (rows & 7)).astype(np.uint8))
        words, owners = self.deleted_words, self.deleted_owners
        if isinstance(self.segment.index, InvertedFile):
            gone, theirs = _word_codes(self.segment.index.feature_words, rows)
            places = np.searchsorted(words, gone)
            words, owners = np.insert(words, places, gone), np.insert(owners, places, theirs)
        return Part(self.segment, deleted, self.deleted_count + len(rows), words, owners)

    def deleted_with(self, word: int) -> Ints32:
        """The deleted features that have the word of that number."""
        start, end = np.searchsorted(
            self.deleted_words, np.array([2 * word, 2 * word + 2], np.int32)
        )
        return self.deleted_owners[start:end]

    def outside_range(self, attribute: str, top: float) -> float | None:
        """A live value of the attribute that is below 0 or above `top`, if there is one."""
        column = self.segment.column(attribute)
        least, greatest = column.block_ranges
        for start in BLOCK_ROWS * np.flatnonzero((least < 0) | (greatest > top)):
            numbers = column.numbers[start : start + BLOCK_ROWS]
            rows = start + np.flatnonzero((numbers < 0) | (numbers > top))
            live = rows[self.deleted[rows >> 3] >> (rows & 7) & 1 == 0]
            if len(live):
                return float(column.numbers[live[0]])
        return None


def _extent(x: Floats, y: Floats) -> Box:
    return Box(*map(float, (x.min(), y.min(), x.max(), y.max()) if len(x) else (0, 0, 0, 0)))


def _word_codes(found: FeatureWords, features: Ints) -> tuple[Ints32, Ints]:
    starts = found.starts[features]
    counts = found.starts[features + 1] - starts
    entries = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    codes = 2 * found.words[entries] + (found.occurrences[entries] & IN_TEXT)
    order = np.argsort(codes)
    return codes[order], np.repeat(features, counts)[order]
