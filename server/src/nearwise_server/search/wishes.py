"""Turns a query's preferences into what the kernels read."""

from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nearwise_server.index.attributes import BLOCK_ROWS
from nearwise_server.index.collection import Collection
from nearwise_server.index.pairing import Pairing
from nearwise_server.index.snapshot import Edition, Snapshot
from nearwise_server.index.streets import StreetIndex
from nearwise_server.kernel.structs import Ints
from nearwise_server.kinds.wish_terms import Choice
from nearwise_server.model.errors import invalid
from nearwise_server.model.query import Neighborhood, Preference, Query, meant_name
from nearwise_server.model.rows import AttributeType, Kind
from nearwise_server.search.conditions import attribute_type
from nearwise_server.search.filters.building import filters_of
from nearwise_server.search.matching.lexicon import SlowReading
from nearwise_server.search.matching.readings import (
    LONGEST_KEPT,
    MOST_KEPT,
    Clue,
    Reading,
    reading_of,
)
from nearwise_server.search.matching.stand_ins import stand_in
from nearwise_server.search.state import Cover, Refinement, Wish
from nearwise_server.search.walks import doors_of, let_walk, own_walk, point_doors

_COPIED = [each.name for each in fields(Preference) if each.name in Wish.defaults.keys() - {"walk"}]
_copied = attrgetter(*_COPIED)
_UNSET = [Wish.defaults[name] for name in _COPIED]
# Preferences that differ only in these are prepared once. One with a `where` never is.
_TUNED = "radius", "weight", "label", "where"
_untuned = attrgetter(*(each.name for each in fields(Preference) if each.name not in _TUNED))

# What fixes the reading of each preference. Empty where the data decided nothing for any.
Choices = tuple[tuple[Choice, ...], ...]


@dataclass(slots=True, weakref_slot=True, eq=False)
class Source:
    """Where a wish's matches are, in one edition. Searches share it, and copy its wish."""

    wish: Wish
    features: Collection
    clues: list[Clue]
    # If they are walked to.
    streets: StreetIndex | None


class _Prepared(NamedTuple):
    reading: Reading
    scoring: Source
    rule: Source | None


_kept: WeakKeyDictionary[Edition, dict[object, _Prepared]] = WeakKeyDictionary()


def wishes_of(
    snapshot: Snapshot,
    objects: Collection,
    streets: StreetIndex | None,
    query: Query,
    choices: Choices | None,
    hurried: bool,
) -> tuple[list[Wish], list[Source], list[Reading]]:
    """A wish and source for each preference and then for each rule, and how each was read."""
    wishes, rules, sources, rule_sources, readings = [], [], [], [], []
    first_other = len(query.preferences)
    if (kept := _kept.get(snapshot.edition)) is None:
        kept = _kept[snapshot.edition] = {}
    for number, preference in enumerate(query.preferences):
        walked = streets if streets and query.walks(preference) else None
        chosen = None if choices is None else choices[number] if number < len(choices) else ()
        is_kept = not (chosen or preference.where) and 0 < len(preference.keywords) <= LONGEST_KEPT
        key = objects.name, walked, chosen, _untuned(preference)
        if not (is_kept and (prepared := kept.get(key))):
            field = f"preferences[{number}]"
            prepared = _prepare(snapshot, objects, walked, preference, field, chosen, hurried)
            if len(kept) >= MOST_KEPT:
                kept.clear()
            if is_kept:
                kept[key] = prepared
        reading, scoring, rule = prepared
        wishes.append(wish := _tuned(scoring, preference))
        sources.append(scoring)
        readings.append(reading)
        if preference.many > 1:
            wish.first_other, first_other = first_other, first_other + preference.many - 1
        if rule:
            rules.append(_tuned(rule, preference))
            rule_sources.append(rule)
    return wishes + rules, sources + rule_sources, readings


def _tuned(source: Source, preference: Preference) -> Wish:
    wish = source.wish.copy()
    wish.radius, wish.weight = preference.scale or preference.radius, preference.weight
    if source.streets:
        wish.walk = own_walk(wish.walk)
    return wish


def _prepare(
    snapshot: Snapshot,
    objects: Collection,
    streets: StreetIndex | None,
    preference: Preference,
    field: str,
    choices: tuple[Choice, ...] | None,
    hurried: bool,
) -> _Prepared:
    if preference.keywords or not (preference.is_number or preference.is_point):
        features = _features(snapshot, objects, preference, field)
        reading = reading_of(
            preference, f"{field}.keywords", features, snapshot.kinds, choices, hurried
        )
        wish = new_wish(preference, reading.scoring, snapshot.pairing(features, objects))
        if preference.where or preference.quality:
            wish.has_filter, wish.has_quality = bool(preference.where), bool(preference.quality)
            wish.refinements = _refinements(features, preference, field)
    else:
        features, reading, pairing = stand_in(preference, objects.planar, snapshot.kinds, field)
        wish = new_wish(preference, reading.scoring, pairing)
        if preference.is_number:
            _give_numbers(wish, preference, objects, field, hurried)
    scoring, rule = Source(wish, features, reading.clues, streets), None
    if preference.required and reading.rule:
        rule = replace(scoring, wish=_rule_beside(wish, preference, reading.rule))
    if streets:
        doors = doors_of(streets, features) if features.name else point_doors(streets, wish)
        for source in filter(None, (scoring, rule)):
            let_walk(source.wish, doors, streets)
    return _Prepared(reading, scoring, rule)


def match_owners(query: Query) -> Ints:
    """See `State`."""
    numbers = np.arange(len(query.preferences))
    return np.append(numbers, numbers.repeat([each.many - 1 for each in query.preferences]))


def new_wish(preference: Preference, read: Wish, pairing: Pairing) -> Wish:
    wish = read.copy()
    wish.pairing = pairing
    for name, value, unset in zip(_COPIED, _copied(preference), _UNSET, strict=True):
        if value != unset:
            setattr(wish, name, value)
    return wish


def _rule_beside(wish: Wish, preference: Preference, read: Wish) -> Wish:
    return new_wish(preference, read, wish.pairing).set(
        is_rule=True,
        neighborhood=Neighborhood.RANGE,
        has_filter=wish.has_filter,
        refinements=wish.refinements,
    )


def _features(
    snapshot: Snapshot, objects: Collection, preference: Preference, field: str
) -> Collection:
    features = snapshot.collection(preference.features, Kind.FEATURES, f"{field}.features")
    if features.planar != objects.planar:
        allowed = f"{'planar' if objects.planar else 'geographic'}, as {objects.name} is"
        raise invalid(f"{field}.features", features.name, allowed)
    return features


def _refinements(features: Collection, preference: Preference, field: str) -> list[Refinement]:
    filters = filters_of(preference.where, features, f"{field}.where")
    if quality := preference.quality:
        quality = meant_name(quality, features.attribute_types)
        field += ".quality"
        _check_holds_numbers(features, quality, field)
        top = preference.quality_scale
        for part in features.parts:
            if (value := part.outside_range(quality, top)) is not None:
                advice = "; give its top as quality_scale" if value > top else ""
                allowed = f"an attribute from 0 to {top:g}, but it holds {value:g}{advice}"
                raise invalid(field, quality, allowed)
    return [
        Refinement(
            where=where,
            quality=part.segment.column(quality).numbers if quality else np.empty(0),
        )
        for part, where in zip(features.parts, filters, strict=True)
    ]


def _give_numbers(
    wish: Wish, preference: Preference, objects: Collection, field: str, hurried: bool
) -> None:
    attribute, sign = preference.lower or preference.higher, 1.0 if preference.lower else -1.0
    attribute = meant_name(attribute, objects.attribute_types)
    _check_holds_numbers(objects, attribute, f"{field}.{'lower' if sign > 0 else 'higher'}")
    segments = [part.segment for part in objects.parts]
    if hurried and any(
        one.size > BLOCK_ROWS and attribute not in one.number_trees for one in segments
    ):
        raise SlowReading
    assert preference.good is not None
    wish.set(
        number_sign=sign,
        numbers=[segment.number_tree(attribute) for segment in segments],
        cover=Cover(parts=len(segments)),
        offset=sign * preference.good,
    )


def _check_holds_numbers(collection: Collection, attribute: str, field: str) -> None:
    if attribute_type(collection, attribute, field) != AttributeType.NUMBER:
        raise invalid(field, attribute, "an attribute that holds numbers")
