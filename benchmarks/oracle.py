"""Brute force, written from docs/scoring.md. It shares no code with the engine.

Rows are dicts with `id`, `x`, `y` (longitude and latitude unless planar), and optionally `name`,
`text`, `attributes` and a shapely `shape`. Words are split at spaces, so tests use plain ones.
"""

import math
import operator
from collections import Counter, namedtuple

import numpy as np
import shapely

from nearwise_server.model.query import Combine, Match, Neighborhood, Relevance

EARTH_RADIUS = 6_371_008.8

Ranked = namedtuple("Ranked", "id log_score distance matches")
Explanation = namedtuple("Explanation", "feature_id distance relevance log_s")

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
    assert planar, "geographic shapes have a tolerance, and tests of their own"
    return float(shapely.distance(feature["shape"], shapely.Point(place["x"], place["y"])))


def passes(row, conditions):
    for attribute, op, values in conditions:
        value = row.get("attributes", {}).get(attribute)
        if value is None:
            return False
        if op in ("in", "not in"):
            if (value in values) != (op == "in"):
                return False
        elif not OPERATORS[op](value, values[0]):
            return False
    return True


def is_selected(place, query, planar):
    if query.bbox:
        west, south, east, north = query.bbox
        x = place["x"]
        across = west <= x <= east if west <= east else x >= west or x <= east
        if not (across and south <= place["y"] <= north):
            return False
    if query.circle:
        x, y, radius = query.circle
        if between(place["x"], place["y"], x, y, planar) > radius:
            return False
    return passes(place, query.where) and (query.ids is None or place["id"] in query.ids)


def matches(features, preference):
    """(feature, θ, is weak) for each matching feature."""
    texts = [(feature.get("text") or "").split() for feature in features]
    bags = [
        Counter(text + (feature.get("name") or "").split())
        for feature, text in zip(features, texts, strict=True)
    ]
    asked = set(preference.keywords.split())
    df = {word: sum(word in bag for bag in bags) for word in asked}
    known = sorted(word for word in asked if df[word])
    q = {word: math.log(1 + len(features) / df[word]) for word in known}
    is_kind = {word: 10 * sum(word in text for text in texts) >= df[word] for word in known}
    mode = preference.match or (Match.ANY if preference.away else Match.MOST)

    def theta(words, bag, m):
        if preference.relevance == Relevance.COUNT:
            return sum(word in bag for word in words)
        if preference.relevance == Relevance.COVERAGE:
            share = math.fsum(q[w] * m[w] for w in words) / math.fsum(q[w] for w in words)
            return share**2
        weight = {word: 1 + math.log(count) for word, count in bag.items()}
        dot = math.fsum(q[word] * weight.get(word, 0) for word in words)
        return round(dot / math.hypot(*(q[w] for w in words)) / math.hypot(*weight.values()), 14)

    found = []
    for feature, text, bag in zip(features, texts, bags, strict=True):
        has = [word for word in known if word in bag]
        if not has or (mode == Match.ALL and len(has) < len(asked)):
            continue
        if not passes(feature, preference.where):
            continue
        m = {w: 0 if w not in bag else 0.5 if w not in text and is_kind[w] else 1 for w in known}
        value = max(theta([w], bag, m) for w in has) if mode == Match.ANY else theta(known, bag, m)
        if preference.quality:
            value *= feature.get("attributes", {}).get(preference.quality) or 0
        weak = preference.relevance == Relevance.COVERAGE and 1 not in m.values()
        found.append((feature, value, weak))
    return found


def log2(value):
    return math.log2(value) if value > 0 else -math.inf


def explain(place, found, preference, planar):
    """The feature that explains a preference or None, and whether a hard rule is kept."""
    options, close = [], False
    for feature, theta, weak in found:
        if preference.exclude_same_id and feature["id"] == place["id"]:
            continue
        d = distance(place, feature, planar)
        close |= d <= preference.radius and not weak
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
        options.append((order, feature["id"].encode(), Explanation(feature["id"], d, theta, log_s)))
    best = min(options)[2] if options else None
    return best, not preference.required or close != preference.away


def log_contribution(preference, explanation):
    log_s = explanation.log_s if explanation else -math.inf
    if not preference.away:
        return log_s
    if log_s < -1:
        return math.log1p(-(2**log_s)) / math.log(2)
    return log2(-math.expm1(log_s * math.log(2)))


def rank(objects, features, query, planar=False):
    """The whole ranking. `features` is a list of rows, or a dict of such lists by collection."""
    preferences = query.preferences
    found = [
        matches(features[p.features] if isinstance(features, dict) else features, p)
        for p in preferences
    ]
    ranking = []
    for place in objects:
        if not is_selected(place, query, planar):
            continue
        explained, kept = zip(
            *(explain(place, f, p, planar) for f, p in zip(found, preferences, strict=True)),
            strict=True,
        )
        logs = [log_contribution(p, e) for p, e in zip(preferences, explained, strict=True)]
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
