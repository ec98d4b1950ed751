"""A named collection as of one revision: a large base segment, then smaller, newer ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearwise_server.index.anchoring import find_anchors
from nearwise_server.index.object_tree import ObjectPart, ObjectSet
from nearwise_server.index.segment import Part, Segment
from nearwise_server.index.vocabulary import Vocabulary, kind_counts
from nearwise_server.kernel.strings import Strings, to_strings, view_strings
from nearwise_server.kinds.vocabulary import KindTable
from nearwise_server.model.rows import AttributeType, Box, Kind, Rows

# A write folds the newest segments into its own until the next is this many times larger, which
# keeps segments few. Below the least size folding is as good as free; past the greatest it would
# hold up the write, and is left to a merge.
_GROWTH = 8
_LEAST_SIZE = 256
_GREATEST_SIZE = 16_384
# Long texts and detailed shapes count as many rows, or each small write would index them again.
_BYTES_PER_ROW = 1024


@dataclass(frozen=True, eq=False)
class Collection:
    name: str
    # An id is live in at most one part.
    parts: tuple[Part, ...]
    # Rows written or deleted since the collection was last built whole.
    recent_rows: int = 0

    @staticmethod
    def build(name: str, rows: Rows, kinds: KindTable) -> Collection:
        return Collection(name, (Part.whole(Segment.build(rows, kinds)),))

    @cached_property
    def kind(self) -> Kind:
        return self.parts[0].segment.rows.kind

    @cached_property
    def planar(self) -> bool:
        return self.parts[0].segment.rows.planar

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.parts))

    def __len__(self) -> int:
        return self.size

    @cached_property
    def attribute_types(self) -> dict[str, AttributeType]:
        return {
            name: attribute_type
            for part in self.parts
            for name, attribute_type in part.segment.attribute_types.items()
        }

    @cached_property
    def objects(self) -> ObjectSet:
        return object_set(self.parts)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.parts)

    def common_words(self, count: int) -> list[tuple[str, int]]:
        return self._vocabulary.commonest(count)

    @cached_property
    def kind_counts(self) -> list[tuple[str, int]]:
        return kind_counts(self.parts)

    def suggest(self, word: str) -> str | None:
        return self._vocabulary.closest(word)

    def extent(self) -> Box | None:
        boxes = [part.extent for part in self.parts if len(part)]
        if not boxes:
            return None
        wests, souths, easts, norths = zip(*boxes, strict=True)
        return Box(min(wests), min(souths), max(easts), max(norths))

    def rows(self) -> Rows:
        return Rows.concat([part.live_rows() for part in self.parts])

    def get(self, ids: Sequence[str]) -> Rows:
        wanted = to_strings(ids)
        found = [part.find(wanted) for part in self.parts]
        rows = Rows.concat(
            [
                part.segment.rows.take(numbers[numbers >= 0])
                for part, numbers in zip(self.parts, found, strict=True)
            ]
        )
        asked_at = np.concatenate([np.flatnonzero(numbers >= 0) for numbers in found])
        return rows.take(np.argsort(asked_at))

    def without(self, ids: Strings) -> Collection:
        parts = tuple(part.without(ids) for part in self.parts)
        return Collection(self.name, parts, self.recent_rows + self.size - sum(map(len, parts)))

    def with_rows(self, rows: Rows) -> Collection:
        """The new rows end up in the last part."""
        parts = list(self.without(view_strings(rows.table["id"].combine_chunks())).parts)
        pieces, size = [rows], _size(len(rows), rows.table.nbytes)
        while parts and _should_fold(
            older := _size(len(parts[-1]), parts[-1].segment.row_bytes), size
        ):
            size += older
            pieces.insert(0, parts.pop().live_rows())
        segment = Segment.build(Rows.concat(pieces), self.parts[0].segment.kinds)
        if parts and self.kind is Kind.OBJECTS:
            segment.anchors = find_anchors(segment.object_tree, object_set(parts[:1]))
        parts.append(Part.whole(segment))
        return Collection(self.name, tuple(parts), self.recent_rows + len(rows))

    def merged(self) -> Collection:
        if len(self.parts) == 1 and not self.parts[0].deleted_count:
            return replace(self, recent_rows=0)
        return Collection.build(self.name, self.rows(), self.parts[0].segment.kinds)


def _size(live: int, row_bytes: int) -> int:
    return live and max(live, row_bytes // _BYTES_PER_ROW)


def _should_fold(older: int, newer: int) -> bool:
    return older < _LEAST_SIZE or (older < newer * _GROWTH and older + newer <= _GREATEST_SIZE)


def object_set(parts: Sequence[Part]) -> ObjectSet:
    views, first = [], 0
    for part in parts:
        segment, (x, y) = part.segment, part.segment.coordinates
        views.append(
            ObjectPart(
                first=first,
                tree=segment.object_tree,
                anchors=segment.anchors,
                deleted=part.deleted,
                ids=segment.ids,
                names=segment.names,
                x=x,
                y=y,
            )
        )
        first += segment.size
    planar = parts[0].segment.rows.planar
    return ObjectSet(planar=planar, size=first, part_count=len(views), parts=views)
