"""Analysed strings as their words in order, without the other forms that the index adds."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.kernel.strings import Strings, view_strings
from nearwise_server.text.analyzer import wish_words
from nearwise_server.text.bulk import BATCH, Analysis, Lists

# These stand among the words where the items of a list part. Only a semicolon parts two names.
COMMA, SEMICOLON = -1, -2
_SEPARATOR = "[,;|>]"
_split = re.compile(f"({_SEPARATOR})").split


class Texts(NamedTuple):
    tokens_of_string: Lists
    words_of_token: Lists
    # The analysis's vocabulary, and then `added`.
    words: Strings
    added: Strings
    most_words: int


def in_order(analysis: Analysis) -> Texts:
    """Nearly all tokens are one word, which the analysis already has."""
    (starts, words), tokens = analysis.words_of_token, analysis.tokens
    counts, known = np.diff(starts), len(analysis.vocabulary)
    is_list = pc.match_substring_regex(tokens, _SEPARATOR).to_numpy(zero_copy_only=False)
    is_plain = (counts == 1) & ~is_list
    others, added = np.flatnonzero(~is_plain), dict[str, int]()
    numbers = [np.empty(0, np.int32)]
    for first in range(0, len(others), BATCH):
        batch, found = others[first : first + BATCH], list[int]()
        for token, text in zip(batch, tokens.take(batch).to_pylist(), strict=True):
            before = len(found)
            for at, piece in enumerate(_split(text)):
                if at % 2:
                    found.append(SEMICOLON if piece == ";" else COMMA)
                elif piece:
                    for word, _ in wish_words(piece):
                        found.append(added.setdefault(word, known + len(added)))
            counts[token] = len(found) - before
        numbers.append(np.array(found, np.int32))
    ordered, from_plain = np.empty(counts.sum(), np.int32), np.repeat(is_plain, counts)
    ordered[from_plain] = words[starts[:-1][is_plain]]
    ordered[~from_plain] = np.concatenate(numbers)
    added_words = pa.array(list(added), pa.large_string())
    most_tokens = np.diff(analysis.tokens_of_string.starts).max(initial=0)
    surplus = np.maximum(counts - 1, 0).astype(np.int32)[analysis.tokens_of_string.values].sum()
    return Texts(
        analysis.tokens_of_string,
        Lists(np.concatenate([[0], np.cumsum(counts)]), ordered),
        view_strings(pa.concat_arrays([analysis.vocabulary, added_words])),
        view_strings(added_words),
        int(most_tokens + surplus),
    )
