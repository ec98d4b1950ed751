"""What a search asks. An option that is left out, or None, has the server's default."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date
from typing import Any, Literal, TypedDict, Unpack

from nearwise.hits import Value

Relevance = Literal["coverage", "cosine", "count"]
KeywordMatch = Literal["most", "all", "any"]
Neighborhood = Literal["influence", "range", "nearest"]
Combine = Literal["product", "sum", "min"]
Algorithm = Literal["auto", "published", "ifa"]
# (attribute, operator, value). The operators are =, !=, <, <=, >, >=, in, not in and has.
# With = and !=, None asks whether the attribute is missing.
Condition = tuple[str, str, Value | date | Iterable[Value | date] | None]


@dataclass(frozen=True, init=False)
class AnyOf:
    """A condition that holds if any of these does."""

    conditions: tuple[Condition | AnyOf, ...]

    def __init__(self, *conditions: Condition | AnyOf) -> None:
        object.__setattr__(self, "conditions", conditions)


@dataclass(frozen=True)
class Preference:
    """Options given here win over those of the same name given to the search, except `where`."""

    # May be left out with a `where`, and must be with a point.
    keywords: str = ""
    _: KW_ONLY
    radius: float | None = None
    weight: float | None = None
    relevance: Relevance | None = None
    match: KeywordMatch | None = None
    neighborhood: Neighborhood | None = None
    required: bool | None = None
    offset: float | None = None
    quality: str | None = None
    exclude_same_id: bool | None = None
    features: str | None = None
    # Chooses features, whereas a search's `where` chooses objects.
    where: Sequence[Condition | AnyOf] | None = None
    # Names its columns in a table: "shop" gives shop_distance.
    label: str | None = None
    # Plain words, with no kinds, names or repairs.
    literal: bool | None = None
    # The mean of so many features, in place of the best one.
    many: int | None = None
    quality_scale: float | None = None
    # Distances are on foot, along the streets. Not for an `Away`.
    walk: bool | None = None
    # A point: `lat` and `lon`, or `x` and `y` in a planar collection.
    lat: float | None = None
    lon: float | None = None
    x: float | None = None
    y: float | None = None

    def __repr__(self) -> str:
        keywords, *options = vars(self).items()
        given = [f"{name}={value!r}" for name, value in options if value is not None]
        first = [repr(keywords[1])] if keywords[1] or not given else []
        return f"{type(self).__name__}({', '.join(first + given)})"


class Near(Preference):
    """Prefer objects close to features that match the keywords, or to a point."""


class Away(Preference):
    """Prefer objects far from features that match the keywords, or from a point."""


@dataclass(frozen=True)
class NumberPreference:
    """1 at `good` or better, and halving with each `scale` that it falls short. Missing is 0.5."""

    attribute: str
    _: KW_ONLY
    good: float
    scale: float
    weight: float | None = None
    label: str | None = None


class Lower(NumberPreference):
    """Prefer objects with a low number, such as a price."""


class Higher(NumberPreference):
    """Prefer objects with a high number, such as a rating."""


# A string stands for Near(string).
OnePreference = str | Preference | NumberPreference
Preferences = OnePreference | Sequence[OnePreference]


@dataclass(frozen=True, kw_only=True)
class Circle:
    """A region around `lat` and `lon`, or around `x` and `y` in a planar collection."""

    lat: float | None = None
    lon: float | None = None
    x: float | None = None
    y: float | None = None
    radius: float


class SearchOptions(TypedDict, total=False):
    # None is the whole ranking. Left out, it is 10.
    k: int | None
    objects: str | None
    combine: Combine | None
    algorithm: Algorithm | None
    where: Sequence[Condition | AnyOf] | None
    # West, south, east, north.
    bbox: Sequence[float] | None
    circle: Circle | None
    # Polygons as WKT, as GeoJSON in a dict or a string, or from shapely.
    within: Any
    ids: Iterable[str] | None
    min_score: float | None
    attributes: Iterable[str] | None
    # Objects that score 0 come last, in place of being left out.
    zeros: bool | None
    # Count the hits of the whole ranking, for `stream.total`.
    total: bool | None
    # Distances are on foot for each `Near` that does not say.
    walk: bool | None
    # The streets to walk on, where there are several.
    streets: str | None
    # Each match that was walked to has its `route`. Needs a k of at most 1,000.
    routes: bool | None
    # A match has only its `distance`, which makes a long ranking several times quicker.
    brief: bool | None
    resume_token: str | None
    allow_newer_revision: bool | None
    min_revision: int | None

    # For each preference that can take them and does not set its own.
    radius: float | None
    weight: float | None
    relevance: Relevance | None
    match: KeywordMatch | None
    neighborhood: Neighborhood | None
    required: bool | None
    offset: float | None
    quality: str | None
    exclude_same_id: bool | None
    features: str | None
    label: str | None
    literal: bool | None
    many: int | None
    quality_scale: float | None


class Query:
    """One of the searches of `search_many`, with options of its own."""

    def __init__(self, preferences: Preferences, **options: Unpack[SearchOptions]) -> None:
        self.preferences = preferences
        self.options = options

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"Query({self.preferences!r}{options})"
