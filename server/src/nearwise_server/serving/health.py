"""The standard health service. The stock one never ends a watch, which would hold up a drain."""

import asyncio
from typing import Any

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthServicer

from nearwise_server.telemetry.metrics import SERVICE

_NAMES = ("", SERVICE.full_name)


class Health(HealthServicer):  # type: ignore[misc]
    """The port is closed until the server is ready, so there are only two states."""

    def __init__(self) -> None:
        self.stopping = asyncio.Event()

    async def Check(self, request: HealthCheckRequest, context: Any) -> HealthCheckResponse:
        if request.service not in _NAMES:
            await context.abort(grpc.StatusCode.NOT_FOUND)
        return HealthCheckResponse(status="NOT_SERVING" if self.stopping.is_set() else "SERVING")

    async def Watch(self, request: HealthCheckRequest, context: Any) -> None:
        if request.service not in _NAMES:
            await context.write(HealthCheckResponse(status="SERVICE_UNKNOWN"))
            await self.stopping.wait()
            return
        if not self.stopping.is_set():
            await context.write(HealthCheckResponse(status="SERVING"))
            await self.stopping.wait()
        await context.write(HealthCheckResponse(status="NOT_SERVING"))
