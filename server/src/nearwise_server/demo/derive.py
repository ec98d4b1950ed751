"""Make the demo files again: `python -m nearwise_server.demo.derive helsinki.osm.pbf`."""

import gzip
import sys
from collections.abc import Collection
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from nearwise_server.demo import FEATURES, OBJECTS, STREETS
from nearwise_server.ingest import read_rows, write_rows
from nearwise_server.ingest.backdrop import layers
from nearwise_server.ingest.options import ReadOptions
from nearwise_server.ingest.osm import walkable
from nearwise_server.ingest.osm.elements import Type, items
from nearwise_server.ingest.osm.files import gathered
from nearwise_server.ingest.source import Progress
from nearwise_server.kinds.vocabulary import load_table
from nearwise_server.model.rows import Kind, Rows

_WANTED = (*walkable.TAGS, *layers.TAGS)
# All that walking and the map read.
_STREET_KEYS = {tag.partition("=")[0] for tag in _WANTED}
_STREET_KEYS |= {"access", "area", "bridge", "foot", "location", "motorroad", "tunnel", "type"}


def derive(extract: Path, kind: Kind, attributes: Collection[str], target: Path) -> None:
    """Each shape becomes a point on it, so that the demo runs without the geo extra."""
    rows, summary = read_rows(extract, kind)
    core = {name: rows.table[name] for name in ("id", "name", "x", "y", "text", "other_names")}
    kept = {name: rows.attribute(name) for name in attributes if name in rows.attribute_types}
    write_rows(Rows.from_columns(kind, False, core, kept), target)
    print(summary, file=sys.stderr)


def derive_streets(extract: Path, target: Path) -> None:
    """As XML, which unlike PBF is read without compiling anything."""
    found = gathered(extract, Kind.OBJECTS, ReadOptions(tag=_WANTED), Progress())
    tags: list[dict[str, str]] = [{} for _ in found.types]
    values = found.tags.value_texts.take(found.tags.values).to_pylist()
    for owner, key, value in zip(found.tags.owners, found.tags.keys, values, strict=True):
        tags[owner][found.tags.key_names[key]] = value

    elements: dict[tuple[Type, int], Element] = {}

    def add(type: Type, number: int, **attributes: str) -> Element:
        element = Element(type.name.lower(), {"id": str(number)} | attributes)
        return elements.setdefault((type, number), element)

    nodes = np.union1d(
        items(found.elements.filter(found.types == Type.WAY)["refs"]),
        items(found.members.ways["refs"]),
    )
    for node, (lon, lat) in zip(nodes.tolist(), found.members.positions.of(nodes), strict=True):
        if not np.isnan(lon):
            add(Type.NODE, node, lat=f"{lat:.7f}", lon=f"{lon:.7f}")
    listed = list(zip(map(Type, found.types), found.elements.to_pylist(), tags, strict=True))
    listed += [(Type.WAY, way, {}) for way in found.members.ways.to_pylist()]
    for type, row, own in listed:
        if type is Type.NODE and (type, row["id"]) not in elements:
            continue
        element = add(type, row["id"])
        if len(element):
            continue
        for place, ref in enumerate(row["refs"] or ()):
            if type is Type.WAY:
                SubElement(element, "nd", ref=str(ref))
            else:
                member = Type(row["ref_types"][place]).name.lower()
                SubElement(element, "member", type=member, ref=str(ref), role="")
        for key, value in own.items():
            if key in _STREET_KEYS or (key == "name" and "highway" in own):
                SubElement(element, "tag", k=key, v=value)

    credit = {"copyright": "OpenStreetMap contributors", "license": "ODbL 1.0"}
    root = Element("osm", {"version": "0.6"} | credit)
    root.extend(elements[key] for key in sorted(elements))
    target.write_bytes(gzip.compress(tostring(root, "utf-8"), mtime=0))


if __name__ == "__main__":
    derive(Path(sys.argv[1]), Kind.OBJECTS, ["stars", "addr:street", "wheelchair"], OBJECTS)
    derive(Path(sys.argv[1]), Kind.FEATURES, sorted(load_table().tag_keys | {"brand"}), FEATURES)
    derive_streets(Path(sys.argv[1]), STREETS)
