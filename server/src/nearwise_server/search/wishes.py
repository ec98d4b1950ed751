"""Turns a query's preferences into what the kernels read."""

from dataclasses import fields
from operator import attrgetter

import numpy as np

from nearwise_server.index.collection import Collection
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.errors import invalid
from nearwise_server.model.limits import MOST_WORDS, check_size
from nearwise_server.model.query import Match, Neighborhood, Preference, Query
from nearwise_server.model.rows import AttributeType, Kind
from nearwise_server.search.conditions import attribute_type, build_filter, check_conditions
from nearwise_server.search.matching.keywords import weigh_keywords
from nearwise_server.search.state import Refinement, Wish
from nearwise_server.text.analyzer import query_words

# `match` has a default that depends on `away`.
_COPIED = [each.name for each in fields(Preference) if each.name in Wish.hints.keys() - {"match"}]
_copied = attrgetter(*_COPIED)


def wishes_of(
    snapshot: Snapshot, objects: Collection, query: Query
) -> tuple[list[Wish], list[str]]:
    """A wish for each preference and then for each rule, and the unknown keywords as typed."""
    wishes: list[Wish] = []
    rules: list[Wish] = []
    unknown_keywords = []
    for number, preference in enumerate(query.preferences):
        field = f"preferences[{number}]"
        features = _features(snapshot, objects, preference, field)
        typed = query_words(preference.keywords)
        if not 0 < len(typed) <= MOST_WORDS:
            check_size(f"{field}.keywords", len(typed), MOST_WORDS, "distinct words")
            raise invalid(f"{field}.keywords", preference.keywords, "at least one word")
        # Sorted, so that the order of the keywords cannot change how a sum rounds.
        words = sorted(typed)
        spellings = " ".join(words).encode() + b" "
        pairing = snapshot.pairing(features, objects)
        refined = preference.where or preference.quality
        refinements = _refinements(features, preference, field) if refined else []
        wish = Wish(
            **dict(zip(_COPIED, _copied(preference), strict=True)),
            match=preference.match or (Match.ANY if preference.away else Match.MOST),
            pairing=pairing,
            has_filter=bool(preference.where),
            has_quality=bool(preference.quality),
            refinements=refinements,
            words=np.empty(len(words) * len(features.parts), np.int64),
            rarities=np.empty(len(words)),
            name_weights=np.empty(len(words)),
        )
        unknown = weigh_keywords(wish, spellings)
        wishes.append(wish)
        if preference.required:
            rule = wish.copy().set(is_rule=True, neighborhood=Neighborhood.RANGE, has_quality=False)
            rules.append(rule)
        if unknown:
            unknown_keywords += [typed[word] for word in typed if unknown >> words.index(word) & 1]
    return wishes + rules, list(dict.fromkeys(unknown_keywords))


def _features(
    snapshot: Snapshot, objects: Collection, preference: Preference, field: str
) -> Collection:
    features = snapshot.collection(preference.features, Kind.FEATURES, f"{field}.features")
    if features.planar != objects.planar:
        allowed = f"{'planar' if objects.planar else 'geographic'}, as {objects.name} is"
        raise invalid(f"{field}.features", features.name, allowed)
    return features


def _refinements(features: Collection, preference: Preference, field: str) -> list[Refinement]:
    check_conditions(preference.where, features, f"{field}.where")
    if quality := preference.quality:
        field += ".quality"
        if attribute_type(features, quality, field) != AttributeType.NUMBER:
            raise invalid(field, quality, "an attribute that holds numbers")
        for part in features.parts:
            if (value := part.outside_unit_range(quality)) is not None:
                raise invalid(field, quality, f"an attribute from 0 to 1, but it holds {value:g}")
    return [
        Refinement(
            where=build_filter(preference.where, part.segment),
            quality=part.segment.column(quality).numbers if quality else np.empty(0),
        )
        for part in features.parts
    ]
