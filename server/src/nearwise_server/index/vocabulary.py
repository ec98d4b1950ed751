"""A collection's words with their frequencies, for people who browse or mistype them."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.index.segment import Part
from nearwise_server.kernel.strings import to_arrow
from nearwise_server.kinds.vocabulary import KIND_MARK
from nearwise_server.text.analyzer import query_words

_MOST_CANDIDATES = 1000
_LONGEST_TYPO = 40


class Vocabulary:
    def __init__(self, parts: Sequence[Part]):
        self._tables = [_frequencies(part, of_kinds=False) for part in parts]

    def commonest(self, count: int) -> list[tuple[str, int]]:
        top = _commonest(pa.concat_tables(self._tables), count, len(self._tables) > 1)
        return list(zip(top["word"].to_pylist(), top["count"].to_pylist(), strict=True))

    def closest(self, typed: str) -> str | None:
        """A common word that starts with the same letter and is spelled much alike."""
        word = next(iter(query_words(typed)), "")
        if not 0 < len(word) <= _LONGEST_TYPO:
            return None
        table = pa.concat_tables(self._tables)
        table = table.filter(pc.starts_with(table["word"], word[0]))
        table = table.filter(np.abs(pc.utf8_length(table["word"]).to_numpy() - len(word)) <= 2)
        candidates = _commonest(table, _MOST_CANDIDATES, len(self._tables) > 1)["word"].to_pylist()
        return next(iter(get_close_matches(word, candidates, n=1, cutoff=0.75)), None)


def kind_counts(parts: Sequence[Part]) -> list[tuple[str, int]]:
    """The commonest first."""
    table = pa.concat_tables(_frequencies(part, of_kinds=True) for part in parts)
    rows = _commonest(table, len(table), has_repeats=True).to_pylist()
    return [(row["word"].removeprefix(KIND_MARK), row["count"]) for row in rows]


def _frequencies(part: Part, of_kinds: bool) -> pa.Table:
    index, gone = part.segment.inverted_file, part.deleted_words >> 1
    first, end = (
        (index.first_kind, index.vocabulary.count - 1) if of_kinds else (0, index.first_kind)
    )
    counts = np.diff(index.postings.forest.starts[first : end + 1])
    np.subtract.at(counts, gone[(first <= gone) & (gone < end)] - first, 1)
    return pa.table({"word": to_arrow(index.vocabulary)[first:end], "count": counts})


def _commonest(table: pa.Table, count: int, has_repeats: bool) -> pa.Table:
    if has_repeats:
        table = table.group_by("word").aggregate([("count", "sum")])
        table = table.rename_columns({"count_sum": "count"})
    if len(table):
        order = [("count", "descending"), ("word", "ascending")]
        table = table.take(pc.select_k_unstable(table, count, order))
    return table.filter(pc.greater(table["count"], 0))
