"""What every call goes through: its token, parsing, refusals and the gRPC metrics."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from time import monotonic
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message
from grpc import StatusCode

from nearwise_server.model.errors import UserError
from nearwise_server.model.limits import check_size
from nearwise_server.rpc.access import Access
from nearwise_server.rpc.wire import limits
from nearwise_server.rpc.wire.refusals import CODES, DETAILS_TRAILER, status_of
from nearwise_server.telemetry.logs import log_bug
from nearwise_server.telemetry.metrics import RECEIVED, SENT, SERVICE, STARTED, Metrics

M = TypeVar("M", bound=Message)
Context = grpc.aio.ServicerContext[bytes, bytes]
# Gets the call, and returns its last message unless it has sent them all.
Method = Callable[["Call"], Awaitable[bytes | None]]

_WRITES = {"Upsert", "Delete", "CreateCollection", "DropCollection"}
# A caller gives up by its own clock, a little before the deadline passes on ours.
_DEADLINE_SLACK_SECONDS = 0.05


class Call:
    """Messages are bytes in both directions, because hits are encoded outside protobuf."""

    __slots__ = ("_context", "_method", "_metrics", "_request", "started")

    def __init__(self, context: Context, request: Any, method: int, metrics: Metrics):
        self._context = context
        self._request = request
        self._method = method
        self._metrics = metrics
        self.started = monotonic()

    def request(self, kind: type[M], max_bytes: int = limits.MAX_READ_REQUEST_BYTES) -> M:
        self._metrics.add(RECEIVED, 1, self._method)
        check_size("request", self.request_bytes, max_bytes, "bytes")
        try:
            return kind.FromString(self._request)
        except DecodeError:
            raise UserError(f"the request is not a valid {kind.DESCRIPTOR.full_name}") from None

    async def read(self, kind: type[M]) -> M | None:
        """The next of a stream of requests, or None after the last."""
        self._request = await self._context.read()
        return self.request(kind) if isinstance(self._request, bytes) else None

    async def send(self, message: bytes) -> None:
        """Waits for as long as the reader is too far behind."""
        self._metrics.add(SENT, 1, self._method)
        await self._context.write(message)

    @property
    def request_bytes(self) -> int:
        return len(self._request)

    @property
    def has_deadline(self) -> bool:
        return self._context.time_remaining() is not None


def service_handler(
    methods: Mapping[str, Method], access: Access, metrics: Metrics
) -> grpc.GenericRpcHandler:
    handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
    for described in SERVICE.methods:
        name = described.name
        handle: Any = _guarded(methods[name], described.index, name in _WRITES, access, metrics)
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
    method: Method, index: int, writes: bool, access: Access, metrics: Metrics
) -> Callable[[Any, Context], Awaitable[bytes | None]]:
    async def handle(request: Any, context: Context) -> bytes | None:
        call = Call(context, request, index, metrics)
        metrics.add(STARTED, 1, index)
        code = StatusCode.OK
        try:
            if access.needs_token:
                access.check_token(context.invocation_metadata() or (), writes)
            last = await method(call)
            if last is not None:
                metrics.add(SENT, 1, index)
            return last
        except UserError as error:
            metrics.refused(error.reason)
            code, status = CODES[error.reason], status_of(error)
            message, trailers = status.message, [(DETAILS_TRAILER, status.SerializeToString())]
        except (asyncio.CancelledError, grpc.aio.BaseError):
            # gRPC raises its own error where the caller leaves in the middle of a write.
            remaining = context.time_remaining()
            timed_out = remaining is not None and remaining < _DEADLINE_SLACK_SECONDS
            code = StatusCode.DEADLINE_EXCEEDED if timed_out else StatusCode.CANCELLED
            raise asyncio.CancelledError from None
        except Exception as error:
            log_bug("call failed", error)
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
