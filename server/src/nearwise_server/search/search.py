"""One search over one snapshot: checks the query, then gives its hits a run at a time."""

import math
from concurrent.futures import Future
from operator import attrgetter
from time import perf_counter
from typing import Any

from nearwise_server.index.collection import Collection
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.errors import Reason, invalid
from nearwise_server.model.limits import MOST_PAIRS, check_query
from nearwise_server.model.query import Algorithm, Plan, Query, SortKey, Stats
from nearwise_server.model.rows import Kind
from nearwise_server.search.counting import counting_state
from nearwise_server.search.planner import ENDLESS, Budget, budget_for, serves_by_features
from nearwise_server.search.plans.slices import Slices
from nearwise_server.search.proximities.covering import Covering, expect
from nearwise_server.search.proximities.keeper import KEEPER, Keeper
from nearwise_server.search.results.gathering import Gatherer
from nearwise_server.search.results.hits import NO_ROUTES, Hits
from nearwise_server.search.results.returned import returned_of
from nearwise_server.search.results.routes import Router
from nearwise_server.search.scratch import MOST_HOPEFULS, borrow_scratch, return_scratch
from nearwise_server.search.selection import Selection, candidates, select
from nearwise_server.search.state import BY_FEATURES, BY_OBJECTS, COUNTS, State, Wish
from nearwise_server.search.sweep import Sweep
from nearwise_server.search.walks import (
    doors_of,
    field_bytes,
    limit_outings,
    put_on_ground,
    streets_for,
)
from nearwise_server.search.wishes import Choices, match_owners, wishes_of

# About a millisecond.
SLICE_WORK = 250_000
_counts = attrgetter(*COUNTS)
# Blocks this large get huge pages, which are much quicker to fill. One for a message must be
# smaller: what is sent of it comes to about 1 MiB.
_RUN_BYTES, _MESSAGE_BYTES = 16 << 20, 5 << 18


class Search:
    def __init__(
        self,
        snapshot: Snapshot,
        query: Query,
        after: SortKey | None = None,
        first_rank: int = 1,
        on_loop: bool = False,
        budget: Budget | None = None,
        choices: Choices | None = None,
        hurried: bool = False,
        keeper: Keeper = KEEPER,
    ):
        """A search `on_loop` keeps the GIL through a slice, and gives runs that fit a message.

        `budget` overrules the planner, where the plans that it allows can serve the query.
        `choices` keep the reading of an earlier search. A `hurried` one may raise SlowReading.
        """
        started = perf_counter()
        check_query(query)
        self._query = query
        self._objects = objects = snapshot.collection(query.objects, Kind.OBJECTS, "objects")
        self._returned = returned_of(objects, query.attributes)
        selection = select(query, objects)
        streets = streets_for(snapshot, query, objects)
        wishes, sources, self.readings = wishes_of(
            snapshot, objects, streets, query, choices, hurried
        )
        exhaustive = query.algorithm == Algorithm.IFA
        if exhaustive:
            _check_pairs(objects.size * sum(w.most_matches for w in wishes if not w.is_rule))
        has_gaps = not snapshot.has_visitors
        if budget is None:
            outing_work = sum(wish.walk.most_outing_work for wish in wishes) if streets else 0
            budget = budget_for(query, objects, selection, has_gaps, outing_work)
        elif not serves_by_features(query):
            budget = budget._replace(feature_work=0)
        self._covering, is_deep = None, budget.streaming_work < ENDLESS
        # Objects without gaps are not kept.
        if has_gaps and not exhaustive:
            if budget.feature_work and not is_deep:
                expect(keeper, objects, sources[0])
            else:
                self._covering = Covering(keeper, objects, wishes, sources)
                if not is_deep:
                    self._covering.ask()
        state = _new_state(query, objects, wishes, selection, budget, has_gaps, first_rank, on_loop)
        if streets:
            put_on_ground(state, streets, doors_of(streets, objects))
            if budget.local_junctions is not None:
                limit_outings(wishes, budget.local_junctions)
        if after:
            state.resume_after(after)
        self._state, self._slices = state, Slices(state, SLICE_WORK)
        # Known before the first hit, if the query asks for it.
        self.total: int | None = None
        self._counting = (
            Slices(counting_state(state, objects.size), SLICE_WORK) if query.total else None
        )
        self._run_bytes = _MESSAGE_BYTES if on_loop else _RUN_BYTES
        self._gatherer = Gatherer(state, self._returned, self._query, self._run_bytes)
        # The work done by slices, as opposed to a sweep.
        self._budget, self.work = budget, 0
        # The last slice's hits, of which `_given` have been returned.
        self._found = self._given = 0
        self._last: Hits | None = None
        self._next_rank = first_rank
        self._sweep: Sweep | None = None
        self._router: Router | None = None
        self._closed = self._is_ranked = False
        self._seconds = perf_counter() - started

    @property
    def done(self) -> bool:
        """Whether the last hit has been returned."""
        return self._is_ranked and not self._router

    @property
    def unknown_keywords(self) -> list[str]:
        """The terms that no feature has, as typed."""
        return list({term.text: None for reading in self.readings for term in reading.missing})

    @property
    def choices(self) -> Choices:
        choices = tuple([reading.choices for reading in self.readings])
        return choices if any(choices) else ()

    @property
    def waiting(self) -> Future[Any] | None:
        """Work in other threads. Until it is done, `advance` has nothing to give."""
        return self._sweep.waiting if self._sweep and not self._router else None

    def advance(self) -> Hits | None:
        """Work for one slice at most. Returns the next hits, if any have become final."""
        assert not self._closed
        started = perf_counter()
        hits = None if self._router else self._next_hits()
        if hits and self._query.routes:
            self._router = Router(self._state, hits)
        if self._router and (hits := self._router.advance(SLICE_WORK)):
            self._router = None
        self._seconds += perf_counter() - started
        return hits

    def _next_hits(self) -> Hits | None:
        if self._sweep:
            hits = self._sweep.next_hits()
            self._is_ranked = self._sweep.done
            if self._is_ranked and self._covering:
                self._covering.ask_after_sweep()
            return hits
        if counting := self._counting:
            counting.run_one()
            if not counting.done:
                return None
            self.total, self._counting = counting.state.total, None
            self._state.junctions_settled = counting.state.junctions_settled
        hits = self._stream() if self._budget.streaming_work else None
        if self._given == self._found:
            state, ended = self._state, self._slices.done
            if ended and not (state.zeros and state.remaining):
                self._is_ranked = True
            elif ended or self.work >= self._budget.streaming_work:
                self._start_sweep()
        return hits

    def no_hits(self) -> Hits:
        """A run with no hits, which still says what columns they would have had."""
        hits = self._gatherer.gather(self._state.found, 0, 0, self._next_rank)
        hits.routes = NO_ROUTES if self._query.routes else None
        return hits

    def stats(self) -> Stats:
        state, sweep = self._state, self._sweep
        if self._budget.feature_work:
            plan = Plan.FEATURE_DRIVEN if state.plan == BY_FEATURES and not sweep else Plan.MIXED
        else:
            plan = Plan.EXHAUSTIVE if state.exhaustive else Plan.OBJECT_DRIVEN
        matches, (expanded, pairs, postings, scored, settled) = state.known_matches, _counts(state)
        if sweep:
            states = [state, *sweep.scored]
            counts = zip(*map(_counts, states), strict=True)
            expanded, pairs, postings, scored, settled = map(sum, counts)
            matches = max(each.known_matches for each in states)
            # A feature that serves objects of several pieces is counted in each.
            expanded = min(expanded, matches)
        seconds = self._seconds + (sweep.seconds if sweep else 0)
        pruned = max(matches - expanded, 0)
        return Stats(plan, pruned, expanded, pairs, postings, scored, seconds, settled)

    @property
    def memory_bytes(self) -> int:
        if self._closed:
            return 0
        held = self._state.scratch.bytes + field_bytes(self._state)
        held += self._router.memory_bytes if self._router else 0
        if self._counting:
            held += field_bytes(self._counting.state)
        return held + (self._sweep.memory_bytes if self._sweep else 0)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            if self._sweep:
                self._sweep.close()
            return_scratch(self._state.scratch)

    def _stream(self) -> Hits | None:
        if self._given == self._found:
            found = self._state.found
            found.count = self._given = 0
            if self.work and self._covering:
                self._covering.look_again()
            self._slices.run_one()
            self._found, self.work = found.count, self.work + self._state.work
            if not self._found:
                return None
        size = self._found - self._given
        hits = self._gatherer.gather(self._state.found, self._given, size, self._next_rank)
        self._last = hits
        self._given += len(hits)
        self._next_rank += len(hits)
        return hits

    def _start_sweep(self) -> None:
        rest = self._state.copy().set(
            started=False,
            done=False,
            exhaustive=False,
            releases_gil=True,
            threshold=_least_log_score(self._query),
            known_matches=0,
            **dict.fromkeys(COUNTS, 0),
        )
        if self._last:
            rest.resume_after(self._last.sort_key(len(self._last) - 1))
        gatherer = Gatherer(rest, self._returned, self._query, self._run_bytes)
        self._sweep = Sweep(rest, self._objects, gatherer, self._next_rank)


def _new_state(
    query: Query,
    objects: Collection,
    wishes: list[Wish],
    selection: Selection,
    budget: Budget,
    has_gaps: bool,
    first_rank: int,
    on_loop: bool,
) -> State:
    match_count = sum([preference.many for preference in query.preferences])
    k, scratch = min(query.k or ENDLESS, ENDLESS), borrow_scratch(objects.objects.size, match_count)
    state = State(
        objects=objects.objects,
        selection=selection,
        preference_count=len(query.preferences),
        wish_count=len(wishes),
        wishes=wishes,
        match_count=match_count,
        combine=query.combine,
        uses_gaps=has_gaps and query.algorithm == Algorithm.AUTO,
        exhaustive=query.algorithm == Algorithm.IFA,
        zeros=query.zeros and not query.min_score,
        brief=query.brief,
        releases_gil=not on_loop,
        scratch=scratch,
        found=scratch.found,
        plan=BY_FEATURES if budget.feature_work else BY_OBJECTS,
        remaining=k,
        threshold=_least_log_score(query),
        leader_target=k if k < objects.size else 0,
        hopeful_target=min(k + first_rank - 1, MOST_HOPEFULS),
        feature_work_left=budget.feature_work,
    )
    if match_count > len(query.preferences):
        state.match_owners = match_owners(query)
    if query.ids is not None:
        numbers = candidates(query, objects)
        state.set(candidate_count=len(numbers), candidates=numbers)
    return state


def _least_log_score(query: Query) -> float:
    """The margin lets a hit's own score, which went through exp2, serve as the minimum."""
    return math.log2(query.min_score) - 1e-12 if query.min_score else -math.inf


def _check_pairs(pairs: int) -> None:
    if pairs > MOST_PAIRS:
        allowed = f"auto or published past {MOST_PAIRS:,} pairs, and this query has {pairs:,}"
        raise invalid("algorithm", "ifa", allowed, Reason.LIMIT_EXCEEDED)
