"""Chooses how much work each plan gets. Every plan gives the same hits."""

import math
from dataclasses import fields
from operator import attrgetter
from typing import NamedTuple

from nearwise_server.index.collection import Collection
from nearwise_server.model.query import Algorithm, Neighborhood, Preference, Query
from nearwise_server.search.selection import EVERYTHING, Selection, selected_share

ENDLESS = 1 << 60

# The options that GS-NNA serves. A query that sets any other, such as one added later, does not
# get that plan until the option is listed here.
_SERVED = {
    Query: "preferences k objects combine algorithm where bbox circle min_score attributes zeros"
    " columns within total streets brief",
    Preference: "keywords label radius weight relevance match neighborhood required offset quality"
    " exclude_same_id features where literal quality_scale lat lon x y",
}
_SERVED_NEIGHBORHOODS = Neighborhood.INFLUENCE, Neighborhood.RANGE
_unserved_options = {
    kind: attrgetter(*(option.name for option in fields(kind) if option.name not in served.split()))
    for kind, served in _SERVED.items()
}
_UNSET = _unserved_options[Query](Query(())), _unserved_options[Preference](Preference(""))

# The feature-driven plan may spend this much, plus this much an object, which is a fraction of
# what scoring every object would cost. It turns quadratic once many features walk the same objects.
_FEATURE_WORK, _FEATURE_WORK_PER_OBJECT = 500_000, 40
# A ranking is deep if it asks for one object in this many, of enough to be worth other threads.
_DEEP_SHARE, _LEAST_SWEPT = 64, 1024


class Budget(NamedTuple):
    # What the feature-driven plan may spend before the object-driven one takes over.
    feature_work: int
    # What the two may spend, sending hits as they go, before a sweep ranks the rest.
    streaming_work: int = ENDLESS
    # What a wish's outings may settle before its field takes over. None leaves it to walks.py.
    local_junctions: int | None = None


def serves_by_features(query: Query) -> bool:
    """GS-NNA ranks by one Near preference."""
    preference = query.preferences[0]
    return (
        len(query.preferences) == 1
        and preference.neighborhood in _SERVED_NEIGHBORHOODS
        and (_unserved_options[Query](query), _unserved_options[Preference](preference)) == _UNSET
    )


def budget_for(
    query: Query, objects: Collection, selection: Selection, has_gaps: bool, outing_work: int
) -> Budget:
    """`outing_work` is what the wishes that walk may spend before fields would have been better."""
    if query.algorithm == Algorithm.IFA:
        return Budget(0)
    k, size = query.k or ENDLESS, objects.size if query.ids is None else len(query.ids)
    feature_work = 0
    if serves_by_features(query) and (has_gaps or query.algorithm == Algorithm.PUBLISHED):
        feature_work = _feature_work(query, k, objects, selection)
    if k * _DEEP_SHARE > size >= _LEAST_SWEPT:
        # Enough to send the first hits early. The sweep scores them all again.
        # On foot a selection gets longer, since a sweep covers all the streets however small it is.
        return Budget(feature_work, _FEATURE_WORK + (selection is not EVERYTHING) * outing_work)
    return Budget(feature_work)


def _feature_work(query: Query, k: int, objects: Collection, selection: Selection) -> int:
    share = 1.0
    if selection is not EVERYTHING and query.algorithm == Algorithm.AUTO:
        share = selected_share(selection, objects.objects)
        # Walks meet a selected object once in 1 / share steps; the other plan may score all.
        if min(k, 64) >= objects.size * share * share:
            return 0
    # Scattered objects cost the other plan more each, as they share fewer nodes.
    return _FEATURE_WORK + int(_FEATURE_WORK_PER_OBJECT * objects.size * math.sqrt(share))
