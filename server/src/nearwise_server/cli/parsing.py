"""What the commands' flags have in common, above all `--with`."""

import argparse
import csv
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from nearwise_server.ingest import parts
from nearwise_server.model.errors import UserError, invalid
from nearwise_server.model.query import METRES_A_MINUTE

Flags = argparse._ActionsContainer
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class UsageError(UserError):
    """The command line itself is wrong."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        # So that the value of `--bbox -123.2,49.2,-123.0,49.3` is not taken for a flag.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        actions = (action for action in self._actions if isinstance(action, AddFile))
        if file_flags := {flag for action in actions for flag in action.option_strings}:
            args = _with_files_gathered(args, file_flags)
        return super().parse_known_args(args, namespace)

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


class AddFile(AddSubject):
    """Its flag takes a file, a folder, a glob, or the files that a shell made of a glob."""


def _with_files_gathered(words: Sequence[str], file_flags: set[str]) -> list[str]:
    """Keywords may follow a file, so argparse alone would take a glob's other files for some."""
    has_server = any(word.partition("=")[0] == "--server" for word in words)
    gathered: list[str] = []
    rest = deque(words)
    while rest:
        word, equals, value = rest[0].partition("=")
        if equals and word in file_flags and Path(value).is_dir():
            rest[0] = value
        else:
            word = rest.popleft()
        gathered.append(word)
        if word in file_flags and rest and os.path.exists(rest[0]):  # noqa: PTH110
            paths = [rest.popleft()]
            while rest and _are_of_one_glob(paths[0], rest[0]):
                paths.append(rest.popleft())
            # A bare name would otherwise be a collection's, as it is where a server is named.
            if Path(paths[0]).is_dir() and ("." in paths[0] or not has_server):
                paths[0] = paths[0].removesuffix(os.sep) + os.sep
            gathered.append(parts.together(paths))
    return gathered


def _are_of_one_glob(first: str, other: str) -> bool:
    """Not a keyword, such as `park`, that happens to be a folder too."""
    looks_like_path = any(mark in other for mark in (".", "=", os.sep))
    is_like_first = Path(first).is_dir() and other[:3] == first[:3]
    return os.path.exists(other) and (looks_like_path or is_like_first)  # noqa: PTH110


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


class TypedInMinutes(float):
    """Metres, which remember that their author thinks in minutes."""


def distance(text: str) -> float:
    """Metres, from 400 or 5min."""
    try:
        if text.strip().endswith("min"):
            return TypedInMinutes(float(text.strip().removesuffix("min")) * METRES_A_MINUTE)
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} must be metres, such as 400, or minutes on foot, such as 5min"
        ) from None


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
