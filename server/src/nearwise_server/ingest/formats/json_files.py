"""JSON Lines, GeoJSON and its sequences, an array of records, Esri JSON and Overpass JSON."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TextIO

import numpy as np

from nearwise_server.ingest.formats.gis import read_esri_json
from nearwise_server.ingest.osm.files import Element, read_export, read_overpass
from nearwise_server.ingest.records import Records
from nearwise_server.ingest.roles.projections import is_wgs84
from nearwise_server.ingest.sizes import check_stream
from nearwise_server.ingest.source import GEOMETRY, Load, Page, Source, choose_layer
from nearwise_server.model import shapes
from nearwise_server.model.errors import UserError

# Names the writer of an exported GeoJSON file, whose rows have been through the tag rules once.
GENERATOR = "nearwise"
_RECORD_SEPARATOR = "\x1e"
_LINES_BETWEEN_REPORTS = 10_000
_OSM_ID = re.compile(r"(node|way|relation)/\d+")


class _Feature(dict[str, Any]):
    """A GeoJSON feature's properties, with its id and geometry among them."""


def read_json_lines(load: Load) -> Source:
    check_stream(load.path, has_lines=True)
    records, lines = Records(), []
    pages: list[Page] = []
    systems = set()
    for number, document in _documents(load):
        items, crs = [document], ""
        if _is_collection(document):
            items, crs = document["features"], _crs(document)
            pages.append(_page(document, len(items)))
        for item in items:
            if not isinstance(item, dict):
                load.reject(f"line {number}", "it must be a JSON object", "not a JSON object")
                continue
            is_bare = item.keys() == {"type", "coordinates"}
            feature = {"type": "Feature", "geometry": item} if is_bare else item
            records.add(_flatten_feature(feature))
            lines.append(number)
            systems.add(crs)
    if len(systems := {"" if is_wgs84(crs) else crs for crs in systems}) > 1:
        raise UserError("its lines differ in their CRS; load each by itself")
    table = records.to_table(load.options.limited)
    if not pages:
        return Source(table, np.array(lines, np.int64), "line")
    # A line no longer tells one row from another.
    source = Source.in_order(table, "feature", max(systems, default=""))
    return replace(source, page=Page.joined(pages))


def _is_collection(document: object) -> bool:
    match document:
        case {"type": "FeatureCollection", "features": list()}:
            return True
    return False


def _documents(load: Load) -> Iterator[tuple[int, Any]]:
    with load.open_text() as file:
        for number, line in _texts(file):
            if not line.strip():
                continue
            if number % _LINES_BETWEEN_REPORTS == 0:
                load.progress(f"{number:,} lines")
            try:
                yield number, json.loads(line)
            except json.JSONDecodeError as error:
                load.reject(f"line {number}", f"it is not JSON: {error.msg}", "not JSON")


def _texts(file: TextIO) -> Iterator[tuple[int, str]]:
    """Each with its first line. After a record separator, one may run over several lines."""
    lines = enumerate(file, start=1)
    for start, text in lines:
        if not text.startswith(_RECORD_SEPARATOR):
            yield start, text
            continue
        pieces = [text[1:]]
        for number, line in lines:
            if line.startswith(_RECORD_SEPARATOR):
                yield start, "".join(pieces)
                start, pieces = number, []
            pieces.append(line.removeprefix(_RECORD_SEPARATOR))
        yield start, "".join(pieces)


def read_json(load: Load) -> Source:
    check_stream(load.path, has_lines=False)
    try:
        with load.open_text() as file:
            # Features are flattened as they are parsed, so their coordinates never pile up.
            document = json.load(file, object_hook=_flatten_feature)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" or error.doc.startswith(_RECORD_SEPARATOR):
            return read_json_lines(load)
        raise UserError(f"line {error.lineno}: it is not JSON: {error.msg}") from error
    if isinstance(document, list):
        return _gather(load, document, "record")
    if isinstance(document, _Feature):
        return _gather(load, [document], "feature")
    if isinstance(document, dict) and isinstance(document.get("elements"), list):
        return read_overpass(load, document)
    if isinstance(document, dict) and isinstance(document.get("features"), list):
        features = document["features"]
        is_esri = any(isinstance(each, dict) and _is_esri(each) for each in features[:1])
        source = read_esri_json(document) if is_esri else _read_collection(load, document)
        return replace(source, page=_page(document, len(features)))
    if arrays := dict(_arrays_of_records(document, "")):
        name = choose_layer(list(arrays), load.options.layer, "array of records")
        load.summary.columns["records"] = name
        source = _gather(load, arrays[name], "record")
        return replace(source, page=_page(document, len(arrays[name])))
    raise UserError("it must hold GeoJSON features, Overpass elements or an array of records")


def _is_esri(feature: dict[str, Any]) -> bool:
    return not isinstance(feature, _Feature) and isinstance(feature.get("attributes"), dict)


def _page(document: dict[str, Any], rows: int) -> Page:
    """As ArcGIS, WFS and OGC API services tell it."""
    totals = [document.get(key) for key in ("numberMatched", "totalFeatures")]
    total = max((each for each in totals if isinstance(each, int)), default=0)
    match document:
        case {"exceededTransferLimit": True} | {"properties": {"exceededTransferLimit": True}}:
            return Page(rows, total, True)
        case {"next": str(link)} | {"links": {"next": str(link)}}:
            return Page(rows, total, bool(link))
        case {"links": list(links)}:
            relations = [link.get("rel") for link in links if isinstance(link, dict)]
            return Page(rows, total, "next" in relations)
    return Page(rows, total)


def _arrays_of_records(value: object, path: str) -> Iterator[tuple[str, list[Any]]]:
    """A web service wraps its records, as in {"data": {"stations": [...]}}."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _arrays_of_records(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield path, value


def _read_collection(load: Load, collection: dict[str, Any]) -> Source:
    features = collection["features"]
    for number, feature in enumerate(features, start=1):
        if not isinstance(feature, _Feature):
            raise UserError(f'feature {number}: it must be an object with "type": "Feature"')
    ids = [_osm_id(feature) for feature in features]
    if features and all(ids) and collection.get("generator") != GENERATOR:
        elements = map(_to_element, ids, features, strict=True)
        source = read_export(load, list(elements))
    else:
        source = _gather(load, features, "feature")
        source = replace(source, verbatim=collection.get("generator") == GENERATOR)
    return replace(source, crs=_crs(collection) or source.crs)


def _crs(collection: dict[str, Any]) -> str:
    match collection.get("crs"):
        case {"properties": {"name": str(crs)}}:
            return crs
        case {"properties": {"code": code}}:
            return f"EPSG:{code}"
    return ""


def _osm_id(feature: _Feature) -> str:
    value = str(feature.get("@id") or feature.get("id"))
    return value if _OSM_ID.fullmatch(value) else ""


def _to_element(element_id: str, feature: _Feature) -> Element:
    # Older exports nest the tags. Keys such as "@relations" are not tags.
    tags = feature["tags"] if isinstance(feature.get("tags"), dict) else feature
    tags = {
        key: str(value)
        for key, value in tags.items()
        if value is not None and key not in ("id", GEOMETRY) and not key.startswith("@")
    }
    return Element(element_id, tags, feature[GEOMETRY])


def _gather(load: Load, items: list[Any], unit: str) -> Source:
    records = Records()
    for number, item in enumerate(items, start=1):
        if not isinstance(item, dict):
            raise UserError(f"{unit} {number}: it must be a JSON object")
        records.add(item)
    return Source.in_order(records.to_table(load.options.limited), unit)


def _flatten_feature(item: dict[str, Any]) -> dict[str, Any]:
    if item.get("type") != "Feature" or not ("geometry" in item or "properties" in item):
        return item
    properties = item.get("properties")
    feature = _Feature(properties if isinstance(properties, dict) else {})
    # The feature's own id is often only a row number, so an id among the properties wins.
    if "id" in item and "id" not in map(str.lower, feature):
        feature["id"] = item["id"]
    feature[GEOMETRY] = shapes.geojson_to_wkb(item.get("geometry"))
    return feature
