"""Turns a preference into what the kernels read: looks up its keywords and weighs them."""

import math
import operator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nearwise_server.errors import invalid
from nearwise_server.index.collection import Collection
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.index.strings import find_one
from nearwise_server.rows import AttributeType, Kind
from nearwise_server.search.conditions import attribute_type, build_filter, check_conditions
from nearwise_server.search.limits import MOST_WORDS, check_size
from nearwise_server.search.query import Match, Neighborhood, Preference, Relevance
from nearwise_server.search.state import Source, Wish
from nearwise_server.text.analyzer import query_words

_NO_QUALITY = np.empty(0)
# A word that is in the text of at least this share of its features names a kind of place, so a
# feature that has it only in its name is probably something else.
_KIND_SHARE = 10
_NAME_ONLY_WEIGHT = 0.5


class _Keyword(NamedTuple):
    frequency: int
    word: str
    in_text: int
    numbers: list[int]


class Prepared(NamedTuple):
    wish: Wish
    rule: Wish | None
    unknown_keywords: list[str]
    # Live features with the commonest keyword, and an upper bound on those that match.
    commonest: int
    most_matches: int
    root_count: int


def prepare(
    snapshot: Snapshot, objects: Collection, preference: Preference, field: str
) -> Prepared:
    features = _features(snapshot, objects, preference, field)
    words = query_words(preference.keywords)
    if not words:
        raise invalid(f"{field}.keywords", preference.keywords, "at least one word")
    check_size(f"{field}.keywords", len(words), MOST_WORDS, "distinct words")
    looked_up = [_look_up(features, word) for word in words]
    unknown = [words[keyword.word] for keyword in looked_up if not keyword.frequency]
    known = sorted(keyword for keyword in looked_up if keyword.frequency)
    commonest = known[-1].frequency if known else 0
    match = preference.match or (Match.ANY if preference.away else Match.MOST)
    if match == Match.ALL and unknown:
        known = []

    if match == Match.ANY or preference.relevance == Relevance.COUNT:
        rarities, scale = [1.0] * len(known), 1.0
    else:
        rarities = [math.log1p(features.size / keyword.frequency) for keyword in known]
        scale = _scale(rarities, preference.relevance)
    sources = [
        Source(
            part=part.features,
            gaps=snapshot.gaps[part.segment, objects.name],
            words=np.array([keyword.numbers[which] for keyword in known], np.int64),
            where=build_filter(preference.where, part.segment),
            quality=part.segment.column(preference.quality).numbers
            if preference.quality
            else _NO_QUALITY,
        )
        for which, part in enumerate(features.parts)
    ]
    name_weights = [
        _NAME_ONLY_WEIGHT if keyword.in_text * _KIND_SHARE >= keyword.frequency else 1.0
        for keyword in known
    ]
    fields: dict[str, Any] = {
        "away": preference.away,
        "neighborhood": preference.neighborhood,
        "radius": preference.radius,
        "offset": preference.offset,
        "weight": preference.weight,
        "relevance": preference.relevance,
        "match": match,
        "has_quality": bool(preference.quality),
        "skips_weak": preference.neighborhood == Neighborhood.NEAREST,
        "exclude_same_id": preference.exclude_same_id,
        "word_count": len(known),
        "rarities": np.array(rarities),
        "name_weights": np.array(name_weights),
        "scale": scale,
        "source_count": len(sources),
        "sources": sources,
    }
    rule = None
    if preference.required:
        as_rule: dict[str, Any] = {
            "neighborhood": Neighborhood.RANGE,
            "has_quality": False,
            "skips_weak": True,
        }
        rule = Wish(is_rule=True, **(fields | as_rule))
    tiers = known[:1] if match == Match.ALL else known
    most_matches = min(sum(keyword.frequency for keyword in tiers), features.size)
    roots = len(tiers) * len(sources) * (1 + preference.required)
    return Prepared(Wish(**fields), rule, unknown, commonest, most_matches, roots)


def _scale(rarities: list[float], relevance: Relevance) -> float:
    if relevance == Relevance.COSINE:
        return math.hypot(*rarities)
    # Added as the kernels add, so that a full match is exactly 1. `sum` rounds otherwise.
    return reduce(operator.add, rarities, 0.0)


def _look_up(features: Collection, word: str) -> _Keyword:
    frequency, in_text, numbers, spelling = 0, 0, [], word.encode()
    for part in features.parts:
        index = part.segment.inverted_file
        numbers.append(find_one(index.word_table, index.vocabulary, spelling))
        if numbers[-1] >= 0:
            here, here_in_text = part.frequencies(numbers[-1])
            frequency += here
            in_text += here_in_text
    return _Keyword(frequency, word, in_text, numbers)


def _features(
    snapshot: Snapshot, objects: Collection, preference: Preference, field: str
) -> Collection:
    features = snapshot.collection(preference.features, Kind.FEATURES, f"{field}.features")
    if features.planar != objects.planar:
        allowed = f"{'planar' if objects.planar else 'geographic'}, as {objects.name} is"
        raise invalid(f"{field}.features", features.name, allowed)
    if preference.where:
        check_conditions(preference.where, features, f"{field}.where")
    if quality := preference.quality:
        field += ".quality"
        if attribute_type(features, quality, field) != AttributeType.NUMBER:
            raise invalid(field, quality, "an attribute that holds numbers")
        for part in features.parts:
            if (value := part.outside_unit_range(quality)) is not None:
                raise invalid(field, quality, f"an attribute from 0 to 1, but it holds {value:g}")
    return features
