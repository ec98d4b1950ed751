"""Python values on their way into messages. Types are checked here, and ranges by the server."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from nearwise.errors import ArgumentTypeError, InvalidArgumentError
from nearwise.v1 import common_pb2

_INT64_MAX = 2**63 - 1


def invalid(
    field: str,
    value: object,
    allowed: str,
    kind: type[InvalidArgumentError] = InvalidArgumentError,
) -> InvalidArgumentError:
    shown = repr(value)
    shown = shown if len(shown) <= 80 else shown[:77] + "..."
    return kind(f"{field} is {shown}; it must be {allowed}", "invalid_field", field)


def wrong_type(field: str, value: object, allowed: str) -> InvalidArgumentError:
    return invalid(field, value, allowed, ArgumentTypeError)


def text(field: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(field, value, "a string")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise invalid(field, value, "valid Unicode") from None
    return value


def number(field: str, value: object, allowed: str = "a number") -> float:
    # The concrete types come first because the test for an abstract one is slow.
    if isinstance(value, bool) or not isinstance(value, (float, int, Decimal, Real)):
        raise wrong_type(field, value, allowed)
    try:
        return float(value)
    except OverflowError, ValueError:
        raise invalid(field, value, "finite") from None


def seconds(field: str, value: object) -> float:
    length = number(field, value)
    if not length >= 0:
        raise invalid(field, value, "at least 0 seconds")
    # gRPC takes a deadline that overflows its clock for one in the past.
    return min(length, 1e8)


def integer(field: str, value: object, lowest: int, highest: int = _INT64_MAX) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise wrong_type(field, value, "a whole number")
    whole = int(value)
    if not lowest <= whole <= highest:
        raise invalid(
            field, value, f"at least {lowest}" if whole < lowest else f"at most {highest}"
        )
    return whole


def revision(field: str, value: object) -> int:
    return integer(field, value, 0, 2**64 - 1)


def flag(field: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong_type(field, value, "True or False")
    return value


def choice(field: str, value: object, choices: Mapping[str, Any]) -> Any:
    if isinstance(value, str) and value in choices:
        return choices[value]
    refuse = invalid if isinstance(value, str) else wrong_type
    raise refuse(field, value, "one of " + ", ".join(map(repr, choices)))


def items(field: str, value: object, allowed: str) -> Iterable[Any]:
    """Refuses a lone string or dict, which would be read as its letters or keys."""
    if isinstance(value, (str, bytes, dict)) or not isinstance(value, (list, tuple, Iterable)):
        raise wrong_type(field, value, allowed)
    return value


def texts(field: str, value: object) -> list[str]:
    return [text(f"an item of {field}", item) for item in items(field, value, "a list of strings")]


def shape(field: str, value: object) -> str:
    geometry = getattr(value, "__geo_interface__", value)
    if isinstance(geometry, str):
        return text(field, geometry)
    try:
        return json.dumps({**geometry})  # type: ignore[dict-item]
    except TypeError, ValueError:
        raise wrong_type(field, value, "WKT, GeoJSON or a shapely geometry") from None


def set_value(message: common_pb2.Value, field: str, value: object) -> None:
    if isinstance(value, str):
        message.text = text(field, value)
    elif isinstance(value, bool):
        message.boolean = value
    # pandas' NaT is a date that differs from itself.
    elif isinstance(value, date) and value == value:
        message.text = value.isoformat()
    elif isinstance(value, (list, tuple)):
        message.list.CopyFrom(common_pb2.StringList(values=texts(field, value)))
    else:
        message.number = number(field, value, "a number, a string, a boolean, a date or a list")
        if isinstance(value, Integral) and int(message.number) != int(value):
            raise invalid(field, value, "a string, since a double would round it")
