"""Small OpenStreetMap files of streets."""

PATH = {"highway": "footway"}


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
