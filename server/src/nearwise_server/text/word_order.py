"""Analysed strings as their words in order, without the other forms that the index adds."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.kernel.strings import Strings, view_strings
from nearwise_server.text.analyzer import wish_words
from nearwise_server.text.bulk import Analysis, Lists, analyse_each, remembering

# These stand among the words where the items of a list part. Only a semicolon parts two names.
COMMA, SEMICOLON = -1, -2
_MARKS = pa.array([",", ";"], pa.large_string())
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
    others = np.flatnonzero(~is_plain)
    counts[others], spelt = analyse_each(tokens.take(others), _spelling_of)
    # Numbered by Arrow, since a dict of a million words would keep the GIL as it grew.
    encoded = pa.concat_arrays([_MARKS, *spelt]).dictionary_encode()
    codes, added_words = encoded.indices.to_numpy()[len(_MARKS) :], encoded.dictionary
    numbers = np.where(codes < len(_MARKS), COMMA - codes, known + codes)
    ordered, from_plain = np.empty(counts.sum(), np.int32), np.repeat(is_plain, counts)
    ordered[from_plain], ordered[~from_plain] = words[starts[:-1][is_plain]], numbers
    most_tokens = np.diff(analysis.tokens_of_string.starts).max(initial=0)
    surplus = np.maximum(counts - 1, 0).astype(np.int32)[analysis.tokens_of_string.values].sum()
    return Texts(
        analysis.tokens_of_string,
        Lists(np.concatenate([[0], np.cumsum(counts)]), ordered),
        view_strings(pa.concat_arrays([analysis.vocabulary, added_words])),
        view_strings(added_words),
        int(most_tokens + surplus),
    )


@remembering
def _spelling_of(token: str) -> list[str]:
    """Its words and separators. A separator is , or ;"""
    spelt = []
    for at, piece in enumerate(_split(token)):
        if at % 2:
            spelt.append(";" if piece == ";" else ",")
        else:
            spelt += [word for word, _ in wish_words(piece)]
    return spelt
