"""Analyses whole columns. Arrow splits them at spaces, so Python sees each token only once."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.kernel.strings import view_strings
from nearwise_server.text.analyzer import SPACED_INITIALS, feature_words
from nearwise_server.text.umlauts import MAYBE_UMLAUT

# Converting between Arrow and Python keeps the GIL, so it is done for this many at a time.
BATCH = 8192
# Each small write analyses the last few hundred rows again.
_TOKENS_REMEMBERED, _LONGEST_REMEMBERED = 4096, 100


class Lists(NamedTuple):
    """List i is `values[starts[i] : starts[i + 1]]`."""

    starts: NDArray[np.int64]
    values: NDArray[np.int32]


class Analysis(NamedTuple):
    tokens_of_string: Lists
    words_of_token: Lists
    vocabulary: pa.Array
    tokens: pa.Array


def analyse(strings: pa.Array) -> Analysis:
    split = pc.ascii_split_whitespace(pc.ascii_lower(_close_initials(strings)))
    tokens = split.values.dictionary_encode()
    distinct = tokens.dictionary
    # The analyser leaves these as they are, and names hold millions of them.
    may_fold = pc.match_substring_regex(distinct, f"[a-z]{{3}}s$|{MAYBE_UMLAUT}")
    plain = pc.and_not(pc.ascii_is_alnum(distinct), may_fold)
    other_counts, other_words = analyse_each(distinct.filter(pc.invert(plain)), _words_of)

    is_plain = plain.to_numpy(zero_copy_only=False)
    counts = np.ones(len(distinct), np.int64)
    counts[~is_plain] = other_counts
    words = pa.concat_arrays([distinct.filter(plain), *other_words]).dictionary_encode()
    # Undo the sorting into plain and other tokens.
    word_numbers = np.empty(len(words), np.int32)
    word_numbers[np.argsort(np.repeat(~is_plain, counts), kind="stable")] = words.indices

    return Analysis(
        Lists(np.array(split.offsets, np.int64), np.array(tokens.indices, np.int32)),
        Lists(np.concatenate([[0], np.cumsum(counts)]), word_numbers),
        words.dictionary,
        distinct,
    )


def _close_initials(strings: pa.Array) -> pa.Array:
    # Any pass string by string is slow, and few need it, so the bytes are looked at first.
    view = view_strings(strings)
    first, end = view.offsets[[0, -1]]
    signs = first + np.flatnonzero(view.data[first:end] == ord("&"))
    if not len(signs):
        return strings
    having = np.unique(np.searchsorted(view.offsets, signs, "right") - 1)
    spaced = np.zeros(len(strings), bool)
    spaced[having] = pc.match_substring_regex(strings.take(having), "& [A-Za-z]\\b")
    if not spaced.any():
        return strings
    closed = pc.replace_substring_regex(strings.filter(spaced), SPACED_INITIALS, r"\1&\2")
    return pc.replace_with_mask(strings, spaced, closed)


def remembering(analyser: Callable[[str], list[str]]) -> Callable[[str], list[str]]:
    """For the latest short tokens. The lists that it gives are shared."""
    remembered = lru_cache(_TOKENS_REMEMBERED)(analyser)
    return lambda token: (remembered if len(token) <= _LONGEST_REMEMBERED else analyser)(token)


_words_of = remembering(feature_words)


def analyse_each(
    tokens: pa.Array, analyser: Callable[[str], list[str]]
) -> tuple[NDArray[np.int64], list[pa.Array]]:
    """How many words each token has, and all of those words."""
    counts, arrays = np.empty(len(tokens), np.int64), []
    words: list[str] = []
    for start in range(0, len(tokens), BATCH):
        for number, token in enumerate(tokens.slice(start, BATCH).to_pylist(), start):
            found = analyser(token)
            counts[number] = len(found)
            words += found
            if len(words) >= BATCH or number == len(tokens) - 1:
                for at in range(0, len(words), BATCH):
                    arrays.append(pa.array(words[at : at + BATCH], tokens.type))
                words = []
    return counts, arrays
