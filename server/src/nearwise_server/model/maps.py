"""What the reader of a map's backdrop and the writer of its page have in common."""

from dataclasses import dataclass
from math import cos, radians
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A row of x and y for each.
type Points = NDArray[np.float64]
# The least x and y, then the greatest.
type Box = tuple[float, float, float, float]

_EARTH_RADIUS = 6_371_008.8
# Mercator has no poles.
_MAX_LATITUDE = 89.9


@dataclass(frozen=True)
class Mercator:
    """A flat map in metres east and north of one place. Its seam is on the Earth's far side."""

    lon: float
    lat: float

    @property
    def radius(self) -> float:
        return _EARTH_RADIUS * cos(radians(min(abs(self.lat), _MAX_LATITUDE)))

    @property
    def northing(self) -> float:
        """From the equator."""
        return float(self._northings(np.array(self.lat)))

    def project(self, degrees: Points) -> Points:
        east = self.radius * np.radians(_wrapped(degrees[:, 0] - self.lon))
        return np.column_stack([east, self._northings(degrees[:, 1]) - self.northing])

    def degrees(self, points: Points) -> Points:
        lat = np.degrees(np.arctan(np.sinh((points[:, 1] + self.northing) / self.radius)))
        return np.column_stack([_wrapped(self.lon + np.degrees(points[:, 0] / self.radius)), lat])

    def _northings(self, lat: NDArray[np.float64]) -> NDArray[np.float64]:
        angle = np.radians(np.clip(lat, -_MAX_LATITUDE, _MAX_LATITUDE))
        return np.asarray(self.radius * np.arcsinh(np.tan(angle)))


def _wrapped(lon: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((lon + 180) % 360 - 180)


class Scene(NamedTuple):
    """What a backdrop is wanted for. Its points and box are on the flat map."""

    plane: Mercator
    # Holds every hit.
    box: Box
    # The best hits, round which people will look closely.
    best: Points


class Paths(NamedTuple):
    """Lines, or the rings of areas, on the flat map."""

    points: Points
    # How many points each has.
    sizes: NDArray[np.int64]
    # Whether each is a hole in the area before it.
    holes: NDArray[np.bool_]


class Backdrop(NamedTuple):
    # By the names that the page has styles for.
    layers: dict[str, Paths]
    # Nothing is known beyond it.
    box: Box
    # Straight stretches of street that a name can stand on, as x, y, x, y. The best come first.
    name_places: NDArray[np.float64]
    names: list[str]
