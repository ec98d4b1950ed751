"""Ranks by scoring every object, on all cores. It beats a search that has little to prune.

Threads score pieces of the objects, sort what they found, and gather runs of hits a little ahead
of the reader. Nothing here blocks: the caller waits for `waiting`, as suits it.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from time import perf_counter
from typing import Any, NamedTuple

from nearwise_server.index.collection import Collection
from nearwise_server.kernel.structs import Ints
from nearwise_server.search.planner import ENDLESS
from nearwise_server.search.plans.slices import Slices
from nearwise_server.search.plans.walking.fields import needs_field
from nearwise_server.search.results.gathering import Gatherer
from nearwise_server.search.results.hits import Hits
from nearwise_server.search.results.sorting import in_order, sort_keys
from nearwise_server.search.scratch import (
    Found,
    borrow_scratch,
    bytes_of,
    copy_tree,
    new_found,
    return_scratch,
)
from nearwise_server.search.state import COUNTS, SEEDING, SPREADING, SWEEP, State
from nearwise_server.search.walks import drop_fields, field_bytes, with_new_fields

# Pieces do not depend on the number of cores, so neither do the counts of work done.
_PIECES, _LEAST_PIECE, _GREATEST_PIECE = 16, 2048, 65_536
_FIRST_RUN = 1000
# About 20 ms, after which a thread looks whether the search has been closed.
_SLICE_WORK = 5_000_000


class _Run(NamedTuple):
    first: int
    end: int
    hits: Future[Hits]


def _core_count() -> int:
    return os.process_cpu_count() or 1


class _Threads(NamedTuple):
    # One sweep is scored at a time, and takes its memory only then. Were all scored at once, a
    # burst of them would fill a server's memory before any had sent a hit.
    turns: ThreadPoolExecutor
    scoring: ThreadPoolExecutor
    gathering: ThreadPoolExecutor


@cache
def _threads() -> _Threads:
    sizes = 1, _core_count(), _core_count()
    return _Threads(*(ThreadPoolExecutor(size, "nearwise-sweep") for size in sizes))


# A forked process has the pools but none of their threads.
os.register_at_fork(after_in_child=_threads.cache_clear)


class Sweep:
    """`state` says what to rank, how many hits are wanted, and the key that they come after."""

    def __init__(self, state: State, objects: Collection, gatherer: Gatherer, first_rank: int):
        self._state, self._objects, self._gatherer = state, objects, gatherer
        self._first_rank = first_rank
        self._closed = False
        # Known once its turn has come. The seconds are those until the ranking is known.
        self.memory_bytes, self.seconds = 0, 0.0
        # Each piece's state once it has ended, for its counts.
        self.scored: list[State] = []
        self._runs: deque[_Run] = deque()
        self._asked = 0
        self.done = False
        self._ranked = _threads().turns.submit(self._rank)

    @property
    def waiting(self) -> Future[Any]:
        """What must be done before `next_hits` has anything to give."""
        return self._runs[0].hits if self._runs else self._ranked

    def next_hits(self) -> Hits | None:
        if not self.waiting.done():
            return None
        hits, total = None, len(self._ranked.result().order)
        if self._runs:
            first, end, gathered = self._runs.popleft()
            hits = gathered.result()
            if first + len(hits) < end:
                self._runs.appendleft(self._gather(first + len(hits), end))
        while self._asked < total and len(self._runs) < 2 * _core_count():
            # Runs start small, so that the first come early and get through a poor connection.
            size = min(max(2 * self._asked, _FIRST_RUN), self._gatherer.likely_size)
            first, self._asked = self._asked, min(self._asked + size, total)
            self._runs.append(self._gather(first, self._asked))
        self.done = not self._runs
        return hits

    def close(self) -> None:
        self._closed = True
        self._ranked.cancel()
        for run in self._runs:
            run.hits.cancel()

    def _gather(self, first: int, end: int) -> _Run:
        arguments = self._ranked.result(), first, end - first, self._first_rank + first
        return _Run(first, end, _threads().gathering.submit(self._gatherer.gather, *arguments))

    def _rank(self) -> Found:
        started, state = perf_counter(), self._state
        if state.walks:
            made = make_fields(state, lambda: self._closed, _threads().scoring.map)
            self.scored += made
            state = made[0].copy().set(**dict.fromkeys(COUNTS, 0))
        total = state.candidate_count if state.candidate_count >= 0 else state.objects.size
        found = new_found(total, state.match_count, state.walks, state.brief)
        # With the order.
        self.memory_bytes = bytes_of(found) + 4 * total + field_bytes(state)
        size = min(max(total // _PIECES, _LEAST_PIECE), _GREATEST_PIECE)
        pieces = [range(start, min(start + size, total)) for start in range(0, total, size)]
        keys = list(_threads().scoring.map(partial(self._score, state, found), pieces))
        self.memory_bytes -= field_bytes(state)
        drop_fields(state)
        order = in_order(found, [] if self._closed else keys, self._objects, _threads().scoring.map)
        self.seconds = perf_counter() - started
        return found.set(order=order[: state.remaining])

    def _score(self, state: State, whole: Found, piece: range) -> Ints:
        """Returns the sort keys of the places in `whole` that it filled."""
        start, end, count = piece.start, piece.stop, state.match_count
        found = Found(
            capacity=ENDLESS,
            width=whole.width,
            records=whole.records[start * whole.width : end * whole.width],
            features=whole.features[start * count : end * count],
            relevances=whole.relevances[start * count : end * count],
        )
        self.scored.append(score_piece(state, found, piece, lambda: self._closed))
        return sort_keys(whole, range(start, start + found.count))


def make_fields(
    whole: State, is_closed: Callable[[], bool], map_all: Callable[..., Iterable[State]] = map
) -> list[State]:
    """The first state that it returns can be swept. With the others, it has the counts."""
    seeded = whole.copy().set(
        wishes=with_new_fields(whole.wishes, whole.objects),
        scratch=borrow_scratch(0),
        plan=SEEDING,
    )
    _run(seeded.set(found=seeded.scratch.found), is_closed)
    rest = seeded.copy().set(plan=SPREADING, done=False, wish_count=1, **dict.fromkeys(COUNTS, 0))
    each = [rest.copy().set(wishes=[wish]) for wish in seeded.wishes if needs_field(wish)]
    return [seeded.set(done=False), *map_all(partial(_run, is_closed=is_closed), each)]


def score_piece(whole: State, found: Found, piece: range, is_closed: Callable[[], bool]) -> State:
    """Add some objects to `found`. The state that it returns has the counts."""
    state = whole.copy().set(
        wishes=[wish.copy() for wish in whole.wishes],
        scratch=borrow_scratch(0),
        found=found,
        plan=SWEEP,
        next_swept=piece.start,
        end_swept=piece.stop,
    )
    if whole.started:
        # The fields' labels name slots of that tree.
        copy_tree(whole.scratch.tree, state.scratch)
    return_scratch(_run(state, is_closed).scratch)
    return state.set(scratch=whole.scratch)


def _run(state: State, is_closed: Callable[[], bool]) -> State:
    slices = Slices(state, _SLICE_WORK)
    while not (slices.done or is_closed()):
        slices.run_one()
    return state
