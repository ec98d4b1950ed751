"""Hits, as views of their messages: a long stream pays only for the fields that are read."""

from collections.abc import Mapping
from typing import Any

from nearwise.v1 import common_pb2, ranking_pb2

Value = float | str | bool


def read_attributes(attributes: Mapping[str, common_pb2.Value]) -> dict[str, Value]:
    # Sorted, because a message's map has no stable order.
    return {
        name: getattr(value, kind)
        for name, value in sorted(attributes.items())
        if (kind := value.WhichOneof("kind"))
    }


class _Place:
    """A named position: `lat` and `lon`, or `x` and `y` if planar. The other pair is None."""

    __slots__ = ("_message",)
    _message: ranking_pb2.Hit | ranking_pb2.Match

    @property
    def name(self) -> str:
        return self._message.name

    @property
    def lat(self) -> float | None:
        return self._message.lat if self._message.HasField("lat") else None

    @property
    def lon(self) -> float | None:
        return self._message.lon if self._message.HasField("lon") else None

    @property
    def x(self) -> float | None:
        return self._message.x if self._message.HasField("x") else None

    @property
    def y(self) -> float | None:
        return self._message.y if self._message.HasField("y") else None

    def _position(self) -> dict[str, float]:
        message = self._message
        if message.HasField("x"):
            return {"x": message.x, "y": message.y}
        return {"lat": message.lat, "lon": message.lon}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._message == other._message

    def __hash__(self) -> int:
        return hash((self._message.name, self._message.score))


class Match(_Place):
    """The feature that explains one preference. Its position is its point nearest the object."""

    __slots__ = ()
    _message: ranking_pb2.Match

    def __init__(self, message: ranking_pb2.Match) -> None:
        self._message = message

    @property
    def feature_id(self) -> str:
        return self._message.feature_id

    @property
    def distance(self) -> float:
        """Metres from the object, or a planar collection's own unit."""
        return self._message.distance

    @property
    def relevance(self) -> float:
        return self._message.relevance

    @property
    def score(self) -> float:
        """Before any weight. An `Away` preference contributes 1 minus this."""
        return self._message.score

    def to_dict(self) -> dict[str, Any]:
        message = self._message
        return {
            "feature_id": message.feature_id,
            "name": message.name,
            "distance": message.distance,
            "relevance": message.relevance,
            "score": message.score,
            **self._position(),
        }

    def __repr__(self) -> str:
        return (
            f"Match(feature_id={self.feature_id!r}, name={self.name!r}, "
            f"distance={self.distance:.6g}, relevance={self.relevance:.6g}, score={self.score:.6g})"
        )


class Hit(_Place):
    """A ranked object."""

    __slots__ = ()
    _message: ranking_pb2.Hit

    def __init__(self, message: ranking_pb2.Hit) -> None:
        self._message = message

    @property
    def rank(self) -> int:
        """From 1. Goes on counting across pages."""
        return self._message.rank

    @property
    def id(self) -> str:
        return self._message.id

    @property
    def score(self) -> float:
        return self._message.score

    @property
    def attributes(self) -> dict[str, Value]:
        """Those that the object has."""
        return read_attributes(self._message.attributes)

    @property
    def matches(self) -> list[Match | None]:
        """One for each preference; None where nothing explains it."""
        return [
            Match(match) if match.HasField("feature_id") else None
            for match in self._message.matches
        ]

    def to_dict(self) -> dict[str, Any]:
        """Plain data under the same names, ready for `json.dumps`."""
        message = self._message
        return {
            "rank": message.rank,
            "id": message.id,
            "name": message.name,
            "score": message.score,
            **self._position(),
            "attributes": self.attributes,
            "matches": [match and match.to_dict() for match in self.matches],
        }

    def __repr__(self) -> str:
        return (
            f"Hit(rank={self.rank}, id={self.id!r}, name={self.name!r}, score={self.score:.6g}, "
            f"matches={self.matches})"
        )
