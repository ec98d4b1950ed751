"""What every call goes through: its token, parsing, refusals and the gRPC metrics."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from time import monotonic
from typing import Any, NamedTuple, cast

import grpc
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

from nearwise_server.model.errors import Reason, UserError
from nearwise_server.model.limits import check_size
from nearwise_server.rpc.access import Access, Context
from nearwise_server.rpc.scheduling.background import Background
from nearwise_server.rpc.wire import limits
from nearwise_server.rpc.wire.parsing import PIECE_BYTES, parse_in_pieces
from nearwise_server.rpc.wire.refusals import CODES, DETAILS_TRAILER, status_of
from nearwise_server.telemetry.logs import log, log_bug
from nearwise_server.telemetry.metrics import RECEIVED, SENT, SERVICE, STARTED, Metrics

# Gets the call, and returns its last message unless it has sent them all.
Method = Callable[["Call"], Awaitable[bytes | None]]

# Any other call needs the right to write.
_READS = {"Search", "SearchMany", "Watch", "ListCollections", "Get"}
# Refusals that are the server's fault. The rest are the caller's, or come by the thousand.
_LOGGED = {Reason.STORE_UNAVAILABLE, Reason.STORE_FULL, Reason.STORE_UNREADABLE}
_TRACE_FIELDS = {"x-request-id": "request_id", "traceparent": "traceparent"}
_MAX_TRACE_CHARACTERS = 128
_MAX_WAITING_LARGE_REQUESTS = 2000
# A caller gives up by its own clock, a little before the deadline passes on ours.
_DEADLINE_SLACK_SECONDS = 0.05


class _Route(NamedTuple):
    """What all the calls of one method share."""

    name: str
    number: int
    kind: type[Message]
    writes: bool
    access: Access
    metrics: Metrics
    parser: Background


class Call:
    """Messages are bytes in both directions, because hits are encoded outside protobuf."""

    __slots__ = ("_context", "_parsed", "_request", "_route", "_tokens", "started")

    def __init__(self, context: Context, request: Any, route: _Route):
        self._context = context
        self._request = request
        self._route = route
        self._parsed: Message | None = None
        self._tokens = route.access.tokens
        self.started = monotonic()

    def request[M: Message](
        self, kind: type[M], max_bytes: int = limits.MAX_READ_REQUEST_BYTES
    ) -> M:
        self._route.metrics.add(RECEIVED, 1, self._route.number)
        check_size("request", self.request_bytes, max_bytes, "bytes")
        if self._parsed is not None:
            return cast(M, self._parsed)
        try:
            return kind.FromString(self._request)
        except DecodeError:
            raise _malformed(kind) from None

    async def parse_large_request(self) -> None:
        route = self._route
        most = limits.MAX_WRITE_REQUEST_BYTES if route.writes else limits.MAX_READ_REQUEST_BYTES
        check_size("request", self.request_bytes, most, "bytes")
        job = partial(parse_in_pieces, route.kind, self._request, bulk_rows=route.writes)
        try:
            self._parsed = await self.off_the_loop(job)
        except DecodeError:
            raise _malformed(route.kind) from None

    async def off_the_loop[T](self, job: Callable[[], T]) -> T:
        """For work that grows with a large request."""
        return await self._route.parser.run(job, self.request_bytes)

    async def read[M: Message](self, kind: type[M]) -> M | None:
        """The next of a stream of requests, or None after the last."""
        self._parsed = None
        self._request = await self._context.read()
        if not isinstance(self._request, bytes):
            return None
        if self.is_large:
            await self.parse_large_request()
        return self.request(kind)

    async def send(self, message: bytes) -> None:
        """Waits for as long as the reader is too far behind."""
        route = self._route
        # A stream can outlive its token.
        if (tokens := route.access.tokens) is not self._tokens:
            route.access.check(self._context, route.writes)
            self._tokens = tokens
        route.metrics.add(SENT, 1, route.number)
        await self._context.write(message)

    def log_fields(self) -> dict[str, Any]:
        """What ties a log line to the caller's own logs and traces."""
        metadata: Any = self._context.invocation_metadata() or ()
        return {"method": self._route.name} | {
            _TRACE_FIELDS[key]: value[:_MAX_TRACE_CHARACTERS]
            for key, value in metadata
            if key in _TRACE_FIELDS
        }

    @property
    def peer(self) -> str:
        """The same for all the calls of one connection."""
        return self._context.peer()

    @property
    def is_large(self) -> bool:
        return len(self._request) > PIECE_BYTES

    @property
    def request_bytes(self) -> int:
        return len(self._request)

    @property
    def has_deadline(self) -> bool:
        return self._context.time_remaining() is not None


def _malformed(kind: type[Message]) -> UserError:
    return UserError(f"the request is not a valid {kind.DESCRIPTOR.full_name}")


def service_handler(
    methods: Mapping[str, Method], access: Access, metrics: Metrics
) -> grpc.GenericRpcHandler:
    handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
    parser = Background("large requests", _MAX_WAITING_LARGE_REQUESTS)
    for described in SERVICE.methods:
        name, kind = described.name, GetMessageClass(described.input_type)
        route = _Route(name, described.index, kind, name not in _READS, access, metrics, parser)
        handle: Any = _guarded(methods[name], route, described.client_streaming)
        if described.client_streaming:
            handlers[name] = grpc.stream_stream_rpc_method_handler(handle)
        elif name == "Watch":
            handlers[name] = grpc.unary_stream_rpc_method_handler(handle)
        else:
            # Search too. On the wire the two kinds of handler are alike, and this one may also
            # write, but it sends its result and the status in one operation in place of two.
            handlers[name] = grpc.unary_unary_rpc_method_handler(handle)
    return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)


def _guarded(
    method: Method, route: _Route, streams_requests: bool
) -> Callable[[Any, Context], Awaitable[bytes | None]]:
    index, access, metrics = route.number, route.access, route.metrics

    async def handle(request: Any, context: Context) -> bytes | None:
        call = Call(context, request, route)
        metrics.add(STARTED, 1, index)
        code = StatusCode.OK
        try:
            if access.authenticates:
                access.check(context, route.writes)
            if not streams_requests and call.is_large:
                await call.parse_large_request()
            last = await method(call)
            if last is not None:
                metrics.add(SENT, 1, index)
            return last
        except UserError as error:
            metrics.refused(error.reason)
            if error.reason in _LOGGED:
                log("call failed", logging.ERROR, error=str(error), **call.log_fields())
            code, status = CODES[error.reason], status_of(error)
            message, trailers = status.message, [(DETAILS_TRAILER, status.SerializeToString())]
        except asyncio.CancelledError, grpc.aio.BaseError:
            # gRPC raises its own error where the caller leaves in the middle of a write.
            remaining = context.time_remaining()
            timed_out = remaining is not None and remaining < _DEADLINE_SLACK_SECONDS
            code = StatusCode.DEADLINE_EXCEEDED if timed_out else StatusCode.CANCELLED
            raise asyncio.CancelledError from None
        except Exception as error:
            log_bug("call failed", error, **call.log_fields())
            code, message, trailers = (
                StatusCode.INTERNAL,
                "internal error; see the server's log",
                [],
            )
        finally:
            metrics.handled(index, code, monotonic() - call.started)
        # This waits for a stalled reader, so it comes after the exception has let go of its frames.
        await context.abort(code, message, tuple(trailers))

    return handle
