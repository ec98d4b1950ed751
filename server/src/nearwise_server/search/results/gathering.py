"""Turns found objects into runs of hits, each in a block of a bounded size."""

import numpy as np

from nearwise_server.model.query import Query
from nearwise_server.search.results.filling import FEATURES_ROW, VISITS_ROW, fill_block
from nearwise_server.search.results.hits import (
    Block,
    Hits,
    own_columns,
)
from nearwise_server.search.results.returned import Returned
from nearwise_server.search.scratch import AS_FOUND, Found
from nearwise_server.search.state import State

# In one run. Their size is not known beforehand, and 30 km take about 32 KB.
_MOST_ROUTES = 32


class Gatherer:
    """Any number of threads may gather at once."""

    def __init__(self, state: State, returned: Returned, query: Query, most_bytes: int):
        self._preferences, self._brief = query.preferences, query.brief
        self._state = state
        self._returned = returned
        self._most_bytes = most_bytes
        self._most_hits = max(_MOST_ROUTES // state.match_count, 1) if query.routes else most_bytes
        # A guess at first, and then as last seen.
        match_bytes = 8 if query.brief else 128
        self._hit_bytes = 128 + match_bytes * state.match_count + 24 * min(len(returned.names), 50)

    @property
    def likely_size(self) -> int:
        """How many hits will fit in one run."""
        return max(self._most_bytes // self._hit_bytes, 1)

    def gather(self, found: Found, first: int, size: int, first_rank: int) -> Hits:
        """The hits from `first` on, or as many of them as fit, which is at least one."""
        size = min(size, self._most_hits)
        capacity = min(size * self._hit_bytes, self._most_bytes)
        while True:
            block = self._new_block(size, capacity)
            places = np.empty((FEATURES_ROW + block.match_count, size), np.int32)
            if found.order is AS_FOUND:
                places[VISITS_ROW] = AS_FOUND[:size]
            elif not self._brief:
                # As found, which is along the map, where neighbours share their matches.
                places[VISITS_ROW] = found.order[first : first + size].argsort()
            needed = fill_block(self._state, self._returned.attributes, found, first, block, places)
            if needed <= block.capacity:
                self._hit_bytes = needed // max(size, 1) * 9 // 8 + 1
                return Hits(first_rank, block, self._returned, self._preferences, places)
            if needed > self._most_bytes and size > 1:
                size = max(size * self._most_bytes // needed * 7 // 8, 1)
                capacity = self._most_bytes
            else:
                capacity = needed

    def _new_block(self, size: int, capacity: int) -> Block:
        least = size * own_columns(self._state.match_count, self._brief)[0]
        numbers, count = np.empty(max(capacity // 8 + 1, least)), len(self._returned.names)
        return Block(
            size=size,
            preference_count=len(self._preferences),
            match_count=self._state.match_count,
            match_owners=self._state.match_owners,
            planar=self._state.objects.planar,
            brief=self._brief,
            capacity=numbers.nbytes,
            data=numbers.view(np.uint8),
            numbers=numbers,
            offsets=numbers.view(np.int32),
            types=np.empty(count, np.uint8),
            columns=np.empty(count, np.int32),
            bit_columns=np.empty(count, np.int32),
        )
