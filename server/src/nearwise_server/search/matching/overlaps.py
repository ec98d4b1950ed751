"""Bounds θ for a window of a common word's postings by which keywords' bitmaps overlap there.

Common words that seldom meet would otherwise have all their postings scanned, to find that out.
"""

import numpy as np

from nearwise_server.index.inverted_file import Postings
from nearwise_server.index.pairing import PairedPart
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import Ints, as_int, local_ints
from nearwise_server.search.matching.keywords import word_of
from nearwise_server.search.matching.relevance import tier_bound
from nearwise_server.search.state import Wish

# Every set of the commoner keywords is tried.
_MOST_OTHERS = 3
_BYTES_AT_ONCE = 256


@inline
def has_bitmaps(wish: Wish, paired: PairedPart, tier: int) -> bool:
    """Whether `overlap_bound` can serve the tier."""
    starts = paired.part.index.postings.bitmap_starts
    has_all = 0 < wish.word_count - 1 - tier <= _MOST_OTHERS
    for keyword in range(tier, wish.word_count if has_all else 0):
        word = word_of(wish, paired, keyword)
        has_all &= word >= 0 and starts[word] >= 0
    return has_all


@helper
def overlap_bound(
    wish: Wish, paired: PairedPart, tier: int, start: int, end: int, weight: int, peak_weight: int
) -> float:
    """As `tier_bound`, for the postings from `start` to `end`."""
    postings, bitmaps = paired.part.index.postings, local_ints()
    first, last = as_int(postings.features[start]) >> 3, as_int(postings.features[end - 1]) >> 3
    best = tier_bound(wish, paired, tier, weight, peak_weight, 0)
    for others in range((1 << (wish.word_count - 1 - tier)) - 1, 0, -1):
        bound = tier_bound(wish, paired, tier, weight, peak_weight, others)
        for at in range(1 + _MOST_OTHERS if bound > best else 0):
            keyword = tier + at if at and others >> (at - 1) & 1 else tier
            bitmaps[at] = postings.bitmap_starts[word_of(wish, paired, keyword)] + first
        if bound > best and _overlap(postings, bitmaps, last + 1 - first):
            best = bound
    return best


@inline
def _overlap(postings: Postings, starts: Ints, size: int) -> bool:
    """Whether four runs of bytes have a bit in common."""
    data, (a, b, c, d) = postings.bitmaps, (starts[0], starts[1], starts[2], starts[3])
    for first in range(0, size, _BYTES_AT_ONCE):
        common = np.uint8(0)
        for at in range(first, min(first + _BYTES_AT_ONCE, size)):
            common = np.uint8(common | data[a + at] & data[b + at] & data[c + at] & data[d + at])
        if common:
            return True
    return False
