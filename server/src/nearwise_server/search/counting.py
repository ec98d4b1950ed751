"""Counts the hits of a whole ranking: a sweep with only the wishes that can leave one out."""

import numpy as np

from nearwise_server.model.query import Combine, Neighborhood
from nearwise_server.search.selection import EVERYTHING
from nearwise_server.search.state import SWEEP, State, Wish
from nearwise_server.search.walks import with_new_fields


def counting_state(ranking: State, live_objects: int) -> State:
    """From a state that has not started. Its `total` is the count, once it is done."""
    wishes, count = ranking.wishes, ranking.preference_count
    preferences, rules, combine = wishes[:count], wishes[count:], ranking.combine
    if ranking.zeros:
        preferences, rules = [], []
    elif ranking.threshold == -np.inf:
        risky = [wish for wish in preferences if _can_give_zero(wish)]
        preferences = risky if combine != Combine.SUM or len(risky) == count else []
    wishes = with_new_fields(preferences + rules)
    listed = ranking.candidate_count
    is_all = not wishes and ranking.selection is EVERYTHING and listed < 0
    return ranking.copy().set(
        wishes=wishes,
        preference_count=len(preferences),
        wish_count=len(wishes),
        match_count=0,
        combine=combine if preferences else Combine.PRODUCT,
        exhaustive=False,
        plan=SWEEP,
        end_swept=0 if is_all else listed if listed >= 0 else ranking.objects.size,
        total=live_objects if is_all else 0,
    )


def _can_give_zero(wish: Wish) -> bool:
    """In a straight line, influence has no cut-off: one match gives every object something."""
    if wish.number_sign:
        return False
    is_refined = wish.has_filter or wish.has_quality or wish.exclude_same_id
    has_match = wish.most_matches > 0 and wish.needed_terms == 1 and not is_refined
    is_cut_off = wish.walks or wish.neighborhood != Neighborhood.INFLUENCE
    return wish.away or is_cut_off or not has_match
