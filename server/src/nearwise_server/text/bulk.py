"""Analyses whole columns. Arrow splits them at spaces, so Python sees each token only once."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.text.analyzer import feature_words


class Lists(NamedTuple):
    """List i is `values[starts[i] : starts[i + 1]]`."""

    starts: NDArray[np.int64]
    values: NDArray[np.int32]


class Analysis(NamedTuple):
    tokens_of_string: Lists
    words_of_token: Lists
    vocabulary: pa.Array


def analyse(strings: pa.Array) -> Analysis:
    split = pc.ascii_split_whitespace(pc.ascii_lower(strings))
    tokens = split.values.dictionary_encode()
    distinct = tokens.dictionary
    # The analyser leaves these as they are, and names hold millions of them.
    plain = pc.and_not(pc.ascii_is_alnum(distinct), pc.ends_with(distinct, "s"))
    analysed = [feature_words(token) for token in distinct.filter(pc.invert(plain)).to_pylist()]

    is_plain = plain.to_numpy(zero_copy_only=False)
    counts = np.ones(len(distinct), np.int64)
    counts[~is_plain] = [len(words) for words in analysed]
    other_words = pa.array([word for words in analysed for word in words], distinct.type)
    words = pa.concat_arrays([distinct.filter(plain), other_words]).dictionary_encode()
    # Undo the sorting into plain and other tokens.
    word_numbers = np.empty(len(words), np.int32)
    word_numbers[np.argsort(np.repeat(~is_plain, counts), kind="stable")] = words.indices

    return Analysis(
        Lists(np.array(split.offsets, np.int64), np.array(tokens.indices, np.int32)),
        Lists(np.concatenate([[0], np.cumsum(counts)]), word_numbers),
        words.dictionary,
    )
