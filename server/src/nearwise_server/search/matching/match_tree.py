"""The part of the keywords' trees that a search has opened, with what it learned there.

A *slot* stands for a node or a posting. Its *ceiling* is log2 of the highest θ under it: at first
a bound, lowered as the nodes below are opened, and exact for a posting. Opening a node gives its
children a block of 16 slots. Both plans read features only through this tree, so nothing is
scored twice, and a query that looks at one street reads only that street's postings.
"""

from typing import NamedTuple

import numpy as np

from nearwise_server.index.inverted_file import WEIGHT_STEPS, is_pile
from nearwise_server.index.pairing import PairedPart
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.strings import compare_strings
from nearwise_server.kernel.structs import as_int, local_floats
from nearwise_server.model.query import Relevance
from nearwise_server.search.matching.keywords import word_of
from nearwise_server.search.matching.overlaps import has_bitmaps, overlap_bound
from nearwise_server.search.matching.piles import keep_best
from nearwise_server.search.matching.relevance import (
    ALL_OTHERS,
    NO_MATCH,
    exact_relevances,
    log_of,
    scan_bounds,
    tier_bound,
)
from nearwise_server.search.scratch import BLOCK_SIZE, MatchTree
from nearwise_server.search.state import State, Wish
from nearwise_server.spatial.forest import FANOUT, SHIFT, cell_of, child_count, height
from nearwise_server.spatial.geometry import larger


class _Block(NamedTuple):
    """What is kept about 16 sibling slots. A root has a block to itself, and no cell."""

    part: int
    tier: int
    # The level of the slots in their word's tree, and the first one's index on that level.
    level: int
    start: int
    size: int
    # Their first posting at level 0, and otherwise their first cell.
    first: int
    parent: int


# The same fields, as `about` takes them.
PART, TIER, LEVEL, START, SIZE, FIRST, PARENT = range(len(_Block._fields))
# A slot's link is the block of its children, or one of these.
CLOSED, EXPANDED = -1, -2
NO_PARENT = -1
# Reading a larger pile in one go would take longer than a slice.
_HIGHEST_PILE = 4
# The children of such a node are the windows that are scanned.
_OVERLAP_LEVEL = 3


@inline
def about(tree: MatchTree, slot: int, field: int) -> int:
    return as_int(tree.blocks[BLOCK_SIZE * (slot >> SHIFT) + field])


@inline
def feature_of(tree: MatchTree, wish: Wish, slot: int) -> tuple[PairedPart, int]:
    paired = wish.pairing.parts[about(tree, slot, PART)]
    posting = about(tree, slot, FIRST) + (slot & (FANOUT - 1))
    return paired, as_int(paired.part.index.postings.features[posting])


@helper
def has_smaller_id(state: State, wish: Wish, slot: int, other_slot: int) -> bool:
    if slot == other_slot:
        return False
    paired, feature = feature_of(state.scratch.tree, wish, slot)
    other_paired, other = feature_of(state.scratch.tree, wish, other_slot)
    return compare_strings(paired.part.ids, feature, other_paired.part.ids, other) < 0


@inline
def highest_ceiling(tree: MatchTree, wish: Wish) -> float:
    highest = -np.inf
    for root in range(wish.root_count):
        highest = max(highest, tree.ceilings[wish.first_root + FANOUT * root])
    return highest


@inline
def count_expansion(state: State, wish: Wish, slot: int) -> None:
    if state.scratch.tree.links[slot] != EXPANDED and not wish.is_rule:
        state.scratch.tree.links[slot] = EXPANDED
        state.features_expanded += 1


@helper
def plant_roots(state: State, wish: Wish) -> None:
    """Give each tier of each part a slot. The caller has made room."""
    wish.first_root, wish.root_count, wish.hint = FANOUT * state.scratch.tree.block_count, 0, -1
    state.known_matches += 0 if wish.is_rule else wish.commonest
    for which in range(wish.pairing.part_count):
        paired = wish.pairing.parts[which]
        for tier in range(wish.tier_count):
            if word_of(wish, paired, tier) >= 0:
                level = height(_word_size(wish, paired, tier))
                slot = _new_block(
                    state.scratch.tree, _Block(which, tier, level, 0, 1, 0, NO_PARENT)
                )
                bound = tier_bound(wish, paired, tier, WEIGHT_STEPS, WEIGHT_STEPS, ALL_OTHERS)
                state.scratch.tree.ceilings[slot] = log_of(bound)
                wish.root_count += 1


@inline
def children_of(state: State, wish: Wish, slot: int) -> int:
    """The first slot of a node's children, or -1 after setting `state.stalled`."""
    link = state.scratch.tree.links[slot]
    return FANOUT * as_int(link) if link != CLOSED else _open(state, wish, slot)


@helper
def _open(state: State, wish: Wish, slot: int) -> int:
    tree = state.scratch.tree
    if tree.block_count == tree.capacity or state.work > 2 * state.work_limit:
        state.stalled = True
        return -1
    which, tier = about(tree, slot, PART), about(tree, slot, TIER)
    level, node = about(tree, slot, LEVEL), about(tree, slot, START) + (slot & (FANOUT - 1))
    paired = wish.pairing.parts[which]
    index, forest, word = (
        paired.part.index,
        paired.part.index.postings.forest,
        word_of(wish, paired, tier),
    )
    size, thetas = _word_size(wish, paired, tier), local_floats()
    count, posting = child_count(size, level, node), forest.starts[word] + (node << (SHIFT * level))
    end = min(posting + (1 << (SHIFT * level)), forest.starts[word + 1])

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
        overlaps = level == _OVERLAP_LEVEL and has_bitmaps(wish, paired, tier)
        for lane in range(0 if scans else count):
            weight = peak = as_int(WEIGHT_STEPS)
            if wish.relevance == Relevance.COSINE:
                weight = as_int(index.top_weights[first + lane])
                peak = as_int(index.top_peak_weights[first + lane])
            thetas[lane] = np.inf
            if overlaps:
                start = posting + FANOUT**2 * lane
                thetas[lane] = overlap_bound(
                    wish, paired, tier, start, min(start + FANOUT**2, end), weight, peak
                )
            elif wish.relevance == Relevance.COSINE:
                thetas[lane] = tier_bound(wish, paired, tier, weight, peak, ALL_OTHERS)
        state.work += (50 if overlaps else 4) * count
    if level <= _HIGHEST_PILE and not state.exhaustive and is_pile(index, posting, end):
        read = keep_best(wish, paired, tier, posting, end, tree.ceilings[slot], level - 1, thetas)
        state.postings_read += read
        state.work += 8 * read * wish.word_count

    children = _new_block(tree, _Block(which, tier, level - 1, FANOUT * node, count, first, slot))
    tree.links[slot] = children >> SHIFT
    theta, ceiling = NO_MATCH, -np.inf
    for lane in range(count):
        if thetas[lane] != theta:
            theta = thetas[lane]
            ceiling = min(log_of(theta), tree.ceilings[slot]) if level > 1 else log_of(theta)
        tree.ceilings[children + lane], tree.relevances[children + lane] = ceiling, theta
    _lower_ancestors(tree, children)
    return children


@inline
def _lower_ancestors(tree: MatchTree, first: int) -> None:
    while about(tree, first, PARENT) != NO_PARENT:
        highest = -np.inf
        for slot in range(first, first + about(tree, first, SIZE)):
            highest = larger(highest, tree.ceilings[slot])
        parent = about(tree, first, PARENT)
        if tree.ceilings[parent] == highest:
            return
        tree.ceilings[parent] = highest
        first = parent & -FANOUT


@inline
def _new_block(tree: MatchTree, block: _Block) -> int:
    first_slot, at = FANOUT * tree.block_count, BLOCK_SIZE * tree.block_count
    tree.block_count += 1
    for field in range(len(block)):
        tree.blocks[at + field] = block[field]
    for slot in range(first_slot, first_slot + FANOUT):
        tree.links[slot] = CLOSED
    return first_slot


@inline
def _word_size(wish: Wish, paired: PairedPart, tier: int) -> int:
    starts, word = paired.part.index.postings.forest.starts, word_of(wish, paired, tier)
    return int(starts[word + 1] - starts[word])
