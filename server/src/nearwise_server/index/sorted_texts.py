"""Texts as their ranks in byte order, so that conditions on them compare numbers."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.kernel.strings import string_at, view_strings
from nearwise_server.kernel.structs import Ints, Ints32

_MOST_TAKEN_BYTES = 16 << 20


def rank_texts(texts: pa.Array) -> pa.Array:
    """Each text's `rank` among the distinct ones, or NaN, and a `place` of each distinct one."""
    encoded = texts.dictionary_encode()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    # The last is for the nulls.
    ranks, places = np.full(len(order) + 1, np.nan), np.empty(len(order) + 1, np.int32)
    codes = encoded.indices.fill_null(len(order)).to_numpy()
    ranks[order], places[codes] = np.arange(len(order)), np.arange(len(texts))
    padded = pa.concat_arrays(
        [pa.array(places[order]), pa.nulls(len(texts) - len(order), pa.int32())]
    )
    return pa.StructArray.from_arrays([pa.array(ranks[codes]), padded], ["rank", "place"])


class SortedTexts:
    def __init__(self, texts: pa.Array, ranked: pa.Array):
        """`ranked` is from `rank_texts`."""
        self.ranks = ranked.field("rank").to_numpy()
        places = ranked.field("place")
        self._places = np.frombuffer(
            places.buffers()[1] or b"", np.int32, len(places) - places.null_count
        )
        self._texts, self._strings = texts, view_strings(texts)

    def span(self, text: str) -> tuple[int, int]:
        """The least rank that is not below the text, and the least that is above it."""
        rank = bisect_left(self._places, text, key=self._text_at)
        return rank, rank + (rank < len(self._places) and self._text_at(self._places[rank]) == text)

    def ranks_of(self, texts: Sequence[str]) -> Ints:
        """The ranks of those that are present, from one binary search for them all."""
        wanted, size = pa.array(texts, pa.large_string()), len(self._places)
        if size <= len(texts) and self._bytes_at(self._places) <= _MOST_TAKEN_BYTES:
            found = pc.is_in(self._texts.take(self._places), wanted)
            return np.flatnonzero(found.to_numpy(zero_copy_only=False))
        ranks = np.zeros(len(texts), np.int64)
        while True:
            half = size // 2
            places = self._places[ranks + half]
            if self._bytes_at(places) > _MOST_TAKEN_BYTES:
                # Each step copies a text for each value, which long texts make too dear.
                spans = map(self.span, texts)
                return np.array([low for low, high in spans if low < high], np.int64)
            probes = self._texts.take(places)
            if not half:
                return np.extract(np.asarray(pc.equal(probes, wanted)), ranks)
            ranks += half * np.asarray(pc.less_equal(probes, wanted))
            size -= half

    def _bytes_at(self, places: Ints32) -> int:
        offsets = self._strings.offsets
        return int((offsets[places + 1] - offsets[places]).sum())

    def _text_at(self, place: int) -> str:
        return string_at(self._strings, place)
