"""Distance on foot by SciPy's Dijkstra over every street node. It shares no code with the engine.

A feature is a dict with `x` and `y`, and perhaps a shapely `shape`, as in the oracle.
"""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import shapely
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import cKDTree

EARTH_RADIUS = 6_371_008.8
SHORTEST_PART, DOOR_SPACING, NEXT_DOOR = 1000, 20, 20
# Joins that differ by less are equal on paper.
_ROUNDING = 1e-7
_SAMPLE_SPACING = 15


def directions(lon, lat) -> np.ndarray:
    lon, lat = np.radians(lon), np.radians(lat)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def metres(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return 2 * EARTH_RADIUS * np.arcsin(np.minimum(np.linalg.norm(one - other, axis=-1) / 2, 1))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


def _counting(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For counts of 2 and 3: the owners 0 0 1 1 1, and the steps 0 1 0 1 2."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def _paths(shape) -> list[np.ndarray]:
    if hasattr(shape, "geoms"):
        return [path for part in shape.geoms for path in _paths(part)]
    lines = shapely.get_rings(shape) if shape.geom_type == "Polygon" else [shape]
    return [shapely.get_coordinates(line) for line in lines]


def doors_of(feature) -> np.ndarray:
    """The longitude and latitude of each point at which a feature is reached."""
    if feature.get("shape") is None:
        return np.array([[feature["x"], feature["y"]]])
    doors = []
    for path in _paths(feature["shape"]):
        corners = directions(*path.T)
        parts = np.ceil(metres(corners[:-1], corners[1:]) / DOOR_SPACING).astype(int)
        edges, steps = _counting(parts)
        shares = (steps / parts[edges])[:, None]
        doors += [path[edges] + shares * (path[edges + 1] - path[edges]), path[-1:]]
    return np.concatenate(doors)


def straight(lon: np.ndarray, lat: np.ndarray, feature) -> np.ndarray:
    """Metres to a feature, which must be small enough to be flat if it is a shape."""
    if feature.get("shape") is None:
        return metres(directions(lon, lat), directions(feature["x"], feature["y"]))
    squeeze = np.array([math.cos(math.radians(feature["y"])), 1])
    flat = shapely.transform(feature["shape"], lambda points: points * squeeze)
    lines = shapely.shortest_line(shapely.points(lon * squeeze[0], lat), flat)
    nearest = shapely.get_coordinates(lines)[1::2] / squeeze
    return metres(directions(lon, lat), directions(*nearest.T))


class Joins(NamedTuple):
    """Where some points meet the streets."""

    segment: np.ndarray
    # Metres from the segment's first node.
    along: np.ndarray
    # Metres from the point.
    connector: np.ndarray


class Network:
    """From a table with the columns of `model.streets`. Segments lie in the order of their ids."""

    def __init__(self, table: pa.Table):
        def both(name: str) -> np.ndarray:
            return np.concatenate([table[f"{end}_{name}"].to_numpy() for end in ("from", "to")])

        self.node_ids, firsts, nodes = np.unique(both("node"), True, True)
        self.lon, self.lat = both("lon")[firsts], both("lat")[firsts]
        self.nodes = directions(self.lon, self.lat)
        low, high = np.sort(nodes.reshape(2, -1), axis=0)
        pairs, listed_as = np.unique(low * len(firsts) + high, return_inverse=True)
        on_ground = np.bincount(listed_as, table["on_ground"].to_numpy()) > 0
        self.first, self.second = np.divmod(pairs, len(firsts))
        self.length = metres(self.nodes[self.first], self.nodes[self.second])

        parts = csgraph.connected_components(self._graph(), directed=False)[1][self.first]
        part_length = np.bincount(parts, self.length)[parts]
        kept = (part_length >= min(SHORTEST_PART, part_length.max())) & (self.first != self.second)
        self.first, self.second = self.first[kept], self.second[kept]
        self.length, self.on_ground = self.length[kept], on_ground[kept]
        self.graph = self._graph()

        ground = np.flatnonzero(self.on_ground)
        counts = (self.length[ground] // _SAMPLE_SPACING).astype(int) + 1
        owners, steps = _counting(counts)
        self._sampled = ground[owners]
        along = (steps + 0.5) / counts[owners] * self.length[self._sampled]
        self._samples = cKDTree(self.position(self._sampled, along), balanced_tree=False)

    def _graph(self) -> sparse.csr_array:
        ends = np.r_[self.first, self.second], np.r_[self.second, self.first]
        return sparse.csr_array((np.tile(self.length, 2), ends), shape=(len(self.nodes),) * 2)

    def _axes(self, segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each segment's middle, and its heading there."""
        first, second = self.nodes[self.first[segments]], self.nodes[self.second[segments]]
        middle, chord = _unit(first + second), second - first
        return middle, _unit(chord - middle * np.sum(chord * middle, axis=1, keepdims=True))

    def position(self, segments: np.ndarray, along: np.ndarray) -> np.ndarray:
        middle, heading = self._axes(segments)
        angle = ((along - self.length[segments] / 2) / EARTH_RADIUS)[:, None]
        return middle * np.cos(angle) + heading * np.sin(angle)

    def project(self, points: np.ndarray, segments: np.ndarray) -> Joins:
        """Each point onto the segment that is paired with it."""
        (middle, heading), length = self._axes(segments), self.length[segments]
        angle = np.arctan2(np.sum(points * heading, axis=1), np.sum(points * middle, axis=1))
        along = np.clip(angle * EARTH_RADIUS + length / 2, 0, length)
        return Joins(segments, along, metres(points, self.position(segments, along)))

    def join(self, lon: np.ndarray, lat: np.ndarray) -> Joins:
        points = directions(lon, lat)
        # The nearest point of all has a sample within half their spacing.
        reach = self._samples.query(points)[0] + 0.51 * _SAMPLE_SPACING / EARTH_RADIUS
        close = self._samples.query_ball_point(points, reach)
        owners = np.repeat(np.arange(len(points)), list(map(len, close)))
        found = self.project(points[owners], self._sampled[np.fromiter(chain(*close), int)])
        firsts = np.searchsorted(owners, np.arange(len(points)))
        least = np.minimum.reduceat(found.connector, firsts)[owners]
        order = np.lexsort((found.segment, found.connector > least + _ROUNDING, owners))
        return Joins(*(column[order[firsts]] for column in found))

    def between(self, starts: Joins, doors: Joins) -> np.ndarray:
        """Metres from each start to the best of the doors, with both connectors."""
        count, graph = len(self.nodes), self.graph
        # One more node stands for all the doors.
        entries = np.full(count, np.inf)
        behind = self.length[doors.segment] - doors.along
        np.minimum.at(entries, self.first[doors.segment], doors.connector + doors.along)
        np.minimum.at(entries, self.second[doors.segment], doors.connector + behind)
        ends = np.flatnonzero(entries < np.inf)
        arrays = (
            np.r_[graph.data, entries[ends]],
            np.r_[graph.indices, ends],
            np.r_[graph.indptr, graph.nnz + len(ends)],
        )
        field = csgraph.dijkstra(sparse.csr_array(arrays, (count + 1, count + 1)), indices=count)
        walks = np.minimum(
            field[self.first[starts.segment]] + starts.along,
            field[self.second[starts.segment]] + self.length[starts.segment] - starts.along,
        )
        sharing = np.flatnonzero(np.isin(starts.segment, doors.segment))
        direct = np.abs(starts.along[sharing, None] - doors.along) + doors.connector
        direct[starts.segment[sharing, None] != doors.segment] = np.inf
        walks[sharing] = np.minimum(walks[sharing], direct.min(axis=1))
        return starts.connector + walks


class Walks:
    """From some points to any feature. Infinite where it cannot be reached."""

    def __init__(self, network: Network, lon, lat):
        self.network, self._lon, self._lat = network, np.asarray(lon, float), np.asarray(lat, float)
        self._joins = network.join(self._lon, self._lat)

    def to(self, feature) -> np.ndarray:
        doors = doors_of(feature)
        walks = self.network.between(self._joins, self.network.join(*doors.T))
        close = self._around(doors)
        lines = straight(self._lon[close], self._lat[close], feature)
        walks[close] = np.where(lines <= NEXT_DOOR, lines, walks[close])
        return walks

    def _around(self, doors: np.ndarray) -> np.ndarray:
        """The points that are far enough north and south to be next door."""
        margin = 2 * math.degrees(NEXT_DOOR / EARTH_RADIUS)
        south, north = doors[:, 1].min() - margin, doors[:, 1].max() + margin
        return np.flatnonzero((south <= self._lat) & (self._lat <= north))
