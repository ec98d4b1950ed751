"""θ of features, and upper bounds on it.

A feature belongs to the *tier* of its rarest keyword. So a tier's features lack every rarer
keyword, and the tiers of common words have low bounds and are seldom read.

Bounds add the same terms in the same order as θ itself. They therefore equal θ exactly when they
are tight, which is what lets a search pass over ties.
"""

import math

import numpy as np

from nearwise_server.index.bits import has_bit
from nearwise_server.index.geometry import larger
from nearwise_server.index.inverted_file import IN_TEXT, WEIGHT_STEPS, Postings, seek, term_weight
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import Floats, Ints, local_ints
from nearwise_server.search.conditions import passes
from nearwise_server.search.query import Match, Relevance
from nearwise_server.search.state import Source, Wish

NO_MATCH = -1.0
# A weight step, with room for the rounding of sums that are ordered otherwise.
_STEP = (1 + 1e-9) / WEIGHT_STEPS


@inline
def _add(wish: Wish, total: float, term: float) -> float:
    return max(total, term) if wish.match == Match.ANY else total + term


@inline
def _theta(wish: Wish, total: float) -> float:
    if wish.is_rule:
        return 1.0
    share = total / wish.scale
    if wish.relevance == Relevance.COSINE:
        # Rounded so that cosines which are equal on paper tie.
        return float(min(np.rint(share * 1e13) / 1e13, 1.0))
    return share * share if wish.relevance == Relevance.COVERAGE else share


@helper
def tier_bound(wish: Wish, source: Source, tier: int, weight: int, peak_weight: int) -> float:
    """The highest θ of a tier's features, given their top weights in steps."""
    total, squares = 0.0, 0.0
    for keyword in range(tier, wish.word_count):
        if source.words[keyword] >= 0:
            strength = _strength(wish, weight if keyword == tier else peak_weight)
            total = _add(wish, total, wish.rarities[keyword] * strength)
            squares += wish.rarities[keyword] ** 2
    if wish.relevance == Relevance.COSINE:
        # A feature's weights form a unit vector (Cauchy-Schwarz).
        total = min(total, math.sqrt(squares) * (1 + 1e-9))
    return _theta(wish, total)


@inline
def _strength(wish: Wish, steps: int) -> float:
    return steps * _STEP if wish.relevance == Relevance.COSINE else 1.0


@helper
def scan_bounds(
    wish: Wish,
    source: Source,
    tier: int,
    start: int,
    count: int,
    leaf_bounds: Floats,
    totals: Floats,
) -> int:
    """Bound θ for each 16 of a run of a tier's postings, by which commoner keywords each has.

    Returns how many live features of the run have none of them.
    """
    postings, others, found = source.part.index.postings, local_ints(), local_ints()
    for at in range(count):
        totals[at] = wish.rarities[tier] * _strength(wish, postings.weights[start + at])
        others[at] = 0
    for keyword in range(tier + 1, wish.word_count):
        if source.words[keyword] < 0:
            continue
        _find_word(postings, source.words[keyword], start, count, found)
        for at in range(count):
            term = wish.rarities[keyword] * _strength(wish, postings.peak_weights[start + at])
            totals[at] = _add(wish, totals[at], term * found[at])
            others[at] += found[at]
    needed = wish.word_count - 1 if wish.match == Match.ALL else 0
    for first in range(0, count, 16):
        best = NO_MATCH
        for at in range(first, min(first + 16, count)):
            best = larger(best, totals[at] if others[at] >= needed else NO_MATCH)
        leaf_bounds[first >> 4] = _theta(wish, best) if best >= 0 else NO_MATCH
    alone = 0
    for at in range(count):
        alone += others[at] == 0
    if source.part.has_deleted:
        for at in range(count):
            alone -= others[at] == 0 and has_bit(source.part.deleted, postings.features[start + at])
    return alone


@helper
def _find_word(postings: Postings, word: int, start: int, count: int, found: Ints) -> None:
    """Set `found` to 1 for each posting of a run whose feature also has `word`, else to 0."""
    features, bitmaps, bitmap = postings.features, postings.bitmaps, postings.bitmap_starts[word]
    if bitmap >= 0:
        for at in range(count):
            found[at] = has_bit(bitmaps, 8 * bitmap + features[start + at])
        return
    end = postings.forest.starts[word + 1]
    other = seek(features, postings.forest.starts[word], end, features[start])
    end = seek(features, other, end, features[start + count - 1] + 1)
    for at in range(count):
        # Gallop: the next feature is usually close by.
        feature, stride = features[start + at], 8
        while other + stride < end and features[other + stride] < feature:
            other += stride
            stride *= 2
        other = seek(features, other, min(other + stride, end), feature)
        found[at] = other < end and features[other] == feature


@helper
def exact_relevances(
    wish: Wish, source: Source, tier: int, start: int, count: int, thetas: Floats
) -> None:
    """θ for a run of a tier's postings, or NO_MATCH for those that this tier does not offer."""
    index, postings = source.part.index, source.part.index.postings
    found, words, strong = local_ints(), local_ints(), local_ints()
    for at in range(count):
        thetas[at], words[at], strong[at] = 0.0, 0, wish.relevance != Relevance.COVERAGE
    for keyword in range(wish.word_count):
        word = source.words[keyword]
        if word < 0:
            continue
        if keyword != tier:
            _find_word(postings, word, start, count, found)
        posting, end = postings.forest.starts[word], postings.forest.starts[word + 1]
        for at in range(count):
            if (keyword != tier and not found[at]) or words[at] < 0:
                continue
            if keyword < tier:
                words[at] = -1
                continue
            strength = 1.0
            if wish.relevance != Relevance.COUNT:
                feature = postings.features[start + at]
                posting = (
                    start + at
                    if keyword == tier
                    else seek(postings.features, posting, end, feature)
                )
                if wish.relevance == Relevance.COSINE:
                    strength = term_weight(postings.occurrences[posting]) / index.norms[feature]
                elif not postings.occurrences[posting] & IN_TEXT:
                    strength = wish.name_weights[keyword]
            thetas[at] = _add(wish, thetas[at], wish.rarities[keyword] * strength)
            words[at] += 1
            strong[at] |= strength == 1

    needed = wish.word_count if wish.match == Match.ALL else 1
    for at in range(count):
        feature = postings.features[start + at]
        if (
            words[at] < needed
            or (wish.skips_weak and not strong[at])
            or (source.part.has_deleted and has_bit(source.part.deleted, feature))
            or not passes(source.where, feature)
        ):
            thetas[at] = NO_MATCH
        else:
            thetas[at] = _theta(wish, thetas[at])
            if wish.has_quality:
                # A missing quality is NaN, and counts as 0.
                thetas[at] *= larger(source.quality[feature], 0.0)
