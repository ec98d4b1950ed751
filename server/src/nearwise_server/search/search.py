"""One search over one snapshot: checks the query, picks a plan and runs it slice by slice."""

import math
from time import perf_counter

import numpy as np

from nearwise_server.index.snapshot import Snapshot
from nearwise_server.kernel.strings import string_at, to_strings
from nearwise_server.model.errors import Reason, invalid
from nearwise_server.model.limits import MOST_PAIRS, check_query
from nearwise_server.model.query import Algorithm, Neighborhood, Plan, Query, SortKey, Stats
from nearwise_server.model.rows import Kind
from nearwise_server.search.conditions import attribute_type
from nearwise_server.search.plans import slices
from nearwise_server.search.queue import ENTRY_SIZE
from nearwise_server.search.selection import (
    EVERYTHING,
    Selection,
    candidates,
    select,
    selected_share,
)
from nearwise_server.search.state import State
from nearwise_server.search.wishes import wishes_of

# About a millisecond.
SLICE_WORK = 250_000
_ENDLESS = 1 << 60
# The feature-driven plan may spend this much, plus this much an object, which is a fraction of
# what scoring every object would cost. It turns quadratic once many features walk the same objects.
_PATIENCE, _PATIENCE_PER_OBJECT = 500_000, 40
# A stream is deep if it asks for one object in this many.
_DEEP_SHARE = 32
_NO_ID, _NO_CANDIDATES = to_strings([""]), np.empty(0, np.int64)


class Search:
    def __init__(
        self,
        snapshot: Snapshot,
        query: Query,
        after: SortKey | None = None,
        patience: int | None = None,
    ):
        """`patience` overrules the planner where both plans apply: 0 is object-driven."""
        started = perf_counter()
        check_query(query)
        self.query = query
        self.objects = objects = snapshot.collection(query.objects, Kind.OBJECTS, "objects")
        self.planar = objects.planar
        for attribute in query.attributes or ():
            attribute_type(objects, attribute, "attributes")
        selection = select(query, objects)
        wishes, self.unknown_keywords = wishes_of(snapshot, objects, query)
        exhaustive = query.algorithm == Algorithm.IFA
        if exhaustive:
            _check_pairs(
                objects.size * sum(wish.most_matches for wish in wishes if not wish.is_rule)
            )
        k = min(query.k or _ENDLESS, _ENDLESS)
        patience = 0 if exhaustive else self._plan(selection, k, patience)
        self._began_with_features = patience > 0
        self.state = State(
            objects=objects.objects,
            selection=selection,
            preference_count=len(query.preferences),
            wish_count=len(wishes),
            wishes=wishes,
            combine=query.combine,
            uses_gaps=query.algorithm == Algorithm.AUTO,
            exhaustive=exhaustive,
            scratch=slices.borrow_scratch(objects.objects.size),
            after_id=_NO_ID,
            candidates=_NO_CANDIDATES,
            remaining=k,
            # The margin lets a hit's own score, which went through exp2, serve as the minimum.
            threshold=math.log2(query.min_score) - 1e-12 if query.min_score else -math.inf,
            leader_target=k if k < objects.size else 0,
            feature_driven=patience > 0,
            patience=patience,
            sweep_after=objects.size // _DEEP_SHARE if 2 * k > objects.size else _ENDLESS,
        )
        if after:
            self.state.set(
                resumes=True,
                after_score=after.log_score,
                after_distance=after.distance,
                after_id=to_strings([after.id]),
            )
        if query.ids is not None:
            numbers = candidates(query, objects)
            self.state.set(candidate_count=len(numbers), candidates=numbers)
        self.done = False
        self._closed = False
        self._slice_work = SLICE_WORK
        self._seconds = perf_counter() - started

    def _plan(self, selection: Selection, k: int, forced: int | None) -> int:
        """How much work the feature-driven plan gets."""
        query, first = self.query, self.query.preferences[0]
        if (
            len(query.preferences) > 1
            or first.away
            or first.neighborhood == Neighborhood.NEAREST
            or query.ids is not None
        ):
            return 0
        if forced is not None:
            return forced
        share, size = 1.0, self.objects.size
        if selection is not EVERYTHING and query.algorithm == Algorithm.AUTO:
            share = selected_share(selection, self.objects.objects)
            # Walks meet a selected object once in 1 / share steps; the other plan may score all.
            if min(k, 64) >= size * share * share:
                return 0
        if k * _DEEP_SHARE > size:
            # Enough to send the first hits early. The other plan would score them all again.
            return _PATIENCE
        # Scattered objects cost the other plan more each, as they share fewer nodes.
        return _PATIENCE + int(_PATIENCE_PER_OBJECT * size * math.sqrt(share))

    def advance(self, max_hits: int = slices.MOST_HITS) -> int:
        """Work for one slice. Returns how many hits became final; they last until the next one."""
        assert not self._closed
        started, state = perf_counter(), self.state
        status = slices.run_slice(state, min(max_hits, slices.MOST_HITS), self._slice_work)
        self.done = status == slices.DONE
        if status == slices.NEEDS_MEMORY:
            slices.grow(state)
        # A step that overran starts again, so it must get more time or it might never end.
        self._slice_work = 2 * self._slice_work if status == slices.NEEDS_TIME else SLICE_WORK
        self._seconds += perf_counter() - started
        return state.hit_count

    def sort_key(self, hit: int) -> SortKey:
        at = ENTRY_SIZE * hit
        log_score, distance, number = self.state.scratch.hits[at : at + 3].tolist()
        part = next(part for part in reversed(self.state.objects.parts) if part.first <= number)
        return SortKey(log_score, distance, string_at(part.ids, int(number) - part.first))

    def stats(self) -> Stats:
        state = self.state
        if self._began_with_features:
            plan = Plan.FEATURE_DRIVEN if state.feature_driven else Plan.MIXED
        else:
            plan = Plan.EXHAUSTIVE if state.exhaustive else Plan.OBJECT_DRIVEN
        expanded = state.features_expanded
        return Stats(
            plan,
            max(state.known_matches - expanded, 0),
            expanded,
            state.nn_expansions,
            state.postings_read,
            state.objects_scored,
            self._seconds,
        )

    @property
    def memory_bytes(self) -> int:
        return 0 if self._closed else self.state.scratch.bytes

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            slices.return_scratch(self.state.scratch)


def _check_pairs(pairs: int) -> None:
    if pairs > MOST_PAIRS:
        allowed = f"auto or published past {MOST_PAIRS:,} pairs, and this query has {pairs:,}"
        raise invalid("algorithm", "ifa", allowed, Reason.LIMIT_EXCEEDED)
