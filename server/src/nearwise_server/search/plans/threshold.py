"""What the plans do with a scored object: raise the threshold, and record it as a hit."""

import numpy as np

from nearwise_server.index.object_tree import part_of
from nearwise_server.kernel.bits import set_bit
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.strings import compare_strings
from nearwise_server.search.matching.match_tree import feature_of
from nearwise_server.search.queue import NO_OBJECT, Entry, first_entry, pop, push
from nearwise_server.search.scratch import DISTANCES, LOG_SCORE, OBJECT, TOTAL_DISTANCE
from nearwise_server.search.state import State


@inline
def is_viable(state: State, log_score: float) -> bool:
    """A tie with the threshold may still win on distance or id."""
    return log_score >= state.threshold and log_score > -np.inf


@inline
def is_unsent(state: State, entry: Entry) -> bool:
    """Whether an object comes after the key from which the search resumes."""
    if not state.resumes:
        return True
    if entry.log_score != state.after_score:
        return entry.log_score < state.after_score
    if entry.distance != state.after_distance:
        return entry.distance > state.after_distance
    part = part_of(state.objects, entry.object)
    return compare_strings(part.ids, entry.object - part.first, state.after_id, 0) > 0


@helper
def count_leader(state: State, log_score: float) -> None:
    """Note that one more object, not counted before, will be a hit with at least this score."""
    leaders = state.scratch.leaders
    if not state.leader_target:
        return
    push(leaders, state.objects, Entry(-log_score, 0.0, NO_OBJECT, 0))
    if leaders.size > state.leader_target:
        pop(leaders, state.objects)
    if leaders.size == state.leader_target:
        state.threshold = max(state.threshold, -first_entry(leaders).log_score)


@inline
def send(state: State, entry: Entry) -> None:
    """Record the next hit of the ranking."""
    record(state, entry)
    set_bit(state.scratch.settled, entry.object)
    state.remaining -= 1


@helper
def record(state: State, entry: Entry) -> None:
    """Add an object to those found, explained by the slots in the tally."""
    found, tree, hit = state.found, state.scratch.tree, state.found.count
    found.count += 1
    tally, records, at = state.scratch.tally, found.records, hit * found.width
    records[at + OBJECT], records[at + LOG_SCORE] = entry.object, entry.log_score
    records[at + TOTAL_DISTANCE], first = entry.distance, hit * state.match_count
    for match in range(found.width - DISTANCES):
        is_none = tally.slots[match] < 0
        records[at + DISTANCES + match] = np.nan if is_none else tally.match_distances[match]
    for match in range(0 if state.brief else state.match_count):
        wish, slot, feature = state.wishes[state.match_owners[match]], tally.slots[match], -1
        if slot >= 0:
            paired, feature = feature_of(tree, wish, slot)
            for earlier in range(paired.number):
                feature += wish.pairing.parts[earlier].part.index.size
            found.relevances[first + match] = tree.relevances[slot]
        found.features[first + match] = feature
