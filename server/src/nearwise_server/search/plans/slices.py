"""Runs a plan for a slice of work, within the memory that the search has been given."""

from typing import NamedTuple

from nearwise_server.kernel.compiler import inline, kernel
from nearwise_server.kernel.gil import release_gil, retake_gil
from nearwise_server.search.matching.match_tree import plant_roots
from nearwise_server.search.plans.feature_plan import start_features, step_features
from nearwise_server.search.plans.object_plan import note_size, start_objects, step_objects
from nearwise_server.search.plans.sweep_plan import step_sweep
from nearwise_server.search.plans.walking.fields import step_fields
from nearwise_server.search.scratch import make_room
from nearwise_server.search.selection import take_work
from nearwise_server.search.state import BY_FEATURES, BY_OBJECTS, SEEDING, SPREADING, SWEEP, State
from nearwise_server.search.walks import make_room_for_labels
from nearwise_server.spatial.forest import FANOUT

_PAUSED, _DONE, _NEEDS_MEMORY, _NEEDS_LABELS, _NEEDS_TIME = range(5)
# What making room counts for, so that a slice that keeps growing still ends.
_GROWING_WORK = 5000


class _Room(NamedTuple):
    """What the next step could need in all."""

    entries: int
    leaders: int
    notes: int
    blocks: int


class Slices:
    def __init__(self, state: State, work: int):
        self.state = state
        self.done = False
        self._usual_work = self._work = work

    def run_one(self) -> None:
        """Adds to `state.found`, until that is full or the slice's work is spent."""
        state, spent = self.state, 0
        while True:
            status = _run_slice(state, spent, self._work)
            if status == _NEEDS_MEMORY:
                make_room(state.scratch, *_room_needed(state))
            elif status == _NEEDS_LABELS:
                make_room_for_labels(state)
            else:
                break
            spent = state.work + _GROWING_WORK
        self.done = status == _DONE
        # A step that overran starts again, so it must get more time or it might never end.
        self._work = 2 * self._work if status == _NEEDS_TIME else self._usual_work


@kernel
def _run_slice(state: State, spent: int, work_limit: int) -> int:
    thread = release_gil(state.releases_gil)
    scratch, found, status, steps = state.scratch, state.found, _PAUSED, 0
    state.work, state.work_limit = spent, work_limit
    if not state.started:
        scratch.queue.size = scratch.leaders.size = 0
        scratch.notes.size = scratch.tree.block_count = found.count = 0
    while not state.done and found.count < found.capacity and state.work < work_limit:
        room = _room_needed(state)
        if (
            room.entries > scratch.queue.capacity
            or room.leaders > scratch.leaders.capacity
            or room.notes > scratch.notes.capacity
            or room.blocks > scratch.tree.capacity
        ):
            status = _NEEDS_MEMORY
            break
        state.stalled = state.has_paused = state.needs_labels = False
        if not state.started:
            _start(state)
        elif state.plan == SWEEP:
            step_sweep(state)
        elif state.plan == BY_OBJECTS:
            step_objects(state)
        elif state.plan in (SEEDING, SPREADING):
            step_fields(state)
        elif state.feature_work_left > 0:
            step_features(state)
        else:
            start_objects(state)
        if state.stalled:
            if state.needs_labels:
                status = _NEEDS_LABELS
            elif scratch.tree.block_count == scratch.tree.capacity:
                status = _NEEDS_MEMORY
            elif not (steps or state.has_paused):
                status = _NEEDS_TIME
            break
        steps += 1
        state.work += take_work(state.selection)
        state.done = state.done or not state.remaining
    retake_gil(thread)
    return _DONE if state.done else status


@inline
def _start(state: State) -> None:
    state.started = True
    settled, counted = state.scratch.settled, state.scratch.counted
    for at in range(state.objects.size // 8 + 1 if state.plan < SWEEP else 0):
        settled[at] = counted[at] = 0
    for which in range(state.wish_count):
        plant_roots(state, state.wishes[which])
        _add_to_order(state, which)
        state.wishes[which].first_lane = FANOUT * which
    if state.plan == BY_FEATURES:
        start_features(state)
    elif state.plan == BY_OBJECTS:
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
def _room_needed(state: State) -> _Room:
    scratch, entries, roots = state.scratch, FANOUT + state.objects.part_count, 0
    for which in range(0 if state.started else state.wish_count):
        roots += state.wishes[which].word_count * state.wishes[which].pairing.part_count
    return _Room(
        scratch.queue.size + roots + entries,
        scratch.leaders.size + 1,
        scratch.notes.size + state.objects.part_count * note_size(state),
        scratch.tree.block_count + roots + 1,
    )
