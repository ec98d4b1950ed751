"""A collection of features as a search for one collection of objects reads it."""

from nearwise_server.index.gaps import Gaps
from nearwise_server.index.inverted_file import FeaturePart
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
