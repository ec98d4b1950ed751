"""Small OpenStreetMap files of streets."""

import pyarrow as pa

from nearwise_server.model.streets import STREETS_SCHEMA, Streets

PATH = {"highway": "footway"}
# A thousandth of a degree at the equator, in metres.
BLOCK = 111.195


def osm_xml(nodes, ways):
    """`nodes` has (lon, lat) or (lon, lat, tags) by id, and `ways` are (node ids, tags)."""

    def tagged(tags=None):
        return "".join(f'<tag k="{key}" v="{value}"/>' for key, value in (tags or {}).items())

    lines = [
        f'<node id="{id}" version="1" lon="{lon}" lat="{lat}">{tagged(*tags)}</node>'
        for id, (lon, lat, *tags) in nodes.items()
    ]
    for id, (refs, tags) in enumerate(ways, 1):
        listed = "".join(f'<nd ref="{ref}"/>' for ref in refs)
        lines.append(f'<way id="{id}" version="1">{listed}{tagged(tags)}</way>')
    return "\n".join(['<osm version="0.6">', *lines, "</osm>"])


def segments(streets):
    """Whether each is on the ground, by its pair of nodes."""
    rows = streets.table.to_pylist()
    return {tuple(sorted((row["from_node"], row["to_node"]))): row["on_ground"] for row in rows}


def riverside(bridge=10):
    """Two banks a block apart, ten blocks long, with one bridge that many blocks from the west.

    At the west end are a supermarket, and across the river the hotel node/101. The hotel node/102
    is three blocks along the supermarket's bank. One block of path leads nowhere.
    """
    nodes = {
        first + n: (10 + n / 1000, lat) for first, lat in ((10, 0), (30, 0.001)) for n in range(11)
    }
    nodes |= {50: (10, -0.001), 51: (10.001, -0.001)}
    nodes[100] = 10, 0.001, {"shop": "supermarket"}
    nodes[101] = 10, 0, {"tourism": "hotel"}
    nodes[102] = 10.003, 0.001, {"tourism": "hotel"}
    ways = [(range(10, 21), PATH), (range(30, 41), PATH), ([50, 51], PATH)]
    return osm_xml(nodes, [*ways, ([10 + bridge, 30 + bridge], PATH | {"bridge": "yes"})])


def street(*lons, lat=52.5):
    """One along a parallel."""
    count = len(lons) - 1
    nodes, lats = range(count + 1), [lat] * count
    columns = nodes[:-1], nodes[1:], lons[:-1], lats, lons[1:], lats, [True] * count
    return Streets(pa.table([list(column) for column in columns], schema=STREETS_SCHEMA))
