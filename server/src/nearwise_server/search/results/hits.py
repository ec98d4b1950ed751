"""A run of hits in columns: the one form in which a search returns them.

All columns lie in one block of memory, which refers to nothing else. It is sent as it is, and
Arrow reads it in place. `HitColumns` in ranking.proto gives the layout.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearwise_server.kernel.bits import has_bit
from nearwise_server.kernel.compiler import inline
from nearwise_server.kernel.structs import Bytes, Floats, Ints, Ints32, Struct
from nearwise_server.model.query import Preference, SortKey
from nearwise_server.search.results.returned import Returned

# The columns of numbers: the hit's own, then those of each match, then attributes. The two of its
# sort key come before all that is sent.
LOG_SCORE, TOTAL_DISTANCE, SCORE, X, Y, OWN_NUMBERS = range(6)
MATCH_SCORE, MATCH_X, MATCH_Y, DISTANCE, RELEVANCE, MATCH_NUMBERS = range(6)
# The columns of text, likewise. A match has the same two as a hit, and its kind.
ID, NAME, OWN_TEXTS = range(3)
KIND, MATCH_TEXTS = range(2, 4)
# Added to the type of an attribute that none of the hits has, and that so has no column.
ABSENT = 128


class Block(Struct):
    size: int
    # See `State`.
    preference_count: int
    match_count: int
    match_owners: Ints
    planar: bool
    # A match then has one column of numbers, its distance, and none of text.
    brief: bool
    # The same memory, seen three ways. The numbers come first.
    capacity: int
    data: Bytes
    numbers: Floats
    offsets: Ints32
    # Where the other sections start: in `offsets`, and in `data`.
    first_offset: int = 0
    first_bit_byte: int = 0
    first_text_byte: int = 0
    end: int = 0
    # By attribute: its type, its column of numbers or of text, and its column of bits.
    types: Bytes
    columns: Ints32
    bit_columns: Ints32


class Routes(NamedTuple):
    # Where each starts among the points, by match and then by hit, and where the last ends.
    starts: Ints32
    # Longitude and latitude in turn, from the object to the feature.
    points: Floats


NO_ROUTES = Routes(np.zeros(1, np.int32), np.empty(0))


@dataclass(slots=True)
class Hits:
    first_rank: int
    block: Block
    returned: Returned
    preferences: Sequence[Preference]
    # See filling.py.
    places: Ints32
    routes: Routes | None = None

    def __len__(self) -> int:
        return self.block.size

    @property
    def data(self) -> memoryview:
        return self.block.data.data[8 * SCORE * self.block.size : self.block.end]

    @property
    def sort_keys(self) -> memoryview:
        return self.block.data.data[: 8 * SCORE * self.block.size]

    def heading(self) -> dict[str, Any]:
        """All that a reader needs beside `data`, under the names that `HitColumns` gives it."""
        has_others = self.block.match_count > len(self.preferences)
        heading = {
            "first_rank": self.first_rank,
            "size": self.block.size,
            "wishes": [preference.title for preference in self.preferences],
            "labels": [preference.label for preference in self.preferences],
            "many": [each.many for each in self.preferences] if has_others else [],
            "planar": self.block.planar,
            "brief": self.block.brief,
            "attribute_names": self.returned.names,
            "attribute_types": self.block.types.tobytes(),
        }
        if self.routes:
            heading["route_starts"] = self.routes.starts.tobytes()
            heading["route_points"] = self.routes.points.tobytes()
        return heading

    def sort_key(self, hit: int) -> SortKey:
        block, size = self.block, self.block.size
        cell, text = block.first_offset + ID * size + hit, block.first_text_byte
        start, end = block.offsets[cell : cell + 2].tolist()
        return SortKey(
            block.numbers.item(LOG_SCORE * size + hit),
            block.numbers.item(TOTAL_DISTANCE * size + hit),
            block.data[text + start : text + end].tobytes().decode(),
        )


@inline
def match_numbers(match: int) -> int:
    """The first of a match's columns of numbers."""
    return OWN_NUMBERS + MATCH_NUMBERS * match


@inline
def match_texts(match: int) -> int:
    return OWN_TEXTS + MATCH_TEXTS * match


@inline
def own_columns(match_count: int, brief: bool) -> tuple[int, int]:
    """How many columns of numbers, and of text, come before those of attributes."""
    if brief:
        return OWN_NUMBERS + match_count, OWN_TEXTS
    return match_numbers(match_count), match_texts(match_count)


@inline
def distance_column(block: Block, match: int) -> int:
    return OWN_NUMBERS + match if block.brief else match_numbers(match) + DISTANCE


@inline
def offset_of(block: Block, column: int, hit: int) -> int:
    """Where in `offsets` a text's start is. Its end follows."""
    return block.first_offset + column * block.size + hit


@inline
def bit_of(block: Block, column: int, hit: int) -> int:
    return 8 * (block.first_bit_byte + column * ((block.size + 7) >> 3)) + hit


@inline
def is_present(block: Block, column: int, hit: int) -> bool:
    return has_bit(block.data, bit_of(block, column, hit))
