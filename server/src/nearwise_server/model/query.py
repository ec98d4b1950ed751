"""What a search asks: the one model of a query. docs/scoring.md defines each option.

An option has the name of its field in query.proto, and requests are read by those names.
This imports no library, so that a command which only asks a server starts quickly.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import NamedTuple

Value = float | str | bool

# The pace at which minutes on foot become metres.
METRES_A_MINUTE = 80.0


class Box(NamedTuple):
    west: float
    south: float
    east: float
    north: float


class Relevance(IntEnum):
    COVERAGE = 1
    COSINE = 2
    COUNT = 3


class Match(IntEnum):
    MOST = 1
    ALL = 2
    ANY = 3


class Neighborhood(IntEnum):
    INFLUENCE = 1
    RANGE = 2
    NEAREST = 3


class Combine(IntEnum):
    PRODUCT = 1
    SUM = 2
    MIN = 3


class Algorithm(IntEnum):
    AUTO = 1
    PUBLISHED = 2
    IFA = 3


class Plan(IntEnum):
    FEATURE_DRIVEN = 1
    OBJECT_DRIVEN = 2
    # Began feature-driven and changed plan on the way.
    MIXED = 3
    EXHAUSTIVE = 4


class Operator(StrEnum):
    EQUAL = "="
    NOT_EQUAL = "!="
    LESS = "<"
    LESS_OR_EQUAL = "<="
    GREATER = ">"
    GREATER_OR_EQUAL = ">="
    IN = "in"
    NOT_IN = "not in"
    HAS = "has"
    MISSING = "is missing"
    PRESENT = "is present"


ORDERINGS = Operator.LESS, Operator.LESS_OR_EQUAL, Operator.GREATER, Operator.GREATER_OR_EQUAL
# Every row's own texts, which a condition can test as it does an attribute.
OWN_FIELDS = "id", "name"
# The texts that an ordering test with a number compares.
NUMBER_PATTERN = r"^ *[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)? *$"


class Condition(NamedTuple):
    attribute: str
    operator: Operator
    # Exactly one; any number with IN and NOT_IN; none with MISSING and PRESENT.
    values: Sequence[Value]


class AnyOf(NamedTuple):
    conditions: Sequence[Condition | AnyOf]


Where = Sequence[Condition | AnyOf]


def each_condition(where: Where, field: str = "") -> Iterator[tuple[Condition, str]]:
    """At any depth, and with its path."""
    for number, entry in enumerate(where):
        if isinstance(entry, AnyOf):
            yield from each_condition(entry.conditions, f"{field}[{number}].any_of.conditions")
        else:
            yield entry, f"{field}[{number}]"


def meant_name(written: str, attributes: Collection[str]) -> str:
    """The attribute or own field that a condition names. Case counts only to tell two apart."""
    if written in attributes or written in OWN_FIELDS:
        return written
    alike = {name for name in (*attributes, *OWN_FIELDS) if name.casefold() == written.casefold()}
    return alike.pop() if len(alike) == 1 else written


class Circle(NamedTuple):
    x: float
    y: float
    radius: float


@dataclass(slots=True)
class Preference:
    keywords: str
    away: bool = False
    radius: float = 500.0
    weight: float = 1.0
    relevance: Relevance = Relevance.COVERAGE
    # None is MOST for a Near preference and ANY for an Away.
    match: Match | None = None
    neighborhood: Neighborhood = Neighborhood.INFLUENCE
    required: bool = False
    offset: float = 0.0
    quality: str = ""
    exclude_same_id: bool = False
    features: str = ""
    where: Where = ()
    # Names its columns in a table.
    label: str = ""
    # Plain words, with no kinds, names or repairs.
    literal: bool = False
    many: int = 1
    quality_scale: float = 1.0
    # Distances are along the streets. None is as the query says.
    walk: bool | None = None
    # In place of keywords: a point.
    lat: float | None = None
    lon: float | None = None
    x: float | None = None
    y: float | None = None
    # Or an attribute of the objects.
    lower: str = ""
    higher: str = ""
    good: float | None = None
    scale: float | None = None

    @property
    def is_point(self) -> bool:
        return not (self.lat is self.lon is self.x is self.y is None)

    @property
    def is_number(self) -> bool:
        return bool(self.lower or self.higher) or not (self.good is self.scale is None)

    @property
    def title(self) -> str:
        if self.keywords:
            what = self.keywords
        elif self.lower or self.higher:
            return f"lower: {self.lower}" if self.lower else f"higher: {self.higher}"
        else:
            axes = self.lat, self.lon, self.x, self.y
            what = ", ".join(f"{axis:.10g}" for axis in axes if axis is not None)
        return f"away: {what}" if self.away else what


@dataclass(slots=True)
class Query:
    preferences: Sequence[Preference]
    # None is the whole ranking.
    k: int | None = 10
    objects: str = ""
    combine: Combine = Combine.PRODUCT
    algorithm: Algorithm = Algorithm.AUTO
    where: Where = ()
    bbox: Box | None = None
    circle: Circle | None = None
    # Polygons, as WKT or GeoJSON.
    within: str | None = None
    # None is every object; an empty list is no object.
    ids: Sequence[str] | None = None
    min_score: float = 0.0
    # The attributes to return with each hit. None is all of them.
    attributes: Sequence[str] | None = None
    # Objects that score 0 come last, in place of being left out.
    zeros: bool = False
    # How a server sends the hits: as columns, or as a message each.
    columns: bool = False
    # Count the hits of the whole ranking.
    total: bool = False
    # For each Near that does not say.
    walk: bool = False
    # The streets to walk on, where there are several.
    streets: str = ""
    # Each match that was walked to comes with its route.
    routes: bool = False
    # A match has only its distance.
    brief: bool = False

    def walks(self, preference: Preference) -> bool:
        if preference.walk is None:
            return self.walk and not (preference.away or preference.is_number)
        return preference.walk


class SortKey(NamedTuple):
    """A hit's place in the ranking: higher score, then smaller distance, then smaller id."""

    log_score: float
    distance: float
    id: str


class Stats(NamedTuple):
    plan: Plan
    features_pruned: int
    features_expanded: int
    nn_expansions: int
    postings_read: int
    objects_scored: int
    compute_seconds: float
    junctions_settled: int
