"""A *pile* is 16 or more features with no shape on the very same point, as geocoders leave them.

Its features lie together and in the order of their ids, so a search need only read the first few.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.kernel.structs import Ints, Ints32
from nearwise_server.spatial.forest import FANOUT
from nearwise_server.spatial.ordering import hilbert_positions


def feature_order(table: pa.Table) -> Ints:
    """Along a Hilbert curve, with each pile in one piece."""
    positions = hilbert_positions(table["x"].to_numpy(), table["y"].to_numpy())
    order = np.argsort(positions)
    positions = positions[order]
    starts, ends = _long_runs(positions[1:] == positions[:-1]).T
    if len(starts):
        sizes = ends - starts
        crowded = np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        keys = {
            "position": positions[crowded],
            "has_shape": pc.is_valid(table["shape"]).take(order[crowded]),
        }
        keys |= {name: table[name].take(order[crowded]) for name in ("x", "y", "id")}
        by_keys = pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys])
        order[crowded] = order[crowded][by_keys]
    return order


def pile_edges(table: pa.Table) -> Ints32:
    """The first row of each pile, and the row after its last."""
    x, y = table["x"].to_numpy(), table["y"].to_numpy()
    is_point = pc.is_null(table["shape"]).to_numpy()
    like_next = (x[1:] == x[:-1]) & (y[1:] == y[:-1]) & is_point[1:] & is_point[:-1]
    return _long_runs(like_next).reshape(-1).astype(np.int32)


def _long_runs(like_next: NDArray[np.bool_]) -> Ints:
    if np.count_nonzero(like_next) < FANOUT - 1:
        return np.empty((0, 2), np.int64)
    changes = np.flatnonzero(np.diff(like_next, prepend=False, append=False))
    runs: Ints = changes.reshape(-1, 2) + np.array([0, 1])
    return runs[runs[:, 1] - runs[:, 0] >= FANOUT]
