"""The box to which a load is cut."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from nearwise_server.model import shapes
from nearwise_server.model.errors import invalid
from nearwise_server.model.extras import geo_library
from nearwise_server.model.shape_paths import Geometries

# More than a float32 is off by, in degrees.
_MARGIN = 1e-4
_METRES_A_DEGREE = 111_195


class Region(NamedTuple):
    """In degrees, or in x and y for a planar load. West beyond east crosses the date line."""

    west: float
    south: float
    east: float
    north: float

    @staticmethod
    def parse(text: str, planar: bool) -> Region:
        try:
            region = Region(*map(float, text.split(",")))
        except TypeError, ValueError:
            raise invalid("--region", text, "four numbers: WEST,SOUTH,EAST,NORTH") from None
        west, south, east, north = region
        if planar and not (west <= east and south <= north):
            raise invalid("--region", text, "the least x and y, then the greatest")
        if not planar and not (-90 <= south <= north <= 90 and abs(west) <= 180 >= abs(east)):
            raise invalid("--region", text, "WEST,SOUTH,EAST,NORTH in degrees")
        return region

    def __str__(self) -> str:
        return ",".join(map(repr, self))

    def widened(self, metres: float) -> Region:
        """By at least that much on every side. It must be in degrees."""
        up = metres / _METRES_A_DEGREE
        south, north = max(self.south - up, -90), min(self.north + up, 90)
        across = up / math.cos(math.radians(max(-south, north)))
        if sum(high - low for low, high in self._spans()) + 2 * across >= 360:
            return Region(-180, south, 180, north)
        west, east = ((x + 180) % 360 - 180 for x in (self.west - across, self.east + across))
        return Region(west, south, east, north)

    def may_touch(
        self, west: ArrayLike, south: ArrayLike, east: ArrayLike, north: ArrayLike
    ) -> NDArray[np.bool_]:
        """False only where nothing within such bounds can. They may be NaN, or run to 360."""
        west, south, east, north = map(np.asarray, (west, south, east, north))
        # What is this wide may take the short way, over the date line.
        overlaps = (east - west > 180) | (east < west)
        for low, high in self._spans():
            for turn in 0, 360:
                overlaps |= ~((east - turn < low - _MARGIN) | (west - turn > high + _MARGIN))
        return np.asarray(
            overlaps & ~((north < self.south - _MARGIN) | (south > self.north + _MARGIN))
        )

    def touches(
        self,
        x: NDArray[np.float64],
        y: NDArray[np.float64],
        shape: pa.ChunkedArray | None,
        planar: bool,
    ) -> NDArray[np.bool_]:
        """For each row: its point is inside, or some of its shape is."""
        across = np.logical_or.reduce([(low <= x) & (x <= high) for low, high in self._spans()])
        inside = np.asarray(across & (self.south <= y) & (y <= self.north))
        if shape is not None and len(rest := np.flatnonzero(~inside & shape.is_valid().to_numpy())):
            batches = shapes.batches(shape.take(rest))
            inside[rest] = np.concatenate([self._meets(shapes.parse(b), planar) for b in batches])
        return inside

    def _meets(self, geometries: Geometries, planar: bool) -> NDArray[np.bool_]:
        shapely = geo_library("shapely")
        boxes = [shapely.box(low, self.south, high, self.north) for low, high in self._spans()]
        meets = np.logical_or.reduce([shapely.intersects(box, geometries) for box in boxes])
        if planar:
            return np.asarray(meets)
        # Shapely knows no date line, so a shape that may cross it is judged by its latitudes.
        bounds = shapely.bounds(geometries).T
        return np.where(bounds[2] - bounds[0] > 180, self.may_touch(*bounds), meets)

    def _spans(self) -> list[tuple[float, float]]:
        if self.west <= self.east:
            return [(self.west, self.east)]
        return [(self.west, 180), (-180, self.east)]
