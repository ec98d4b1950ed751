"""Reads and checks the TOML files of the table of kinds. docs/data.md describes their format."""

import re
import tomllib
from dataclasses import dataclass, field, fields
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from nearwise_server.model.errors import UserError, quoted

ANY = "*"
_LANGUAGE = "language"
_LANGUAGE_LISTS = (
    *("filler", "or", "not", "opinions", "catch_all"),
    *("compound_heads", "streets", "trades", "aliases"),
)
_ID = re.compile(r"[a-z][a-z0-9_]{0,63}")
_TEST = re.compile(r"([^=!\s]+)\s*(!?=)\s*([^=]+)")


class TagTest(NamedTuple):
    key: str
    value: str
    negated: bool = False


# All of its tests must hold. The first is never negated.
TagRule = tuple[TagTest, ...]


@dataclass
class Definition:
    """All that the files say of one kind."""

    is_a: list[str] = field(default_factory=list)
    tags: list[TagRule] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    phrases: list[str] = field(default_factory=list)
    named: list[str] = field(default_factory=list)
    named_within: list[str] = field(default_factory=list)
    facility: bool = False
    load: bool = True


_SWITCHES = [each.name for each in fields(Definition) if each.type is bool]
_LISTS = [each.name for each in fields(Definition) if each.type is not bool]


class Definitions:
    """Files merged by kind id."""

    def __init__(self) -> None:
        self.kinds: dict[str, Definition] = {}
        self.language: dict[str, list[str]] = {name: [] for name in _LANGUAGE_LISTS}

    def add(self, document: dict[str, Any]) -> None:
        for kind_id, section in document.items():
            if not _ID.fullmatch(kind_id) or not isinstance(section, dict):
                raise UserError(f"{quoted(kind_id)} must be a heading such as [climbing_wall]")
            for name, value in section.items():
                if kind_id == _LANGUAGE:
                    _check_field(kind_id, name, list(self.language))
                    self.language[name] += _texts(kind_id, name, value)
                else:
                    self._add_field(kind_id, name, value)
            if kind_id != _LANGUAGE:
                self.kinds.setdefault(kind_id, Definition())

    def broader(self) -> dict[str, frozenset[str]]:
        """For each kind, all those above it. Checks the references between kinds."""
        for kind_id, kind in self.kinds.items():
            for other in kind.is_a + kind.named_within:
                if other not in self.kinds:
                    raise UserError(f"[{kind_id}] refers to {quoted(other)}, which is not a kind")
        parents = {kind_id: kind.is_a for kind_id, kind in self.kinds.items()}
        above: dict[str, frozenset[str]] = {}
        try:
            for kind_id in TopologicalSorter(parents).static_order():
                direct = parents[kind_id]
                above[kind_id] = frozenset(direct).union(*(above[one] for one in direct))
        except CycleError as error:
            raise UserError(f"is_a goes in a circle: {', '.join(error.args[1])}") from None
        return above

    def _add_field(self, kind_id: str, name: str, value: object) -> None:
        _check_field(kind_id, name, _LISTS + _SWITCHES)
        kind = self.kinds.setdefault(kind_id, Definition())
        if name in _SWITCHES:
            if not isinstance(value, bool):
                raise UserError(f"[{kind_id}] {name} is {quoted(value)}; it must be true or false")
            setattr(kind, name, value)
        elif name == "tags":
            kind.tags += [_tag_rule(kind_id, rule) for rule in _texts(kind_id, name, value)]
        else:
            getattr(kind, name).extend(_texts(kind_id, name, value))


def parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"it is not TOML: {error}") from None


def _check_field(kind_id: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise UserError(f"[{kind_id}] has {quoted(name)}; it may have {', '.join(known)}")


def _texts(kind_id: str, name: str, value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(v, str) and v.strip() for v in value):
        raise UserError(
            f'[{kind_id}] {name} is {quoted(value)}; it must be a list of texts, as in ["a", "b"]'
        )
    return value


def _tag_rule(kind_id: str, rule: str) -> TagRule:
    found = [_TEST.fullmatch(test.strip()) for test in rule.lower().split("+")]
    tests = tuple(TagTest(test[1], test[3], test[2] == "!=") for test in found if test)
    if len(tests) < len(found) or tests[0].negated:
        raise UserError(
            f"[{kind_id}] has the tag {quoted(rule)}; it must be like 'shop=tea', 'shop=*' or"
            " 'amenity=parking + access!=private'"
        )
    return tests
