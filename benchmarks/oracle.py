"""Brute force, written from docs/scoring.md. It shares no code with the engine.

Rows are dicts with `id`, `x`, `y` (longitude and latitude unless planar), and optionally `name`,
`other_names`, `text`, `kinds`, `attributes` and a shapely `shape`. Words are split at spaces, so
tests use plain ones. A wish is read as plain words, unless its reading is given: a list of terms,
each a tuple of alternatives, each a pair of "kind", "name", "word" or "unknown" and its meaning.
"""

import math
import operator
import re
from collections import Counter, namedtuple
from functools import partial

import numpy as np
import shapely

from benchmarks.walking.reference import EARTH_RADIUS, Walks, straight
from nearwise_server.model.query import AnyOf, Combine, Match, Neighborhood, Relevance

Ranked = namedtuple("Ranked", "id log_score distance matches")
Explanation = namedtuple("Explanation", "feature_id distance relevance log_s others")

OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def between(x1, y1, x2, y2, planar):
    if planar:
        return math.sqrt((x1 - x2) ** 2 + (y1 - y2) ** 2)
    lat1, lat2 = math.radians(y1), math.radians(y2)
    across = 0 if 90 in (abs(y1), abs(y2)) else math.cos(lat1) * math.cos(lat2)
    turn = math.radians((x1 - x2 + 180) % 360 - 180 if abs(x1 - x2) > 180 else x1 - x2)
    haversine = math.sin(math.radians(y1 - y2) / 2) ** 2 + across * math.sin(turn / 2) ** 2
    return 2 * EARTH_RADIUS * math.asin(min(1, math.sqrt(haversine)))


def distance(place, feature, planar):
    if feature.get("shape") is None:
        return between(place["x"], place["y"], feature["x"], feature["y"], planar)
    if not planar:
        return straight(np.array([place["x"]]), np.array([place["y"]]), feature).item()
    return float(shapely.distance(feature["shape"], shapely.Point(place["x"], place["y"])))


class OnFoot:
    """As `distance`, from any of these objects along a `walking.reference.Network`."""

    def __init__(self, network, objects):
        self._rows = {place["id"]: row for row, place in enumerate(objects)}
        self._walks = Walks(network, *([place[axis] for place in objects] for axis in "xy"))
        self._known = {}

    def __call__(self, place, feature):
        key = feature["x"], feature["y"], feature.get("shape")
        if key not in self._known:
            self._known[key] = self._walks.to(feature).tolist()
        return self._known[key][self._rows[place["id"]]]


def passes(row, conditions):
    return all(holds(row, condition) for condition in conditions)


def holds(row, condition):
    if isinstance(condition, AnyOf):
        return any(holds(row, each) for each in condition.conditions)
    attribute, op, values = condition
    fields = {"id": row["id"], "name": row.get("name") or None} | row.get("attributes", {})
    value = fields.get(attribute, fields.get(attribute.lower()))
    if value is None or op in ("is missing", "is present"):
        return (value is None) == (op == "is missing")
    if op == "has":
        return values[0] in (value if isinstance(value, list) else map(str.strip, value.split(";")))
    if op in ("in", "not in"):
        items = value if isinstance(value, list) else [value]
        return any(item in values for item in items) == (op == "in")
    if isinstance(value, str) and not isinstance(values[0], str):
        value = number_in(value)
    return OPERATORS[op](value, values[0])


def number_in(text):
    """NaN, with which no ordering holds, unless the text is a finite number in digits."""
    try:
        number = float(text) if re.fullmatch(r"[0-9eE.+ -]+", text) else math.nan
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def is_selected(place, query, planar):
    """The polygons of `within` must be WKT, and run on past 180° where they cross the date line."""
    longitudes = [place["x"]] if planar else [place["x"] + 360 * turn for turn in range(-3, 4)]
    if query.bbox:
        west, south, east, north = query.bbox
        if max(abs(west), abs(east)) > 180:
            across = any(west <= x <= east for x in longitudes)
        else:
            x = place["x"]
            across = west <= x <= east if west <= east else x >= west or x <= east
        if not (across and south <= place["y"] <= north):
            return False
    if query.within:
        region = shapely.from_wkt(query.within)
        if not shapely.intersects_xy(region, longitudes, place["y"]).any():
            return False
    if query.circle:
        x, y, radius = query.circle
        if between(place["x"], place["y"], x, y, planar) > radius:
            return False
    return passes(place, query.where) and (query.ids is None or place["id"] in query.ids)


def names_of(feature):
    names = [feature.get("name") or "", *(feature.get("other_names") or "").split(";")]
    return [name.strip() for name in names]


def bag_of(feature):
    return Counter(" ".join([feature.get("text") or "", *names_of(feature)]).split())


def strengths(features, term):
    """m of each feature: the best that it has of the term's alternatives."""
    columns = []
    for how, meaning in term:
        if how == "kind":
            columns.append([int(meaning in feature["kinds"]) for feature in features])
        elif how == "name":
            named = [[f" {name} " for name in names_of(feature)] for feature in features]
            columns.append([int(any(f" {meaning} " in name for name in each)) for each in named])
        elif how == "word":
            has = [meaning in bag_of(feature) for feature in features]
            in_text = [meaning in (feature.get("text") or "").split() for feature in features]
            name_only = 0.5 if 10 * sum(in_text) >= sum(has) else 1
            columns.append([1 if b else a * name_only for a, b in zip(has, in_text, strict=True)])
    return [max(row) for row in zip([0] * len(features), *columns, strict=True)]


def matches(features, preference, reading):
    """(feature, θ, is weak, counts for a hard rule) for each matching feature."""
    if preference.is_point:
        x, y = (
            (preference.x, preference.y)
            if preference.lat is None
            else (preference.lon, preference.lat)
        )
        return [({"id": "", "x": x, "y": y}, 1, False, True)]
    if preference.is_number:
        return []
    if not preference.keywords:
        passing = (feature for feature in features if passes(feature, preference.where))
        return [(feature, quality_of(feature, preference), False, True) for feature in passing]
    is_plain = reading is None or preference.literal or preference.relevance != Relevance.COVERAGE
    if is_plain:
        reading = [(("word", word),) for word in set(preference.keywords.split())]
    m = {term: strengths(features, term) for term in reading}
    df = {term: sum(map(bool, m[term])) for term in reading}
    known = [term for term in reading if df[term]]
    unknown = [t for t in reading if not df[t] and all(how in ("word", "unknown") for how, _ in t)]
    if unknown and not is_plain and any(how == "word" for term in known for how, _ in term):
        return []
    q = {term: math.log(1 + len(features) / df[term]) for term in known}
    mode = preference.match or (Match.ANY if preference.away else Match.MOST)

    def theta(terms, number):
        if preference.relevance == Relevance.COUNT:
            return sum(m[term][number] > 0 for term in terms)
        if preference.relevance == Relevance.COVERAGE:
            share = math.fsum(q[t] * m[t][number] for t in terms) / math.fsum(q[t] for t in terms)
            return share**2
        weight = {word: 1 + math.log(count) for word, count in bag_of(features[number]).items()}
        dot = math.fsum(q[term] * weight.get(term[0][1], 0) for term in terms)
        return round(dot / math.hypot(*(q[t] for t in terms)) / math.hypot(*weight.values()), 14)

    found = []
    for number, feature in enumerate(features):
        has = [term for term in known if m[term][number]]
        if not has or (mode == Match.ALL and len(has) < len(reading)):
            continue
        if not passes(feature, preference.where):
            continue
        value = max(theta([t], number) for t in has) if mode == Match.ANY else theta(known, number)
        weak = preference.relevance == Relevance.COVERAGE and all(m[t][number] < 1 for t in has)
        is_enough = is_plain or mode != Match.MOST or len(has) + len(unknown) == len(reading)
        found.append(
            (feature, value * quality_of(feature, preference), weak, is_enough and not weak)
        )
    return found


def quality_of(feature, preference):
    if not preference.quality:
        return 1
    return (feature.get("attributes", {}).get(preference.quality) or 0) / preference.quality_scale


def log2(value):
    return math.log2(value) if value > 0 else -math.inf


def explain(place, found, preference, measure):
    """The feature that explains a preference or None, and whether a hard rule is kept."""
    options, close = [], 0
    for feature, theta, weak, counts in found:
        if preference.exclude_same_id and feature["id"] == place["id"]:
            continue
        if (d := measure(place, feature)) == math.inf:
            continue
        close += d <= preference.radius and counts
        log_s = log2(theta)
        if preference.neighborhood == Neighborhood.INFLUENCE:
            log_s -= max(0, d - preference.offset) / preference.radius
            order = (-log_s, d)
        elif preference.neighborhood == Neighborhood.RANGE and d <= preference.radius:
            order = (-theta, d)
        elif preference.neighborhood == Neighborhood.NEAREST and not weak:
            order = (d, -theta)
        else:
            continue
        options.append(
            (order, feature["id"].encode(), Explanation(feature["id"], d, theta, log_s, ()))
        )
    is_kept = not preference.required or (close >= preference.many) != preference.away
    if not options:
        return None, is_kept
    top = [explanation for _, _, explanation in sorted(options)[: preference.many]]
    highest, log_s = top[0].log_s, top[0].log_s
    if highest > -math.inf:
        log_s += math.log2(math.fsum(2 ** (each.log_s - highest) for each in top) / preference.many)
    return top[0]._replace(log_s=log_s, others=top[1:]), is_kept


def log_contribution(place, preference, explanation):
    if preference.is_number:
        value = place.get("attributes", {}).get(preference.lower or preference.higher)
        if value is None:
            return -1
        shortfall = value - preference.good if preference.lower else preference.good - value
        return -max(shortfall, 0) / preference.scale
    log_s = explanation.log_s if explanation else -math.inf
    if not preference.away:
        return log_s
    if log_s < -1:
        return math.log1p(-(2**log_s)) / math.log(2)
    return log2(-math.expm1(log_s * math.log(2)))


def walks(query, preference):
    return not preference.away and (query.walk if preference.walk is None else preference.walk)


def rank(objects, features, query, planar=False, readings=None, on_foot=None):
    """The whole ranking. `features` is a list of rows, or a dict of such lists by collection."""
    preferences = query.preferences
    measures = [
        on_foot if walks(query, p) else partial(distance, planar=planar) for p in preferences
    ]
    found = [
        matches(features.get(p.features) if isinstance(features, dict) else features, p, reading)
        for p, reading in zip(preferences, readings or [None] * len(preferences), strict=True)
    ]
    ranking = []
    for place in objects:
        if not is_selected(place, query, planar):
            continue
        explained, kept = zip(
            *map(partial(explain, place), found, preferences, measures, strict=True), strict=True
        )
        logs = [log_contribution(place, p, e) for p, e in zip(preferences, explained, strict=True)]
        weighed = [(p.weight, log) for p, log in zip(preferences, logs, strict=True)]
        if query.combine == Combine.PRODUCT:
            log_score = sum(weight * log for weight, log in weighed)
        elif query.combine == Combine.SUM:
            log_score = float(np.logaddexp2.reduce([math.log2(w) + log for w, log in weighed]))
        else:
            log_score = min(logs)
        if all(kept) and log_score > -math.inf and log_score >= log2(query.min_score) - 1e-12:
            total = sum(
                e.distance for p, e in zip(preferences, explained, strict=True) if e and not p.away
            )
            ranking.append(Ranked(place["id"], log_score, total, explained))
        elif query.zeros and not query.min_score:
            ranking.append(Ranked(place["id"], -math.inf, 0.0, explained))
    return sorted(ranking, key=lambda hit: (-hit.log_score, hit.distance, hit.id.encode()))
