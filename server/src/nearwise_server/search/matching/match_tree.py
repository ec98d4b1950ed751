"""The part of the keywords' trees that a search has opened, with what it learned there.

A *slot* stands for a node or a posting. Its *ceiling* is log2 of the highest θ under it: at first
a bound, lowered as the nodes below are opened, and exact for a posting. Opening a node gives its
children a block of 16 slots. Both plans read features only through this tree, so nothing is
scored twice, and a query that looks at one street reads only that street's postings.
"""

import math

import numpy as np

from nearwise_server.index.inverted_file import WEIGHT_STEPS
from nearwise_server.index.pairing import PairedPart
from nearwise_server.kernel.compiler import helper, inline, spliced
from nearwise_server.kernel.structs import as_int, local_floats
from nearwise_server.model.query import Relevance
from nearwise_server.search.matching.keywords import tier_count, word_of
from nearwise_server.search.matching.relevance import (
    NO_MATCH,
    exact_relevances,
    scan_bounds,
    tier_bound,
)
from nearwise_server.search.state import Scratch, State, Wish
from nearwise_server.spatial.forest import FANOUT, SHIFT, cell_of, child_count, height
from nearwise_server.spatial.geometry import larger

# What `blocks` holds for each block. LEVEL is that of its slots; FIRST is their first posting at
# level 0, and otherwise their first cell. A root has a block to itself, and no cell.
PART, TIER, LEVEL, INDEX, COUNT, FIRST, PARENT = range(7)
BLOCK_SIZE = 8
# A slot's link is the block of its children, or one of these.
CLOSED, EXPANDED = -1, -2
NO_PARENT = -1
# Stands for log2(0): a match with a quality of 0 still explains, while -inf is no match at all.
LOG_ZERO = -1e300


@inline
def about(scratch: Scratch, slot: int, field: int) -> int:
    return as_int(scratch.blocks[BLOCK_SIZE * (slot >> SHIFT) + field])


@inline
def feature_of(scratch: Scratch, wish: Wish, slot: int) -> tuple[PairedPart, int]:
    paired = wish.pairing.parts[about(scratch, slot, PART)]
    posting = about(scratch, slot, FIRST) + (slot & (FANOUT - 1))
    return paired, as_int(paired.part.index.postings.features[posting])


@inline
def count_expansion(state: State, wish: Wish, slot: int) -> None:
    if state.scratch.links[slot] != EXPANDED and not wish.is_rule:
        state.scratch.links[slot] = EXPANDED
        state.features_expanded += 1


@helper
def plant_roots(state: State, wish: Wish) -> None:
    """Give each tier of each paired a slot. The caller has made room."""
    wish.first_root = FANOUT * state.block_count
    state.known_matches += 0 if wish.is_rule else wish.commonest
    for which in range(wish.pairing.part_count):
        paired = wish.pairing.parts[which]
        for tier in range(tier_count(wish)):
            if word_of(wish, paired, tier) >= 0:
                level = height(_word_size(wish, paired, tier))
                slot = _new_block(state, (which, tier, level, 0, 1, 0, NO_PARENT))
                bound = tier_bound(wish, paired, tier, WEIGHT_STEPS, WEIGHT_STEPS)
                state.scratch.ceilings[slot] = _log(bound)
                wish.root_count += 1


@spliced
def children_of(state: State, wish: Wish, slot: int) -> int:
    """The first slot of a node's children, or -1 after setting `state.stalled`."""
    link = state.scratch.links[slot]
    return FANOUT * as_int(link) if link != CLOSED else _open(state, wish, slot)


@helper
def _open(state: State, wish: Wish, slot: int) -> int:
    scratch = state.scratch
    if state.block_count == scratch.block_capacity or state.work > 2 * state.work_limit:
        state.stalled = True
        return -1
    which, tier = about(scratch, slot, PART), about(scratch, slot, TIER)
    level, node = about(scratch, slot, LEVEL), about(scratch, slot, INDEX) + (slot & (FANOUT - 1))
    paired = wish.pairing.parts[which]
    index, forest, word = (
        paired.part.index,
        paired.part.index.postings.forest,
        word_of(wish, paired, tier),
    )
    size, thetas = _word_size(wish, paired, tier), local_floats()
    count, posting = child_count(size, level, node), forest.starts[word] + (node << (SHIFT * level))

    scans = tier < wish.word_count - 1 and level == min(2, height(size))
    if scans:
        run = min(FANOUT**2, forest.starts[word + 1] - posting)
        alone = scan_bounds(wish, paired, tier, posting, run, thetas)
        state.known_matches += 0 if wish.is_rule else alone
        state.postings_read += run
        state.work += run * (wish.word_count - tier)
    if level == 1:
        first = posting
        exact_relevances(wish, paired, tier, posting, count, thetas)
        state.postings_read += count
        state.work += 8 * count * wish.word_count
    else:
        first = FANOUT * forest.first_blocks[word] + cell_of(size, level - 1, FANOUT * node)
        for lane in range(0 if scans else count):
            thetas[lane] = np.inf
            if wish.relevance == Relevance.COSINE:
                weight, peak = index.top_weights[first + lane], index.top_peak_weights[first + lane]
                thetas[lane] = tier_bound(wish, paired, tier, as_int(weight), as_int(peak))
        state.work += 4 * count

    children = _new_block(state, (which, tier, level - 1, FANOUT * node, count, first, slot))
    scratch.links[slot] = children >> SHIFT
    theta, ceiling = NO_MATCH, -np.inf
    for lane in range(count):
        if thetas[lane] != theta:
            theta = thetas[lane]
            ceiling = min(_log(theta), scratch.ceilings[slot]) if level > 1 else _log(theta)
        scratch.ceilings[children + lane], scratch.relevances[children + lane] = ceiling, theta
    _lower_ancestors(scratch, children)
    return children


@inline
def _lower_ancestors(scratch: Scratch, first: int) -> None:
    while about(scratch, first, PARENT) != NO_PARENT:
        highest = -np.inf
        for slot in range(first, first + about(scratch, first, COUNT)):
            highest = larger(highest, scratch.ceilings[slot])
        parent = about(scratch, first, PARENT)
        if scratch.ceilings[parent] == highest:
            return
        scratch.ceilings[parent] = highest
        first = parent & -FANOUT


@inline
def _new_block(state: State, facts: tuple[int, int, int, int, int, int, int]) -> int:
    scratch, block = state.scratch, state.block_count
    state.block_count += 1
    at, blocks = BLOCK_SIZE * block, scratch.blocks
    blocks[at + PART], blocks[at + TIER], blocks[at + LEVEL], blocks[at + INDEX] = facts[:4]
    blocks[at + COUNT], blocks[at + FIRST], blocks[at + PARENT] = facts[4:]
    for slot in range(FANOUT * block, FANOUT * (block + 1)):
        scratch.links[slot] = CLOSED
    return FANOUT * block


@inline
def _word_size(wish: Wish, paired: PairedPart, tier: int) -> int:
    starts, word = paired.part.index.postings.forest.starts, word_of(wish, paired, tier)
    return int(starts[word + 1] - starts[word])


@inline
def _log(theta: float) -> float:
    if theta > 0:
        return math.log2(theta)
    return LOG_ZERO if theta == 0 else -np.inf
