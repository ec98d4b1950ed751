"""`Engine`: the public way to search without a server."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Self

from nearwise import Collection, NearwiseError
from nearwise import _checks as check
from nearwise._requests.search import search_request
from nearwise.errors import from_status
from nearwise.query import Preferences
from nearwise_server.engine.inputs import Input as Input
from nearwise_server.engine.inputs import Wanted, checked_options, in_arguments, read_all
from nearwise_server.engine.stream import EngineStream
from nearwise_server.index.content_hash import content_hash
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.index.visitors import with_visitors
from nearwise_server.ingest.summary import LoadSummary
from nearwise_server.kinds.vocabulary import load_table
from nearwise_server.model.errors import UserError, invalid
from nearwise_server.model.rows import Kind
from nearwise_server.model.validation import check_collection_name
from nearwise_server.rpc.wire import limits
from nearwise_server.rpc.wire.collection_messages import describe
from nearwise_server.rpc.wire.refusals import status_of


class Engine:
    """Indexes objects and features once, and then searches them from any number of threads."""

    # What was understood of each collection.
    summaries: dict[str, LoadSummary]

    def __init__(self, objects: Any = None, features: Any = None, **options: Any) -> None:
        """Each is a path, a DataFrame, a GeoDataFrame or an Arrow table, or a dict of them by name.

        `options` say how to read them all, such as `crs` or `text_columns`; `Input` gives one its
        own. `kinds` is a file of more kinds of place. Without `objects`, each search brings some.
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
            for name, field, kind, given in _named(objects=objects, features=features):
                check_collection_name(check.text(f"a key of {kind}", name), field)
                if name in inputs:
                    raise invalid(field, name, "a name that no other collection has")
                inputs[name] = Wanted(given, field, kind, self._options | tags.get(kind, {}))
            collections = read_all(inputs)
            self.summaries = {name: wanted.summary for name, wanted in inputs.items()}
            self._snapshot = Snapshot.build(
                collections, content_hash(collections, kinds), kinds=kinds
            )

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
        try:
            snapshot = self._snapshot if is_name else self._with_objects(objects)
            return EngineStream(snapshot, request, seconds)
        except UserError as error:
            raise _client_error(error) from None

    def collections(self, *, words: int = 0, timeout: float | None = None) -> list[Collection]:
        """As `Client.collections`."""
        words = check.integer("words", words, 0, limits.MAX_WORDS)
        response = describe(self._snapshot, words)
        return [Collection.read(each, response.revision) for each in response.collections]

    def __repr__(self) -> str:
        sizes = (
            f"{name}: {len(one):,} {one.kind}" for name, one in self._snapshot.collections.items()
        )
        return f"Engine({', '.join(sizes)})"

    def _with_objects(self, given: Any) -> Snapshot:
        features = [one for one in self._snapshot.collections.values() if one.kind is Kind.FEATURES]
        options = {"planar": bool(features) and all(one.planar for one in features)} | self._options
        [rows] = read_all({"": Wanted(given, "objects", Kind.OBJECTS, options)}).values()
        return with_visitors(self._snapshot, rows)


def _named(**by_kind: Any) -> Iterator[tuple[str, str, Kind, Any]]:
    """Each input, with its collection's name and kind, and the argument that gave it."""
    for kind, given in by_kind.items():
        if isinstance(given, Mapping):
            yield from ((name, f"{kind}[{name!r}]", Kind(kind), one) for name, one in given.items())
        elif given is not None:
            yield kind, kind, Kind(kind), given


def _client_error(error: UserError) -> NearwiseError:
    return from_status(status_of(error))


@contextmanager
def _as_the_client_would() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise _client_error(error) from None
