"""Geometries as flat arrays of rings and lines, with the way that each edge takes on the globe."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearwise_server.model.extras import geo_library

# An array of shapely geometries, with None where there is none.
Geometries = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_ON_OUTLINE_DEGREES = 1e-9


class Paths(NamedTuple):
    """A point is a path of one vertex. An area's rings are together, its shell first."""

    # For each vertex: where it is, the step to the next (0 from a path's last), and its path.
    coordinates: Floats
    steps: Floats
    path: Ints
    # For each path: its geometry, and its area or -1.
    owners: Ints
    areas: Ints

    def total(self, values: Floats) -> Floats:
        """For each path, the sum over its vertices."""
        return np.asarray(np.bincount(self.path, values, len(self.owners)), np.float64)

    def turns(self) -> Floats:
        """How often each path goes eastward round the globe."""
        return np.asarray(np.rint(self.total(self.steps[:, 0]) / 360))

    def shells(self) -> Ints:
        """For each path, its area's shell. For a line, itself."""
        numbers = np.arange(len(self.areas))
        is_first = (np.diff(self.areas, prepend=-1) != 0) | (self.areas < 0)
        return np.maximum.accumulate(np.where(is_first, numbers, 0))

    def poles(self) -> Floats:
        """The latitude of the pole that each ring encloses, or 0. It is the nearer one."""
        turns, shells = self.turns(), self.shells()
        middles = self.coordinates[:, 1] + self.steps[:, 1] / 2
        nearer = np.where(self.total(self.steps[:, 0] * middles) * turns >= 0, 90.0, -90.0)
        poles = np.where(turns[shells] != 0, nearer[shells], nearer)
        return np.where((turns != 0) & (self.areas >= 0), poles, 0.0)


def paths_of(geometries: Geometries, planar: bool) -> Paths:
    shapely = geo_library("shapely")
    parts, owners = geometries, np.arange(len(geometries))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, parents = shapely.get_parts(parts, return_index=True)
        owners = owners[parents]
    is_area = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    rings, areas = shapely.get_rings(parts[is_area], return_index=True)
    owners = np.concatenate([owners[is_area][areas], owners[~is_area]])
    areas = np.concatenate([areas, np.full(len(owners) - len(areas), -1)])
    order = np.argsort(owners, kind="stable")
    lines = np.concatenate([rings, parts[~is_area]])[order]
    coordinates, path = shapely.get_coordinates(lines, return_index=True)
    steps = np.diff(coordinates, axis=0, append=coordinates[-1:])
    steps[np.diff(path, append=-1) != 0] = 0
    paths = Paths(coordinates, steps, path, owners[order], areas[order])
    if not planar and (np.abs(steps[:, 0]) > 180).any():
        _take_short_ways(paths)
    return paths


def _take_short_ways(paths: Paths) -> None:
    """An edge from 179° to -179° takes the short way. One from -180° to 180° circles the globe.

    The latter is only a change of sign where its path passes over the date line.
    """
    east, path = paths.steps[:, 0], paths.path
    is_whole = np.abs(east) == 360
    is_long = (np.abs(east) > 180) & ~is_whole
    east[is_long] -= 360 * np.sign(east[is_long])
    passes = is_whole & (np.roll(east, 1) * east < 0) & (np.roll(east, -1) * east < 0)
    crosses = paths.total((is_long | passes).astype(float)) > 0
    # A ring that is closed as it is written must not be opened.
    opens = np.abs(paths.total(np.where(is_whole, 0, east))) > 180
    opens &= (paths.areas >= 0) & (paths.turns() == 0)
    east[is_whole & (crosses & ~opens)[path]] = 0


def may_wrap(coordinates: Floats, owners: Ints) -> Ints:
    """The geometries that may have an edge over the date line, from all of their vertices."""
    jumps = (np.abs(np.diff(coordinates[:, 0])) > 180) & (np.diff(owners) == 0)
    return np.unique(owners[1:][jumps])


def point_on(paths: Paths) -> tuple[float, float]:
    """A point on one geographic shape: inside its widest area, if it has any."""
    areas, east = paths.areas[paths.path], paths.steps[:, 0]
    edge = np.argmax(np.abs(east) * (areas >= 0))
    if areas[edge] >= 0 and east[edge]:
        lon = (paths.coordinates[edge, 0] + east[edge] / 2 + 180) % 360 - 180
        crossed, latitudes = _crossings(paths, lon)
        latitudes = latitudes[areas[crossed] == areas[edge]]
        if len(latitudes) % 2:
            poles = paths.poles()[paths.areas == areas[edge]]
            latitudes = np.append(latitudes, poles[np.argmax(np.abs(poles))])
        if len(latitudes):
            inside = np.sort(latitudes).reshape(-1, 2)
            return lon, inside[np.argmax(np.diff(inside))].mean()
    x, y = paths.coordinates[len(paths.coordinates) // 2]
    return x, y


def lies_on(paths: Paths, lon: float, lat: float) -> bool:
    """Whether a point is on one geographic shape."""
    crossed, latitudes = _crossings(paths, lon)
    x, y = paths.coordinates.T
    upright = (
        (x == lon) & (paths.steps[:, 0] == 0) & ((lat - y) * (lat - y - paths.steps[:, 1]) <= 0)
    )
    if (upright | (x == lon) & (y == lat)).any():
        return True
    if (np.abs(latitudes - lat) < _ON_OUTLINE_DEGREES).any():
        return True
    # Each area's edges to the north, where a ring round the North Pole counts as one more.
    areas = np.append(
        paths.areas[paths.path[crossed[latitudes > lat]]], paths.areas[paths.poles() > 0]
    )
    return bool((np.bincount(areas[areas >= 0]) % 2).any())


def _crossings(paths: Paths, lon: float) -> tuple[Ints, Floats]:
    """The edges that cross a meridian, and where. An edge's eastern end does not count."""
    x, y = paths.coordinates.T
    east, north = paths.steps.T
    # From the vertices alone, so that both edges at a vertex agree on which side it lies.
    ahead = (lon - x) % 360
    ahead_of_next = np.roll(ahead, -1)
    from_west = np.where(east > 0, ahead, ahead_of_next)
    from_east = np.where(east > 0, ahead_of_next, ahead)
    edges = np.flatnonzero((east != 0) & (from_east - from_west + np.abs(east) > 180))
    share = from_west[edges] / np.abs(east[edges])
    return edges, y[edges] + north[edges] * np.where(east[edges] > 0, share, 1 - share)
