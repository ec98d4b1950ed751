"""`Engine`: the public way to search without a server."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from nearwise import Collection, NearwiseError
from nearwise import _checks as check
from nearwise._requests.search import search_request
from nearwise.errors import from_status
from nearwise.query import Preferences
from nearwise_server.engine.inputs import Input as Input
from nearwise_server.engine.inputs import (
    Wanted,
    WantedStreets,
    checked_options,
    in_arguments,
    read_all,
    report_streets,
)
from nearwise_server.engine.stream import EngineStream
from nearwise_server.index.content_hash import content_hash
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.index.visitors import with_visitors
from nearwise_server.ingest.summary import LoadSummary, StreetSummary
from nearwise_server.kinds.vocabulary import load_table
from nearwise_server.model.errors import UserError, invalid
from nearwise_server.model.rows import Kind
from nearwise_server.model.streets import Streets
from nearwise_server.model.validation import check_collection_name
from nearwise_server.rpc.wire import limits
from nearwise_server.rpc.wire.collection_messages import describe
from nearwise_server.rpc.wire.refusals import status_of


class Engine:
    """Indexes objects and features once, and then searches them from any number of threads."""

    # What was understood of each collection, and of the streets.
    summaries: dict[str, LoadSummary | StreetSummary]

    def __init__(
        self, objects: Any = None, features: Any = None, *, streets: Any = None, **options: Any
    ) -> None:
        """Each is a path, a DataFrame, a GeoDataFrame or an Arrow table, or a dict of them by name.

        `options` say how to read them all, such as `crs` or `text_columns`; `Input` gives one its
        own. `kinds` is a file of more kinds of place. Without `objects`, each search brings some.
        `streets`, for searches that walk, is the path of an OpenStreetMap extract, or a dict.
        """
        self._options = checked_options(options)
        with _as_the_client_would():
            if features is None and objects is None:
                raise invalid("features", None, "what surrounds the objects")
            try:
                kinds = load_table(self._options.get("kinds", ""))
            except UserError as error:
                raise UserError(in_arguments(str(error)), field=error.field) from None
            # A tag that is given for all inputs chooses the objects, if there are any.
            tag = () if objects is not None else self._options.pop("tag", ())
            tags = {Kind.FEATURES: {"tag": tag}}
            inputs: dict[str, Wanted] = {}
            extracts: dict[str, WantedStreets] = {}
            named = _named(objects=objects, features=features, streets=streets)
            for name, field, kind, given in named:
                check_collection_name(check.text(f"a key of {kind}", name), field)
                if name in inputs:
                    raise invalid(field, name, "a name that no other collection has")
                if kind == Streets.kind:
                    extracts[name] = WantedStreets(given, field, self._options)
                else:
                    own = self._options | tags.get(Kind(kind), {})
                    inputs[name] = Wanted(given, field, Kind(kind), own)
            collections, networks = read_all(inputs, extracts)
            revision = content_hash(collections | networks, kinds)
            self._snapshot = Snapshot.build(collections, revision, kinds=kinds, streets=networks)
            for name, lines in report_streets(
                self._snapshot, self._snapshot.collections.values()
            ).items():
                extracts[name].summary.network = lines
            self.summaries = {name: one.summary for name, one in (inputs | extracts).items()}

    @classmethod
    def open(cls, path: str | PathLike[str]) -> Self:
        """Map what `save` wrote. Processes that open one folder share its memory."""
        from nearwise_server.engine import saving

        with _as_the_client_would():
            return cls.of(saving.load(Path(path).expanduser()))

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        """For Nearwise's own use: an engine over what is already indexed."""
        engine = cls.__new__(cls)
        engine._snapshot, engine._options, engine.summaries = snapshot, {}, {}
        return engine

    def save(self, path: str | PathLike[str]) -> None:
        """Write a folder for `open`, in place of any saved engine that is there."""
        from nearwise_server.engine import saving

        with _as_the_client_would():
            saving.save(self._snapshot, Path(path).expanduser().resolve())

    def search(
        self,
        preferences: Preferences,
        *,
        objects: Any = None,
        timeout: float | None = None,
        metadata: object = None,
        **options: Any,
    ) -> EngineStream:
        """As `Client.search`, though `metadata` goes nowhere.

        `objects` may also be a frame, a `Path` or an `Input`, which is ranked and not kept.
        """
        is_name = objects is None or isinstance(objects, str)
        if is_name:
            options["objects"] = objects
        request = search_request(preferences, options)
        seconds = None if timeout is None else check.seconds("timeout", timeout)
        walks = request.walk or request.streets or any(one.walk for one in request.preferences)
        try:
            snapshot = self._snapshot if is_name else self._with_objects(objects, bool(walks))
            return EngineStream(snapshot, request, seconds)
        except UserError as error:
            raise _client_error(error) from None

    def collections(self, *, words: int = 0, timeout: float | None = None) -> list[Collection]:
        """As `Client.collections`."""
        words = check.integer("words", words, 0, limits.MAX_WORDS)
        response = describe(self._snapshot, words)
        return [Collection.read(each, response.revision) for each in response.collections]

    def __repr__(self) -> str:
        collections, streets = self._snapshot.collections, self._snapshot.streets
        sizes = [f"{name}: {len(one):,} {one.kind}" for name, one in collections.items()]
        sizes += [
            f"{name}: {one.metres / 1000:,.1f} km of streets" for name, one in streets.items()
        ]
        return f"Engine({', '.join(sizes)})"

    def _with_objects(self, given: Any, walks: bool) -> Snapshot:
        features = [one for one in self._snapshot.collections.values() if one.kind is Kind.FEATURES]
        options = {"planar": bool(features) and all(one.planar for one in features)} | self._options
        [rows] = read_all({"": Wanted(given, "objects", Kind.OBJECTS, options)}, {})[0].values()
        if not walks:
            # Joining the objects to the streets may take longer than the search.
            return with_visitors(replace(self._snapshot, streets={}), rows)
        snapshot = with_visitors(self._snapshot, rows)
        if not rows.planar:
            report_streets(snapshot, [snapshot.collection("", Kind.OBJECTS)])
        return snapshot


def _named(**by_kind: Any) -> Iterator[tuple[str, str, str, Any]]:
    """Each input, with its name, the argument that gave it, and its kind."""
    for kind, given in by_kind.items():
        if isinstance(given, Mapping):
            yield from ((name, f"{kind}[{name!r}]", kind, one) for name, one in given.items())
        elif given is not None:
            yield kind, kind, kind, given


def _client_error(error: UserError) -> NearwiseError:
    return from_status(status_of(error))


@contextmanager
def _as_the_client_would() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise _client_error(error) from None
