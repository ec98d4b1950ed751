"""Sets of row numbers, a bit each, in Arrow's bit order."""

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from nearwise_server.kernel.compiler import inline
from nearwise_server.kernel.structs import Bytes


def no_bits(size: int) -> Bytes:
    return np.zeros(size // 8 + 1, np.uint8)


def as_mask(bits: Bytes, size: int) -> NDArray[np.bool_]:
    return np.unpackbits(bits, count=size, bitorder="little").view(np.bool_)


@inline
def has_bit(bits: Bytes, index: int) -> bool:
    return bool(bits[index >> 3] >> (index & 7) & 1)


@inline
def set_bit(bits: Bytes, index: int) -> None:
    bits[index >> 3] |= 1 << (index & 7)


@inline
def take_lowest_bit(bits: int) -> tuple[int, int]:
    """Of a whole number that is not 0: the place of its lowest bit, and the other bits."""
    return _lowest_bit(bits), bits & (bits - 1)


def _lowest_bit(bits: int) -> int:
    return int(bits & -bits).bit_length() - 1


type_callable(_lowest_bit)(lambda _: lambda bits: bits)
lower_builtin(_lowest_bit, types.Integer)(
    lambda _, builder, __, arguments: builder.cttz(arguments[0], cgutils.true_bit)
)
