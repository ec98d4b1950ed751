"""Finds known phrases in texts, the longest first."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.strings import Strings, view_strings
from nearwise_server.kernel.structs import Bytes, Ints, Ints32, Struct, as_int
from nearwise_server.text.word_order import Texts

# Found in place of a phrase: a word that is part of none, and where the items of a list part.
UNKNOWN, BREAK = -1, -2
# The first part of a compound has at least this many letters.
_LEAST_STEM = 3


class Lexicon(Struct):
    """A phrase is known by its place among the keys."""

    # Both in the order of their bytes. The keys that may end a compound are spelt backwards.
    keys: Strings
    endings: Strings
    phrase_of_ending: Ints32
    # Whether a phrase counts only as the whole of a text.
    only_whole: Bytes
    # Whether it may, as the whole of a text, span the items of a list: "Hotels, Motels".
    is_list: Bytes


def build_lexicon(
    keys: Sequence[str],
    heads: Sequence[str],
    only_whole: Collection[str] = (),
    lists: Collection[str] = (),
) -> Lexicon:
    """`keys` must be sorted. One that ends in any of the `heads` may end a compound."""
    heads = tuple(heads)
    endings = sorted((key.encode()[::-1], at) for at, key in enumerate(keys) if key.endswith(heads))
    return Lexicon(
        keys=view_strings(pa.array(keys, pa.large_string())),
        endings=view_strings(pa.array([ending for ending, _ in endings], pa.large_binary())),
        phrase_of_ending=np.array([at for _, at in endings], np.int32),
        only_whole=np.array([key in only_whole for key in keys], np.uint8),
        is_list=np.array([key in lists for key in keys], np.uint8),
    )


class Reader(Struct):
    """Some texts, a lexicon, and room to work."""

    lexicon: Lexicon
    token_starts: Ints
    tokens: Ints32
    word_starts: Ints
    word_numbers: Ints32
    words: Strings
    # Four for each word: whether it has been looked up, the range of the keys that start with it,
    # and the phrase that it ends in.
    looked_up: Ints32
    # The words of the text last read, and its phrases. A negative word parts the items of a list,
    # so "car, park" holds no car park.
    line: Ints32
    found: Ints32


def new_reader(texts: Texts, lexicon: Lexicon) -> Reader:
    return Reader(
        lexicon=lexicon,
        token_starts=texts.tokens_of_string.starts,
        tokens=texts.tokens_of_string.values,
        word_starts=texts.words_of_token.starts,
        word_numbers=texts.words_of_token.values,
        words=texts.words,
        looked_up=np.zeros(4 * texts.words.count, np.int32),
        line=np.empty(texts.most_words, np.int32),
        found=np.empty(texts.most_words, np.int32),
    )


@helper
def read_phrases(reader: Reader, string: int) -> int:
    """Puts the phrases of a text in `found`, and returns how many there are."""
    length = 0
    for at in range(reader.token_starts[string], reader.token_starts[string + 1]):
        token = reader.tokens[at]
        for word_at in range(reader.word_starts[token], reader.word_starts[token + 1]):
            reader.line[length] = reader.word_numbers[word_at]
            length += 1
    start, count = 0, 0
    while start < length:
        if reader.line[start] < 0:
            reader.found[count], start = BREAK, start + 1
        else:
            reader.found[count], start = _longest(reader, start, length)
        count += 1
    return count


@inline
def _longest(reader: Reader, start: int, length: int) -> tuple[int, int]:
    """The phrase that starts at this word of the line, and where it ends."""
    word, known, keys = as_int(reader.line[start]), reader.looked_up, reader.lexicon.keys
    if not known[4 * word]:
        known[4 * word + 1], known[4 * word + 2], _ = _follow(reader, word, 0, keys.count, 0)
        known[4 * word], known[4 * word + 3] = 1, _ending_of(reader, word)
    low, high = as_int(known[4 * word + 1]), as_int(known[4 * word + 2])
    phrase, end, at, broken = as_int(known[4 * word + 3]), start + 1, start + 1, False
    depth = _size(reader.words, word) if low < high else 0
    while low < high:
        is_whole = start == 0 and at == length
        if broken:
            counts = is_whole and reader.lexicon.is_list[low] != 0
        else:
            counts = is_whole or reader.lexicon.only_whole[low] == 0
        if counts and _size(keys, low) == depth:
            phrase, end = low, at
        if at == length:
            break
        if reader.line[at] < 0:
            broken = True
        else:
            low, high, depth = _follow(reader, as_int(reader.line[at]), low, high, depth)
        at += 1
    return phrase, end


@helper
def _follow(reader: Reader, word: int, low: int, high: int, depth: int) -> tuple[int, int, int]:
    """Of a range of keys that share `depth` bytes, those that go on with the word."""
    for at in range(reader.words.offsets[word], reader.words.offsets[word + 1]):
        low, high = _narrow(reader.lexicon.keys, low, high, depth, as_int(reader.words.data[at]))
        depth += 1
        if low == high:
            break
    return low, high, depth


@helper
def _ending_of(reader: Reader, word: int) -> int:
    """The longest phrase that ends a compound, as Apotheke ends Marienapotheke."""
    endings, last = reader.lexicon.endings, reader.words.offsets[word + 1] - 1
    phrase, low, high = UNKNOWN, 0, endings.count
    for depth in range(_size(reader.words, word) - _LEAST_STEM):
        low, high = _narrow(endings, low, high, depth, as_int(reader.words.data[last - depth]))
        if low == high:
            break
        if _size(endings, low) == depth + 1:
            phrase = as_int(reader.lexicon.phrase_of_ending[low])
    return phrase


@inline
def _narrow(keys: Strings, low: int, high: int, depth: int, byte: int) -> tuple[int, int]:
    low = _first_from(keys, low, high, depth, byte)
    return low, _first_from(keys, low, high, depth, byte + 1)


@inline
def _first_from(keys: Strings, low: int, high: int, depth: int, byte: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if _size(keys, middle) <= depth or as_int(keys.data[keys.offsets[middle] + depth]) < byte:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _size(strings: Strings, index: int) -> int:
    return as_int(strings.offsets[index + 1] - strings.offsets[index])
