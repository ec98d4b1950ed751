"""Makes a quiet moment in which to stop.

gRPC cancels the calls that are queued inside it or on the wire when it stops. Most calls are sent
because another has just been answered, so holding answers back for a moment leaves few or none.
"""

import asyncio
from time import monotonic
from typing import Any

import grpc

_QUIET_SECONDS = 0.02
_MOST_SECONDS = 0.25


class Lull(grpc.GenericRpcHandler):
    def __init__(self, service: grpc.GenericRpcHandler):
        self._find = service.service
        self._holding = False
        self._arrivals = 0
        self._over = asyncio.Event()

    async def wait(self) -> None:
        """The calls that are held go on once the caller next yields to the loop."""
        self._holding, seen, end = True, -1, monotonic() + _MOST_SECONDS
        while seen != self._arrivals and monotonic() < end:
            seen = self._arrivals
            await asyncio.sleep(_QUIET_SECONDS)
        self._over.set()

    def service(self, details: grpc.HandlerCallDetails) -> Any:
        handler: Any = self._find(details)
        if not (self._holding and handler):
            return handler
        self._arrivals += 1
        shape = "_".join(
            "stream" if streams else "unary"
            for streams in (handler.request_streaming, handler.response_streaming)
        )

        async def held(request: Any, context: Any) -> Any:
            await self._over.wait()
            return await getattr(handler, shape)(request, context)

        return getattr(grpc, f"{shape}_rpc_method_handler")(held)
