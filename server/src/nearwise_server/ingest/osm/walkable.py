"""What tags say about walking: which ways are open, which lie on the ground, and what bars them."""

from nearwise_server.ingest.osm.elements import Mask
from nearwise_server.ingest.osm.tags import Tags

# Every element that matters to a walk has one of these.
TAGS = ("highway", "railway=platform", "man_made=pier", "barrier")

_MAIN_ROADS = ("trunk", "primary", "secondary", "tertiary")
_OPEN_HIGHWAYS = (
    *_MAIN_ROADS,
    *(f"{road}_link" for road in _MAIN_ROADS),
    *("unclassified", "residential", "living_street", "service", "road", "track"),
    *("path", "footway", "pedestrian", "steps", "corridor", "elevator", "platform"),
    *("cycleway", "bridleway"),
)


def are_streets(tags: Tags) -> Mask:
    """Whether or not they may be walked."""
    return _has(tags, "highway") | _are_platforms_or_piers(tags)


def are_walkable(tags: Tags) -> Mask:
    excluded = _are_forbidden(tags) | _is(tags, "highway", "construction", "proposed")
    invited = _has(tags, "highway") & _is(tags, "foot", "yes", "designated", "permissive")
    usual = _is(tags, "highway", *_OPEN_HIGHWAYS) | _are_platforms_or_piers(tags)
    return ~excluded & (invited | (usual & ~_is(tags, "motorroad", "yes")))


def are_on_ground(tags: Tags) -> Mask:
    is_bridge = _has(tags, "bridge") & ~_is(tags, "bridge", "no")
    is_tunnel = _has(tags, "tunnel") & ~_is(tags, "tunnel", "no", "building_passage")
    return ~(is_bridge | is_tunnel)


def bar_the_way(tags: Tags) -> Mask:
    has_access = _has(tags, "foot") | _has(tags, "access")
    is_solid = _is(tags, "barrier", "wall", "fence") & ~has_access
    return is_solid | (_has(tags, "barrier") & _are_forbidden(tags))


def _are_platforms_or_piers(tags: Tags) -> Mask:
    return _is(tags, "railway", "platform") | _is(tags, "man_made", "pier")


def _are_forbidden(tags: Tags) -> Mask:
    """`foot` overrules `access`, either way."""
    to_all = _is(tags, "access", "no", "private") & ~_has(tags, "foot")
    return to_all | _is(tags, "foot", "no", "private")


def _has(tags: Tags, key: str) -> Mask:
    return tags.having(key, bool)


def _is(tags: Tags, key: str, *values: str) -> Mask:
    return tags.having(key, values.__contains__)
