"""Requests that read and write rows and collections. A row is a flat dict."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from nearwise import _checks as check
from nearwise.v1 import data_pb2

_KINDS = {"objects": data_pb2.KIND_OBJECTS, "features": data_pb2.KIND_FEATURES}
_MAX_WORDS = 10_000


def _shape(field: str, value: object) -> str:
    geometry = getattr(value, "__geo_interface__", value)
    if isinstance(geometry, str):
        return check.text(field, geometry)
    try:
        return json.dumps({**geometry})  # type: ignore[dict-item]
    except (TypeError, ValueError):
        raise check.wrong_type(field, value, "WKT, GeoJSON or a shapely geometry") from None


# Any other key of a row is an attribute. One that has such a name goes under the key "attributes".
_ROW_FIELDS = {
    **dict.fromkeys(("id", "name", "text", "other_names"), check.text),
    **dict.fromkeys(("lat", "lon", "x", "y"), check.number),
    "shape": _shape,
}


def _set_row(message: data_pb2.Row, path: str, row: object) -> None:
    if not isinstance(row, Mapping):
        raise check.wrong_type(path, row, "a dict")
    for name, value in row.items():
        if value is None:
            continue
        if name in _ROW_FIELDS:
            setattr(message, name, _ROW_FIELDS[name](f"{path}.{name}", value))  # type: ignore[operator]
            continue
        nested = name == "attributes" and isinstance(value, Mapping)
        for attribute, item in value.items() if nested else [(name, value)]:
            if item is not None:
                key = check.text(f"a key of {path}", attribute)
                check.set_value(message.attributes[key], f"{path}.{key}", item)


def read_row(message: data_pb2.Row) -> dict[str, Any]:
    """The dict that `upsert` would take."""
    row = {field.name: value for field, value in message.ListFields() if field.name in _ROW_FIELDS}
    # Sorted, because a message's map has no stable order.
    for name, attribute in sorted(message.attributes.items()):
        value = getattr(attribute, attribute.WhichOneof("kind") or "number")
        if name in _ROW_FIELDS or name == "attributes":
            row.setdefault("attributes", {})[name] = value
        else:
            row[name] = value
    return row


def upsert(collection: str, rows: Iterable[Mapping[str, Any]]) -> data_pb2.UpsertRequest:
    request = data_pb2.UpsertRequest(collection=check.text("collection", collection))
    for index, row in enumerate(check.items("rows", rows, "a list of dicts")):
        _set_row(request.rows.add(), f"rows[{index}]", row)
    return request


def delete(collection: str, ids: Iterable[str]) -> data_pb2.DeleteRequest:
    return data_pb2.DeleteRequest(
        collection=check.text("collection", collection), ids=check.texts("ids", ids)
    )


def get(collection: str, ids: Iterable[str], min_revision: int) -> data_pb2.GetRequest:
    return data_pb2.GetRequest(
        collection=check.text("collection", collection),
        ids=check.texts("ids", ids),
        min_revision=check.revision("min_revision", min_revision),
    )


def create(name: str, kind: str, planar: bool) -> data_pb2.CreateCollectionRequest:
    return data_pb2.CreateCollectionRequest(
        name=check.text("name", name),
        kind=check.choice("kind", kind, _KINDS),
        planar=check.flag("planar", planar),
    )


def drop(name: str) -> data_pb2.DropCollectionRequest:
    return data_pb2.DropCollectionRequest(name=check.text("name", name))


def collections(words: int, min_revision: int) -> data_pb2.ListCollectionsRequest:
    return data_pb2.ListCollectionsRequest(
        words=check.integer("words", words, 0, _MAX_WORDS),
        min_revision=check.revision("min_revision", min_revision),
    )
