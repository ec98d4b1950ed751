"""The blocking client."""

from collections.abc import Iterable
from typing import Any, Literal, Self, Unpack

import grpc

from nearwise._metadata import Metadata
from nearwise._requests import data as requests
from nearwise._requests.search import search_request
from nearwise.errors import from_rpc
from nearwise.query import Preferences, Query, SearchOptions
from nearwise.results import Collection, UpdateResult
from nearwise.streams import BlockingConnection, ResultStream, SearchStream, WatchStream


class Client(BlockingConnection):
    """A connection to a Nearwise server. Keep one: it is safe to share between threads."""

    def search(
        self,
        preferences: Preferences,
        *,
        timeout: float | None = None,
        metadata: Metadata | None = None,
        **options: Unpack[SearchOptions],
    ) -> SearchStream:
        """Stream the best objects for keywords, or for a list of `Near` and `Away`.

        Returns once the first hits are in. A dropped connection is resumed with no gap or repeat.
        """
        request = search_request(preferences, options)
        return SearchStream(self, request, self._call_options(timeout, metadata))._begin()

    def search_many(
        self,
        queries: Iterable[Query | Preferences],
        *,
        timeout: float | None = None,
        metadata: Metadata | None = None,
        **options: Unpack[SearchOptions],
    ) -> ResultStream:
        """Run many searches over one stream. A bad one fails alone, in its result's `error`.

        `options` serve each query that does not set its own. `queries` is read ahead of the
        results, so it must not wait for them.
        """
        call = self._call_options(timeout, metadata, endless=True)
        return ResultStream(self, queries, options, call)._begin()

    def watch(
        self,
        preferences: Preferences,
        *,
        changes: bool = False,
        timeout: float | None = None,
        metadata: Metadata | None = None,
        **options: Unpack[SearchOptions],
    ) -> WatchStream:
        """Stream the top k, and again whenever a write changes it. Reconnects until closed.

        With `changes`, a change to a member's own fields or score counts too.
        """
        request = search_request(preferences, options)
        call = self._call_options(timeout, metadata, endless=True)
        return WatchStream(self, request, changes, call)._begin()

    def collections(
        self,
        *,
        words: int = 0,
        min_revision: int = 0,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> list[Collection]:
        """Describe every collection, with this many of the commonest words of features."""
        request = requests.collections(words, min_revision)
        response = self._unary(self._stub.ListCollections, request, timeout, metadata)
        return [Collection.read(each, response.revision) for each in response.collections]

    def get(
        self,
        collection: str,
        ids: Iterable[str],
        *,
        min_revision: int = 0,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> list[dict[str, Any]]:
        """The rows that exist, in the order asked and in the form that `upsert` takes."""
        request = requests.get(collection, ids, min_revision)
        return list(
            map(requests.read_row, self._unary(self._stub.Get, request, timeout, metadata).rows)
        )

    def upsert(
        self,
        collection: str,
        rows: requests.Rows,
        *,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> int:
        """Add dicts or a frame, each row in place of the one with its id. Returns the revision."""
        return self._unary(
            self._stub.Upsert, requests.upsert(collection, rows), timeout, metadata
        ).revision

    def update(
        self,
        collection: str,
        rows: requests.Rows,
        *,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> UpdateResult:
        """Change only the given fields of existing rows. None removes a field."""
        request = requests.update(collection, rows)
        return UpdateResult.read(self._unary(self._stub.Update, request, timeout, metadata))

    def delete(
        self,
        collection: str,
        ids: Iterable[str],
        *,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> int:
        """Remove rows, ignoring unknown ids. Returns the revision."""
        return self._unary(
            self._stub.Delete, requests.delete(collection, ids), timeout, metadata
        ).revision

    def create_collection(
        self,
        name: str,
        kind: Literal["objects", "features"],
        *,
        planar: bool = False,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> int:
        """Create an empty collection. Returns the revision."""
        request = requests.create(name, kind, planar)
        return self._unary(self._stub.CreateCollection, request, timeout, metadata).revision

    def drop_collection(
        self, name: str, *, timeout: float | None = None, metadata: Metadata | None = None
    ) -> int:
        """Remove a collection and its rows. Returns the revision."""
        return self._unary(
            self._stub.DropCollection, requests.drop(name), timeout, metadata
        ).revision

    def close(self) -> None:
        """Ends open watches, and fails other open calls."""
        self._closed = True
        self._finish_calls()
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _unary[Request, Response](
        self,
        method: grpc.UnaryUnaryMultiCallable[Request, Response],
        request: Request,
        timeout: float | None,
        metadata: Metadata | None,
    ) -> Response:
        try:
            return method(request, **self._call_options(timeout, metadata)._asdict())
        except grpc.RpcError as failure:
            raise from_rpc(failure, self.address) from None
