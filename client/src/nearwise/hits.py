"""Hits, as views of their columns: a long stream pays only for the fields that are read."""

from collections import deque
from itertools import repeat
from typing import Any, NoReturn

from nearwise.columns import (
    DISTANCE,
    ID,
    KIND,
    NAME,
    RELEVANCE,
    SCORE,
    Columns,
    Route,
    X,
    Y,
)
from nearwise.columns import Value as Value


class _Place:
    """A named position: `lat` and `lon`, or `x` and `y` if planar. The other pair is None."""

    __slots__ = ("_columns", "_row")
    _columns: Columns
    _row: int
    # Its first column of numbers, and of text.
    _numbers = _texts = 0

    def _number(self, column: int) -> float:
        columns = self._columns
        return columns.numbers[(self._numbers + column) * columns.size + self._row]

    def _text(self, column: int) -> str:
        return self._columns.text(self._texts + column, self._row)

    @property
    def name(self) -> str:
        return self._text(NAME)

    @property
    def lat(self) -> float | None:
        return None if self._columns.planar else self._number(Y)

    @property
    def lon(self) -> float | None:
        return None if self._columns.planar else self._number(X)

    @property
    def x(self) -> float | None:
        return self._number(X) if self._columns.planar else None

    @property
    def y(self) -> float | None:
        return self._number(Y) if self._columns.planar else None

    def _position(self) -> dict[str, float]:
        x, y = self._number(X), self._number(Y)
        return {"x": x, "y": y} if self._columns.planar else {"lat": y, "lon": x}

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.name, self._number(SCORE)))


class Match(_Place):
    """The feature that explains one preference. Its position is its point nearest the object."""

    __slots__ = ("_match", "_numbers", "_texts")

    def __init__(self, columns: Columns, row: int, match: int) -> None:
        self._columns, self._row, self._match = columns, row, match
        self._numbers, self._texts = columns.first_columns(match)

    @property
    def feature_id(self) -> str:
        return self._text(ID)

    @property
    def kind(self) -> str:
        """The kind that describes the feature best, such as "bus_stop". Empty if it has none."""
        return self._text(KIND)

    @property
    def distance(self) -> float:
        """Metres from the object, on foot with `walk`, or a planar collection's own unit."""
        return self._number(DISTANCE)

    @property
    def relevance(self) -> float:
        return self._number(RELEVANCE)

    @property
    def score(self) -> float:
        """Before any weight. An `Away` preference contributes 1 minus this."""
        return self._number(SCORE)

    @property
    def route(self) -> Route:
        """With `routes`, the (lon, lat) points from the object to a feature that was walked to."""
        return self._columns.route(self._match, self._row)

    @property
    def others(self) -> list[Match]:
        """With `many`, the other features that count, best first. Each has its own score."""
        columns, row = self._columns, self._row
        others = columns.others_of(self._match)
        return [type(self)(columns, row, other) for other in others if columns.has(other, row)]

    def _others_as_dicts(self) -> dict[str, Any]:
        has_many = self._columns.others_of(self._match)
        return {"others": [other.to_dict() for other in self.others]} if has_many else {}

    def to_dict(self) -> dict[str, Any]:
        return {
            "feature_id": self.feature_id,
            "name": self.name,
            "kind": self.kind,
            "distance": self.distance,
            "relevance": self.relevance,
            "score": self.score,
            **self._position(),
            **({"route": list(map(list, self.route))} if self._columns.route_starts else {}),
            **self._others_as_dicts(),
        }

    def __repr__(self) -> str:
        return (
            f"Match(feature_id={self.feature_id!r}, name={self.name!r}, "
            f"distance={self.distance:.6g}, relevance={self.relevance:.6g}, score={self.score:.6g})"
        )


class BriefMatch(Match):
    """Of a search with `brief`. It has only `distance` and `others`."""

    __slots__ = ()

    def _number(self, column: int) -> NoReturn:
        raise RuntimeError("a search with brief=True gives only a match's distance")

    _text = _number

    @property
    def distance(self) -> float:
        return super()._number(0)

    def to_dict(self) -> dict[str, Any]:
        return {"distance": self.distance, **self._others_as_dicts()}

    def __hash__(self) -> int:
        return hash(self.distance)

    def __repr__(self) -> str:
        return f"Match(distance={self.distance:.6g})"


class Hit(_Place):
    """A ranked object."""

    __slots__ = ()

    def __init__(self, columns: Columns, row: int) -> None:
        self._columns = columns
        self._row = row

    @property
    def rank(self) -> int:
        """From 1. Goes on counting across pages."""
        return self._columns.first_rank + self._row

    @property
    def id(self) -> str:
        return self._columns.text(ID, self._row)

    @property
    def score(self) -> float:
        columns = self._columns
        return columns.numbers[SCORE * columns.size + self._row]

    @property
    def attributes(self) -> dict[str, Value]:
        """Those that the object has."""
        columns, row = self._columns, self._row
        values = ((field.name, columns.value(field, row)) for field in columns.attributes)
        return {name: value for name, value in values if value is not None}

    @property
    def matches(self) -> list[Match | None]:
        """One for each preference; None where nothing explains it."""
        columns, row = self._columns, self._row
        match = BriefMatch if columns.brief else Match
        return [
            match(columns, row, preference) if columns.has(preference, row) else None
            for preference in range(len(columns.wishes))
        ]

    def to_dict(self) -> dict[str, Any]:
        """Plain data under the same names, ready for `json.dumps`."""
        return {
            "rank": self.rank,
            "id": self.id,
            "name": self.name,
            "score": self.score,
            **self._position(),
            "attributes": self.attributes,
            "matches": [match and match.to_dict() for match in self.matches],
        }

    def __repr__(self) -> str:
        return (
            f"Hit(rank={self.rank}, id={self.id!r}, name={self.name!r}, score={self.score:.6g}, "
            f"matches={self.matches})"
        )


def hits_of(*runs: Columns) -> list[Hit]:
    return [hit for run in runs for hit in map(Hit, repeat(run), range(run.size))]


class UnreadHits:
    """A queue of hits that stay in their columns until they are taken."""

    __slots__ = ("_count", "_latest", "_row", "_runs")

    def __init__(self) -> None:
        self._runs: deque[Columns] = deque()
        # How many of the first run have been taken, and how many are left in all.
        self._row = self._count = 0
        self._latest: Columns | None = None

    def __len__(self) -> int:
        return self._count

    def add(self, run: Columns) -> None:
        self._latest = run
        if run.size:
            self._runs.append(run)
            self._count += run.size

    def popleft(self) -> Hit:
        run, row = self._runs[0], self._row
        self._count -= 1
        self._row = (row + 1) % run.size
        if not self._row:
            self._runs.popleft()
        return Hit(run, row)

    def take_run(self) -> tuple[Columns, int]:
        """The next run and its first unread row. With no hits left, one that shows the columns."""
        if not self._runs:
            if self._latest is None:
                raise RuntimeError("the stream was closed before it had answered")
            return self._latest, self._latest.size
        run, row, self._row = self._runs.popleft(), self._row, 0
        self._count -= run.size - row
        return run, row

    def clear(self) -> None:
        self._count = self._row = 0
        self._runs.clear()
