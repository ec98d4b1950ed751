"""What every stream does: hold its items, and go on after a break. No input or output."""

import logging
import math
import random
import time
from collections import deque
from typing import Any

import grpc

from nearwise import errors
from nearwise.connection import CallOptions, Connection

log = logging.getLogger("nearwise.client")
log.addHandler(logging.NullHandler())

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0


class Cursor[Item]:
    """Turns responses into items. A driver in `streams` or `async_streams` does the waiting."""

    _call: Any = None
    # No more items will be added.
    _finished = False
    # Closed before all of its items were read.
    _discarded = False
    _error: errors.NearwiseError | None = None
    # The server has answered, so a failure is a break in the stream rather than a wrong address.
    _established = False
    _failures = 0
    _failing_since = 0.0

    def __init__(self, client: Connection, call: CallOptions) -> None:
        self._client = client
        self._deadline = None if call.timeout is None else time.monotonic() + call.timeout
        self._metadata = call.metadata
        self._items: deque[Item] = deque()

    def _start(self, stub: Any) -> Any:
        """Make the call that goes on from here."""
        raise NotImplementedError

    def _accept(self, response: Any) -> None:
        raise NotImplementedError

    def _patience(self) -> float:
        return self._client._reconnect_timeout

    def _invoke(self, method: Any, request: object) -> Any:
        timeout = None if self._deadline is None else self._deadline - time.monotonic()
        if timeout is not None and timeout <= 0:
            raise errors.timed_out(self._client.address)
        return method(request, timeout=timeout, metadata=self._metadata)

    def _progress(self) -> None:
        self._established = True
        self._failures = 0

    def _can_read(self) -> bool:
        if self._error:
            raise self._error
        if self._call is None and self._client._closed:
            self._recover(None)
        return not self._finished

    def _discard(self) -> None:
        self._finished = True
        self._discarded |= bool(self._items)
        self._items.clear()

    def _recover(self, failure: grpc.RpcError | None) -> float:
        """The pause before the next call, or the error. None is a call that ended too early."""
        if self._client._closed:
            raise errors.NearwiseError("the client is closed")
        address = self._client.address
        if failure:
            error = errors.from_rpc(failure, address)
        else:
            error = errors.disconnected(address, "the stream ended early")
        now = time.monotonic()
        if not self._failures:
            self._failing_since = now
        self._failures += 1
        if self._established:
            passing = isinstance(error, errors.UnavailableError) or error.reason == "overloaded"
            retry = passing and now - self._failing_since < self._patience()
        else:
            # Once, because an idle connection is only found dead, or its server stopping, by use.
            gone = isinstance(error, errors.UnavailableError) and error.reason in (
                "",
                "not_serving",
            )
            retry = gone and self._failures == 1
        if not retry:
            self._error = error
            raise error from None
        if self._established and self._failures == 1:
            log.warning("%s; reconnecting", error)
        pause = min(_FIRST_PAUSE * 2.0 ** min(self._failures - 1, 10), _LONGEST_PAUSE)
        left = math.inf if self._deadline is None else max(self._deadline - now, 0)
        return min(pause * random.uniform(0.5, 1), left)
