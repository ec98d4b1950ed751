"""Gives a search's wishes the proximities that they can use, and asks for any that are missing."""

from collections.abc import Sequence
from typing import NamedTuple

from nearwise_server.index.collection import Collection
from nearwise_server.index.proximity import Proximity
from nearwise_server.kinds.vocabulary import KIND_MARK
from nearwise_server.model.query import Match, Relevance
from nearwise_server.search.proximities.keeper import Keeper
from nearwise_server.search.proximities.kept import Subject
from nearwise_server.search.state import Wish
from nearwise_server.search.wishes import Source

# A word with fewer features than one for so many objects leaves few objects worth a probe anyway,
# unless they must walk.
_OBJECTS_FOR_A_FEATURE = 1024
_MOST_TIERS = 4
# The time to measure on foot grows with the square of the rank.
_MOST_WALKED_RANK = 4


class _Need(NamedTuple):
    wish: Wish
    features: Collection
    # See `Wish.proximities`. Straight lines bound a walk too, though loosely.
    straight: list[Subject]
    walked: list[Subject]


class Covering:
    def __init__(
        self, keeper: Keeper, objects: Collection, wishes: Sequence[Wish], sources: Sequence[Source]
    ):
        self._keeper, self._objects = keeper, objects
        self._segments = keeper.covered_segments(objects)
        # Those that are not covered yet.
        self.needs: list[_Need] = []
        for wish, source in zip(wishes, sources, strict=True) if self._segments else ():
            if straight := _subjects(wish, objects, source):
                self._ask(wish, source, straight)

    def _ask(self, wish: Wish, source: Source, straight: list[Subject]) -> None:
        keeper, streets, wanted, walked = self._keeper, source.streets, straight, []
        if streets:
            walked = [
                one._replace(streets=streets.digest) if one.rank <= _MOST_WALKED_RANK else one
                for one in straight
            ]
            wanted = walked if len(self._objects.parts) == 1 else straight + walked
        for subject in wanted:
            keeper.count(subject)
        need = _Need(wish, source.features, straight, walked)
        if not self._cover(need):
            self.needs.append(need)
            for subject in wanted:
                along = streets if subject.streets else None
                keeper.want(subject, self._objects, need.features, along)

    def look_again(self) -> None:
        """Proximities only tighten bounds, so a search can take them up between any two slices."""
        self.needs = [need for need in self.needs if not self._cover(need)]

    def _cover(self, need: _Need) -> bool:
        """Returns whether there is nothing better to wait for."""
        count, parts = len(need.straight), len(self._segments)
        walked = self._find(need.walked, need.features) if need.walked else []
        wish, is_enough = need.wish, len(walked) == count * len(self._objects.parts)
        straight = [] if is_enough else self._find(need.straight, need.features)
        if is_enough or (walked and straight):
            # Neighbours may be far apart on foot, so only straight lines can be borrowed.
            own, wish.first_borrowed = walked, len(walked)
            wish.proximities = walked + straight[:count]
        else:
            own = wish.proximities = straight
            wish.first_borrowed = 0
        wish.proximity_count, wish.covered_parts = count, len(own) // count
        return len(own) == count * parts and (own is walked or not need.walked)

    def _find(self, subjects: list[Subject], features: Collection) -> list[Proximity]:
        """For each of the first parts that has them all."""
        proximities: list[Proximity] = []
        for segment in self._segments:
            found = [
                one for each in subjects if (one := self._keeper.find(each, segment, features))
            ]
            if len(found) < len(subjects):
                break
            proximities += found
        return proximities


def expect(keeper: Keeper, objects: Collection, wish: Wish, source: Source) -> None:
    """A kind that is asked for alone will soon be asked for with others."""
    if source.clues and source.clues[0].word.startswith(KIND_MARK):
        for subject in _subjects(wish, objects, source):
            if not keeper.knows(subject):
                keeper.count(subject)
                keeper.want(subject, objects, source.features)


def _subjects(wish: Wish, objects: Collection, source: Source) -> list[Subject]:
    """None at all unless proximities can bound every tier."""
    away, clues, subjects = wish.away, source.clues[: wish.tier_count], []
    if len(clues) > _MOST_TIERS or (away and not _has_known_relevance(wish)):
        return []
    for word, places, is_of_name, may_be_weak in clues:
        is_rare = places * _OBJECTS_FOR_A_FEATURE < objects.size
        if (is_rare and not wish.walks) or (away and is_of_name):
            return []
        subjects.append(Subject(objects.name, source.features.name, word, away and may_be_weak, 1))
    if wish.many > 1 and len(subjects) == 1:
        return [subjects[0]._replace(rank=1 << power) for power in range(wish.many.bit_length())]
    return subjects


def _has_known_relevance(wish: Wish) -> bool:
    """Whether any feature with a keyword is sure to match, and with a known θ."""
    is_refined = wish.has_filter or wish.has_quality or wish.exclude_same_id or wish.many > 1
    is_one = wish.match == Match.ANY or wish.word_count == 1
    return is_one and not is_refined and wish.relevance == Relevance.COVERAGE
