"""How the kernels read a wish's keywords."""

from nearwise_server.index.pairing import PairedPart
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import Ints
from nearwise_server.search.state import Wish
from nearwise_server.text.name_words import ABSENT, holding


@inline
def word_of(wish: Wish, paired: PairedPart, keyword: int) -> int:
    """A keyword's number in one segment's vocabulary, or -1. For a name, its rarest word's."""
    return int(wish.keywords.words[keyword * wish.pairing.part_count + paired.number])


@inline
def is_name(wish: Wish, keyword: int) -> bool:
    return bool(wish.keywords.name_starts[keyword + 1] > wish.keywords.name_starts[keyword])


@inline
def ends_term(wish: Wish, keyword: int) -> bool:
    """Whether no alternative to it follows."""
    terms = wish.keywords.terms
    return keyword + 1 == wish.word_count or bool(terms[keyword + 1] != terms[keyword])


@helper
def keep_named(
    wish: Wish, paired: PairedPart, keyword: int, start: int, count: int, found: Ints
) -> None:
    """Clear `found` for each posting of a run whose feature has a name's word but not the name."""
    index, starts = paired.part.index, wish.keywords.name_starts
    length = starts[keyword + 1] - starts[keyword]
    first = starts[keyword] * wish.pairing.part_count + length * paired.number
    for at in range(count):
        if found[at]:
            feature = index.postings.features[start + at]
            held = holding(index.name_words, feature, wish.keywords.name_words, first, length)
            found[at] = held != ABSENT
