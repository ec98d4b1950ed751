"""Where a watch has got to. No input or output."""

import math
from typing import Any

import grpc

from nearwise import _checks as check
from nearwise._cursors.base import Cursor
from nearwise._cursors.members import Members, Outline, changed, members_of, outline_of
from nearwise.connection import CallOptions, Connection
from nearwise.results import Update
from nearwise.v1 import query_pb2, ranking_pb2


class WatchCursor(Cursor[Update]):
    # The newest revision at which the last update received is known to hold.
    revision = 0
    _stamp = ""
    _shown: Outline | None = None

    def __init__(
        self, client: Connection, search: query_pb2.SearchRequest, changes: bool, call: CallOptions
    ) -> None:
        super().__init__(client, call)
        self._search, self._changes = search, check.flag("changes", changes)
        self._members: Members = {}

    def _patience(self) -> float:
        return math.inf

    def _recover(self, failure: grpc.RpcError | None) -> float:
        if self._client._closed:
            self._finished = True
            return 0.0
        return super()._recover(failure)

    def _start(self, stub: Any) -> Any:
        if self._established:
            self._search.min_revision = self.revision
        previous_ids = [object_id for object_id, _ in self._shown or ()]
        request = ranking_pb2.WatchRequest(
            search=self._search, previous_ids=previous_ids, stamp=self._stamp, changes=self._changes
        )
        return self._invoke(stub.Watch, request)

    def _accept(self, response: ranking_pb2.WatchResponse) -> None:
        self._progress()
        self.revision, self._stamp = response.revision, response.stamp
        if response.HasField("update"):
            update = Update(response)
            self._search.objects = response.update.objects
            self._search.streets = response.update.streets
            for own, name in zip(self._search.preferences, response.update.features, strict=True):
                own.features = name
            shown = outline_of(update.hits)
            members = members_of(update.hits if self._changes else ())
            # A new call always starts with the top k, which may be no news. The server measures
            # changes from there, so even the least is passed on.
            if (shown, members) != (self._shown, self._members) or update.restored:
                # A new call does not know what the last one sent.
                update.changed = changed(self._members, members)
                self._shown, self._members = shown, members
                self._items.append(update)
