"""Runs a search's plan for a slice of work, within the memory that it has been given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearwise_server.index.bits import no_bits
from nearwise_server.index.forest import FANOUT
from nearwise_server.kernel.compiler import inline, kernel
from nearwise_server.search.feature_plan import start_features, step_features
from nearwise_server.search.limits import MOST_PREFERENCES
from nearwise_server.search.match_tree import BLOCK_SIZE, plant_roots
from nearwise_server.search.object_plan import start_objects, step_objects
from nearwise_server.search.queue import ENTRY_SIZE, Queue
from nearwise_server.search.state import Scratch, State

MOST_HITS = 1000
PAUSED, DONE, NEEDS_MEMORY, NEEDS_TIME = range(4)

_FIRST_CAPACITY = 2048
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
        if not _has_room(state):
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
            if state.block_count == state.scratch.block_capacity:
                return NEEDS_MEMORY
            return PAUSED if steps else NEEDS_TIME
        steps += 1
        state.done = state.done or not state.remaining
    return DONE if state.done else PAUSED


@inline
def _start(state: State) -> None:
    scratch = state.scratch
    state.started = True
    scratch.queue.size = scratch.leaders.size = 0
    settled, counted = scratch.settled, scratch.counted
    for at in range(state.objects.size // 8 + 1):
        settled[at] = counted[at] = 0
    for which in range(state.wish_count):
        plant_roots(state, state.wishes[which])
    if state.feature_driven:
        start_features(state)
    else:
        start_objects(state)


@inline
def _has_room(state: State) -> bool:
    """Whether the queues and notes can take what one step adds."""
    scratch = state.scratch
    entries = FANOUT + state.objects.part_count
    return (
        scratch.queue.size + entries <= scratch.queue.capacity
        and scratch.leaders.size < scratch.leaders.capacity
        and state.note_count + entries * (1 + state.preference_count) <= scratch.note_capacity
    )


def borrow_scratch(object_count: int, root_count: int) -> Scratch:
    try:
        scratch = _idle.pop()
    except IndexError:
        scratch = _new_scratch()
    if len(scratch.settled) <= object_count // 8:
        scratch.set(settled=no_bits(object_count), counted=no_bits(object_count))
    if root_count > _FIRST_CAPACITY // 2:
        _grow_blocks(scratch, 2 * root_count)
        _grow_queue(scratch.queue, 2 * root_count)
    return scratch


def return_scratch(scratch: Scratch) -> None:
    if len(_idle) < _MOST_IDLE and scratch_bytes(scratch) <= _MOST_IDLE_BYTES:
        _idle.append(scratch)


def scratch_bytes(scratch: Scratch) -> int:
    return sum(
        array.nbytes
        for array in (
            scratch.queue.entries,
            scratch.leaders.entries,
            scratch.blocks,
            scratch.ceilings,
            scratch.relevances,
            scratch.links,
            scratch.notes,
            scratch.settled,
            scratch.counted,
        )
    )


def grow(state: State) -> None:
    """Enlarge whatever is nearly full."""
    scratch = state.scratch
    spare = FANOUT + state.objects.part_count
    for queue in (scratch.queue, scratch.leaders):
        if queue.size + spare > queue.capacity:
            _grow_queue(queue, 2 * queue.capacity)
    if state.block_count == scratch.block_capacity:
        _grow_blocks(scratch, 2 * scratch.block_capacity)
    if state.note_count + spare * (1 + state.preference_count) > scratch.note_capacity:
        capacity = 2 * scratch.note_capacity
        scratch.set(note_capacity=capacity, notes=_enlarged(scratch.notes, capacity))


def _grow_queue(queue: Queue, capacity: int) -> None:
    if capacity > queue.capacity:
        queue.set(capacity=capacity, entries=_enlarged(queue.entries, ENTRY_SIZE * capacity))


def _grow_blocks(scratch: Scratch, capacity: int) -> None:
    if capacity > scratch.block_capacity:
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
        settled=no_bits(0),
        counted=no_bits(0),
        hits=np.empty(ENTRY_SIZE * MOST_HITS),
        explanations=np.empty(MOST_PREFERENCES * MOST_HITS, np.int32),
        parent_logs=np.empty(MOST_PREFERENCES),
        logs=np.empty(MOST_PREFERENCES),
        distances=np.empty(MOST_PREFERENCES),
        slots=np.empty(MOST_PREFERENCES, np.int64),
        order=np.empty(2 * MOST_PREFERENCES, np.int64),
    )
    _grow_queue(queue, _FIRST_CAPACITY)
    _grow_queue(leaders, _FIRST_CAPACITY)
    _grow_blocks(scratch, _FIRST_CAPACITY)
    return scratch
