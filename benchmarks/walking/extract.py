"""The walkable segments of an extract, read with osmium and by the rules of docs/walking.md."""

from itertools import pairwise
from pathlib import Path

import osmium
import pyarrow as pa

_ROADS = "trunk", "primary", "secondary", "tertiary"
_HIGHWAYS = {
    *_ROADS,
    *(f"{road}_link" for road in _ROADS),
    *("unclassified", "residential", "living_street", "service", "road", "track", "path"),
    *("footway", "pedestrian", "steps", "corridor", "elevator", "platform", "cycleway"),
    "bridleway",
}
_CLOSED = "no", "private"
_COLUMNS = "from_node", "from_lon", "from_lat", "to_node", "to_lon", "to_lat", "on_ground"


def _access(tags) -> str | None:
    return tags.get("foot", tags.get("access"))


def is_walkable(tags) -> bool:
    highway = tags.get("highway")
    if _access(tags) in _CLOSED or highway in ("construction", "proposed"):
        return False
    if highway is not None and tags.get("foot") in ("yes", "designated", "permissive"):
        return True
    if tags.get("motorroad") == "yes":
        return False
    return (
        highway in _HIGHWAYS or tags.get("railway") == "platform" or tags.get("man_made") == "pier"
    )


def is_blocking(tags) -> bool:
    if "barrier" not in tags:
        return False
    access = _access(tags)
    return tags["barrier"] in ("wall", "fence") if access is None else access in _CLOSED


def is_on_ground(tags) -> bool:
    is_covered = tags.get("tunnel", "no") not in ("no", "building_passage")
    return tags.get("bridge", "no") == "no" and not is_covered


def segments_of(extract: Path) -> pa.Table:
    elements = osmium.FileProcessor(extract, osmium.osm.NODE | osmium.osm.WAY).with_locations()
    blocked, segments = set(), []
    for element in elements.with_filter(osmium.filter.EmptyTagFilter()):
        if element.is_node():
            if is_blocking(element.tags):
                blocked.add(element.id)
        elif is_walkable(element.tags):
            on_ground = is_on_ground(element.tags)
            stops = [
                (node.ref, node.lon, node.lat)
                if node.location.valid() and node.ref not in blocked
                else None
                for node in element.nodes
            ]
            segments += [(*a, *b, on_ground) for a, b in pairwise(stops) if a and b]
    return pa.table(list(map(list, zip(*segments, strict=True))), _COLUMNS)
