"""Straight lines through the globe.

The chord between two points rises with their great-circle distance, so plain boxes give safe bounds
with no special case for the date line or the poles.
"""

import math

from nearwise_server.kernel.compiler import inline
from nearwise_server.kernel.lanes import root
from nearwise_server.spatial.geometry import EARTH_RADIUS, Bounds, larger

SHORT_CHORD = EARTH_RADIUS / 50


@inline
def arc(chord: float, planar: bool) -> float:
    """The distance that users see. It is never less than the chord."""
    if planar:
        return chord
    if chord < SHORT_CHORD:
        return short_arc(chord, planar)
    return 2 * EARTH_RADIUS * math.asin(min(chord * (0.5 / EARTH_RADIUS), 1.0))


@inline
def short_arc(chord: float, planar: bool) -> float:
    """Below SHORT_CHORD the arcsine's series is exact to a double, and can be vectorised."""
    sine = chord * (0.0 if planar else 0.5 / EARTH_RADIUS)
    square = sine * sine
    return chord * (1.0 + square * (1 / 6 + square * (3 / 40 + square * (15 / 336))))


@inline
def inside_out(box: Bounds) -> Bounds:
    """Swap the corners, so that `chord` measures from the box's farthest point."""
    return Bounds(box.high, box.low)


@inline
def chord(place: Bounds, box: Bounds) -> float:
    """The least chord between two boxes.

    With `place` inside out: the least, over points of `box`, of the longest chord into `place`.
    Every step rounds monotonically, so a box never measures farther than a point within it.
    """
    x = _separation(place.low.x, place.high.x, box.low.x, box.high.x)
    y = _separation(place.low.y, place.high.y, box.low.y, box.high.y)
    z = _separation(place.low.z, place.high.z, box.low.z, box.high.z)
    return root(x * x + y * y + z * z)


@inline
def _separation(low: float, high: float, box_low: float, box_high: float) -> float:
    return larger(larger(box_low - high, low - box_high), larger(0.5 * (low - high), 0.0))
