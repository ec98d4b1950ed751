"""Turns a search's arguments into its request."""

from collections.abc import Callable, Mapping
from datetime import datetime, time
from functools import partial
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from nearwise import _checks as check
from nearwise.errors import InvalidArgumentError, enum_name
from nearwise.query import (
    AnyOf,
    Away,
    Circle,
    Higher,
    Lower,
    NumberPreference,
    Preference,
    Preferences,
    SearchOptions,
)
from nearwise.v1 import query_pb2

DEFAULT_K = 10

_OPERATORS = {
    "=": query_pb2.OPERATOR_EQUAL,
    "==": query_pb2.OPERATOR_EQUAL,
    "!=": query_pb2.OPERATOR_NOT_EQUAL,
    "<": query_pb2.OPERATOR_LESS,
    "<=": query_pb2.OPERATOR_LESS_OR_EQUAL,
    ">": query_pb2.OPERATOR_GREATER,
    ">=": query_pb2.OPERATOR_GREATER_OR_EQUAL,
    "in": query_pb2.OPERATOR_IN,
    "not in": query_pb2.OPERATOR_NOT_IN,
    "has": query_pb2.OPERATOR_HAS,
}
_WITH_NONE = {
    query_pb2.OPERATOR_EQUAL: query_pb2.OPERATOR_MISSING,
    query_pb2.OPERATOR_NOT_EQUAL: query_pb2.OPERATOR_PRESENT,
}
_WITH_SEVERAL = {
    query_pb2.OPERATOR_EQUAL: query_pb2.OPERATOR_IN,
    query_pb2.OPERATOR_NOT_EQUAL: query_pb2.OPERATOR_NOT_IN,
}
_SIDES = ("west", "south", "east", "north")
# The server's limit, past which protobuf itself would soon fail.
_MOST_NESTING = 8
_Converter = Callable[[str, object], object]


def _plain_fields(message: Any) -> dict[str, _Converter]:
    """A check for each option that is a number, a text, a flag or a choice in its message."""
    checks: dict[int, _Converter] = {
        FieldDescriptor.TYPE_STRING: check.text,
        FieldDescriptor.TYPE_DOUBLE: check.number,
        FieldDescriptor.TYPE_BOOL: check.flag,
        FieldDescriptor.TYPE_INT32: partial(check.integer, lowest=1, highest=2**31 - 1),
        FieldDescriptor.TYPE_UINT64: check.revision,
    }
    converters: dict[str, _Converter] = {}
    for field in message.DESCRIPTOR.fields:
        if field.enum_type:
            names = getattr(query_pb2, field.enum_type.name)
            choices = {enum_name(names, number): number for number in names.values() if number}
            converters[field.name] = partial(check.choice, choices=choices)
        elif field.type in checks:
            converters[field.name] = checks[field.type]
    return converters


_PREFERENCE_FIELDS = _plain_fields(query_pb2.Preference)
_SEARCH_FIELDS = _plain_fields(query_pb2.SearchRequest) | {"within": check.shape}
# Which of a search's own options reach a number, and a point.
_OF_A_NUMBER = frozenset(("weight", "label"))
_OF_A_POINT = _OF_A_NUMBER | {"radius", "neighborhood", "required", "offset"}


def search_request(preferences: Preferences, options: Mapping[str, Any]) -> query_pb2.SearchRequest:
    request = query_pb2.SearchRequest()
    request.k, request.columns = DEFAULT_K, True
    shared = {}
    for name, value in options.items():
        if name not in SearchOptions.__optional_keys__:
            known = ", ".join(SearchOptions.__annotations__)
            raise check.wrong_type("an option's name", name, f"one of {known}")
        if name == "k":
            if value is None:
                request.whole_ranking = True
            else:
                request.k = check.integer(name, value, 1)
        elif value is None:
            continue
        elif name in _SEARCH_FIELDS:
            setattr(request, name, _SEARCH_FIELDS[name](name, value))
        elif name in _PREFERENCE_FIELDS:
            shared[name] = _PREFERENCE_FIELDS[name](name, value)
        else:
            _set_selection(request, name, value)

    if isinstance(preferences, (str, Preference, NumberPreference)):
        preferences = (preferences,)
    listed = check.items("preferences", preferences, "keywords, a preference or a list of them")
    for index, preference in enumerate(listed):
        _set_preference(request.preferences.add(), f"preferences[{index}]", preference, shared)
    return request


def _set_preference(
    message: query_pb2.Preference, path: str, preference: object, shared: Mapping[str, object]
) -> None:
    own: Mapping[str, object]
    if isinstance(preference, str):
        own = {"keywords": preference}
    elif isinstance(preference, Preference):
        own, message.away = vars(preference), isinstance(preference, Away)
        if not (preference.lat is preference.lon is preference.x is preference.y is None):
            shared = {name: shared[name] for name in _OF_A_POINT & shared.keys()}
    elif isinstance(preference, Lower | Higher):
        own, side = dict(vars(preference)), "lower" if isinstance(preference, Lower) else "higher"
        own[side] = check.text(f"{path}.attribute", own.pop("attribute"))
        shared = {name: shared[name] for name in _OF_A_NUMBER & shared.keys()}
    else:
        raise check.wrong_type(path, preference, "keywords, a Near, an Away, a Lower or a Higher")
    for name, value in shared.items():
        setattr(message, name, value)
    for name, value in own.items():
        if value is None and name != "keywords":
            continue
        if name == "where":
            _add_conditions(message.where, f"{path}.where", value)
        else:
            setattr(message, name, _PREFERENCE_FIELDS[name](f"{path}.{name}", value))


def _set_selection(request: query_pb2.SearchRequest, name: str, value: object) -> None:
    if name == "where":
        _add_conditions(request.where, name, value)
    elif name == "bbox":
        allowed = "(west, south, east, north)"
        edges = list(check.items(name, value, allowed))
        if len(edges) != len(_SIDES):
            raise check.invalid(name, value, allowed)
        for side, edge in zip(_SIDES, edges, strict=True):
            setattr(request.bbox, side, check.number(f"bbox.{side}", edge))
    elif name == "circle":
        if not isinstance(value, Circle):
            raise check.wrong_type(name, value, "Circle(lat=..., lon=..., radius=...)")
        request.circle.SetInParent()
        for part, size in vars(value).items():
            if size is not None:
                setattr(request.circle, part, check.number(f"circle.{part}", size))
    else:
        strings = getattr(request, name)
        # An empty list of ids or attributes means none, whereas an absent one means all.
        strings.SetInParent()
        strings.values.extend(check.texts(name, value))


def _add_conditions(messages: Any, field: str, conditions: object, depth: int = 0) -> None:
    allowed = "a list of (attribute, operator, value) and AnyOf"
    for index, condition in enumerate(check.items(field, conditions, allowed)):
        path = f"{field}[{index}]"
        if isinstance(condition, AnyOf):
            if depth == _MOST_NESTING:
                where = field.partition("where")[0] + "where"
                refusal = f"{where} nests AnyOf over {_MOST_NESTING} deep, which is the limit"
                raise InvalidArgumentError(refusal, "limit_exceeded", where)
            inner = messages.add(any_of={}).any_of.conditions
            _add_conditions(inner, f"{path}.any_of.conditions", condition.conditions, depth + 1)
        elif isinstance(condition, (tuple, list)) and len(condition) == 3:
            _set_condition(messages.add(), path, *condition)
        else:
            raise check.wrong_type(field, conditions, allowed)


def _set_condition(
    message: query_pb2.Condition, path: str, attribute: object, operator: Any, value: object
) -> None:
    message.attribute = check.text(f"{path}.attribute", attribute)
    message.operator = check.choice(f"{path}.operator", operator, _OPERATORS)
    if value is None and message.operator in _WITH_NONE:
        message.operator = _WITH_NONE[message.operator]
        return
    path += ".values"
    for item in check.items(path, value, "a list") if operator.endswith("in") else (value,):
        if isinstance(item, (list, tuple)):
            raise check.wrong_type(path, item, "a single value, or go with in or not in")
        check.set_value(message.values.add(), path, item)
        if isinstance(item, datetime):
            _allow_for_bare_day(message, item)


def _allow_for_bare_day(message: query_pb2.Condition, moment: datetime) -> None:
    """A midnight may be stored as its day alone, which is other text and sorts just before it."""
    if moment.time() != time.min:
        return
    day = moment.date().isoformat()
    if message.operator in (query_pb2.OPERATOR_LESS, query_pb2.OPERATOR_GREATER_OR_EQUAL):
        message.values[-1].text = day
    elif message.operator in (*_WITH_SEVERAL, *_WITH_SEVERAL.values()):
        message.operator = _WITH_SEVERAL.get(message.operator, message.operator)
        message.values.add(text=day)
