"""A collection of features as a search for one collection of objects reads it."""

from nearwise_server.index.gaps import Gaps
from nearwise_server.index.inverted_file import FeaturePart
from nearwise_server.kernel.compiler import inline
from nearwise_server.kernel.structs import Struct


class PairedPart(Struct):
    number: int
    part: FeaturePart
    gaps: Gaps


class Pairing(Struct):
    # Live ones only.
    feature_count: int
    part_count: int
    parts: list[PairedPart]


@inline
def paired_feature(pairing: Pairing, number: int) -> tuple[PairedPart, int]:
    """Features are numbered on from one part to the next. This gives one's part, and row there."""
    parts, which = pairing.parts, 0
    while number >= parts[which].part.index.size:
        number, which = number - parts[which].part.index.size, which + 1
    return parts[which], number
