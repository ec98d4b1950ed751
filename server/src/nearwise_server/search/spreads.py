"""The memory of a walk through the streets that *spreads* from some doors, nearest first.

A *label* says that the feature in some slot is so far from a *place*, which is a junction or,
numbered after those, an edge with a door on it. A label waits in a bucket until the walk has got
that far, and is then kept in its place's list. Label 0 ends a list.
"""

import numpy as np

from nearwise_server.kernel.structs import Floats, Ints32, Struct

# A label is a double and four whole numbers.
LABEL_WORDS = 3
BUCKETS = 4096
_FIRST_ROOM, _MOST_AT_ONCE = 1 << 14, 1 << 25


class Spread(Struct):
    # Each place's first label.
    place_count: int = 0
    heads: Ints32 = np.empty(0, np.int32)
    # The labels: the same memory, seen two ways.
    count: int = 1
    capacity: int = 0
    lengths: Floats = np.empty(0)
    numbers: Ints32 = np.empty(0, np.int32)
    # The first of those that can be used again.
    free: int = 0
    # Set when it cannot go on without more room.
    is_full: bool = False

    # A ring, so a bucket also holds labels for later turns. Those are put aside while it is read.
    buckets: Ints32 = np.empty(0, np.int32)
    aside: int = 0
    waiting: int = 0
    # Every label whose length and head start come to less than this has been kept or dropped.
    frontier: float = 0.0

    # A label is dropped once those of so many other features are better wherever the walk goes.
    wanted: int = 1
    reach: float = np.inf
    # A feature whose log θ is 1 less than the ceiling starts so many metres behind.
    handicap: float = 0.0
    ceiling: float = 0.0


def make_room_in(spread: Spread, place_count: int, likely_labels: int = 0) -> None:
    """Memory that is never touched costs nothing, so a short walk on a large network is cheap."""
    if spread.place_count < place_count:
        heads, buckets = np.zeros(place_count, np.int32), np.zeros(BUCKETS, np.int32)
        spread.set(place_count=place_count, heads=heads, buckets=buckets, count=1)
    # The second time it takes all that it is likely to need, since copying much would be slow.
    capacity = min(likely_labels, _MOST_AT_ONCE) if spread.capacity else 0
    capacity = max(capacity, spread.capacity * 3 // 2, _FIRST_ROOM)
    lengths, used = np.empty(LABEL_WORDS * capacity), LABEL_WORDS * spread.count
    lengths[: min(used, len(spread.lengths))] = spread.lengths[:used]
    spread.set(capacity=capacity, lengths=lengths, numbers=lengths.view(np.int32), is_full=False)


def bytes_in(spread: Spread, labels: int) -> int:
    return spread.heads.nbytes + 8 * LABEL_WORDS * labels
