"""A heap in the order of the ranking: higher score, then smaller distance, then smaller id."""

from typing import NamedTuple

from nearwise_server.index.object_tree import ObjectSet, compare_ids
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import Floats, Struct
from nearwise_server.spatial.geometry import larger


class Entry(NamedTuple):
    log_score: float
    distance: float
    # Its number. An entry with NO_OBJECT comes before any that it ties with.
    object: int
    # What the plan knows about it: a slot of the match tree, or one of its `Notes`.
    item: int


NO_OBJECT = -1
ENTRY_SIZE = 4
# Four children share two cache lines, and halve the depth.
ARITY = 4


class Queue(Struct):
    size: int = 0
    capacity: int
    entries: Floats


@inline
def entry_at(entries: Floats, index: int) -> Entry:
    at = ENTRY_SIZE * index
    return Entry(entries[at], entries[at + 1], int(entries[at + 2]), int(entries[at + 3]))


@inline
def _put_entry(entries: Floats, index: int, entry: Entry) -> None:
    at = ENTRY_SIZE * index
    entries[at], entries[at + 1], entries[at + 2], entries[at + 3] = entry


@inline
def _before(objects: ObjectSet, a: Entry, b: Entry) -> bool:
    if a.log_score != b.log_score:
        return a.log_score > b.log_score
    if a.distance != b.distance:
        return a.distance < b.distance
    if a.object == NO_OBJECT or b.object == NO_OBJECT:
        return a.object < b.object
    return compare_ids(objects, a.object, b.object) < 0


@inline
def first_entry(queue: Queue) -> Entry:
    return entry_at(queue.entries, 0)


@helper
def push(queue: Queue, objects: ObjectSet, entry: Entry) -> None:
    entries, at = queue.entries, queue.size
    queue.size += 1
    while at:
        parent = (at - 1) // ARITY
        if not _before(objects, entry, entry_at(entries, parent)):
            break
        _put_entry(entries, at, entry_at(entries, parent))
        at = parent
    _put_entry(entries, at, entry)


@helper
def pop(queue: Queue, objects: ObjectSet) -> None:
    queue.size -= 1
    entries, size, at = queue.entries, queue.size, 0
    entry = entry_at(entries, size)
    while ARITY * at + 1 < size:
        best = _first_of(entries, objects, ARITY * at + 1, min(ARITY * at + 1 + ARITY, size))
        if not _before(objects, entry_at(entries, best), entry):
            break
        _put_entry(entries, at, entry_at(entries, best))
        at = best
    _put_entry(entries, at, entry)


@inline
def _first_of(entries: Floats, objects: ObjectSet, start: int, end: int) -> int:
    # Scores nearly always decide, and without branches, which here could not be predicted.
    best, highest, tied = start, entries[ENTRY_SIZE * start], False
    for index in range(start + 1, end):
        score = entries[ENTRY_SIZE * index]
        tied |= score == highest
        best += (score > highest) * (index - best)
        highest = larger(score, highest)
    for index in range(start, end if tied else start):
        if index != best and _before(objects, entry_at(entries, index), entry_at(entries, best)):
            best = index
    return best
