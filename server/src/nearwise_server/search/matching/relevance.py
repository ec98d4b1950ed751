"""θ of features, and upper bounds on it.

A feature belongs to the *tier* of its rarest keyword. So a tier's features lack every rarer
keyword, and the tiers of common words have low bounds and are seldom read. A term has a
keyword for each alternative, and counts once, by the best that a feature has.

Bounds add the same terms in the same order as θ itself. They therefore equal θ exactly when they
are tight, which is what lets a search pass over ties.
"""

import math

import numpy as np

from nearwise_server.index.inverted_file import (
    IN_TEXT,
    WEIGHT_STEPS,
    Postings,
    posting_of,
    seek,
    term_weight,
)
from nearwise_server.index.pairing import PairedPart
from nearwise_server.kernel.bits import has_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import Floats, Ints, local_floats, local_ints
from nearwise_server.model.query import Match, Neighborhood, Relevance
from nearwise_server.search.conditions import passes
from nearwise_server.search.matching.keywords import ends_term, is_name, keep_named, word_of
from nearwise_server.search.state import Wish
from nearwise_server.spatial.forest import FANOUT
from nearwise_server.spatial.geometry import larger

NO_MATCH = -1.0
ALL_OTHERS = -1
# Stands for log2(0): a match with a quality of 0 still explains, while -inf is no match at all.
LOG_ZERO = -1e300
# A weight step, with room for the rounding of sums that are ordered otherwise.
_STEP = (1 + 1e-9) / WEIGHT_STEPS


@inline
def _add(takes_best: bool, total: float, term: float) -> float:
    return larger(total, term) if takes_best else total + term


@inline
def _theta(wish: Wish, total: float) -> float:
    if wish.is_rule:
        return 1.0
    share = total / wish.keywords.scale
    if wish.relevance == Relevance.COSINE:
        # Rounded so that cosines which are equal on paper tie.
        return float(min(np.rint(share * 1e13) / 1e13, 1.0))
    return share * share if wish.relevance == Relevance.COVERAGE else share


@helper
def tier_bound(
    wish: Wish, paired: PairedPart, tier: int, weight: int, peak_weight: int, others: int
) -> float:
    """The highest θ of a tier's features, given their top weights in steps.

    `others` has a bit for each later keyword that they may have.
    """
    cosine, takes_best = wish.relevance == Relevance.COSINE, wish.match == Match.ANY
    total, squares, last_term = 0.0, 0.0, -1
    for keyword in range(tier, wish.word_count):
        may_have = keyword == tier or others >> (keyword - tier - 1) & 1 == 1
        if (
            may_have
            and word_of(wish, paired, keyword) >= 0
            and wish.keywords.terms[keyword] != last_term
        ):
            last_term = wish.keywords.terms[keyword]
            strength = _strength(cosine, weight if keyword == tier else peak_weight)
            total = _add(takes_best, total, wish.keywords.rarities[keyword] * strength)
            squares += wish.keywords.rarities[keyword] ** 2
    if cosine:
        # A feature's weights form a unit vector (Cauchy-Schwarz).
        total = min(total, math.sqrt(squares) * (1 + 1e-9))
    return _theta(wish, total)


@inline
def least_relevance(wish: Wish, keyword: int) -> float:
    """The lowest θ of a feature that has a keyword in full, under `coverage`."""
    return _theta(wish, wish.keywords.rarities[keyword])


@inline
def _strength(cosine: bool, steps: int) -> float:
    return steps * _STEP if cosine else 1.0


@helper
def scan_bounds(
    wish: Wish,
    paired: PairedPart,
    tier: int,
    start: int,
    count: int,
    leaf_bounds: Floats,
) -> int:
    """Bound θ for each 16 of a run of a tier's postings, by which commoner keywords each has.

    Returns how many live features of the run have none of them.
    """
    postings, others, found = paired.part.index.postings, local_ints(), local_ints()
    totals, peaks, terms, last_terms = local_floats(), local_floats(), local_ints(), local_ints()
    # Fields are read once, outside the loops, which can then be vectorised.
    cosine, takes_best = wish.relevance == Relevance.COSINE, wish.match == Match.ANY
    weights, peak_weights, rarity = (
        postings.weights,
        postings.peak_weights,
        wish.keywords.rarities[tier],
    )
    term = wish.keywords.terms[tier]
    for at in range(count):
        totals[at] = rarity * _strength(cosine, weights[start + at])
        peaks[at], others[at] = _strength(cosine, peak_weights[start + at]), 0
        terms[at], last_terms[at] = 1, term
    for keyword in range(tier + 1, wish.word_count):
        if word_of(wish, paired, keyword) >= 0:
            _find_word(postings, word_of(wish, paired, keyword), start, count, found)
            if is_name(wish, keyword):
                keep_named(wish, paired, keyword, start, count, found)
            rarity, term = wish.keywords.rarities[keyword], wish.keywords.terms[keyword]
            for at in range(count):
                adds = (found[at] != 0) & (last_terms[at] != term)
                totals[at] = _add(takes_best, totals[at], rarity * peaks[at] if adds else 0.0)
                last_terms[at] = term if adds else last_terms[at]
                terms[at] += adds
                others[at] += found[at]
    if is_name(wish, tier):
        for at in range(count):
            found[at] = 1
        keep_named(wish, paired, tier, start, count, found)
        for at in range(count):
            # One that lacks the name is neither a match nor alone.
            terms[at], others[at] = terms[at] * found[at], others[at] + 1 - found[at]
    needed = wish.needed_terms
    for at in range(count):
        totals[at] = totals[at] if terms[at] >= needed else NO_MATCH
    for first in range(0, count, FANOUT):
        best = NO_MATCH
        for at in range(first, min(first + FANOUT, count)):
            best = larger(best, totals[at])
        leaf_bounds[first // FANOUT] = _theta(wish, best) if best >= 0 else NO_MATCH
    alone = 0
    for at in range(count):
        alone += others[at] == 0
    if paired.part.has_deleted:
        for at in range(count):
            alone -= others[at] == 0 and has_bit(paired.part.deleted, postings.features[start + at])
    return alone


@helper
def _find_word(postings: Postings, word: int, start: int, count: int, found: Ints) -> None:
    """Set `found` to 1 for each posting of a run whose feature also has `word`, else to 0."""
    features, bitmaps, bitmap = postings.features, postings.bitmaps, postings.bitmap_starts[word]
    if bitmap >= 0:
        for at in range(count):
            found[at] = has_bit(bitmaps, 8 * bitmap + features[start + at])
        return
    _seek_all(postings, word, start, count, found)
    last = postings.forest.starts[word + 1] - 1
    for at in range(count):
        found[at] = features[min(found[at], last)] == features[start + at]


@inline
def _seek_all(postings: Postings, word: int, start: int, count: int, places: Ints) -> None:
    """`seek` among a word's postings for each feature of a run.

    All the searches take each step together, so that none waits for another's memory.
    """
    features, end = postings.features, postings.forest.starts[word + 1]
    first = seek(features, postings.forest.starts[word], end, features[start])
    size = seek(features, first, end, features[start + count - 1]) - first + 1
    for at in range(count):
        places[at] = first
    while size > 1:
        half = size >> 1
        for at in range(count):
            places[at] += half * (features[places[at] + half - 1] < features[start + at])
        size -= half


@helper
def exact_relevances(
    wish: Wish, paired: PairedPart, tier: int, start: int, count: int, thetas: Floats
) -> None:
    """θ for a run of a tier's postings, or NO_MATCH for those that this tier does not offer."""
    index, postings = paired.part.index, paired.part.index.postings
    takes_best = wish.match == Match.ANY
    # `terms` counts those that a feature has, and `strengths` is its m for the one being read.
    found, terms, strong, strengths = local_ints(), local_ints(), local_ints(), local_floats()
    for at in range(count):
        thetas[at], terms[at], strong[at] = 0.0, 0, wish.relevance != Relevance.COVERAGE
        strengths[at] = 0.0
    for keyword in range(wish.word_count):
        word = word_of(wish, paired, keyword)
        if word >= 0 and keyword != tier:
            _find_word(postings, word, start, count, found)
        else:
            for at in range(count):
                found[at] = word >= 0
        if is_name(wish, keyword):
            keep_named(wish, paired, keyword, start, count, found)
        for at in range(count):
            if (keyword < tier and found[at]) or (keyword == tier and not found[at]):
                terms[at] = -1
            if not found[at] or terms[at] < 0:
                continue
            strength = 1.0
            if wish.relevance == Relevance.COSINE or (
                wish.relevance == Relevance.COVERAGE and wish.keywords.name_weights[keyword] < 1
            ):
                feature = postings.features[start + at]
                posting = start + at if keyword == tier else posting_of(postings, word, feature)
                if wish.relevance == Relevance.COSINE:
                    strength = term_weight(postings.occurrences[posting]) / index.norms[feature]
                elif not postings.occurrences[posting] & IN_TEXT:
                    strength = wish.keywords.name_weights[keyword]
            strengths[at] = larger(strengths[at], strength)
        for at in range(count if ends_term(wish, keyword) else 0):
            if strengths[at] and terms[at] >= 0:
                thetas[at] = _add(
                    takes_best, thetas[at], wish.keywords.rarities[keyword] * strengths[at]
                )
                terms[at] += 1
                strong[at] |= strengths[at] == 1
            strengths[at] = 0.0

    skips_weak = wish.is_rule or wish.neighborhood == Neighborhood.NEAREST
    for at in range(count):
        feature = postings.features[start + at]
        if (
            terms[at] < wish.needed_terms
            or (skips_weak and not strong[at])
            or (paired.part.has_deleted and has_bit(paired.part.deleted, feature))
            or (wish.has_filter and not passes(wish.refinements[paired.number].where, feature))
        ):
            thetas[at] = NO_MATCH
        else:
            thetas[at] = _theta(wish, thetas[at])
            if wish.has_quality:
                # A missing quality is NaN, and counts as 0.
                quality = larger(wish.refinements[paired.number].quality[feature], 0.0)
                thetas[at] *= quality / wish.quality_scale


@inline
def log_of(theta: float) -> float:
    if theta > 0:
        return math.log2(theta)
    return LOG_ZERO if theta == 0 else -np.inf
