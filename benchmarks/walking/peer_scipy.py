"""Walking with SciPy at its best: chains contracted, and every join worked out beforehand."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from scipy import sparse
from scipy.sparse import csgraph

from benchmarks.walking.reference import (
    EARTH_RADIUS,
    NEXT_DOOR,
    Joins,
    Network,
    doors_of,
    straight,
)
from nearwise import Near

_FIRST_LIMIT = 400
_NEXT_DOOR_DEGREES = 1.1 * math.degrees(NEXT_DOOR / EARTH_RADIUS)


class Junctions:
    """A network with each chain of segments made one edge."""

    def __init__(self, network: Network):
        count, ends = len(network.nodes), np.r_[network.first, network.second]
        degrees = np.bincount(ends, minlength=count)
        is_junction = degrees != 2
        # A ring needs one too.
        is_junction[np.unique(csgraph.connected_components(network.graph)[1], True)[1]] = True
        self.nodes = np.flatnonzero(is_junction & (degrees > 0))
        # With a node of its own for each end at a junction, the network falls apart into chains.
        cut = np.flatnonzero(is_junction[ends])
        junction_of_tip = np.searchsorted(self.nodes, ends[cut])
        ends[cut] = tips = count + np.arange(len(cut))
        first, second = ends.reshape(2, -1)
        chains = sparse.csr_array((network.length, (first, second)), (count + len(cut),) * 2)
        labels = csgraph.connected_components(chains, directed=False)[1]
        starts, stops = np.argsort(labels[tips], kind="stable").reshape(-1, 2).T
        offsets = csgraph.dijkstra(chains, directed=False, indices=tips[starts], min_only=True)
        self.first, self.second = junction_of_tip[starts], junction_of_tip[stops]
        self.length = offsets[tips[stops]]
        self._edge_of = np.searchsorted(labels[tips[starts]], labels[first])
        self._offset, self._sense = offsets[first], np.sign(offsets[second] - offsets[first])
        self._network = network

    def join(self, lon: np.ndarray, lat: np.ndarray) -> Joins:
        """With an edge in place of each segment."""
        segment, along, connector = self._network.join(lon, lat)
        along = self._offset[segment] + self._sense[segment] * along
        return Joins(self._edge_of[segment], along, connector)

    def exits(self, joins: Joins) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each end of their edges: the junctions, and the metres to them."""
        edge, along, connector = joins
        behind = np.maximum(self.length[edge] - along, 0)
        return [(self.first[edge], connector + along), (self.second[edge], connector + behind)]


def _shortest(starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray, shape) -> sparse.csr_array:
    """SciPy would add parallel edges up."""
    edges = pd.Series(lengths).groupby([starts, ends]).min()
    at = (edges.index.get_level_values(level).astype(np.int32) for level in (0, 1))
    return sparse.csr_array((edges.to_numpy(), tuple(at)), shape)


class _Places(NamedTuple):
    # With a last node that leads to all their doors.
    graph: sparse.csr_array
    # The objects that reach one of them without passing a junction, and in how many metres.
    close: np.ndarray
    metres: np.ndarray


class SciPyPeer:
    def __init__(self, network: Network, objects: pa.Table, kinds: Mapping[str, Sequence[dict]]):
        self.junctions = junctions = Junctions(network)
        self._ids = objects["id"].combine_chunks()
        self._lon, self._lat = (objects[axis].to_numpy() for axis in "xy")
        joins = junctions.join(self._lon, self._lat)
        self._exits = junctions.exits(joins)
        self._joins = pd.DataFrame(joins._asdict()).reset_index().set_index("segment").sort_index()
        self._tree = shapely.STRtree(shapely.points(self._lon, self._lat))
        ends = np.r_[junctions.first, junctions.second], np.r_[junctions.second, junctions.first]
        size = len(junctions.nodes) + 1
        self._graph = _shortest(*ends, np.tile(junctions.length, 2), (size, size))
        self._kinds = {kind: self._places(features) for kind, features in kinds.items()}

    def _places(self, features: Sequence[dict]) -> _Places:
        doors = self.junctions.join(*np.concatenate(list(map(doors_of, features))).T)
        ends, lengths = map(np.concatenate, zip(*self.junctions.exits(doors), strict=True))
        source = _shortest(np.zeros_like(ends), ends, lengths, (1, self._graph.shape[1]))
        pairs = pd.DataFrame(doors._asdict()).join(self._joins, "segment", "inner", rsuffix="2")
        direct = (pairs.along - pairs.along2).abs() + pairs.connector + pairs.connector2
        close = pd.concat([direct.set_axis(pairs["index"]), self._next_door(features)])
        least = close.groupby(level=0).min()
        graph = sparse.vstack([self._graph[:-1], source], "csr")
        return _Places(graph, least.index.to_numpy(int), least.to_numpy())

    def _next_door(self, features: Sequence[dict]) -> pd.Series:
        objects, lines = [], []
        for feature in features:
            place = feature.get("shape") or shapely.Point(feature["x"], feature["y"])
            reach = _NEXT_DOOR_DEGREES / math.cos(math.radians(feature["y"]))
            objects.append(near := self._tree.query(place, "dwithin", reach))
            lines.append(straight(self._lon[near], self._lat[near], feature))
        found = pd.Series(np.concatenate(lines), np.concatenate(objects))
        return found[found <= NEXT_DOOR]

    def distances(self, wish: Near, limit: float = np.inf) -> np.ndarray:
        """From every object. Those past `limit` may be too long."""
        point = [{"x": wish.lon, "y": wish.lat}]
        graph, close, metres = self._kinds[wish.keywords] if wish.keywords else self._places(point)
        field = csgraph.dijkstra(graph, indices=graph.shape[0] - 1, limit=limit)
        walks = np.minimum(*(field.take(junctions) + way for junctions, way in self._exits))
        walks[close] = np.minimum(walks[close], metres)
        return walks

    def top(self, wishes: Sequence[Near], k: int = 10, limit: float = np.inf) -> np.ndarray:
        """The best scores."""
        halvings = np.zeros(len(self._ids))
        for wish in wishes:
            if wish.neighborhood == "range":
                halvings[self.distances(wish, wish.radius) > wish.radius] = np.inf
            else:
                halvings += self.distances(wish, limit) / wish.radius
        best = np.sort(np.partition(halvings, k)[:k])
        return np.exp2(-best[best < np.inf])

    def top_within_a_limit(self, wishes: Sequence[Near], k: int = 10) -> np.ndarray:
        """Each Dijkstra stops early, and runs again if that could have changed the answer."""
        scores = self.top(wishes, k, _FIRST_LIMIT)
        radii = [wish.radius for wish in wishes if wish.neighborhood != "range"]
        needed = -math.log2(scores[-1]) * max(radii, default=0) if len(scores) == k else np.inf
        return self.top(wishes, k, needed) if radii and needed > _FIRST_LIMIT else scores

    def table(self, wishes: Sequence[Near]) -> pa.Table:
        return ranked_table(self._ids, wishes, list(map(self.distances, wishes)))


def ranked_table(ids: pa.Array, wishes: Sequence[Near], walks: Sequence[np.ndarray]) -> pa.Table:
    """Ids, scores and distances."""
    halvings = sum(metres / wish.radius for wish, metres in zip(wishes, walks, strict=True))
    order = np.argsort(halvings)[: np.isfinite(halvings).sum()]
    columns = {f"match{at}_distance": metres[order] for at, metres in enumerate(walks, 1)}
    return pa.table({"id": ids.take(order), "score": np.exp2(-halvings[order]), **columns})
