"""A network of streets, and the lengths that are walked on it.

A *segment* joins two nodes. A run of segments with no turning is an *edge*, and edges meet at
*junctions*. A place on the network is an edge and an *offset*, its distance along that edge.

Every length is a whole number of `STEP`s. Sums are then exact in any order, so a walk measures the
same from either end.
"""

import numpy as np

from nearwise_server.kernel.compiler import inline
from nearwise_server.kernel.structs import Floats, Floats32, Ints, Ints32, Struct, as_int
from nearwise_server.spatial.geometry import Point, point_at

STEP = 2.0**-24
# Up to this straight-line distance, nobody goes by the street.
CLOSE = 20.0


class Network(Struct):
    node_ids: Ints
    positions: Floats

    # The segments on the ground come first, and form a tree with these boxes.
    ground_count: int
    boxes: Floats32
    # Two for each segment, in the direction of its edge.
    segment_nodes: Ints32
    segment_edges: Ints32
    segment_offsets: Floats

    edge_count: int
    # Two junctions for each edge: that at offset 0, and that at its length.
    edge_ends: Ints32
    edge_lengths: Floats
    # Edges with the same number here are connected.
    edge_islands: Ints32
    # Each edge's segments, in order.
    edge_starts: Ints32
    edge_segments: Ints32

    # Each junction's *links*: the junction at the far end of each of its edges, and how far it is.
    junction_count: int
    link_starts: Ints32
    link_targets: Ints32
    link_lengths: Floats
    link_edges: Ints32


_NO_NUMBERS, _NO_LENGTHS = np.empty(0, np.int32), np.empty(0)
NO_NETWORK = Network(
    node_ids=np.empty(0, np.int64),
    positions=_NO_LENGTHS,
    ground_count=0,
    boxes=np.empty(0, np.float32),
    segment_nodes=_NO_NUMBERS,
    segment_edges=_NO_NUMBERS,
    segment_offsets=_NO_LENGTHS,
    edge_count=0,
    edge_ends=_NO_NUMBERS,
    edge_lengths=_NO_LENGTHS,
    edge_islands=_NO_NUMBERS,
    edge_starts=_NO_NUMBERS,
    edge_segments=_NO_NUMBERS,
    junction_count=0,
    link_starts=_NO_NUMBERS,
    link_targets=_NO_NUMBERS,
    link_lengths=_NO_LENGTHS,
    link_edges=_NO_NUMBERS,
)


@inline
def in_steps[Length: (float, Floats)](length: Length) -> Length:
    """Rounded up, and never 0, so that no walk is shorter than the straight line."""
    return (np.floor(length * (1 / STEP)) + 1) * STEP  # type: ignore[no-any-return]


@inline
def node_of(network: Network, segment: int, end: int) -> Point:
    return point_at(network.positions, as_int(network.segment_nodes[2 * segment + end]))


@inline
def junction_at(network: Network, edge: int, end: int) -> int:
    return as_int(network.edge_ends[2 * edge + end])


@inline
def to_end(network: Network, edge: int, offset: float, end: int) -> float:
    return float(network.edge_lengths[edge] - offset) if end else offset
