"""A search's working memory. It grows as needed, and the next search takes it over."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearwise_server.kernel.bits import no_bits
from nearwise_server.kernel.structs import Bytes, Floats, Ints, Ints32, Shorts, Struct
from nearwise_server.model.limits import MOST_MANY, MOST_PREFERENCES
from nearwise_server.search.queue import ENTRY_SIZE, Queue
from nearwise_server.search.spreads import Spread, bytes_in
from nearwise_server.spatial.forest import FANOUT

# The numbers that the match tree keeps about each block.
BLOCK_SIZE = 8
MOST_HOPEFULS = 2000
_MOST_HITS_OF_A_SLICE = 1000
AS_FOUND = np.arange(_MOST_HITS_OF_A_SLICE, dtype=np.int32)
_MOST_MATCHES = MOST_PREFERENCES * MOST_MANY
_MOST_WISHES = 2 * MOST_PREFERENCES
_FIRST_ROOM = 1024
_TREE_WIDTHS = {"blocks": BLOCK_SIZE, "ceilings": FANOUT, "relevances": FANOUT, "links": FANOUT}
# Scratch is recycled up to this size, since fresh pages cost more than a quick search.
_MOST_IDLE_BYTES = 32 << 20
_MOST_IDLE = 4


class MatchTree(Struct):
    """See matching/match_tree.py."""

    block_count: int = 0
    capacity: int = 0
    blocks: Ints32 = np.empty(0, np.int32)
    # By slot.
    ceilings: Floats = np.empty(0)
    relevances: Floats = np.empty(0)
    links: Ints32 = np.empty(0, np.int32)


class Notes(Struct):
    """What the object-driven plan knows of each queue entry: see plans/object_plan.py."""

    size: int = 0
    capacity: int = 0
    values: Floats = np.empty(0)


class Tally(Struct):
    """By preference, for the node or object being scored."""

    # log2 of its contribution, and of its parent's bound.
    logs: Floats
    parent_logs: Floats
    # By wish and then by tier: log2 of the highest θ.
    ceilings: Floats
    # What its match adds to the total distance.
    distances: Floats
    # By match: its slot or -1, and how far that is.
    slots: Ints
    match_distances: Floats


class Bests(Struct):
    """The fields of some `Best`s."""

    values: Floats
    ties: Floats
    slots: Ints
    distances: Floats


# The fields of a found object's record. The distance of each match, or NaN for none, is there only
# if the search is brief or walks. Otherwise it comes with finding the match's position.
OBJECT, LOG_SCORE, TOTAL_DISTANCE, DISTANCES = range(4)


class Found(Struct):
    """Scored objects, as references into the index. hits.py turns them into columns."""

    count: int = 0
    capacity: int
    # A record of so many numbers for each. They lie together, as a ranking reads them in no order.
    width: int
    records: Floats
    # By object and then by match, unless the search is brief. Features are numbered on from one
    # part to the next, and -1 is none.
    features: Ints32
    relevances: Floats
    # Their places, in the order of the ranking.
    order: Ints32 = AS_FOUND

    def column(self, field: int, start: int, end: int) -> Floats:
        return self.records[start * self.width + field : end * self.width : self.width]


class Scratch(Struct):
    bytes: int = 0
    queue: Queue
    # The best k scores so far, negated so that the worst is on top.
    leaders: Queue
    # Likewise the best bounds: see plans/looking_ahead.py.
    hopefuls: Queue
    tree: MatchTree
    notes: Notes
    tally: Tally
    # By wish and then by object of one leaf, and likewise by match for the others of matches.
    leaf: Bests
    leaf_others: Bests
    # The best features so far of a probe for many.
    top: Bests
    top_count: int = 0
    # Room for those of one leaf's anchors.
    codes: Shorts
    # For the objects under one node, and by wish for its leaves: see plans/sifting.py.
    object_losses: Floats
    leaf_losses: Floats
    found: Found
    # See plans/walking/outing.py, and the door that it is from.
    outing: Spread
    start_edge: int = -1
    start_offset: float = 0.0
    start_connector: float = 0.0
    # The wishes, in the order in which to probe them.
    order: Ints
    # Bits by object: sent or ruled out, and counted among the leaders.
    object_capacity: int = -1
    settled: Bytes = no_bits(0)
    counted: Bytes = no_bits(0)


_idle: list[Scratch] = []


def borrow_scratch(object_count: int, match_count: int = 1) -> Scratch:
    try:
        scratch = _idle.pop()
    except IndexError:
        scratch = _new_scratch()
    most_hits = _MOST_HITS_OF_A_SLICE * MOST_PREFERENCES // max(match_count, MOST_PREFERENCES)
    scratch.found.capacity, scratch.found.width = most_hits, DISTANCES + match_count
    if scratch.object_capacity < object_count:
        # With room to spare, as a live collection grows with each write.
        size = object_count + object_count // 8
        scratch.set(object_capacity=size, settled=no_bits(size), counted=no_bits(size))
        scratch.bytes = bytes_of(scratch)
    return scratch


def return_scratch(scratch: Scratch) -> None:
    if len(_idle) < _MOST_IDLE and scratch.bytes <= _MOST_IDLE_BYTES:
        _idle.append(scratch)


def make_room(scratch: Scratch, entries: int, leaders: int, notes: int, blocks: int) -> None:
    """Whatever is too small grows to twice what is asked."""
    for queue, size in (scratch.queue, entries), (scratch.leaders, leaders):
        _grow(queue, size, entries=ENTRY_SIZE)
    _grow(scratch.notes, notes, values=1)
    _grow(scratch.tree, blocks, **_TREE_WIDTHS)
    scratch.bytes = bytes_of(scratch)


def copy_tree(tree: MatchTree, scratch: Scratch) -> None:
    make_room(scratch, 0, 0, 0, tree.block_count)
    scratch.tree.block_count = tree.block_count
    for name, width in _TREE_WIDTHS.items():
        size = width * tree.block_count
        getattr(scratch.tree, name)[:size] = getattr(tree, name)[:size]


def new_found(capacity: int, match_count: int, walks: bool, brief: bool = False) -> Found:
    width = DISTANCES + (match_count if walks or brief else 0)
    matches = 0 if brief else capacity * match_count
    return Found(
        capacity=capacity,
        width=width,
        records=np.empty(capacity * width),
        features=np.empty(matches, np.int32),
        relevances=np.empty(matches),
    )


def bytes_of(value: object) -> int:
    if isinstance(value, Spread):
        return bytes_in(value, value.capacity)
    if isinstance(value, Struct):
        return sum(map(bytes_of, vars(value).values()))
    return value.nbytes if isinstance(value, np.ndarray) else 0


def _grow(owner: Queue | Notes | MatchTree, needed: int, **widths: int) -> None:
    if needed > owner.capacity:
        owner.capacity = 2 * needed
        for name, width in widths.items():
            old: NDArray[Any] = getattr(owner, name)
            new = np.empty(width * owner.capacity, old.dtype)
            new[: len(old)] = old
            setattr(owner, name, new)


def _new_bests(size: int) -> Bests:
    values, ties, distances = np.empty((3, size))
    return Bests(values=values, ties=ties, slots=np.empty(size, np.int64), distances=distances)


def _new_scratch() -> Scratch:
    lanes = _MOST_WISHES * FANOUT
    scratch = Scratch(
        queue=Queue(capacity=0, entries=np.empty(0)),
        leaders=Queue(capacity=0, entries=np.empty(0)),
        hopefuls=Queue(capacity=MOST_HOPEFULS, entries=np.empty(ENTRY_SIZE * (MOST_HOPEFULS + 1))),
        tree=MatchTree(),
        notes=Notes(),
        tally=Tally(
            logs=np.empty(MOST_PREFERENCES),
            parent_logs=np.empty(MOST_PREFERENCES),
            ceilings=np.empty(lanes),
            slots=np.empty(_MOST_MATCHES, np.int64),
            distances=np.empty(MOST_PREFERENCES),
            match_distances=np.empty(_MOST_MATCHES),
        ),
        leaf=_new_bests(lanes),
        leaf_others=_new_bests(FANOUT * _MOST_MATCHES),
        top=_new_bests(MOST_MANY + 1),
        codes=np.empty(FANOUT, np.uint16),
        object_losses=np.empty(FANOUT**3),
        leaf_losses=np.empty(MOST_PREFERENCES * FANOUT**2),
        found=new_found(_MOST_HITS_OF_A_SLICE, MOST_PREFERENCES, walks=True),
        outing=Spread(),
        order=np.empty(_MOST_WISHES, np.int64),
    )
    make_room(scratch, _FIRST_ROOM, _FIRST_ROOM, FANOUT * _FIRST_ROOM, _FIRST_ROOM)
    return scratch
