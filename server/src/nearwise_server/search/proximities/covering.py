"""Gives a search's wishes the proximities that they can use, and asks for any that are missing."""

from collections.abc import Sequence
from typing import NamedTuple

from nearwise_server.index.collection import Collection
from nearwise_server.index.proximity import Proximity
from nearwise_server.kinds.vocabulary import KIND_MARK
from nearwise_server.model.query import Match, Relevance
from nearwise_server.search.proximities.keeper import Keeper
from nearwise_server.search.proximities.kept import Subject
from nearwise_server.search.state import NO_COVER, Cover, Wish
from nearwise_server.search.wishes import Source

# A word with fewer features than one for so many objects leaves few objects worth a probe anyway,
# unless they must walk.
_OBJECTS_FOR_A_FEATURE = 1024
_MOST_TIERS = 4
# The time to measure on foot grows with the square of the rank.
_MOST_WALKED_RANK = 4
# A deep ranking gains so many times more from a proximity than a top 10 does.
_DEEP_DEMAND = 100


class _Found(NamedTuple):
    cover: Cover
    # What is in demand for it, and whether there is nothing better to wait for.
    subjects: list[Subject]
    is_complete: bool


_NOT_YET = _Found(NO_COVER, [], False)


class Covering:
    def __init__(
        self, keeper: Keeper, objects: Collection, wishes: Sequence[Wish], sources: Sequence[Source]
    ):
        self._keeper, self._objects = keeper, objects
        self._wishes, self._sources = wishes, sources
        self._segments = keeper.covered_segments(objects)
        self._found = [_NOT_YET] * len(wishes)
        self._known: object = None
        self.look_again()

    def look_again(self) -> None:
        """Proximities change no hit, so a search can take them up between any two slices."""
        if (known := self._keeper.covers) is self._known:
            return
        self._known, self.is_complete = known, True
        # A source outlasts writes of objects, and its cover does too while this stays the same.
        layout = self._segments, len(self._objects.parts)
        for number, source in enumerate(self._sources):
            if self._found[number].is_complete:
                continue
            found_for, found = known.get(source, (None, _NOT_YET))
            if found_for != layout:
                found = self._find(source)
                if found.is_complete:
                    known[source] = layout, found
                self.is_complete &= found.is_complete
            self._found[number], self._wishes[number].cover = found, found.cover

    def ask(self) -> None:
        self._keeper.count([subject for found in self._found for subject in found.subjects])
        if not self.is_complete:
            for found, source in zip(self._found, self._sources, strict=True):
                if not found.is_complete:
                    self._want(found.subjects, source)

    def ask_after_sweep(self) -> None:
        """Measuring takes as long as a sweep, so it is only for what is asked a second time."""
        for found, source in zip(self._found, self._sources, strict=True):
            is_repeated = all(map(self._keeper.knows, found.subjects))
            self._keeper.count(found.subjects, _DEEP_DEMAND)
            has_all = all(proximity.has_nearest for proximity in found.cover.proximities)
            if is_repeated and _nearest_is_best(source) and not (found.is_complete and has_all):
                self._want(found.subjects, source)

    def _want(self, subjects: list[Subject], source: Source) -> None:
        for subject in subjects:
            along = source.streets if subject.streets else None
            self._keeper.want(subject, self._objects, source.features, along)

    def _find(self, source: Source) -> _Found:
        objects, segments = self._objects, self._segments
        if not (segments and (subjects := _subjects(objects, source))):
            return _Found(source.wish.cover, [], True)
        count, wanted, walked = len(subjects), subjects, []
        if streets := source.streets:
            on_foot = [
                one._replace(streets=streets.digest) if one.rank <= _MOST_WALKED_RANK else one
                for one in subjects
            ]
            wanted = on_foot if len(objects.parts) == 1 else subjects + on_foot
            walked = self._proximities(on_foot, source.features)
        # Straight lines bound a walk too, though loosely.
        is_enough = len(walked) == count * len(objects.parts)
        straight = [] if is_enough else self._proximities(subjects, source.features)
        if is_enough or (walked and straight):
            # Neighbours may be far apart on foot, so only straight lines can be borrowed.
            own, borrowed = walked, straight[:count]
        else:
            own, borrowed = straight, []
        is_its_measure = own is walked or not streets
        cover = Cover(
            parts=len(own) // count,
            count=count,
            proximities=own + borrowed,
            first_borrowed=len(own) if borrowed else 0,
            names_best=is_its_measure and _nearest_is_best(source),
        )
        return _Found(cover, wanted, is_its_measure and cover.parts == len(segments))

    def _proximities(self, subjects: list[Subject], features: Collection) -> list[Proximity]:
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


def expect(keeper: Keeper, objects: Collection, source: Source) -> None:
    """A kind that is asked for alone will soon be asked for with others."""
    if source.clues and source.clues[0].word.startswith(KIND_MARK):
        for subject in _subjects(objects, source):
            if not keeper.knows(subject):
                keeper.count([subject])
                keeper.want(subject, objects, source.features)


def _subjects(objects: Collection, source: Source) -> list[Subject]:
    """None at all unless proximities can bound every tier."""
    wish = source.wish
    away, clues, subjects = wish.away, source.clues[: wish.tier_count], []
    if len(clues) > _MOST_TIERS or (away and not _has_known_relevance(wish)):
        return []
    for word, places, is_of_name, has_weak in clues:
        is_rare = places * _OBJECTS_FOR_A_FEATURE < objects.size
        if (is_rare and not wish.walks) or (away and is_of_name):
            return []
        subjects.append(Subject(objects.name, source.features.name, word, away and has_weak, 1))
    if wish.many > 1 and len(subjects) == 1:
        return [subjects[0]._replace(rank=1 << power) for power in range(wish.many.bit_length())]
    return subjects


def _has_known_relevance(wish: Wish) -> bool:
    """Whether any feature with a keyword is sure to match, and with a known θ."""
    is_refined = wish.has_filter or wish.has_quality or wish.exclude_same_id or wish.many > 1
    is_one = wish.match == Match.ANY or wish.word_count == 1
    return is_one and not is_refined and wish.relevance == Relevance.COVERAGE


def _nearest_is_best(source: Source) -> bool:
    """So it is where the matches are the features with one word, and all have the same θ."""
    if len(source.clues) != 1 or not _has_known_relevance(source.wish):
        return False
    return not (source.clues[0].is_of_name or source.clues[0].has_weak)
