"""What one revision of a collection says about the words and names of one wish."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow.compute as pc

from nearwise_server.index.collection import Collection
from nearwise_server.index.inverted_file import FeaturePart, features_with, frequencies
from nearwise_server.kernel.compiler import kernel
from nearwise_server.kernel.strings import find_bytes, to_arrow
from nearwise_server.kernel.structs import Bytes, Ints32
from nearwise_server.kinds.wish_spelling import within_edits
from nearwise_server.kinds.wish_terms import Keyword
from nearwise_server.text.bulk import BATCH
from nearwise_server.text.name_words import ABSENT, BRAND, WHOLE, holdings, may_be_whole

# A word that is in the text of at least one in this many of its features says what a place is, so
# a feature that has it only in its name is probably something else.
_TEXT_SHARE = 10
# The postings that a hurried reading may pass over, and what starting a pass counts as.
_HURRIED_POSTINGS, _POSTINGS_OF_A_PASS = 1024, 128
# For each revision of a collection that is still in use.
_MOST_ENTRIES = 4096


class SlowReading(Exception):
    """The wish takes too long to read on the event loop."""


class _Entry(NamedTuple):
    places: int
    in_texts: int
    # The word's number in each part's vocabulary, or -1 where no live feature has it.
    numbers: list[int]


_entries: WeakKeyDictionary[Collection, dict[str, _Entry]] = WeakKeyDictionary()


class _Holders(NamedTuple):
    """One part's live features that hold a name, and how each does."""

    features: Ints32
    holdings: Bytes


@kernel
def _look_up(part: FeaturePart, word: bytes) -> tuple[int, int, int]:
    number = find_bytes(part.index.word_table, part.index.vocabulary, word, 0, len(word))
    if number < 0:
        return -1, 0, 0
    places, in_texts = frequencies(part, number)
    return number if places else -1, places, in_texts


class IndexLexicon:
    """If `hurried`, it raises SlowReading in place of any work that grows with the data."""

    def __init__(self, features: Collection, hurried: bool):
        self.parts, self._hurried = [part.features for part in features.parts], hurried
        self._postings_read = 0
        self._entries = _entries.setdefault(features, {})
        self._names: dict[tuple[str, ...], list[_Holders]] = {}

    def before_slow_work(self) -> None:
        if self._hurried:
            raise SlowReading

    def entry(self, word: str) -> _Entry:
        if entry := self._entries.get(word):
            return entry
        spelling, places, in_texts, numbers = word.encode(), 0, 0, []
        for part in self.parts:
            number, here, here_in_texts = _look_up(part, spelling)
            places, in_texts = places + int(here), in_texts + int(here_in_texts)
            numbers.append(number)
        if len(self._entries) >= _MOST_ENTRIES:
            self._entries.clear()
        entry = self._entries[word] = _Entry(places, in_texts, numbers)
        return entry

    def is_common_in_texts(self, word: str) -> bool:
        """True of a word that no feature has."""
        entry = self.entry(word)
        return entry.in_texts * _TEXT_SHARE >= entry.places

    def places(self, keywords: tuple[Keyword, ...]) -> int:
        if not keywords:
            return 0
        if len(keywords) > 1:
            return sum(self._union(keywords, which) for which in range(len(self.parts)))
        words, is_name = keywords[0]
        if is_name:
            return sum(len(each.features) for each in self._holders(words))
        return self.entry(words[0]).places

    def called(self, words: tuple[str, ...]) -> tuple[int, bool]:
        by_part = zip(*[self.entry(word).numbers for word in words], strict=True)
        if not any(
            may_be_whole(part.index.name_words, numbers)
            for part, numbers in zip(self.parts, by_part, strict=True)
        ):
            return 0, False
        found = [each.holdings for each in self._holders(words) if len(each.holdings)]
        count = sum(int(np.count_nonzero(each >= WHOLE)) for each in found)
        return count, any(each.max() == BRAND for each in found)

    def spelt_like(self, word: str, edits: int) -> list[str]:
        self.before_slow_work()
        found: set[str] = set()
        for part in self.parts:
            words = to_arrow(part.index.vocabulary)
            words = words.filter(pc.starts_with(words, word[0]))
            words = words.filter(np.abs(pc.utf8_length(words).to_numpy() - len(word)) <= edits)
            words = words.filter(pc.utf8_is_alpha(words))
            for start in range(0, len(words), BATCH):
                found.update(within_edits(word, words.slice(start, BATCH).to_pylist(), edits))
        return [each for each in found if self.entry(each).places]

    def rarest_word(self, words: tuple[str, ...]) -> tuple[str, int]:
        places, word = min([(self.entry(word).places, word) for word in words])
        return word, places

    def rarest(self, words: tuple[str, ...], which: int) -> int:
        """The number of the word with the fewest postings in a part, or -1 if it lacks any."""
        numbers = [self.entry(word).numbers[which] for word in words]
        if len(numbers) == 1 or -1 in numbers:
            return min(numbers)
        starts = self.parts[which].index.postings.forest.starts
        return min(numbers, key=lambda number: starts[number + 1] - starts[number])

    def _holders(self, words: tuple[str, ...]) -> list[_Holders]:
        if words not in self._names:
            self._names[words] = [self._holders_in(words, at) for at in range(len(self.parts))]
        return self._names[words]

    def _holders_in(self, words: tuple[str, ...], which: int) -> _Holders:
        features = self._live_features(self.rarest(words, which), which)
        if not len(features):
            return _Holders(features, np.empty(0, np.uint8))
        numbers = [self.entry(word).numbers[which] for word in words]
        found = holdings(self.parts[which].index.name_words, features, numbers)
        holds = found != ABSENT
        return _Holders(features[holds], found[holds])

    def _union(self, keywords: tuple[Keyword, ...], which: int) -> int:
        lists = [
            self._holders(words)[which].features
            if is_name
            else self._live_features(self.rarest(words, which), which)
            for words, is_name in keywords
        ]
        features = np.sort(np.concatenate(lists), kind="stable")
        return len(features) - int(np.count_nonzero(features[1:] == features[:-1]))

    def _live_features(self, word: int, which: int) -> Ints32:
        part = self.parts[which]
        features = features_with(part.index, word)
        if word < 0:
            return features
        self._postings_read += _POSTINGS_OF_A_PASS + len(features)
        if self._postings_read > _HURRIED_POSTINGS:
            self.before_slow_work()
        if part.has_deleted:
            features = features[part.deleted[features >> 3] >> (features & 7) & 1 == 0]
        return features
