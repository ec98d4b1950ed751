"""From a `SearchRequest` to the engine's `Query`. The engine checks what the values mean."""

from collections.abc import Mapping, Sequence
from enum import Enum, IntEnum
from typing import Final, TypeVar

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
    Condition,
    Match,
    Neighborhood,
    Operator,
    Preference,
    Query,
    Relevance,
)
from nearwise_server.model.rows import Kind, Value

T = TypeVar("T", bound=Enum)

_AXES: Final = ("lon", "lat", "x", "y")
_ENUMS: dict[str, dict[int, IntEnum]] = {
    kind.__name__.lower(): {int(choice): choice for choice in kind}
    for kind in (Relevance, Match, Neighborhood, Combine, Algorithm)
}
_OPERATORS: dict[int, Operator] = {
    query_pb2.Operator.Value(f"OPERATOR_{operator.name}"): operator for operator in Operator
}


def query_of(request: query_pb2.SearchRequest, snapshot: Snapshot) -> Query:
    preferences = request.preferences
    check_size("preferences", len(preferences), limits.MOST_PREFERENCES, "entries")
    query = Query([_preference(message, index) for index, message in enumerate(preferences)])
    # Only the fields that are set: quicker than asking for each, and defaults stay the engine's.
    for described, value in request.ListFields():
        match name := described.name:
            case "k" | "objects" | "min_score":
                setattr(query, name, value)
            case "whole_ranking" if value:
                query.k = None
            case "combine" | "algorithm":
                setattr(query, name, member(_ENUMS[name], value, name))
            case "where":
                query.where = _conditions(value, "where")
            case "bbox":
                query.bbox = Box(value.west, value.south, value.east, value.north)
            case "circle":
                planar = snapshot.collection(request.objects, Kind.OBJECTS, "objects").planar
                query.circle = Circle(*position_of(value, planar, "circle"), value.radius)
            case "ids" | "attributes":
                check_size(name, len(value.values), limits.MOST_IDS, "entries")
                setattr(query, name, list(value.values))
    return query


def _preference(message: query_pb2.Preference, index: int) -> Preference:
    preference = Preference("")
    path = f"preferences[{index}]."
    for described, value in message.ListFields():
        name = described.name
        if name in _ENUMS:
            value = member(_ENUMS[name], value, path + name)
        elif name == "where":
            value = _conditions(value, path + name)
        setattr(preference, name, value)
    return preference


def _conditions(messages: Sequence[query_pb2.Condition], field: str) -> list[Condition]:
    check_size(field, len(messages), limits.MOST_CONDITIONS, "entries")
    conditions = []
    for index, message in enumerate(messages):
        path = f"{field}[{index}]."
        check_size(path + "values", len(message.values), limits.MOST_VALUES, "entries")
        values = [value for value in map(value_of, message.values) if value is not None]
        if len(values) < len(message.values):
            raise invalid(path + "values", None, "numbers, texts or booleans")
        operator = member(_OPERATORS, message.operator, path + "operator")
        conditions.append(Condition(message.attribute, operator, values))
    return conditions


def member(members: Mapping[int, T], number: int, field: str) -> T:
    if number not in members:
        names = (f"{key} ({choice.name})" for key, choice in members.items())
        raise invalid(field, number, "one of " + ", ".join(names).lower())
    return members[number]


def value_of(message: common_pb2.Value) -> Value | None:
    kind = message.WhichOneof("kind")
    return getattr(message, kind) if kind else None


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
