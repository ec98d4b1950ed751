"""Turns segments of streets into a network, and back."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearwise_server.kernel.compiler import bulk_kernel, inline
from nearwise_server.kernel.structs import Bytes, Floats, Ints, Struct
from nearwise_server.model.streets import STREETS_SCHEMA, Streets
from nearwise_server.spatial.forest import cell_boxes, item_boxes, single_tree
from nearwise_server.spatial.geometry import EARTH_RADIUS, to_space
from nearwise_server.spatial.network import STEP, Network, in_steps
from nearwise_server.spatial.ordering import hilbert_order

LEAST_ISLAND_METRES = 1000.0
# A thousandth of a millimetre, which drops a round trip's noise.
_DECIMALS = 11


class Dropped(NamedTuple):
    """The islands that were too short to keep."""

    islands: int
    metres: float


class _Segments(NamedTuple):
    # A row of two nodes for each.
    nodes: Ints
    lengths: Floats
    on_ground: NDArray[np.bool_]


class _Tracing(Struct):
    """An *end* is twice a segment's number, plus 1 for its second node."""

    node_count: int
    segment_count: int
    nodes: Ints
    # The ends at each node.
    starts: Ints
    ends: Ints
    is_junction: Bytes
    is_traced: Bytes
    # The end by which each segment is entered, one edge after another.
    entered: Ints
    islands: Ints


def build_network(streets: Streets) -> tuple[Network, Dropped]:
    """Some segment must be on the ground. If none that is kept is, `ground_count` is 0."""
    ids, positions, segments = _numbered(streets)
    tracing = _traced(segments.nodes, len(ids))
    islands = tracing.islands[segments.nodes[:, 0]]
    metres = np.bincount(islands, segments.lengths)
    stays = (metres >= LEAST_ISLAND_METRES) | (metres == metres.max())
    dropped = Dropped(int(np.count_nonzero(metres[~stays])), float(metres[~stays].sum()))

    entered = tracing.entered[stays[islands[tracing.entered >> 1]]]
    nodes = np.column_stack([tracing.nodes[entered], tracing.nodes[entered ^ 1]])
    is_junction, is_kept = tracing.is_junction > 0, np.zeros(len(ids), bool)
    is_kept[nodes] = True
    kept = _Segments(
        (np.cumsum(is_kept) - 1)[nodes],
        segments.lengths[entered >> 1],
        segments.on_ground[entered >> 1],
    )
    network = _assembled(
        ids[is_kept], positions[is_kept], is_junction[is_kept], kept, islands[entered >> 1]
    )
    return network, dropped


def streets_of(network: Network) -> Streets:
    x, y, z = network.positions.reshape(-1, 3).T
    lon = np.degrees(np.arctan2(y, x)).round(_DECIMALS)
    lat = np.degrees(np.arctan2(z, np.hypot(x, y))).round(_DECIMALS)
    first, second = network.segment_nodes.reshape(-1, 2).T
    ids, on_ground = network.node_ids, np.arange(len(first)) < network.ground_count
    columns = ids[first], ids[second], lon[first], lat[first], lon[second], lat[second], on_ground
    return Streets(pa.table(list(columns), schema=STREETS_SCHEMA))


def _numbered(streets: Streets) -> tuple[Ints, Floats, _Segments]:
    """Nodes along a Hilbert curve, and each segment once."""

    def both(name: str) -> NDArray[np.generic]:
        return np.concatenate([streets.table[f"{end}_{name}"].to_numpy() for end in ("from", "to")])

    ids, firsts, nodes = np.unique(both("node"), return_index=True, return_inverse=True)
    lon, lat = (both(name)[firsts].astype(np.float64) for name in ("lon", "lat"))
    order, numbers = hilbert_order(lon, lat), np.empty(len(ids), np.int64)
    numbers[order] = np.arange(len(ids))
    one, other = numbers[nodes].reshape(2, -1)
    # Of a segment's copies, one on the ground sorts first.
    keys = np.minimum(one, other) << 32 | np.maximum(one, other) << 1
    keys = np.sort((keys | ~streets.table["on_ground"].to_numpy())[one != other])
    keys = keys[np.diff(keys >> 1, prepend=-1) != 0]
    pairs = np.column_stack([keys >> 32, (keys & 0xFFFF_FFFF) >> 1])
    positions = to_space(lon[order], lat[order], planar=False)
    chords = np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1)
    arcs = 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS), 1))
    return ids[order].astype(np.int64), positions, _Segments(pairs, in_steps(arcs), keys & 1 == 0)


def _traced(pairs: Ints, node_count: int) -> _Tracing:
    nodes = pairs.reshape(-1)
    degrees = np.bincount(nodes, minlength=node_count)
    tracing = _Tracing(
        node_count=node_count,
        segment_count=len(pairs),
        nodes=nodes,
        starts=_starts(degrees),
        ends=np.argsort(nodes, kind="stable"),
        is_junction=(degrees != 2).view(np.uint8),
        is_traced=np.zeros(len(pairs), np.uint8),
        entered=np.empty(len(pairs), np.int64),
        islands=np.arange(node_count),
    )
    _trace(tracing)
    return tracing


@bulk_kernel
def _trace(tracing: _Tracing) -> None:
    nodes, islands, count = tracing.nodes, tracing.islands, 0
    for segment in range(tracing.segment_count):
        one, other = _root(islands, nodes[2 * segment]), _root(islands, nodes[2 * segment + 1])
        islands[max(one, other)] = min(one, other)
    for node in range(tracing.node_count):
        islands[node] = _root(islands, node)
        # So that a plain ring has a junction too.
        if islands[node] == node:
            tracing.is_junction[node] = 1
    for node in range(tracing.node_count):
        for at in range(tracing.starts[node], tracing.starts[node + 1]):
            end = tracing.ends[at]
            while tracing.is_junction[node] and not tracing.is_traced[end >> 1]:
                tracing.entered[count], tracing.is_traced[end >> 1] = end, 1
                count += 1
                if not tracing.is_junction[nodes[end ^ 1]]:
                    first = tracing.starts[nodes[end ^ 1]]
                    end = tracing.ends[first + (tracing.ends[first] == end ^ 1)]


@inline
def _root(parents: Ints, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def _assembled(
    ids: Ints, positions: Floats, is_junction: NDArray[np.bool_], traced: _Segments, islands: Ints
) -> Network:
    """The segments are those of one edge after another, each in its edge's direction."""
    begins_edge = is_junction[traced.nodes[:, 0]]
    edges, starts = np.cumsum(begins_edge) - 1, np.append(np.flatnonzero(begins_edge), len(islands))
    steps = _starts((traced.lengths / STEP).astype(np.int64))
    lengths = np.diff(steps[starts]) * STEP
    end_nodes = np.column_stack([traced.nodes[starts[:-1], 0], traced.nodes[starts[1:] - 1, 1]])
    ends = (np.cumsum(is_junction) - 1)[end_nodes].reshape(-1)
    links = np.argsort(ends, kind="stable")

    order = np.argsort(traced.nodes.min(axis=1) + len(ids) * ~traced.on_ground, kind="stable")
    numbers = np.empty(len(order), np.int32)
    numbers[order] = np.arange(len(order))
    ground = order[: np.count_nonzero(traced.on_ground)]
    return Network(
        node_ids=ids,
        positions=positions.reshape(-1),
        ground_count=len(ground),
        boxes=_boxes(positions, traced.nodes[ground], traced.lengths[ground]),
        segment_nodes=traced.nodes[order].astype(np.int32).reshape(-1),
        segment_edges=edges[order].astype(np.int32),
        segment_offsets=(steps[:-1] - steps[starts[edges]])[order] * STEP,
        edge_count=len(lengths),
        edge_ends=ends.astype(np.int32),
        edge_lengths=lengths,
        edge_islands=islands[starts[:-1]].astype(np.int32),
        edge_starts=starts.astype(np.int32),
        edge_segments=numbers,
        junction_count=int(is_junction.sum()),
        link_starts=_starts(np.bincount(ends)).astype(np.int32),
        link_targets=ends[links ^ 1].astype(np.int32),
        link_lengths=lengths[links >> 1],
        link_edges=(links >> 1).astype(np.int32),
    )


def _boxes(positions: Floats, pairs: Ints, lengths: Floats) -> NDArray[np.float32]:
    one, other = positions[pairs[:, 0]], positions[pairs[:, 1]]
    # A segment follows the ground, which bulges above its chord.
    bulge = (lengths**2 / (8 * EARTH_RADIUS))[:, None]
    low, high = np.minimum(one, other) - bulge, np.maximum(one, other) + bulge
    return cell_boxes(single_tree(len(pairs)), item_boxes(low, high, np.float32))


def _starts(counts: Ints) -> Ints:
    return np.append(0, np.cumsum(counts))
