"""Other ways to read a segment's texts as numbers, each worked out when it is first asked for.

Few columns are ever read so, and loads and writes do not pay for the rest. Making a view of a large
segment is no work for the event loop, so `is_ready` tells whether it is there.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.index.attributes import PACKED_PREFIX, Column
from nearwise_server.index.segment import Segment
from nearwise_server.index.sorted_texts import SortedTexts, rank_texts
from nearwise_server.kernel.structs import Floats, Ints
from nearwise_server.model.lists import unpacked
from nearwise_server.model.query import NUMBER_PATTERN
from nearwise_server.model.rows import ATTRIBUTE_PREFIX, RARE_COLUMN, AttributeType

# Such as 01/02/2027 and 31.1.27.
_DAY_AND_MONTH = r"^ *[0-9]{1,2}[./-][0-9]{1,2}[./-]([0-9]{4}|[0-9]{2})\b"
_UNITS = "$€£¥₹₩₽%"
# Where commas can only mark thousands. In a bare 1,200 the comma may be a decimal one.
_GROUPED = r"^ *([$£¥₹₩] *\d{1,3}(,\d{3})+(\.\d+)?|\d{1,3}(,\d{3})+(,\d{3}|\.\d+)) *$"
_MOST_BYTES_ON_LOOP = 32 << 10


class Cells(NamedTuple):
    """A column. With items, its `texts` rank those, and its numbers only tell what is missing."""

    column: Column
    # See `Intervals`.
    item_starts: Ints = np.empty(0, np.int64)
    items: Floats = np.empty(0)


type View[T] = Callable[[pa.Array], T]


def as_numbers(texts: pa.Array) -> Cells:
    is_grouped = pc.match_substring_regex(texts, _GROUPED)
    texts = pc.if_else(is_grouped, pc.replace_substring(texts, ",", ""), texts)
    texts = pc.utf8_trim(texts, _UNITS + " ")
    plain = pc.if_else(pc.match_substring_regex(texts, NUMBER_PATTERN), texts, None)
    numbers = pc.ascii_trim(plain, " +").cast(pa.float64())
    return _of_numbers(pc.if_else(pc.is_finite(numbers), numbers, None))


def as_day_and_month(texts: pa.Array) -> Ints:
    """The cells that hold such a date."""
    found = pc.indices_nonzero(pc.match_substring_regex(texts, _DAY_AND_MONTH))
    return np.asarray(found, np.int64)


def as_ranks(texts: pa.Array) -> Cells:
    ranked = SortedTexts(texts, rank_texts(texts))
    return Cells(Column(len(texts), ranked.ranks, ranked))


def as_rows(texts: pa.Array) -> Cells:
    """For ids, which a hash table finds with no need to sort them."""
    return Cells(Column(len(texts), np.arange(len(texts), dtype=float)))


def as_split_text(texts: pa.Array) -> Cells:
    lists = pc.split_pattern(texts, ";")
    return _of_lists(lists, pc.utf8_trim_whitespace(lists.values))


def as_list(packed: pa.Array) -> Cells:
    lists = unpacked(packed)
    return _of_lists(lists, lists.values)


def _of_numbers(numbers: pa.Array) -> Cells:
    return Cells(Column(len(numbers), numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)))


def _of_lists(lists: pa.Array, items: pa.Array) -> Cells:
    ranked = SortedTexts(items, rank_texts(items))
    column = replace(_of_numbers(pc.list_value_length(lists)).column, texts=ranked)
    return Cells(column, lists.offsets.to_numpy().astype(np.int64), ranked.ranks)


_kept: WeakKeyDictionary[Segment, dict[tuple[View[Any], str], Any]] = WeakKeyDictionary()


def source_of(segment: Segment, attribute: str) -> str:
    """The table's column that holds an attribute's texts. All rare attributes share one."""
    if attribute not in segment.dense_columns:
        return RARE_COLUMN
    is_list = segment.attribute_types[attribute] is AttributeType.LIST
    return PACKED_PREFIX * is_list + ATTRIBUTE_PREFIX + attribute


def texts_of(segment: Segment, source: str) -> pa.Array:
    array = segment.array(source)
    return array.values.field("text") if source == RARE_COLUMN else array


def is_ready(segment: Segment, view: View[Any], source: str) -> bool:
    return (view, source) in _kept.get(segment, ()) or (
        texts_of(segment, source).nbytes <= _MOST_BYTES_ON_LOOP
    )


def viewed[T](segment: Segment, view: View[T], source: str) -> T:
    views = _kept.setdefault(segment, {})
    if (view, source) not in views:
        texts = texts_of(segment, source)
        if source == "name":
            # Hits and rows show no difference between an empty name and none.
            texts = pc.if_else(pc.equal(texts, ""), None, texts)
        views[view, source] = view(texts)
    return cast(T, views[view, source])
