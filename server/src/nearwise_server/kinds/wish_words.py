"""The words of a wish, with where each was typed, and the phrases of the table among them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from nearwise_server.kinds.vocabulary import KindTable
from nearwise_server.text.analyzer import wish_words

# A straight quote inside a word is an inch mark or a Hebrew abbreviation.
_QUOTED = re.compile(r'(?:(?<!\w)"|[“„«»「])([^"“”„«»「」]*)["“”«»」]')
_LONGEST_KEY = 60

# The words from a first to an end.
Span = tuple[int, int]


class Words(NamedTuple):
    wish: str
    analysed: list[str]
    typed: list[str]
    # Where each begins in the wish, or -1 if the analyser does not give it as it was typed.
    starts: list[int]
    quoted: list[Span]

    def text(self, start: int, end: int) -> str:
        """As typed, with whatever stood between the words."""
        first, last = self.starts[start], self.starts[end - 1]
        if first < 0 or last < 0:
            return " ".join(self.typed[start:end])
        return self.wish[first : last + len(self.typed[end - 1])]

    def touches_previous(self, at: int) -> bool:
        """As the units of Chinese or Thai do."""
        return self.starts[at] == self.starts[at - 1] + len(self.typed[at - 1]) > 0


@lru_cache(512)
def split(wish: str) -> Words:
    """Each write has wishes read again, so the words are shared, and must not be changed."""
    words, cursor = Words(wish, [], [], [], []), 0
    for number, piece in enumerate(_QUOTED.split(wish)):
        first = len(words.typed)
        for analysed, typed in wish_words(piece):
            start = wish.find(typed, cursor)
            cursor = start + len(typed) if start >= 0 else cursor
            words.analysed.append(analysed)
            words.typed.append(typed)
            words.starts.append(start)
        if number % 2 and first < len(words.typed):
            words.quoted.append((first, len(words.typed)))
    return words


def phrases_in(words: Sequence[str], names: Sequence[Span], table: KindTable) -> dict[Span, str]:
    """The keys of the kinds and small words outside the names. The longest go first."""
    taken, found = covered(names), []
    for start in range(len(words)):
        key = ""
        for end in range(start, len(words)):
            key += words[end]
            if end in taken or len(key) > _LONGEST_KEY:
                break
            if key in table.phrases or key in table.small_words:
                found.append((-len(key), start, end + 1, key))
    phrases = {}
    for _, start, end, key in sorted(found):
        if taken.isdisjoint(range(start, end)):
            taken.update(range(start, end))
            phrases[start, end] = key
    return phrases


def covered(spans: Sequence[Span]) -> set[int]:
    return {at for start, end in spans for at in range(start, end)}
