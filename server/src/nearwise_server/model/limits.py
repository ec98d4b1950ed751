"""The checks on a query that need no data, and the limits that they enforce."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache

from nearwise_server.model.errors import Reason, UserError, invalid
from nearwise_server.model.query import (
    Algorithm,
    Box,
    Circle,
    Combine,
    Neighborhood,
    Preference,
    Query,
    Relevance,
)

MOST_PREFERENCES = 16
MOST_KEYWORD_BYTES = 4096
MOST_WORDS = 64
MOST_MANY = 32
MOST_LABEL_BYTES = 256
MOST_CONDITIONS = 64
MOST_NESTING = 8
MOST_REGION_VERTICES = 100_000
MOST_VALUES = 10_000
MOST_IDS = 100_000
MOST_ROUTED_HITS = 1000
MOST_PAIRS = 10**9
# These keep every product of a weight and a distance over a radius far inside a double.
LEAST_POSITIVE, MOST_POSITIVE = 1e-30, 1e30
MOST_COORDINATE = 1e15

_POINT_OPTIONS = "lat lon x y away radius weight neighborhood required offset label walk"
_NUMBER_OPTIONS = "lower higher good scale weight label"
_UNSET = Preference("")


def check_size(field: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        message = f"{field} has {size:,} {unit}; at most {limit:,} are allowed"
        raise UserError(message, Reason.LIMIT_EXCEEDED, field)


def check_query(query: Query) -> None:
    if not query.preferences:
        raise UserError("preferences is empty; give keywords to search for", field="preferences")
    check_size("preferences", len(query.preferences), MOST_PREFERENCES, "entries")
    for number, preference in enumerate(query.preferences):
        _check_preference(preference, f"preferences[{number}]", query.combine)
    if any(preference.label for preference in query.preferences):
        _check_labels(query.preferences)
    if query.k is not None and query.k <= 0:
        raise invalid("k", query.k, "at least 1")
    if not 0 <= query.min_score < math.inf:
        raise invalid("min_score", query.min_score, "a finite number, 0 or more")
    if query.ids is not None:
        check_size("ids", len(query.ids), MOST_IDS, "entries")
    if query.brief and (query.routes or not query.columns):
        raise invalid("brief", True, "false with routes" if query.routes else "set with columns")
    if query.routes:
        if not any(map(query.walks, query.preferences)):
            raise UserError("routes need a Near that walks; add walk", field="routes")
        if query.k is None or query.k > MOST_ROUTED_HITS:
            allowed = f"at most {MOST_ROUTED_HITS:,} with routes; page on with resume_token"
            raise invalid("k", query.k or "all", allowed, Reason.LIMIT_EXCEEDED)
    if query.algorithm == Algorithm.PUBLISHED:
        first, *others = query.preferences
        is_plain = not (first.away or first.is_number or first.many > 1 or query.walks(first))
        if others or not is_plain or first.neighborhood != Neighborhood.INFLUENCE:
            allowed = "auto or ifa except for one Near with influence, and no many or walk"
            raise invalid("algorithm", "published", allowed)


def _check_preference(preference: Preference, field: str, combine: Combine) -> None:
    check_size(f"{field}.keywords", len(preference.keywords.encode()), MOST_KEYWORD_BYTES, "bytes")
    if preference.is_number:
        _check_number(preference, field)
    elif preference.is_point:
        _check_only(_POINT_OPTIONS, preference, field, "a point")
    if preference.many != 1:
        if not 1 <= preference.many <= MOST_MANY:
            raise invalid(f"{field}.many", preference.many, f"from 1 to {MOST_MANY}")
        if preference.neighborhood == Neighborhood.NEAREST:
            raise invalid(f"{field}.many", preference.many, "1 when neighborhood is nearest")
    if preference.quality_scale != 1:
        _check_positive(f"{field}.quality_scale", preference.quality_scale)
    _check_positive(f"{field}.radius", preference.radius)
    _check_positive(f"{field}.weight", preference.weight)
    if not 0 <= preference.offset <= MOST_POSITIVE:
        raise invalid(f"{field}.offset", preference.offset, f"from 0 to {MOST_POSITIVE:g}")
    if preference.offset and preference.neighborhood != Neighborhood.INFLUENCE:
        raise invalid(f"{field}.offset", preference.offset, "0 unless neighborhood is influence")
    if combine == Combine.MIN and preference.weight != 1:
        raise invalid(f"{field}.weight", preference.weight, "1 when combine is min")
    if preference.away and preference.walk:
        raise invalid(f"{field}.walk", True, "false for Away, which is always a straight line")
    if preference.away and preference.relevance == Relevance.COUNT:
        raise invalid(f"{field}.relevance", "count", "coverage or cosine for Away")
    if preference.away and preference.neighborhood == Neighborhood.NEAREST:
        raise invalid(f"{field}.neighborhood", "nearest", "influence or range for Away")


def _check_number(preference: Preference, field: str) -> None:
    _check_only(_NUMBER_OPTIONS, preference, field, "lower or higher")
    if bool(preference.lower) == bool(preference.higher):
        allowed = "empty with higher" if preference.lower else "an attribute, with good and scale"
        raise invalid(f"{field}.lower", preference.lower, allowed)
    if preference.good is None or not math.isfinite(preference.good):
        raise invalid(f"{field}.good", preference.good, "the finite number that scores 1")
    if preference.scale is None:
        raise invalid(f"{field}.scale", None, "the shortfall that halves the score")
    _check_positive(f"{field}.scale", preference.scale)


def _check_only(options: str, preference: Preference, field: str, what: str) -> None:
    for name, unset in _other_options(options):
        if (value := getattr(preference, name)) != unset:
            raise invalid(f"{field}.{name}", value, f"left out with {what}")


@cache
def _other_options(options: str) -> list[tuple[str, object]]:
    return [(name, unset) for name, unset in asdict(_UNSET).items() if name not in options.split()]


def _check_labels(preferences: Sequence[Preference]) -> None:
    def prefixes(first: str, many: int) -> list[str]:
        return [first, *(f"{first}_{rank}" for rank in range(2, many + 1))]

    taken = {
        prefix
        for number, each in enumerate(preferences, 1)
        for prefix in (() if each.label else prefixes(f"match{number}", each.many))
    }
    for number, preference in enumerate(preferences):
        if label := preference.label:
            field = f"preferences[{number}].label"
            check_size(field, len(label.encode()), MOST_LABEL_BYTES, "bytes")
            if not taken.isdisjoint(own := prefixes(label, preference.many)):
                raise invalid(field, label, "unlike the others', since it names columns")
            taken.update(own)


def _check_positive(field: str, value: float) -> None:
    if not LEAST_POSITIVE <= value <= MOST_POSITIVE:
        raise invalid(field, value, f"above 0 (from {LEAST_POSITIVE:g} to {MOST_POSITIVE:g})")


def checked_bbox(bbox: Box, planar: bool) -> Box:
    """With its longitudes from -180 to 180, however far a map has scrolled."""
    for side, value in bbox._asdict().items():
        degrees = MOST_COORDINATE if side in ("west", "east") else 90
        _check_coordinate(f"bbox.{side}", value, degrees, planar)
    if bbox.south > bbox.north:
        raise invalid("bbox.south", bbox.south, f"at most north, {bbox.north}")
    if planar and bbox.west > bbox.east:
        raise invalid("bbox.west", bbox.west, f"at most east, {bbox.east}, on planar data")
    if planar or max(abs(bbox.west), abs(bbox.east)) <= 180:
        return bbox
    if bbox.east - bbox.west >= 360:
        return bbox._replace(west=-180, east=180)
    return bbox._replace(west=math.remainder(bbox.west, 360), east=math.remainder(bbox.east, 360))


def checked_point(preference: Preference, planar: bool, field: str) -> tuple[float, float]:
    """Its x and y, or longitude and latitude."""
    wanted, position = ("x", "y") if planar else ("lon", "lat"), []
    how = f"as the collection has {'x and y' if planar else 'lat and lon'}"
    for axis in "x", "y", "lon", "lat":
        if axis not in wanted and (value := getattr(preference, axis)) is not None:
            raise invalid(f"{field}.{axis}", value, f"left out, {how}")
    for axis, degrees in zip(wanted, (180, 90), strict=True):
        if (value := getattr(preference, axis)) is None:
            raise invalid(f"{field}.{axis}", None, f"set, {how}")
        _check_coordinate(f"{field}.{axis}", value, degrees, planar)
        position.append(value)
    return position[0], position[1]


def check_circle(circle: Circle, planar: bool) -> None:
    _check_coordinate("circle.x" if planar else "circle.lon", circle.x, 180, planar)
    _check_coordinate("circle.y" if planar else "circle.lat", circle.y, 90, planar)
    _check_positive("circle.radius", circle.radius)


def _check_coordinate(field: str, value: float, degrees: float, planar: bool) -> None:
    limit = MOST_COORDINATE if planar else degrees
    if not -limit <= value <= limit:
        raise invalid(field, value, f"from {-limit:g} to {limit:g}")
