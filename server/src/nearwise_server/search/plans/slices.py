"""Runs a search's plan for a slice of work, within the memory that it has been given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearwise_server.kernel.bits import no_bits
from nearwise_server.kernel.compiler import inline, kernel
from nearwise_server.model.limits import MOST_PREFERENCES
from nearwise_server.search.matching.match_tree import BLOCK_SIZE, plant_roots
from nearwise_server.search.plans.feature_plan import start_features, step_features
from nearwise_server.search.plans.object_plan import start_objects, step_objects
from nearwise_server.search.queue import ENTRY_SIZE, Queue
from nearwise_server.search.state import Scratch, State
from nearwise_server.spatial.forest import FANOUT

MOST_HITS = 1000
PAUSED, DONE, NEEDS_MEMORY, NEEDS_TIME = range(4)

_FIRST_CAPACITY = 2048
_LANES = 2 * MOST_PREFERENCES * FANOUT
# Scratch is recycled up to this size, since fresh pages cost more than a quick search.
_MOST_IDLE_BYTES = 32 << 20
_MOST_IDLE = 4
_idle: list[Scratch] = []


@kernel
def run_slice(state: State, most_hits: int, work_limit: int) -> int:
    state.hit_count = state.work = 0
    state.work_limit = work_limit
    steps = 0
    while not state.done and state.hit_count < most_hits and state.work < work_limit:
        entries, notes, blocks = _room_needed(state)
        scratch = state.scratch
        if (
            entries > scratch.queue.capacity
            or scratch.leaders.size == scratch.leaders.capacity
            or notes > scratch.note_capacity
            or blocks > scratch.block_capacity
        ):
            return NEEDS_MEMORY
        state.stalled = False
        if not state.started:
            _start(state)
        elif not state.feature_driven:
            step_objects(state)
        elif state.patience > 0:
            step_features(state)
        else:
            start_objects(state)
        if state.stalled:
            if state.block_count == scratch.block_capacity:
                return NEEDS_MEMORY
            return PAUSED if steps else NEEDS_TIME
        steps += 1
        state.done = state.done or not state.remaining
    return DONE if state.done else PAUSED


@inline
def _start(state: State) -> None:
    scratch = state.scratch
    state.started = True
    settled, counted = scratch.settled, scratch.counted
    for at in range(state.objects.size // 8 + 1):
        settled[at] = counted[at] = 0
    for which in range(state.wish_count):
        plant_roots(state, state.wishes[which])
        _add_to_order(state, which)
        state.wishes[which].first_lane = FANOUT * which
    if state.feature_driven:
        start_features(state)
    else:
        start_objects(state)


@inline
def _add_to_order(state: State, which: int) -> None:
    """Rare Near wishes rule out the most for the least. Away always takes a whole search."""
    order, wish, at = state.scratch.order, state.wishes[which], which
    while at:
        other = state.wishes[order[at - 1]]
        if (other.away, other.most_matches) <= (wish.away, wish.most_matches):
            break
        order[at] = order[at - 1]
        at -= 1
    order[at] = which


@inline
def _room_needed(state: State) -> tuple[int, int, int]:
    """The queue entries, notes and blocks that the next step could need in all."""
    entries, roots = FANOUT + state.objects.part_count, 0
    for which in range(0 if state.started else state.wish_count):
        roots += state.wishes[which].word_count * state.wishes[which].pairing.part_count
    notes = state.note_count + entries * (1 + state.preference_count)
    return state.scratch.queue.size + roots + entries, notes, state.block_count + roots + 1


def borrow_scratch(object_count: int) -> Scratch:
    try:
        scratch = _idle.pop()
    except IndexError:
        scratch = _new_scratch()
    if scratch.object_capacity < object_count:
        # With room to spare, as a live collection grows with each write.
        size = object_count + object_count // 8
        scratch.set(object_capacity=size, settled=no_bits(size), counted=no_bits(size))
        scratch.bytes = _measure(scratch)
    return scratch


def return_scratch(scratch: Scratch) -> None:
    if len(_idle) < _MOST_IDLE and scratch.bytes <= _MOST_IDLE_BYTES:
        scratch.queue.size = scratch.leaders.size = 0
        _idle.append(scratch)


def _measure(scratch: Scratch) -> int:
    arrays = scratch.queue.entries, scratch.leaders.entries, *vars(scratch).values()
    return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))


def grow(state: State) -> None:
    """Enlarge whatever is too small for the next step."""
    scratch = state.scratch
    entries, notes, blocks = _room_needed(state)
    if entries > scratch.queue.capacity:
        _grow_queue(scratch.queue, 2 * entries)
    if scratch.leaders.size == scratch.leaders.capacity:
        _grow_queue(scratch.leaders, 2 * scratch.leaders.size)
    if notes > scratch.note_capacity:
        scratch.set(note_capacity=2 * notes, notes=_enlarged(scratch.notes, 2 * notes))
    if blocks > scratch.block_capacity:
        _grow_blocks(scratch, 2 * blocks)
    scratch.bytes = _measure(scratch)


def _grow_queue(queue: Queue, capacity: int) -> None:
    queue.set(capacity=capacity, entries=_enlarged(queue.entries, ENTRY_SIZE * capacity))


def _grow_blocks(scratch: Scratch, capacity: int) -> None:
    scratch.set(
        block_capacity=capacity,
        blocks=_enlarged(scratch.blocks, BLOCK_SIZE * capacity),
        ceilings=_enlarged(scratch.ceilings, FANOUT * capacity),
        relevances=_enlarged(scratch.relevances, FANOUT * capacity),
        links=_enlarged(scratch.links, FANOUT * capacity),
    )


def _enlarged(array: NDArray[Any], size: int) -> NDArray[Any]:
    larger = np.empty(size, array.dtype)
    larger[: len(array)] = array
    return larger


def _new_scratch() -> Scratch:
    queue, leaders = (Queue(capacity=0, entries=np.empty(0)) for _ in range(2))
    scratch = Scratch(
        queue=queue,
        leaders=leaders,
        block_capacity=0,
        blocks=np.empty(0, np.int32),
        ceilings=np.empty(0),
        relevances=np.empty(0),
        links=np.empty(0, np.int32),
        note_capacity=_FIRST_CAPACITY,
        notes=np.empty(_FIRST_CAPACITY),
        object_capacity=-1,
        settled=no_bits(0),
        counted=no_bits(0),
        hits=np.empty(ENTRY_SIZE * MOST_HITS),
        explanations=np.empty(MOST_PREFERENCES * MOST_HITS, np.int32),
        parent_logs=np.empty(MOST_PREFERENCES),
        logs=np.empty(MOST_PREFERENCES),
        distances=np.empty(MOST_PREFERENCES),
        slots=np.empty(MOST_PREFERENCES, np.int64),
        object_boxes=np.zeros(6 * FANOUT),
        feature_boxes=np.zeros(6 * FANOUT),
        values=np.empty(_LANES),
        ties=np.empty(_LANES),
        winners=np.empty(_LANES, np.int64),
        winner_distances=np.empty(_LANES),
        order=np.empty(2 * MOST_PREFERENCES, np.int64),
    )
    _grow_queue(queue, _FIRST_CAPACITY)
    _grow_queue(leaders, _FIRST_CAPACITY)
    _grow_blocks(scratch, _FIRST_CAPACITY)
    return scratch
