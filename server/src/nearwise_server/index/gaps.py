"""Each feature's gap: a lower bound on its distance to any object of one collection.

Gaps are the only part of an index that changes. New objects lower them in place, and a lower
bound that is lowered still holds for every older snapshot. Deleting objects leaves them safe.
"""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nearwise_server.index.inverted_file import InvertedFile, feature_bounds, posting_of
from nearwise_server.index.neighbors import ANY, next_neighbor
from nearwise_server.index.object_tree import ObjectSet, object_bounds
from nearwise_server.kernel.compiler import bulk_kernel, helper, inline
from nearwise_server.kernel.structs import Floats32, Ints32, Struct, local_ints
from nearwise_server.spatial.chords import arc, chord
from nearwise_server.spatial.forest import (
    FANOUT,
    SHIFT,
    box_at,
    cell_minima,
    cell_of,
    child_count,
    height,
    pack_node,
    unpack_node,
)
from nearwise_server.spatial.outlines import shape_of

_THREADS, _SHARED_LEVEL, _LEAST_SHARED_OBJECTS = 2, 3, 1000
_lowering = threading.Lock()


class Gaps(Struct):
    of_features: Floats32
    # The least gap under each cell of the words' trees, for searches.
    least: Floats32
    # The greatest under each cell of the tree over all features, to find those to lower.
    greatest: Floats32


def measure_gaps(index: InvertedFile, objects: ObjectSet) -> Gaps:
    gaps = Gaps(
        of_features=np.full(index.size, np.inf, np.float32),
        least=np.full(len(index.top_weights), np.inf, np.float32),
        greatest=np.full(len(index.all_boxes) // 6, np.inf, np.float32),
    )
    _lower(gaps, index, objects)
    return gaps


def lower_gaps(gaps: Gaps, index: InvertedFile, new_objects: ObjectSet) -> None:
    # Two threads lowering one gap could leave the higher of their values.
    with _lowering:
        try:
            _lower(gaps, index, new_objects)
        except BaseException:
            # As in `settled`, the cells may now be too high for good. Zero is always safe.
            gaps.least.fill(0)
            raise


def settled(gaps: Gaps) -> Gaps:
    """A copy from between two lowerings.

    A lowering does the features first and then their cells. A copy from halfway would keep its
    cells too high for good, since repeating the write finds no feature left to lower.
    """
    with _lowering:
        return Gaps(**{name: getattr(gaps, name).copy() for name in Gaps.hints})


def _lower(gaps: Gaps, index: InvertedFile, new_objects: ObjectSet) -> None:
    # Past this many features, one pass over all postings beats finding theirs.
    most = index.size // 64

    def lower_share(share: int) -> Ints32:
        lowered = np.empty(most + 1, np.int32)
        return lowered[: _lower_features(gaps, index, new_objects, share, shares, lowered)]

    is_long = height(index.size) > _SHARED_LEVEL and new_objects.size >= _LEAST_SHARED_OBJECTS
    if (shares := _THREADS if is_long else 1) > 1:
        with ThreadPoolExecutor(shares, "nearwise-gaps") as threads:
            lowered = np.concatenate(list(threads.map(lower_share, range(shares))))
    else:
        lowered = lower_share(0)
    if len(lowered) > most:
        postings = index.postings
        gaps.least[:] = cell_minima(postings.forest, gaps.of_features, postings.features)
    else:
        _lower_cells(gaps, index, lowered)


@bulk_kernel
def _lower_features(
    gaps: Gaps, index: InvertedFile, objects: ObjectSet, share: int, shares: int, lowered: Ints32
) -> int:
    """Threads share out the nodes of one level. A race above it can only leave `greatest` high."""
    nodes, size, count, hint = local_ints(), index.size, 0, -1
    nodes[0], top = pack_node(height(size), 0), 1
    while top:
        top -= 1
        level, node = unpack_node(nodes[top])
        if level == _SHARED_LEVEL and node % shares != share:
            continue
        children = range(FANOUT * node, FANOUT * node + child_count(size, level, node))
        if level > 1:
            for child in children:
                cell = cell_of(size, level - 1, child)
                box, limit = box_at(index.all_boxes, cell), np.float64(gaps.greatest[cell])
                if (
                    limit == np.inf
                    or next_neighbor(objects, index.outlines, -1, box, ANY, limit)[1] >= 0
                ):
                    nodes[top] = pack_node(level - 1, child)
                    top += 1
            continue
        for feature in children:
            gap, hint = _gap(index, feature, objects, np.float64(gaps.of_features[feature]), hint)
            if gap < gaps.of_features[feature]:
                # Shrunk by more than the rounding to single precision can add.
                gaps.of_features[feature] = gap * (1 - 2e-7) if gap > 1e-30 else 0.0
                if count < len(lowered):
                    lowered[count] = feature
                count += 1
        _refresh_greatest(gaps, size, node)
    return count


@inline
def _gap(
    index: InvertedFile, feature: int, objects: ObjectSet, limit: float, hint: int
) -> tuple[float, int]:
    """`hint`, the previous feature's neighbour, is usually near and cuts the search short."""
    shape, place = shape_of(index.outlines, feature), feature_bounds(index, feature)
    if hint >= 0 and shape < 0:
        limit = min(limit, arc(chord(place, object_bounds(objects, hint)), objects.planar))
    gap, nearest, _ = next_neighbor(objects, index.outlines, shape, place, ANY, limit)
    return gap, nearest if nearest >= 0 else hint


@helper
def _refresh_greatest(gaps: Gaps, size: int, node: int) -> None:
    for level in range(1, height(size)):
        values = gaps.of_features if level == 1 else gaps.greatest
        first = cell_of(size, level - 1, FANOUT * node)
        greatest = values[first]
        for lane in range(child_count(size, level, node)):
            greatest = max(greatest, values[first + lane])
        if gaps.greatest[cell_of(size, level, node)] == greatest:
            return
        gaps.greatest[cell_of(size, level, node)] = greatest
        node >>= SHIFT


@bulk_kernel
def _lower_cells(gaps: Gaps, index: InvertedFile, lowered: Ints32) -> None:
    forest, found = index.postings.forest, index.feature_words
    for feature in lowered:
        for entry in range(found.starts[feature], found.starts[feature + 1]):
            word = found.words[entry]
            start, end = forest.starts[word], forest.starts[word + 1]
            posting = posting_of(index.postings, word, feature) - start
            for level in range(1, height(end - start)):
                cell = cell_of(end - start, level, posting >> (SHIFT * level))
                cell += FANOUT * forest.first_blocks[word]
                gaps.least[cell] = min(gaps.least[cell], gaps.of_features[feature])
