"""Everything that the client raises, and how gRPC failures map to it."""

from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from nearwise.v1 import errors_pb2


class NearwiseError(Exception):
    """`reason` is the API's ErrorReason in lower case and `field` a path; either may be empty."""

    code = grpc.StatusCode.UNKNOWN

    def __init__(self, message: str, reason: str = "", field: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        self.field = field


class InvalidArgumentError(NearwiseError, ValueError):
    """A value is not allowed, or the request is past a limit."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class ArgumentTypeError(InvalidArgumentError, TypeError):
    """An argument has the wrong Python type or an unknown name. Nothing was sent."""


class NotFoundError(NearwiseError):
    """There is no such collection."""


class AlreadyExistsError(NearwiseError):
    """A collection already has the name."""


class ReadOnlyError(NearwiseError):
    """The server was started from plain files."""


class RevisionExpiredError(NearwiseError):
    """The ranking's revision is gone. Start again, or resume with `allow_newer_revision`."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class UnavailableError(NearwiseError):
    """The server or its store cannot be reached, or is not ready."""

    code = grpc.StatusCode.UNAVAILABLE


class ResourceExhaustedError(NearwiseError):
    """The server is overloaded, its disk is full, or the message is too large."""


class DeadlineExceededError(NearwiseError, TimeoutError):
    """The caller's timeout or the server's own limit has passed."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


class UnauthenticatedError(NearwiseError):
    """The token is missing or unknown."""


class PermissionDeniedError(NearwiseError):
    """The token may not write."""


_CODES = {code.value[0]: code for code in grpc.StatusCode}
_BY_REASON = {"read_only": ReadOnlyError, "revision_expired": RevisionExpiredError}
_BY_CODE = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidArgumentError,
    grpc.StatusCode.NOT_FOUND: NotFoundError,
    grpc.StatusCode.ALREADY_EXISTS: AlreadyExistsError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: ResourceExhaustedError,
    grpc.StatusCode.DEADLINE_EXCEEDED: DeadlineExceededError,
    grpc.StatusCode.UNAUTHENTICATED: UnauthenticatedError,
    grpc.StatusCode.PERMISSION_DENIED: PermissionDeniedError,
}


def enum_name(names: Any, number: int) -> str:
    """`PLAN_MIXED` is "mixed". Unspecified values, and those of a newer server, are empty."""
    values = names.DESCRIPTOR.values_by_number
    if not number or number not in values:
        return ""
    return str(values[number].name.removeprefix(values[0].name.removesuffix("UNSPECIFIED")).lower())


def from_status(status: errors_pb2.Status) -> NearwiseError:
    detail = errors_pb2.ErrorDetail()
    for packed in status.details:
        packed.Unpack(detail)
    reason = enum_name(errors_pb2.ErrorReason, detail.reason)
    code = _CODES.get(status.code, grpc.StatusCode.UNKNOWN)
    kind = _BY_REASON.get(reason) or _BY_CODE.get(code, NearwiseError)
    error = kind(status.message, reason, detail.field)
    error.code = code
    return error


def from_rpc(failure: grpc.RpcError, address: str) -> NearwiseError:
    trailers: Any = failure.trailing_metadata() or ()
    for key, value in trailers:
        if key == "grpc-status-details-bin":
            with suppress(DecodeError):
                return from_status(errors_pb2.Status.FromString(value))
    code, message = failure.code(), failure.details() or failure.code().name
    # A proxy whose upstream dies resets the stream, which gRPC reports as INTERNAL or UNKNOWN.
    reset = "RST_STREAM" in message or "Stream removed" in message
    if reset or code is grpc.StatusCode.UNAVAILABLE:
        return disconnected(address, message.rpartition("last error: ")[2])
    # What grpc.aio puts in place of the status, if it was sending when the call broke.
    if code is grpc.StatusCode.INTERNAL and message == "Internal error from Core":
        return disconnected(address, "the call broke while a request was being sent")
    if code is grpc.StatusCode.CANCELLED:
        return UnavailableError(f"the call to {address} was cancelled ({message})")
    if code is grpc.StatusCode.DEADLINE_EXCEEDED:
        return timed_out(address)
    return from_status(errors_pb2.Status(code=code.value[0], message=message))


def timed_out(address: str) -> NearwiseError:
    return DeadlineExceededError(f"the timeout passed before {address} had finished")


def disconnected(address: str, cause: str) -> NearwiseError:
    return UnavailableError(f"no connection to a Nearwise server at {address} ({cause})")
