"""Looks up a preference's keywords, and weighs them by how rare they are at this revision."""

import math

from nearwise_server.index.inverted_file import frequencies
from nearwise_server.index.pairing import PairedPart
from nearwise_server.kernel.compiler import inline, kernel
from nearwise_server.kernel.strings import find_bytes
from nearwise_server.kernel.structs import Ints, local_ints
from nearwise_server.model.query import Match, Relevance
from nearwise_server.search.state import Wish

SEPARATOR = ord(" ")
# A word that is in the text of at least one in this many of its features names a kind of place, so
# a feature that has it only in its name is probably something else.
_KIND_SHARE = 10
_NAME_ONLY_WEIGHT = 0.5


@inline
def word_of(wish: Wish, paired: PairedPart, keyword: int) -> int:
    """A keyword's number in one segment's vocabulary, or -1."""
    return int(wish.words[keyword * wish.pairing.part_count + paired.number])


@inline
def tier_count(wish: Wish) -> int:
    return min(wish.word_count, 1) if wish.match == Match.ALL else wish.word_count


@kernel
def weigh_keywords(wish: Wish, spellings: bytes) -> int:
    """Each of `spellings` ends in a SEPARATOR. Returns a bit for each that no feature has."""
    pairing, counts, found = wish.pairing, local_ints(), wish.words
    parts, unknown, asked, known, start = pairing.part_count, 0, 0, 0, 0
    for end in range(len(spellings)):
        if spellings[end] != SEPARATOR:
            continue
        count, in_text = 0, 0
        for which in range(parts):
            part = pairing.parts[which].part
            word = find_bytes(part.index.word_table, part.index.vocabulary, spellings, start, end)
            found[known * parts + which] = word
            if word >= 0:
                here, here_in_text = frequencies(part, word)
                count, in_text = count + here, in_text + here_in_text
        if count:
            counts[known] = count
            wish.name_weights[known] = _NAME_ONLY_WEIGHT if in_text * _KIND_SHARE >= count else 1.0
            _sort_last_by_count(wish, counts, known)
            known += 1
        else:
            unknown |= 1 << asked
        asked, start = asked + 1, end + 1

    wish.commonest = counts[known - 1] if known else 0
    wish.word_count = 0 if unknown and wish.match == Match.ALL else known
    matches = 0
    for keyword in range(tier_count(wish)):
        matches += counts[keyword]
    wish.most_matches = min(matches, pairing.feature_count)
    _set_rarities(wish, counts)
    return unknown


@inline
def _sort_last_by_count(wish: Wish, counts: Ints, at: int) -> None:
    words, weights, parts = wish.words, wish.name_weights, wish.pairing.part_count
    while at and counts[at - 1] > counts[at]:
        counts[at - 1], counts[at] = counts[at], counts[at - 1]
        weights[at - 1], weights[at] = weights[at], weights[at - 1]
        for word in range(at * parts, (at + 1) * parts):
            words[word - parts], words[word] = words[word], words[word - parts]
        at -= 1


@inline
def _set_rarities(wish: Wish, counts: Ints) -> None:
    weighs = wish.match != Match.ANY and wish.relevance != Relevance.COUNT
    total, squares = 0.0, 0.0
    for keyword in range(wish.word_count):
        rarity = math.log1p(wish.pairing.feature_count / counts[keyword]) if weighs else 1.0
        wish.rarities[keyword] = rarity
        # Added in the order that θ is, so that a full match is exactly 1.
        total, squares = total + rarity, squares + rarity * rarity
    if weighs:
        wish.scale = math.sqrt(squares) if wish.relevance == Relevance.COSINE else total
