"""Turns a query's preferences into what the kernels read."""

from dataclasses import fields
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from nearwise_server.index.attributes import BLOCK_ROWS
from nearwise_server.index.collection import Collection
from nearwise_server.index.pairing import Pairing
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.index.streets import StreetIndex
from nearwise_server.kernel.structs import Ints
from nearwise_server.kinds.wish_terms import Choice
from nearwise_server.model.errors import invalid
from nearwise_server.model.query import Neighborhood, Preference, Query, meant_name
from nearwise_server.model.rows import AttributeType, Kind
from nearwise_server.search.conditions import attribute_type
from nearwise_server.search.filters.building import filters_of
from nearwise_server.search.matching.lexicon import SlowReading
from nearwise_server.search.matching.readings import Clue, Reading, reading_of
from nearwise_server.search.matching.stand_ins import stand_in
from nearwise_server.search.state import Refinement, Wish
from nearwise_server.search.walks import doors_of, let_walk, point_doors

_COPIED = [each.name for each in fields(Preference) if each.name in Wish.defaults.keys() - {"walk"}]
_copied = attrgetter(*_COPIED)
_UNSET = [Wish.defaults[name] for name in _COPIED]

# What fixes the reading of each preference. Empty where the data decided nothing for any.
Choices = tuple[tuple[Choice, ...], ...]


class Source(NamedTuple):
    """Where a wish's matches are."""

    features: Collection
    clues: list[Clue]
    # If they are walked to.
    streets: StreetIndex | None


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
    for number, preference in enumerate(query.preferences):
        field = f"preferences[{number}]"
        if preference.keywords or not (preference.is_number or preference.is_point):
            features = _features(snapshot, objects, preference, field)
            kept = None if choices is None else choices[number] if number < len(choices) else ()
            reading = reading_of(
                preference, f"{field}.keywords", features, snapshot.kinds, kept, hurried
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
        if preference.many > 1:
            wish.first_other, first_other = first_other, first_other + preference.many - 1
        source = Source(features, reading.clues, streets if query.walks(preference) else None)
        wishes.append(wish)
        sources.append(source)
        readings.append(reading)
        if preference.required and reading.rule:
            rules.append(_rule_beside(wish, preference, reading.rule))
            rule_sources.append(source)
    wishes, sources = wishes + rules, sources + rule_sources
    for wish, (features, _, walked) in zip(wishes, sources, strict=True) if streets else ():
        if walked:
            doors = doors_of(walked, features) if features.name else point_doors(walked, wish)
            let_walk(wish, doors, walked)
    return wishes, sources, readings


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
        covered_parts=len(segments),
        radius=preference.scale,
        offset=sign * preference.good,
    )


def _check_holds_numbers(collection: Collection, attribute: str, field: str) -> None:
    if attribute_type(collection, attribute, field) != AttributeType.NUMBER:
        raise invalid(field, attribute, "an attribute that holds numbers")
