"""One proximity in memory, which catches up with writes when a search asks for it."""

from typing import NamedTuple
from weakref import WeakSet, ref

import numpy as np

from nearwise_server.index.collection import Collection
from nearwise_server.index.inverted_file import InvertedFile, features_with, word_number
from nearwise_server.index.proximity import loosen, view_proximity, with_nearest
from nearwise_server.index.segment import Segment
from nearwise_server.kernel.structs import Bytes, Ints32, Shorts

# About a third of a millisecond.
_MOST_VISITS = 2000
# Anything smaller counts as this large, which bounds the number of proximities and their files.
LEAST_BYTES = 1 << 16


class Subject(NamedTuple):
    """What a proximity is of. It outlasts the segments."""

    objects: str
    features: str
    word: str
    # Whether a feature that has the word only in its name is left out.
    in_text: bool
    # 1 for the nearest such feature, 2 for the second nearest, and so on.
    rank: int
    # The digest of the streets that it is measured along, or empty for straight lines.
    streets: str = ""

    @property
    def can_name_nearest(self) -> bool:
        return self.rank == 1 and not self.in_text


class Kept:
    def __init__(self, subject: Subject, codes: Shorts, objects: Segment, features: Segment):
        self.subject = subject
        self.proximity = self._bounds = view_proximity(codes, objects.size)
        self.bound_bytes, self.nearest_bytes = max(codes.nbytes, LEAST_BYTES), 0
        self._number = word_number(features.inverted_file, subject.word)
        # What it has been loosened for.
        self._newer: WeakSet[Segment] = WeakSet()
        self._deleted = np.empty(0, np.int32)
        self._last: ref[Collection] | None = None

    def name_nearest(self, packed: Bytes, objects: Segment) -> None:
        self.proximity = with_nearest(self._bounds, packed, objects.size)
        self.nearest_bytes = max(packed.nbytes, LEAST_BYTES)

    def forget_nearest(self) -> None:
        self.proximity, self.nearest_bytes = self._bounds, 0

    def catch_up(self, objects: Segment, features: Collection, hurried: bool) -> bool:
        """Whether it now holds for that revision. If `hurried`, it gives up on much work."""
        if self._last and self._last() is features:
            return True
        base, *newer = features.parts
        for part in newer:
            if part.segment not in self._newer:
                index = part.segment.inverted_file
                added = features_with(index, word_number(index, self.subject.word))
                if not self._loosen(objects, index, added, False, hurried):
                    return False
                self._newer.add(part.segment)
        deleted = base.deleted_with(self._number) if base.deleted_count else self._deleted
        if deleted.tobytes() != self._deleted.tobytes():
            fresh = np.setdiff1d(deleted, self._deleted, assume_unique=True)
            if not self._loosen(objects, base.segment.inverted_file, fresh, True, hurried):
                return False
            self._deleted = deleted.copy()
        self._last = ref(features)
        return True

    def _loosen(
        self, objects: Segment, index: InvertedFile, left: Ints32, deleted: bool, hurried: bool
    ) -> bool:
        while len(left):
            left = left[
                loosen(self.proximity, objects.object_tree, index, left, deleted, _MOST_VISITS) :
            ]
            if hurried:
                break
        return not len(left)
