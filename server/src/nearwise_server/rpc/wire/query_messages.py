"""From a `SearchRequest` to the engine's `Query`. The engine checks what the values mean."""

from dataclasses import fields
from enum import IntEnum
from typing import Any, Final

from nearwise.v1 import common_pb2, data_pb2, query_pb2
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model import limits
from nearwise_server.model.errors import UserError, invalid
from nearwise_server.model.limits import check_size
from nearwise_server.model.query import (
    Algorithm,
    Box,
    Circle,
    Combine,
    Match,
    Neighborhood,
    Preference,
    Query,
    Relevance,
)
from nearwise_server.model.rows import Kind
from nearwise_server.rpc.wire.condition_messages import conditions_of
from nearwise_server.rpc.wire.enum_fields import member

_AXES: Final = ("lon", "lat", "x", "y")
_ENUMS: dict[str, dict[int, IntEnum]] = {
    kind.__name__.lower(): {int(choice): choice for choice in kind}
    for kind in (Relevance, Match, Neighborhood, Combine, Algorithm)
}
# Any other field of a preference is a number, a text or a flag, and is taken as it is.
_CONVERTED = {*_ENUMS, "where"}
_QUERY_OPTIONS = {option.name for option in fields(Query)}


def query_of(request: query_pb2.SearchRequest, snapshot: Snapshot) -> Query:
    preferences = request.preferences
    check_size("preferences", len(preferences), limits.MOST_PREFERENCES, "entries")
    query = Query([_preference(message, index) for index, message in enumerate(preferences)])
    # Only the fields that are set: quicker than asking for each, and defaults stay the engine's.
    for described, value in request.ListFields():
        match name := described.name:
            case "preferences":
                continue
            case "whole_ranking" if value:
                query.k = None
            case "circle":
                planar = snapshot.collection(request.objects, Kind.OBJECTS, "objects").planar
                query.circle = Circle(*position_of(value, planar, "circle"), value.radius)
            case _ if name in _QUERY_OPTIONS:
                setattr(query, name, _option(name, value, ""))
    return query


def _preference(message: query_pb2.Preference, index: int) -> Preference:
    preference = Preference("")
    for described, value in message.ListFields():
        if (name := described.name) in _CONVERTED:
            value = _option(name, value, f"preferences[{index}].")
        setattr(preference, name, value)
    return preference


def _option(name: str, value: Any, path: str) -> object:
    """A number, a text or a flag is taken as it is."""
    if name in _ENUMS:
        return member(_ENUMS[name], value, path + name)
    if name == "where":
        return conditions_of(value, path + name)
    if isinstance(value, common_pb2.Box):
        return _box(value, path + name)
    if isinstance(value, common_pb2.StringList):
        check_size(path + name, len(value.values), limits.MOST_IDS, "entries")
        return list(value.values)
    return value


def _box(message: common_pb2.Box, field: str) -> Box:
    given = {described.name: value for described, value in message.ListFields()}
    for side in Box._fields:
        if side not in given:
            raise invalid(f"{field}.{side}", None, "set, as every side must")
    return Box(*map(given.__getitem__, Box._fields))


def axes(planar: bool) -> tuple[str, str]:
    return ("x", "y") if planar else ("lon", "lat")


def position_of(
    message: query_pb2.Circle | data_pb2.Row, planar: bool, field: str
) -> tuple[float, float]:
    wanted = axes(planar)
    given = given_axes(message)
    if given != wanted:
        raise UserError(
            f"{field} has {' and '.join(given) or 'no position'}; it must have"
            f" {' and '.join(wanted)}, as the collection is {'' if planar else 'not '}planar",
            field=field,
        )
    return getattr(message, wanted[0]), getattr(message, wanted[1])


def given_axes(message: query_pb2.Circle | data_pb2.Row) -> tuple[str, ...]:
    return tuple(axis for axis in _AXES if message.HasField(axis))
