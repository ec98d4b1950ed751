"""Each feature's names as words in their order, which the inverted file alone does not keep."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.kernel.bits import has_bit, no_bits, set_bit
from nearwise_server.kernel.compiler import bulk_kernel, helper, inline
from nearwise_server.kernel.strings import Strings, StringTable, find_all, hashed
from nearwise_server.kernel.structs import Bytes, Ints, Ints32, Struct, as_int
from nearwise_server.model.rows import AttributeType, Rows
from nearwise_server.text.bulk import Lists
from nearwise_server.text.word_order import COMMA, SEMICOLON, Texts

# How a feature holds some words: not at all, within a name, as a whole name, or as a whole brand.
ABSENT, WITHIN, WHOLE, BRAND = range(4)
# What follows the last word of a name or a brand. -1 is a word that the vocabulary lacks.
_NAME_END, _BRAND_END = -2, -3
# At most one in twenty then passes the filter wrongly.
_FILTER_BITS_A_NAME = 8


class NameWords(Struct):
    starts: Ints
    words: Ints32
    # A Bloom filter of the whole names and brands. Most runs of a wish's words are none, and
    # finding that out from the names would take reading all of those with its rarest word.
    filter_bits: int = 0
    filter: Bytes = no_bits(0)


def may_be_whole(names: NameWords, wanted: Sequence[int]) -> bool:
    first, second = _filter_places(names, reduce(hashed, wanted, 0))
    return has_bit(names.filter, first) and has_bit(names.filter, second)


@inline
def _filter_places(names: NameWords, digest: int) -> tuple[int, int]:
    return digest % names.filter_bits, hashed(digest, as_int(0)) % names.filter_bits


@helper
def holding(names: NameWords, feature: int, wanted: Ints, first: int, length: int) -> int:
    """How the feature holds `wanted[first : first + length]`, side by side and in order."""
    words, start, best = names.words, names.starts[feature], ABSENT
    for at in range(start, names.starts[feature + 1] - length):
        same = 0
        while same < length and words[at + same] == wanted[first + same]:
            same += 1
        if same == length:
            end = words[at + length]
            is_whole = end <= _NAME_END and (at == start or words[at - 1] <= _NAME_END)
            best = max(best, WITHIN if not is_whole else BRAND if end == _BRAND_END else WHOLE)
    return best


def holdings(names: NameWords, features: Ints32, wanted: list[int]) -> Bytes:
    found = np.empty(len(features), np.uint8)
    # A copy, so that the kernel sees one type whether or not the index is mapped from a file.
    _fill_holdings(names, features.copy(), np.array(wanted, np.int64), found)
    return found


@bulk_kernel
def _fill_holdings(names: NameWords, features: Ints32, wanted: Ints, found: Bytes) -> None:
    for at in range(len(features)):
        found[at] = holding(names, features[at], wanted, 0, len(wanted))


def build_name_words(
    rows: Rows, texts: Texts, vocabulary: Strings, table: StringTable
) -> NameWords:
    """`texts` are all texts, then all names, then all other names, which count as brands."""
    size, tokens, words = len(rows), texts.tokens_of_string, texts.words_of_token
    known = np.arange(texts.words.count - texts.added.count)
    numbers = np.concatenate([known, find_all(table, vocabulary, texts.added)])
    capacity = np.diff(words.starts)[tokens.values[tokens.starts[size] :]].sum() + 2 * size
    names = NameWords(starts=np.zeros(size + 1, np.int64), words=np.empty(capacity, np.int32))
    _fill_names(tokens, words, numbers, _named_as_brand(rows), names)
    listed = names.words[: names.starts[-1]]
    bits = _FILTER_BITS_A_NAME * int(np.count_nonzero(listed <= _NAME_END)) + 1
    _fill_filter(names.set(words=listed, filter_bits=bits, filter=no_bits(bits)), len(listed))
    return names


@bulk_kernel
def _fill_filter(names: NameWords, word_count: int) -> None:
    digest = as_int(0)
    for at in range(word_count):
        if names.words[at] > _NAME_END:
            digest = hashed(digest, as_int(names.words[at]))
            continue
        for place in _filter_places(names, digest):
            set_bit(names.filter, place)
        digest = as_int(0)


def _named_as_brand(rows: Rows) -> NDArray[np.bool_]:
    """A brand that is also the name is not among the other names."""
    if rows.attribute_types.get("brand") is not AttributeType.TEXT:
        return np.zeros(len(rows), bool)
    same = pc.equal(pc.utf8_lower(rows.attribute("brand")), pc.utf8_lower(rows.table["name"]))
    return np.array(pc.fill_null(same, False), bool)


@bulk_kernel
def _fill_names(
    tokens: Lists, words: Lists, numbers: Ints, is_brand: NDArray[np.bool_], names: NameWords
) -> None:
    """`numbers` gives each word's number in the index."""
    size, end = len(is_brand), 0
    for feature in range(size):
        for string in range(size + feature, 3 * size, size):
            mark = _BRAND_END if is_brand[feature] or string >= 2 * size else _NAME_END
            start = end
            for at in range(tokens.starts[string], tokens.starts[string + 1]):
                token = tokens.values[at]
                for word_at in range(words.starts[token], words.starts[token + 1]):
                    word = words.values[word_at]
                    if word != COMMA:
                        names.words[end] = mark if word == SEMICOLON else numbers[word]
                        end += 1
            if end > start:
                names.words[end] = mark
                end += 1
        names.starts[feature + 1] = end
