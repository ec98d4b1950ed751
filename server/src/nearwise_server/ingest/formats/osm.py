"""OpenStreetMap extracts and Overpass JSON: from nodes, ways and relations to shapes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

from nearwise_server.ingest.osm_tags import Element, Selection, read_export, read_selected
from nearwise_server.ingest.sizes import check_stream
from nearwise_server.ingest.source import Load, Source
from nearwise_server.model import shapes
from nearwise_server.model.errors import UserError
from nearwise_server.model.extras import geo_library

# A way's nodes as (lon, lat), with None for each that lies outside the extract.
Outline = Sequence[tuple[float, float] | None]
_ABSENT: Outline = [None]


def read_osm(load: Load) -> Source:
    check_stream(load.path, has_lines=False)
    try:
        return read_selected(load, _Extract(load).elements())
    except (RuntimeError, ValueError, geo_library("osmium").InvalidLocationError) as error:
        raise UserError(f"it is not readable OpenStreetMap data: {error}") from error


class _Extract:
    """Reads each type of element in its own pass, so their order in the file does not matter."""

    def __init__(self, load: Load) -> None:
        self._osmium = geo_library("osmium")
        self._path = str(load.path.resolve())
        self._selection = Selection(load)
        self._locations = self._osmium.index.create_map("flex_mem")

    def elements(self) -> Iterator[Element]:
        osm = self._osmium.osm
        for node, tags in self._selected(osm.NODE):
            # Unchecked, so that an impossible position is refused rather than lost.
            x, y = node.location.lon_without_check(), node.location.lat_without_check()
            yield Element(f"node/{node.id}", tags, shapes.point_wkb(x, y))
        relations = [
            (relation.id, tags, [(member.type, member.ref) for member in relation.members])
            for relation, tags in self._selected(osm.RELATION)
        ]
        member_ways = self._locate_ways(
            {ref for _, _, members in relations for kind, ref in members if kind == "w" and ref > 0}
        )
        for way, tags in self._selected(osm.WAY):
            yield Element(f"way/{way.id}", tags, _way_wkb(self._outline(way), tags))
        for number, tags, members in relations:
            outlines = [member_ways.get(ref, _ABSENT) for kind, ref in members if kind == "w"]
            nodes = [self._position(ref) for kind, ref in members if kind == "n"]
            yield Element(f"relation/{number}", tags, _relation_wkb(outlines, nodes, tags))

    def _selected(self, element_type: Any) -> Iterator[tuple[Any, dict[str, str]]]:
        has_key = self._osmium.filter.KeyFilter(*self._selection.keys)
        for element in self._osmium.FileProcessor(self._path, element_type).with_filter(has_key):
            tags = dict(element.tags)
            if self._selection.takes(tags):
                yield element, tags

    def _locate_ways(self, ids: set[int]) -> dict[int, Outline]:
        """Fill the index of nodes, which sorts itself when it first sees a way."""
        osmium = self._osmium
        indexer = osmium.NodeLocationsForWays(self._locations)
        indexer.ignore_errors()
        with osmium.io.Reader(self._path, osmium.osm.NODE) as nodes:
            osmium.apply(nodes, indexer)
        ways = osmium.FileProcessor(self._path, osmium.osm.WAY).with_filter(indexer)
        return {way.id: self._outline(way) for way in ways.with_filter(osmium.filter.IdFilter(ids))}

    def _outline(self, way: Any) -> Outline:
        return [
            (node.lon, node.lat) if node.location.valid() else self._position(node.ref)
            for node in way.nodes
        ]

    def _position(self, node_id: int) -> tuple[float, float] | None:
        try:
            location = self._locations.get(node_id) if node_id > 0 else None
        except KeyError:
            return None
        return (location.lon, location.lat) if location and location.valid() else None


def read_overpass(load: Load, document: Mapping[str, Any]) -> Source:
    if remark := document.get("remark"):
        load.summary.notes.append(f"Overpass may have stopped early: {remark}")
    try:
        elements = list(_overpass_elements(document["elements"]))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"an Overpass element is malformed: {error!r}") from error
    return read_export(load, elements)


def _overpass_elements(items: Sequence[Mapping[str, Any]]) -> Iterator[Element]:
    """Positions come inline (`out geom`), by reference (`>; out skel`) or as `out center`."""
    # An element may be listed twice, once without its tags.
    merged: dict[tuple[str, int], dict[str, Any]] = {}
    for item in items:
        merged.setdefault((item["type"], item["id"]), {}).update(item)

    def position(item: Mapping[str, Any] | None) -> tuple[float, float] | None:
        return (float(item["lon"]), float(item["lat"])) if item and "lat" in item else None

    def outline(way: Mapping[str, Any]) -> Outline:
        nodes = way.get("geometry") or [merged.get(("node", ref)) for ref in way.get("nodes", ())]
        return [position(node) for node in nodes] or _ABSENT

    for (kind, number), item in merged.items():
        if not item.get("tags"):
            continue
        tags = {key: str(value) for key, value in item["tags"].items()}
        wkb = None
        if kind == "way":
            wkb = _way_wkb(outline(item), tags)
        elif kind == "relation":
            members = [
                merged.get((member["type"], member["ref"]), {}) | member
                for member in item.get("members", ())
            ]
            outlines = [outline(member) for member in members if member["type"] == "way"]
            nodes = [position(member) for member in members if member["type"] == "node"]
            wkb = _relation_wkb(outlines, nodes, tags)
        if wkb is None and (point := position(item.get("center", item))):
            wkb = shapes.point_wkb(*point)
        yield Element(f"{kind}/{number}", tags, wkb)


def _way_wkb(outline: Outline, tags: Mapping[str, str]) -> bytes | None:
    return _to_wkb(_way_parts(outline, may_be_area=tags.get("area") != "no"))


def _relation_wkb(ways: Sequence[Outline], nodes: Outline, tags: Mapping[str, str]) -> bytes | None:
    shapely = geo_library("shapely")
    is_area = tags.get("type") in ("multipolygon", "boundary")
    # Other relations, such as a campus, are the sum of their members.
    may_be_area = not is_area and tags.get("type") != "route"
    parts = [part for way in ways for part in _way_parts(way, may_be_area)]
    if is_area and parts:
        if all(None not in way for way in ways):
            area = _enclosed_area(ways)
            parts = parts if area.is_empty else [area]
        return _to_wkb(parts)
    return _to_wkb(parts + [shapely.Point(node) for node in nodes if node])


def _enclosed_area(ways: Sequence[Outline]) -> Any:
    """Holes may touch, and an edge that two rings share borders nothing."""
    shapely = geo_library("shapely")
    edges = Counter(frozenset(edge) for way in ways for edge in pairwise(way))
    border = [tuple(edge) for edge, uses in edges.items() if uses % 2 and len(edge) == 2]
    lines = shapely.line_merge(shapely.MultiLineString(border))
    return shapely.build_area(shapely.union_all(lines))


def _way_parts(outline: Outline, may_be_area: bool) -> list[Any]:
    """An area if the way is whole and closed. Else its stretches, with no line across a gap."""
    shapely = geo_library("shapely")
    if may_be_area and len(outline) > 3 and outline[0] == outline[-1] and None not in outline:
        return [shapely.polygons(outline)]
    stretches = [list(nodes) for present, nodes in groupby(outline, bool) if present]
    return [
        shapely.linestrings(nodes) if len(nodes) > 1 else shapely.points(nodes[0])
        for nodes in stretches
    ]


def _to_wkb(parts: list[Any]) -> bytes | None:
    shapely = geo_library("shapely")
    if len(parts) < 2:
        return bytes(parts[0].wkb) if parts else None
    all_lines = all(part.geom_type == "LineString" for part in parts)
    collect = shapely.multilinestrings if all_lines else shapely.geometrycollections
    return bytes(collect(parts).wkb)
