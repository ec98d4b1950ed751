"""What a wish is read into. docs/wishes.md gives the rules."""

from enum import IntEnum
from typing import NamedTuple, Protocol

from nearwise_server.kinds.vocabulary import KIND_MARK


class How(IntEnum):
    KIND = 1
    NAME = 2
    WORD = 3
    SPELLING = 4
    UNKNOWN = 5


class Keyword(NamedTuple):
    """What the index is asked: one word, a kind's token, or the words of a name."""

    words: tuple[str, ...]
    is_name: bool = False

    @property
    def is_word(self) -> bool:
        return not (self.is_name or self.words[0].startswith(KIND_MARK))


class Term(NamedTuple):
    text: str
    meaning: str
    how: How
    # How many features have it.
    places: int
    # A feature has the term if it has any of these. An unknown word has none.
    keywords: tuple[Keyword, ...]
    # The terms that `or` joined into this one.
    alternatives: tuple[Term, ...] = ()


class Choice(NamedTuple):
    """Something that the data decided about the words of a wish from `start` to `end`.

    They are a NAME, or an UNKNOWN word, or they stand for `word`: by SPELLING, or as a compound
    that ends in a KIND. The wish, the table and the choices together fix a reading.
    """

    start: int
    end: int
    how: How
    word: str = ""


class Lexicon(Protocol):
    """What one collection of features says about words."""

    def before_slow_work(self) -> None:
        """Raises where the caller cannot wait."""

    def places(self, keywords: tuple[Keyword, ...]) -> int:
        """How many features have any of them."""

    def is_common_in_texts(self, word: str) -> bool:
        """If not, features have it mostly in their names."""

    def called(self, words: tuple[str, ...]) -> tuple[int, bool]:
        """How many features have just this name or brand, and whether it is a brand."""

    def spelt_like(self, word: str, edits: int) -> list[str]:
        """The words with its first letter that are within so many edits."""
