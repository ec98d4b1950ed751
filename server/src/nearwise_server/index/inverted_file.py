"""The index over one segment of features: for each word, a tree of the features that have it."""

import math

import numpy as np
import pyarrow as pa

from nearwise_server.index.piles import pile_edges
from nearwise_server.kernel.bits import set_bit
from nearwise_server.kernel.compiler import bulk_kernel, inline, kernel
from nearwise_server.kernel.strings import (
    Strings,
    StringTable,
    build_table,
    find_bytes,
    to_strings,
    view_strings,
)
from nearwise_server.kernel.structs import (
    Bytes,
    Floats,
    Floats32,
    Ints,
    Ints32,
    Shorts,
    Struct,
    as_int,
)
from nearwise_server.kinds.classifying import Classified, classify
from nearwise_server.kinds.vocabulary import EVERY_FEATURE, KindTable, kind_token
from nearwise_server.model.rows import Rows
from nearwise_server.spatial.forest import (
    Forest,
    cell_boxes,
    cell_minima,
    item_boxes,
    plant,
    single_tree,
)
from nearwise_server.spatial.geometry import Bounds, bounds_at, places_to_space
from nearwise_server.spatial.outline_building import trace_outlines
from nearwise_server.spatial.outlines import Outlines, shape_bounds, shape_of
from nearwise_server.text.bulk import Analysis, Lists, analyse
from nearwise_server.text.name_words import NameWords, build_name_words
from nearwise_server.text.word_order import in_order

# An entry of `occurrences` is twice the term frequency, plus IN_TEXT.
IN_TEXT = 1
_MOST_OCCURRENCES = 0xFFFE
# Weights are stored as a number of these steps, rounded up.
WEIGHT_STEPS = 255
# A word gets a bitmap if at least one feature in this many has it.
_BITMAP_SHARE = 128
_SKIP = 256


class FeatureWords(Struct):
    """Each feature's words. Only writes need them."""

    starts: Ints
    words: Ints32
    occurrences: Shorts


class Postings(Struct):
    # One tree for each word, over the arrays below. Features rise within a word.
    forest: Forest
    features: Ints32
    occurrences: Shorts
    # Bounds for the cosine: w / ‖w‖ of this word, and of the feature's heaviest word.
    weights: Bytes
    peak_weights: Bytes
    # For each word: how many features have it in their text, and where its bitmap starts or -1.
    text_counts: Ints32
    bitmap_starts: Ints
    bitmaps: Bytes
    # For every _SKIP bits of the bitmaps, how many of their word's postings come before.
    skips: Ints32


class InvertedFile(Struct):
    size: int
    positions: Floats
    outlines: Outlines
    # Where each pile starts and ends: see piles.py.
    pile_edge_count: int
    pile_edges: Ints32
    norms: Floats
    vocabulary: Strings
    word_table: StringTable
    # The vocabulary ends with the tokens of kinds, from this word on.
    first_kind: int
    # For each feature, the place in `kind_ids` of the kind that describes it. The first is empty.
    best_kinds: Shorts
    kind_ids: Strings
    name_words: NameWords
    postings: Postings
    # For the cells of the words' trees.
    boxes: Floats32
    top_weights: Bytes
    top_peak_weights: Bytes
    # For the cells of one tree over all features.
    all_boxes: Floats32
    feature_words: FeatureWords


class FeaturePart(Struct):
    """A segment as of one revision."""

    index: InvertedFile
    has_deleted: bool
    deleted: Bytes
    # See `Part.deleted_words`.
    deleted_word_count: int
    deleted_words: Ints32
    ids: Strings
    names: Strings


@inline
def term_weight(occurrences: int) -> float:
    frequency = occurrences >> 1
    return 1.0 if frequency == 1 else 1.0 + math.log(frequency)


@inline
def frequencies(part: FeaturePart, word: int) -> tuple[int, int]:
    """How many live features have the word, and how many of them in their text."""
    postings, codes, end = part.index.postings, part.deleted_words, part.deleted_word_count
    first = seek(codes, 0, end, 2 * word)
    first_in_text, end = (
        seek(codes, first, end, 2 * word + IN_TEXT),
        seek(codes, first, end, 2 * word + 2),
    )
    anywhere = postings.forest.starts[word + 1] - postings.forest.starts[word]
    return anywhere - (end - first), postings.text_counts[word] - (end - first_in_text)


@inline
def posting_of(postings: Postings, word: int, feature: int) -> int:
    """Where a feature that has the word stands among its postings."""
    start, end = postings.forest.starts[word], postings.forest.starts[word + 1]
    if postings.bitmap_starts[word] >= 0:
        skip = (8 * postings.bitmap_starts[word] + feature) // _SKIP
        start, end = start + postings.skips[skip], start + postings.skips[skip + 1]
    return seek(postings.features, start, end, feature)


@inline
def feature_bounds(index: InvertedFile, feature: int) -> Bounds:
    shape = shape_of(index.outlines, feature)
    return (
        shape_bounds(index.outlines, shape) if shape >= 0 else bounds_at(index.positions, feature)
    )


def word_number(index: InvertedFile, word: str) -> int:
    """-1 where no feature has it."""
    return int(_number_of(index, word.encode()))


@kernel
def _number_of(index: InvertedFile, word: bytes) -> int:
    return find_bytes(index.word_table, index.vocabulary, word, 0, len(word))


def features_with(index: InvertedFile, word: int, in_text: bool = False) -> Ints32:
    """Deleted ones included."""
    postings, starts = index.postings, index.postings.forest.starts
    run = slice(starts[word], starts[word + 1]) if word >= 0 else slice(0)
    features = postings.features[run]
    return features[postings.occurrences[run] & IN_TEXT > 0] if in_text else features


@inline
def is_pile(index: InvertedFile, start: int, end: int) -> bool:
    """Whether the features of a run of one word's postings are all in one pile."""
    edges, count, features = index.pile_edges, index.pile_edge_count, index.postings.features
    if not count:
        return False
    edge = seek(edges, 0, count, features[start] + 1)
    return edge % 2 == 1 and features[end - 1] < edges[edge]


def build_inverted_file(rows: Rows, kinds: KindTable) -> InvertedFile:
    """`rows` must be in the order of `piles.feature_order`."""
    table = rows.table
    edges = pile_edges(table)
    analysis = _analyse(table)
    texts = in_order(analysis)
    classified = classify(rows, texts, kinds)
    vocabulary, feature_words, norms = _read_words(analysis, classified)
    word_table = build_table(vocabulary)
    postings = _invert(feature_words, norms, vocabulary.count)
    positions = places_to_space(table["x"].to_numpy(), table["y"].to_numpy(), rows.planar)
    outlines = trace_outlines(table["shape"], rows.planar)
    boxes = item_boxes(positions, positions, np.float32)
    if outlines.shape_count:
        corners = outlines.corners.reshape(-1, 6)
        boxes[outlines.shapes >= 0] = item_boxes(corners[:, :3], corners[:, 3:], np.float32)
    return InvertedFile(
        size=len(rows),
        positions=positions.reshape(-1),
        outlines=outlines,
        pile_edge_count=len(edges),
        pile_edges=edges,
        norms=norms,
        vocabulary=vocabulary,
        word_table=word_table,
        first_kind=len(analysis.vocabulary),
        best_kinds=classified.best,
        kind_ids=to_strings(["", *classified.ids]),
        name_words=build_name_words(rows, texts, vocabulary, word_table),
        postings=postings,
        boxes=cell_boxes(postings.forest, boxes, postings.features),
        top_weights=_cell_maxima(postings.forest, postings.weights),
        top_peak_weights=_cell_maxima(postings.forest, postings.peak_weights),
        all_boxes=cell_boxes(single_tree(len(rows)), boxes),
        feature_words=feature_words,
    )


def _cell_maxima(forest: Forest, weights: Bytes) -> Bytes:
    least = cell_minima(forest, np.negative(weights, dtype=np.float32))
    return np.asarray(np.maximum(-least, 0), np.uint8)


def _analyse(table: pa.Table) -> Analysis:
    chunks = [chunk for name in ("text", "name", "other_names") for chunk in table[name].chunks]
    return analyse(pa.chunked_array(chunks, pa.large_string()).combine_chunks().fill_null(""))


def _read_words(analysis: Analysis, kinds: Classified) -> tuple[Strings, FeatureWords, Floats]:
    size = len(kinds.best)
    capacity = np.diff(analysis.words_of_token.starts)[analysis.tokens_of_string.values].sum()
    capacity += len(kinds.of_feature.values) + size
    found = FeatureWords(
        starts=np.zeros(size + 1, np.int64),
        words=np.empty(capacity, np.int32),
        occurrences=np.empty(capacity, np.uint16),
    )
    norms, entries = np.empty(size), np.full(len(analysis.vocabulary), -1)
    lists = analysis.tokens_of_string, analysis.words_of_token, kinds.of_feature
    _count_words(*lists, len(entries) + len(kinds.ids), entries, found, norms)
    total = found.starts[-1]
    found.set(words=found.words[:total], occurrences=found.occurrences[:total])
    tokens = pa.array([*map(kind_token, kinds.ids), EVERY_FEATURE], pa.large_string())
    return view_strings(pa.concat_arrays([analysis.vocabulary, tokens])), found, norms


@bulk_kernel
def _count_words(
    tokens: Lists,
    words: Lists,
    kinds: Lists,
    every_feature: int,
    entries: Ints,
    found: FeatureWords,
    norms: Floats,
) -> None:
    """`tokens` lists all texts, then all names, then all other names."""
    end = 0
    for feature in range(len(norms)):
        start = end
        for string in range(feature, 3 * len(norms), len(norms)):
            for at in range(tokens.starts[string], tokens.starts[string + 1]):
                token = tokens.values[at]
                for word_at in range(words.starts[token], words.starts[token + 1]):
                    word = words.values[word_at]
                    if entries[word] < start:
                        entries[word], found.words[end] = end, word
                        found.occurrences[end] = IN_TEXT if string == feature else 0
                        end += 1
                    if found.occurrences[entries[word]] < _MOST_OCCURRENCES:
                        found.occurrences[entries[word]] += 2
        squares = 0.0
        for entry in range(start, end):
            squares += term_weight(found.occurrences[entry]) ** 2
        # After the norm, which is of words alone.
        for at in range(kinds.starts[feature], kinds.starts[feature + 1]):
            found.words[end], found.occurrences[end] = len(entries) + kinds.values[at], 2 + IN_TEXT
            end += 1
        found.words[end], found.occurrences[end] = every_feature, 2 + IN_TEXT
        end += 1
        found.starts[feature + 1], norms[feature] = end, math.sqrt(squares)


def _invert(found: FeatureWords, norms: Floats, word_count: int) -> Postings:
    counts = np.bincount(found.words, minlength=word_count)
    has_bitmap = counts * _BITMAP_SHARE >= max(len(norms), _BITMAP_SHARE**2)
    skip_count, total = len(norms) // _SKIP + 2, len(found.words)
    bitmap_size, skips = skip_count * _SKIP // 8, np.zeros((has_bitmap.sum(), skip_count), np.int32)
    postings = Postings(
        forest=plant(np.concatenate([[0], np.cumsum(counts)])),
        features=np.empty(total, np.int32),
        occurrences=np.empty(total, np.uint16),
        weights=np.empty(total, np.uint8),
        peak_weights=np.empty(total, np.uint8),
        text_counts=np.zeros(word_count, np.int32),
        bitmap_starts=np.where(has_bitmap, (np.cumsum(has_bitmap) - 1) * bitmap_size, -1),
        bitmaps=np.zeros(has_bitmap.sum() * bitmap_size, np.uint8),
        skips=skips.reshape(-1),
    )
    _fill_postings(found, norms, postings.forest.starts.copy(), postings)
    np.cumsum(skips, axis=1, out=skips)
    return postings


@bulk_kernel
def _fill_postings(found: FeatureWords, norms: Floats, cursors: Ints, postings: Postings) -> None:
    for feature in range(len(norms)):
        # A feature may have kinds and no words. Any other norm is at least 1.
        most, norm = 2, max(norms[feature], 1.0)
        for entry in range(found.starts[feature], found.starts[feature + 1]):
            most = max(most, as_int(found.occurrences[entry]))
        for entry in range(found.starts[feature], found.starts[feature + 1]):
            word, occurrences = found.words[entry], found.occurrences[entry]
            at = cursors[word]
            cursors[word] += 1
            postings.features[at], postings.occurrences[at] = feature, occurrences
            postings.weights[at] = _in_steps(term_weight(occurrences) / norm)
            postings.peak_weights[at] = _in_steps(term_weight(most) / norm)
            postings.text_counts[word] += occurrences & IN_TEXT
            if postings.bitmap_starts[word] >= 0:
                bit = 8 * postings.bitmap_starts[word] + feature
                set_bit(postings.bitmaps, bit)
                postings.skips[bit // _SKIP + 1] += 1


@inline
def _in_steps(weight: float) -> int:
    return min(math.ceil(weight * WEIGHT_STEPS), WEIGHT_STEPS)


@inline
def seek(features: Ints32, start: int, end: int, feature: int) -> int:
    """The first posting in the range whose feature is not below `feature`, or `end`."""
    size = end - start
    while size > 1:
        half = size >> 1
        start += half if features[start + half - 1] < feature else 0
        size -= half
    return start + 1 if size and features[start] < feature else start
