"""What the commands' flags have in common, above all `--with`."""

import argparse
import csv
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from nearwise_server.model.errors import UserError, invalid

Flags = argparse._ActionsContainer
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class UsageError(UserError):
    """The command line itself is wrong."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        # So that the value of `--bbox -123.2,49.2,-123.0,49.3` is not taken for a flag.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


@dataclass
class Subject:
    """A preference or a file, and the words of the `--with` that follow it."""

    role: str
    value: str
    words: list[str] = field(default_factory=list)

    def options(self, add_flags: Callable[[Flags], None]) -> dict[str, Any]:
        """Read `radius=400` as `--radius=400` would be read."""
        parser = Parser(prog="nearwise COMMAND", add_help=False)
        add_flags(parser)
        actions = {action.dest: action for action in parser._actions}
        options: dict[str, Any] = {}
        flags = []
        for word in self.words:
            name, equals, value = word.partition("=")
            action = actions.get(name.replace("-", "_"))
            if action is None:
                names = ", ".join(name.replace("_", "-") for name in actions)
                raise invalid(f"--with after {self.value!r}", name, f"one of {names}")
            if action.nargs == 0:
                options[action.dest] = boolean(name, value) if equals else True
            else:
                flags.append(action.option_strings[0] + equals + value)
        return given(parser.parse_args(flags), actions) | options


class AddSubject(argparse.Action):
    """Keeps preferences and files in one list, in the order typed. `const` is the role."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
        if values != []:
            value = values if isinstance(values, str) else " ".join(values)
            namespace.subjects = [*namespace.subjects, Subject(self.const, value)]


class _With(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
        if not namespace.subjects:
            parser.error("--with must follow the keywords or the file that it is for")
        namespace.subjects[-1].words += values


def add_with(flags: Flags, help: str) -> None:
    flags.set_defaults(subjects=[])
    flags.add_argument("--with", action=_With, nargs="+", metavar="OPTION=VALUE", help=help)


def subjects(arguments: argparse.Namespace, *roles: str) -> list[Subject]:
    return [subject for subject in arguments.subjects if subject.role in roles]


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def number(text: str) -> float:
    """Named for argparse, which says "invalid number value"."""
    return float(text)


def comma_list(text: str) -> list[str]:
    """An item that has a comma goes in double quotes, as in CSV."""
    return [item for row in csv.reader(text.splitlines(), skipinitialspace=True) for item in row]


def boolean(name: str, text: str) -> bool:
    if text.lower() not in BOOLEANS:
        raise invalid(name, text, "true or false")
    return BOOLEANS[text.lower()]


def variable(name: str) -> str:
    return "NEARWISE_" + name.upper()


def from_environment(name: str, kind: object = str) -> Any:
    """The value of NEARWISE_NAME, or None where it is unset or empty."""
    text = os.environ.get(variable(name))
    if not text:
        return None
    if kind is bool:
        return boolean(variable(name), text)
    if kind in (int, float):
        try:
            return int(text) if kind is int else float(text)
        except ValueError:
            allowed = "a whole number" if kind is int else "a number"
            raise invalid(variable(name), text, allowed) from None
    return text if kind is str else comma_list(text)
