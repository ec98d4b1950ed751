"""Conditions as people type them: `price<=60`, `room_type in private,shared`."""

import argparse
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from nearwise.hits import Value
from nearwise.query import Condition
from nearwise_server.cli.parsing import BOOLEANS, comma_list

# Symbols come first, since an attribute may well be called "price in euros".
_FORMS = [
    re.compile(r"([^<>=]+?)(<=|>=|!=|==|=|<|>)(.*)", re.DOTALL),
    re.compile(r"(.+?)\s(not\s+in|in)\b(.*)", re.DOTALL | re.IGNORECASE),
]


class WrittenCondition(NamedTuple):
    """Its values stay text until the attribute's type is known: `0870` may be a postcode."""

    attribute: str
    operator: str
    texts: list[str]

    def resolve(self, attribute_types: Mapping[str, str]) -> Condition:
        values = [_value(text, attribute_types.get(self.attribute)) for text in self.texts]
        return self.attribute, self.operator, values if self.operator.endswith("in") else values[0]


def condition(text: str) -> WrittenCondition:
    for form in _FORMS:
        if found := form.fullmatch(text):
            attribute, operator, rest = (part.strip() for part in found.groups())
            operator = " ".join(operator.lower().split())
            if not operator.endswith("in"):
                return WrittenCondition(attribute, operator, [_unquoted(rest)])
            if rest[:1] + rest[-1:] in ("()", "[]"):
                rest = rest[1:-1]
            items = [_unquoted(item.strip()) for item in comma_list(rest)]
            return WrittenCondition(attribute, operator, items)
    raise argparse.ArgumentTypeError(
        f"{text!r} must be like 'price<=60', with =, !=, <, <=, >, >=, 'in a,b' or 'not in a,b'"
    )


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _value(text: str, attribute_type: str | None) -> Value:
    """Text that does not fit the type is sent as it is, for the server to refuse."""
    if attribute_type == "number":
        with suppress(ValueError):
            return float(text)
    if attribute_type == "boolean":
        # Also as a table may write them.
        return (BOOLEANS | {"t": True, "f": False}).get(text.lower(), text)
    return text
