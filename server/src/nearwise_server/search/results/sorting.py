"""Puts what a sweep has found in the order of the ranking.

Sorting numbers is four times quicker than sorting places by them. So each place is put in the last
bits of its score, and scores that then look alike are sorted again in full.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.index.collection import Collection
from nearwise_server.kernel.structs import Ints, Ints32
from nearwise_server.search.scratch import LOG_SCORE, OBJECT, TOTAL_DISTANCE, Found

_LEAST_HALVED = 1 << 16


def sort_keys(found: Found, places: range) -> Ints:
    """Whole numbers that rise as the scores fall."""
    # Subtracting makes one number of 0 and -0.
    bits = (0.0 - found.column(LOG_SCORE, places.start, places.stop)).view(np.int64)
    bits ^= bits >> 63 & np.iinfo(np.int64).max
    return bits & ~_last_bits(found) | np.arange(places.start, places.stop)


def in_order(
    found: Found, pieces: list[Ints], objects: Collection, map_all: Callable[..., Iterable[None]]
) -> Ints32:
    """The places that these keys stand for."""
    keys, last_bits = np.concatenate([np.empty(0, np.int64), *pieces]), _last_bits(found)
    order, middle = np.empty(len(keys), np.int32), len(keys) // 2

    def sort(run: slice) -> None:
        keys[run].sort()
        np.bitwise_and(keys[run], last_bits, out=order[run], casting="unsafe")
        keys[run] |= last_bits

    if len(keys) < _LEAST_HALVED:
        sort(slice(None))
    else:
        keys.partition(middle)
        list(map_all(sort, [slice(middle), slice(middle, None)]))
    like_next = np.append(keys[:-1] == keys[1:], False)[: len(order)]
    tied = np.flatnonzero(like_next | np.roll(like_next, 1))
    if len(tied):
        ids = pa.chunked_array([part.segment.array("id") for part in objects.parts])
        records = found.records.reshape(-1, found.width)[order[tied]]
        full = {
            "score": -records[:, LOG_SCORE],
            "distance": records[:, TOTAL_DISTANCE],
            "id": ids.take(records[:, OBJECT].astype(np.int64)),
        }
        by_keys = pc.sort_indices(pa.table(full), [(key, "ascending") for key in full])
        order[tied] = order[tied][by_keys]
    return order


def _last_bits(found: Found) -> int:
    return (1 << found.capacity.bit_length()) - 1
