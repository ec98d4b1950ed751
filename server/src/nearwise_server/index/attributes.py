"""A segment's attributes, as the kernels that return them with hits read them."""

import numpy as np
import pyarrow as pa

from nearwise_server.kernel.strings import Strings, to_strings, view_strings
from nearwise_server.kernel.structs import Bytes, Floats, Ints, Ints32, Struct

NO_STRINGS = to_strings([])


class DenseColumn(Struct):
    """Arrow's buffers for an attribute that has a cell in every row."""

    is_text: bool
    is_boolean: bool
    # An array with no nulls has no validity bits.
    has_nulls: bool
    validity: Bytes
    # One of these three, by the attribute's type.
    numbers: Floats
    booleans: Bytes
    texts: Strings


class RareValues(Struct):
    """The attributes that few rows have. Row r has the entries `starts[r]` to `starts[r + 1]`."""

    # With no entries, `starts` is empty too.
    count: int
    starts: Ints
    # For each entry: the place of its attribute in `Segment.rare_attributes`, and its value, which
    # is in `texts` for a text and in `numbers` for a number or a boolean (0 or 1).
    attributes: Ints32
    numbers: Floats
    texts: Strings


NO_RARE_VALUES = RareValues(
    count=0,
    starts=np.empty(0, np.int64),
    attributes=np.empty(0, np.int32),
    numbers=np.empty(0),
    texts=NO_STRINGS,
)


def view_column(array: pa.Array) -> DenseColumn:
    assert array.offset == 0
    validity, values = (buffer or b"" for buffer in array.buffers()[:2])
    is_text, is_boolean = array.type == pa.large_string(), array.type == pa.bool_()
    return DenseColumn(
        is_text=is_text,
        is_boolean=is_boolean,
        has_nulls=array.null_count > 0,
        validity=np.frombuffer(validity, np.uint8),
        numbers=np.frombuffer(values, np.float64, 0 if is_text or is_boolean else len(array)),
        booleans=np.frombuffer(values, np.uint8),
        texts=view_strings(array) if is_text else NO_STRINGS,
    )
