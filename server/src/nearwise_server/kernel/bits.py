"""Sets of row numbers, a bit each, in Arrow's bit order."""

import numpy as np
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
