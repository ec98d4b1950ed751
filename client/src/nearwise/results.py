"""What the client returns, besides hits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from nearwise import tables
from nearwise.columns import Columns
from nearwise.errors import NearwiseError, enum_name
from nearwise.hits import Hit, UnreadHits, hits_of
from nearwise.v1 import data_pb2, ranking_pb2

if TYPE_CHECKING:
    import pandas
    import pyarrow


@dataclass(frozen=True)
class Stats:
    """The work that a search took."""

    # "feature_driven", "object_driven", "mixed" or "exhaustive".
    plan: str
    features_pruned: int
    features_expanded: int
    nn_expansions: int
    postings_read: int
    objects_scored: int
    compute_seconds: float
    junctions_settled: int

    @classmethod
    def read(cls, message: ranking_pb2.SearchStats) -> Self:
        return cls(
            enum_name(ranking_pb2.Plan, message.plan),
            message.features_pruned,
            message.features_expanded,
            message.nn_expansions,
            message.postings_read,
            message.objects_scored,
            message.compute_seconds,
            message.junctions_settled,
        )


@dataclass(frozen=True)
class Term:
    """A part of a wish, as the server understood it."""

    # As it was typed.
    text: str
    # A kind's id, or the name or word.
    meaning: str
    # "kind", "name", "word", "spelling" or "unknown".
    how: str
    # How many features have it.
    places: int
    # The terms that `or` joined into this one.
    alternatives: tuple[Term, ...] = ()

    @classmethod
    def read(cls, message: ranking_pb2.Term) -> Self:
        how, joined = enum_name(ranking_pb2.How, message.how), map(cls.read, message.alternatives)
        return cls(message.text, message.meaning, how, message.places, tuple(joined))

    def __str__(self) -> str:
        if self.how == "unknown":
            return f"{self.text} (unknown)"
        places = f"{self.places:,} place{'s' * (self.places != 1)}"
        found = places if self.places else "understood, but none here"
        return f"{self.text} → {self.meaning} ({self.how}), {found}"


class Answer:
    """What every answer says about itself."""

    @property
    def revision(self) -> int:
        """The revision of the data that the hits come from."""
        raise NotImplementedError

    def _unknown(self) -> Iterable[ranking_pb2.UnknownKeyword]:
        raise NotImplementedError

    def _readings(self) -> Iterable[ranking_pb2.Reading]:
        raise NotImplementedError

    def _total(self) -> int | None:
        return None

    @property
    def total(self) -> int:
        """How many hits the whole ranking has, whatever the page."""
        if (total := self._total()) is None:
            raise RuntimeError("total is counted only for a search with total=True")
        return total

    @property
    def readings(self) -> list[list[Term]]:
        """For each preference, the terms that its keywords were read into."""
        return [list(map(Term.read, reading.terms)) for reading in self._readings()]

    @property
    def unknown_keywords(self) -> list[str]:
        """The words, kinds and names that no feature has, as typed."""
        return [unknown.keyword for unknown in self._unknown()]

    @property
    def suggestions(self) -> dict[str, str]:
        """For some unknown keywords, a similar word that features do have."""
        return {each.keyword: each.suggestion for each in self._unknown() if each.suggestion}


def total_of(header: ranking_pb2.SearchHeader) -> int | None:
    return header.total if header.HasField("total") else None


def runs_of(message: ranking_pb2.SearchResponse | ranking_pb2.RankingUpdate) -> list[Columns]:
    if message.hits:
        raise NearwiseError("the server is older than this client; upgrade the server first")
    return list(map(Columns.read, message.columns))


class _Tabular(Answer):
    def to_arrow(self) -> pyarrow.Table:
        raise NotImplementedError

    def to_pandas(self) -> pandas.DataFrame:
        """The same as `to_arrow`, as a DataFrame."""
        return tables.to_pandas(self.to_arrow())


class HitStream(_Tabular):
    """What a blocking stream of hits has, whether they come from a server or an `Engine`."""

    _unread: UnreadHits
    _table: pyarrow.Table | None = None

    def _wait_for_hits(self) -> bool:
        """Wait for more hits. False at the end of the stream."""
        raise NotImplementedError

    def runs(self) -> Iterator[tuple[Columns, int]]:
        """The unread hits as they come, in at least one run, each with its first unread row."""
        while not self._unread and self._wait_for_hits():
            pass
        yield self._unread.take_run()
        while self._unread or self._wait_for_hits():
            if self._unread:
                yield self._unread.take_run()

    def to_arrow(self) -> pyarrow.Table:
        """Read to the end, and give the hits that had not been read, a row each."""
        if self._table is None:
            tables.library("pyarrow")
            # If the stream fails, its hits are still there to be read.
            while self._wait_for_hits():
                pass
            self._table = tables.to_arrow(self.runs())
        return self._table


class SearchResult(_Tabular):
    """One answer of `search_many`. If it has an `error`, reading anything else raises that."""

    def __init__(self, error: NearwiseError | None = None) -> None:
        self.error = error
        self._received: list[ranking_pb2.SearchResponse] = []

    def _responses(self) -> list[ranking_pb2.SearchResponse]:
        if self.error:
            raise self.error
        return self._received

    def _unknown(self) -> Iterable[ranking_pb2.UnknownKeyword]:
        return self._responses()[0].header.unknown_keywords

    def _readings(self) -> Iterable[ranking_pb2.Reading]:
        return self._responses()[0].header.readings

    def _total(self) -> int | None:
        return total_of(self._responses()[0].header)

    @property
    def revision(self) -> int:
        return self._responses()[0].header.revision

    @property
    def hits(self) -> list[Hit]:
        return hits_of(*self._runs())

    def _runs(self) -> list[Columns]:
        return [run for response in self._responses() for run in runs_of(response)]

    def to_arrow(self) -> pyarrow.Table:
        """The hits, a row each."""
        return tables.to_arrow((run, 0) for run in self._runs())

    @property
    def stats(self) -> Stats:
        return Stats.read(self._responses()[-1].stats)

    @property
    def resume_token(self) -> str | None:
        """Goes on after the last hit. None where there are no hits."""
        return next(filter(None, (each.resume_token for each in self._responses()[::-1])), None)

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.hits)

    def __repr__(self) -> str:
        content = f"error={self.error!r}" if self.error else f"hits={self.hits}"
        return f"SearchResult({content})"


class Update(_Tabular):
    """The top k of a `watch`, and which ids differ from the update before."""

    def __init__(self, response: ranking_pb2.WatchResponse) -> None:
        self._response = response
        self.runs = runs_of(response.update)
        self.hits = hits_of(*self.runs)
        self.entered = list(response.update.entered)
        self.left = list(response.update.left)
        self.moved = list(response.update.moved)
        # With `changes=True`: those whose position, name, attributes or score have changed.
        self.changed = list(response.update.changed)
        # The store has lost the revision last heard, as in a restore, so this one may be lower.
        self.restored = response.update.restored

    def _unknown(self) -> Iterable[ranking_pb2.UnknownKeyword]:
        return self._response.update.unknown_keywords

    def _readings(self) -> Iterable[ranking_pb2.Reading]:
        return self._response.update.readings

    @property
    def revision(self) -> int:
        return self._response.revision

    def to_arrow(self) -> pyarrow.Table:
        """The hits, a row each."""
        return tables.to_arrow((run, 0) for run in self.runs)

    def __repr__(self) -> str:
        return (
            f"Update(revision={self.revision}, entered={self.entered}, left={self.left}, "
            f"moved={self.moved}, changed={self.changed}, hits={self.hits})"
        )


class UpdateResult(int):
    """The revision of an `update`, as other writes return it, and what became of its rows."""

    updated: int
    # Those whose ids the collection lacks.
    skipped: int

    @classmethod
    def read(cls, message: data_pb2.UpdateResponse) -> Self:
        result = cls(message.revision)
        result.updated, result.skipped = message.updated, message.skipped
        return result

    @property
    def revision(self) -> int:
        return int(self)


@dataclass(frozen=True)
class Collection:
    name: str
    # "objects" or "features".
    kind: str
    planar: bool
    size: int
    # West, south, east, north. None where there are no rows.
    extent: tuple[float, float, float, float] | None
    # Each is "number", "text", "boolean" or "list".
    attributes: dict[str, str]
    # The commonest words, if asked for, and how many features have each.
    words: dict[str, int]
    # Of the whole store, when this description was made.
    revision: int
    # Why the server could not index it, or empty. With one, it can only be dropped or replaced.
    failure: str = ""
    # Every kind of place that its features have, the commonest first, and how many have each.
    kinds: dict[str, int] = field(default_factory=dict)

    @classmethod
    def read(cls, message: data_pb2.Collection, revision: int) -> Self:
        box = message.extent
        return cls(
            message.name,
            enum_name(data_pb2.Kind, message.kind),
            message.planar,
            message.size,
            (box.west, box.south, box.east, box.north) if message.HasField("extent") else None,
            {
                name: enum_name(data_pb2.AttributeType, kind)
                for name, kind in sorted(message.attributes.items())
            },
            {count.word: count.features for count in message.words},
            revision,
            message.failure,
            {count.id: count.features for count in message.kinds},
        )
