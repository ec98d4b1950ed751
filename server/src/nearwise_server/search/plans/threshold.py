"""What both plans do with a scored object: raise the threshold, and send it."""

import numpy as np

from nearwise_server.index.object_tree import part_of
from nearwise_server.kernel.bits import set_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.strings import compare_strings
from nearwise_server.search.queue import NO_OBJECT, Entry, entry_at, pop, push, put_entry
from nearwise_server.search.state import State


@inline
def is_viable(state: State, log_score: float) -> bool:
    """A tie with the threshold may still win on distance or id."""
    return log_score >= state.threshold and log_score > -np.inf


@helper
def is_unsent(state: State, entry: Entry) -> bool:
    """Whether an object comes after the key from which the search resumes."""
    if not state.resumes:
        return True
    if entry[0] != state.after_score:
        return entry[0] < state.after_score
    if entry[1] != state.after_distance:
        return entry[1] > state.after_distance
    part = part_of(state.objects, entry[2])
    return compare_strings(part.ids, entry[2] - part.first, state.after_id, 0) > 0


@helper
def count_leader(state: State, log_score: float) -> None:
    """Note that one more object, not counted before, will be a hit with at least this score."""
    leaders = state.scratch.leaders
    if not state.leader_target:
        return
    push(leaders, state.objects, (-log_score, 0.0, NO_OBJECT, 0))
    if leaders.size > state.leader_target:
        pop(leaders, state.objects)
    if leaders.size == state.leader_target:
        state.threshold = max(state.threshold, -entry_at(leaders.entries, 0)[0])


@inline
def send(state: State, entry: Entry) -> int:
    """Add a hit to this slice's. Returns where its explanations go."""
    put_entry(state.scratch.hits, state.hit_count, entry)
    set_bit(state.scratch.settled, entry[2])
    state.hit_count += 1
    state.remaining -= 1
    return (state.hit_count - 1) * state.preference_count
