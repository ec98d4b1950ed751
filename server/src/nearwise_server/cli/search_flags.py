"""A flag for each option of the client's `search`."""

import argparse
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from nearwise import Away, Circle, Client, Higher, Lower, Near, SearchOptions
from nearwise import query as api
from nearwise_server.cli import conditions
from nearwise_server.cli.conditions import Alternatives
from nearwise_server.cli.connecting import chosen_collections
from nearwise_server.cli.console import say
from nearwise_server.cli.files import STREETS
from nearwise_server.cli.parsing import (
    AddSubject,
    Flags,
    Parser,
    Subject,
    TypedInMinutes,
    UsageError,
    comma_list,
    distance,
    given,
    number,
    subjects,
)

if TYPE_CHECKING:
    from nearwise_server import Engine

_NUMBERS = {"lower": Lower, "higher": Higher}
_PREFERENCES: dict[str, Callable[..., api.OnePreference]] = {"near": Near, "away": Away, **_NUMBERS}
_POINT = re.compile(r"\s*(lat|lon|x|y)\s*=")


class Question(NamedTuple):
    preferences: list[api.OnePreference]
    options: dict[str, Any]

    @property
    def is_in_minutes(self) -> bool:
        given = [self.options, *(vars(each) for each in self.preferences)]
        if circle := self.options.get("circle"):
            given.append(vars(circle))
        return any(isinstance(value, TypedInMinutes) for each in given for value in each.values())


def add_everyday_flags(flags: Flags) -> None:
    add = flags.add_argument
    add("keywords", nargs="*", action=AddSubject, const="near", help="short for --near KEYWORDS")
    for role, help in (("near", "be close to such places"), ("away", "be far from such places")):
        add(
            f"--{role}",
            action=AddSubject,
            const=role,
            metavar="KEYWORDS",
            help=f"{help}, or lat=N,lon=N; repeats",
        )
    for role, example in (
        ("lower", "price --with good=40 scale=30"),
        ("higher", "stars --with good=5 scale=1"),
    ):
        help = f"of the object's own number: --{role} {example}"
        add(f"--{role}", action=AddSubject, const=role, metavar="ATTRIBUTE", help=help)
    add("-k", "--k", type=_k, default=10, metavar="N", help="how many hits, or 'all' (default: 10)")
    _add_distance_flags(flags)
    conditions.add_flags(flags)


def add_other_flags(parser: Parser) -> None:
    _add_preference_flags(parser.add_argument_group("wishes (after --with, for one alone)"))
    add = parser.add_argument_group("ranking").add_argument
    add("--combine", choices=get_args(api.Combine), help="the wishes' scores (default: product)")
    add("--bbox", type=_bbox, metavar="WEST,SOUTH,EAST,NORTH", help="rank only objects in it")
    add("--circle", type=_circle, metavar="lat=N,lon=N,radius=N", help="the same; or x= and y=")
    add("--within", type=_shape, metavar="SHAPE", help="the same; WKT, GeoJSON or a file of either")
    add("--ids", type=comma_list, action="extend", metavar="A,B", help="rank only these objects")
    add("--min-score", type=number, metavar="SCORE", help="leave out hits that score less")
    add("--attributes", type=comma_list, action="extend", metavar="A,B", help="'' returns none")
    add("--total", action="store_true", help="count the hits of the whole ranking")
    add("--routes", action="store_true", default=None, help="with --walk: the way to each match")
    add("--brief", action="store_true", default=None, help="give only each match's distance")
    add("--zeros", action="store_true", help="also list objects that score 0, at the end")
    add(
        "--algorithm",
        choices=get_args(api.Algorithm),
        help="for experiments; the hits are the same",
    )
    add("--min-revision", type=int, metavar="N", help="wait for the server to have this write")


def add_paging_flags(flags: Flags) -> None:
    flags.add_argument("--resume-token", metavar="TOKEN", help="go on after a page; see --stats")
    flags.add_argument(
        "--allow-newer-revision",
        action="store_true",
        help="go on with newer data where the token's revision has expired",
    )


def _add_distance_flags(flags: Flags) -> None:
    help = "a place this far away counts half; minutes too, as 10min (default: 500)"
    flags.add_argument("--radius", type=distance, metavar="METRES", help=help)
    help = "measure along the streets, and not in a straight line"
    flags.add_argument("--walk", action="store_true", default=None, help=help)


def _add_weight_and_label(flags: Flags) -> None:
    add = flags.add_argument
    add("--weight", type=number, metavar="N", help="how much the wish counts (default: 1)")
    add("--label", metavar="NAME", help="names its columns: NAME_distance, NAME_name ...")


def _add_number_flags(flags: Flags) -> None:
    _add_weight_and_label(flags)
    for flag in "--good", "--scale":
        flags.add_argument(flag, type=number)


def _add_preference_flags(flags: Flags) -> None:
    add = flags.add_argument
    switch: dict[str, Any] = {"action": "store_true", "default": None}
    _add_weight_and_label(flags)
    add(
        "--relevance",
        choices=get_args(api.Relevance),
        help="how words are weighed (default: coverage)",
    )
    add(
        "--match",
        choices=get_args(api.KeywordMatch),
        help="which keywords a place needs (default: most; any with --away)",
    )
    add(
        "--neighborhood",
        choices=get_args(api.Neighborhood),
        help="how distance counts (default: influence)",
    )
    add("--literal", **switch, help="read plain words, with no kinds, names or repairs")
    add("--required", **switch, help="drop objects with no match within radius (--away: with one)")
    add("--offset", type=distance, metavar="METRES", help="anything within it is close enough")
    add("--many", type=int, metavar="N", help="the mean of so many places, not the best one")
    add(
        "--quality", metavar="ATTRIBUTE", help="of features, such as a rating; multiplies relevance"
    )
    add("--quality-scale", type=number, metavar="TOP", help="the highest quality (default: 1)")
    add("--exclude-same-id", **switch, help="a feature never counts for the object with its id")


def _add_own_flags(flags: Flags) -> None:
    _add_distance_flags(flags)
    _add_preference_flags(flags)
    flags.add_argument("--features")
    conditions.add_flags(flags)


def written_preferences(arguments: argparse.Namespace) -> list[tuple[Subject, dict[str, Any]]]:
    """Each preference and its own options. Needs no server, so it can fail before a long load."""
    written = subjects(arguments, "near", "away", *_NUMBERS)
    if not written:
        swallowed = any(subject.words for subject in arguments.subjects)
        hint = "; words right after --with are its options" if swallowed else ""
        raise UsageError(f'give keywords such as "coffee wifi", or --near or --away{hint}')
    return [(each, _own_options(each)) for each in written]


def _own_options(written: Subject) -> dict[str, Any]:
    if written.role in _NUMBERS:
        own = written.options(_add_number_flags)
        if not {"good", "scale"} <= own.keys():
            raise UsageError(
                f"--{written.role} {written.value} needs --with good=N scale=N: the number that"
                " scores 1, and the shortfall that halves the score"
            )
        return {"attribute": written.value, **own}
    if not _POINT.match(written.value):
        return {"keywords": written.value, **written.options(_add_own_flags)}
    try:
        point = _named_numbers(written.value)
    except ValueError, argparse.ArgumentTypeError:
        point = {}
    if set(point) not in ({"lat", "lon"}, {"x", "y"}):
        raise UsageError(
            f"{written.value!r} must be like lat=52.5,lon=13.4, or x= and y= if planar"
        )
    return point | written.options(_add_own_flags)


def needs_features(arguments: argparse.Namespace) -> bool:
    return any("keywords" in own for _, own in written_preferences(arguments))


def walks(arguments: argparse.Namespace) -> bool:
    nears = (own for written, own in written_preferences(arguments) if written.role == "near")
    return any(own.get("walk", arguments.walk) for own in nears)


def question(arguments: argparse.Namespace, client: Client | Engine) -> Question:
    options = given(arguments, SearchOptions.__annotations__)
    options.update(chosen_collections(arguments))
    options["k"] = arguments.k
    collections = cache(lambda: client.collections(timeout=arguments.timeout))

    def resolve(
        where: list[Alternatives], kind: str, name: str | None
    ) -> list[api.Condition | api.AnyOf]:
        types = (
            each.attributes
            for each in collections()
            if each.kind == kind and name in (None, each.name)
        )
        attribute_types = next(types, {})
        return [conditions.resolve(each, attribute_types) for each in where]

    if "where" in options:
        options["where"] = resolve(options["where"], "objects", options.get("objects"))
    preferences: list[api.OnePreference] = []
    for written, own in written_preferences(arguments):
        if "where" in own:
            features = own.get("features", options.get("features"))
            own["where"] = resolve(own["where"], "features", features)
        preferences.append(_PREFERENCES[written.role](**own))
    asked = Question(preferences, options)
    if (asked.is_in_minutes or subjects(arguments, STREETS)) and not walks(arguments):
        unit = "minutes" if asked.is_in_minutes else "distances"
        say(f"these {unit} are in a straight line; add --walk to follow the streets")
    return asked


def _k(text: str) -> int | None:
    if text == "all":
        return None
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"k is {text!r}; it must be at least 1, or 'all'")
    return int(text)


def _bbox(text: str) -> tuple[float, float, float, float]:
    try:
        west, south, east, north = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} must be WEST,SOUTH,EAST,NORTH") from None
    return west, south, east, north


def _shape(text: str) -> str:
    if text.rstrip().endswith((")", "}")):
        return text
    try:
        return Path(text).read_text("utf-8-sig")
    except OSError, ValueError:
        raise argparse.ArgumentTypeError(
            f"{text[:80]!r} must be WKT, GeoJSON or a readable file that holds either"
        ) from None


def _named_numbers(text: str) -> dict[str, float]:
    parts = (map(str.strip, part.partition("=")) for part in text.split(","))
    return {name: distance(value) if name == "radius" else float(value) for name, _, value in parts}


def _circle(text: str) -> Circle:
    try:
        return Circle(**_named_numbers(text))
    except TypeError, ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} must be like lat=52.5,lon=13.4,radius=800, or have x= and y= if planar"
        ) from None
