"""How a `UserError` travels: a gRPC status, with its reason and field in the details."""

from grpc import StatusCode

from nearwise.v1 import errors_pb2
from nearwise_server.model.errors import Reason, UserError

CODES = {
    Reason.INVALID_FIELD: StatusCode.INVALID_ARGUMENT,
    Reason.LIMIT_EXCEEDED: StatusCode.INVALID_ARGUMENT,
    Reason.COLLECTION_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.COLLECTION_EXISTS: StatusCode.ALREADY_EXISTS,
    Reason.READ_ONLY: StatusCode.FAILED_PRECONDITION,
    Reason.REVISION_EXPIRED: StatusCode.FAILED_PRECONDITION,
    Reason.REVISION_NOT_REACHED: StatusCode.UNAVAILABLE,
    Reason.STORE_UNAVAILABLE: StatusCode.UNAVAILABLE,
    Reason.STORE_FULL: StatusCode.RESOURCE_EXHAUSTED,
    Reason.STORE_UNREADABLE: StatusCode.DATA_LOSS,
    Reason.OVERLOADED: StatusCode.RESOURCE_EXHAUSTED,
    Reason.UNAUTHENTICATED: StatusCode.UNAUTHENTICATED,
    Reason.PERMISSION_DENIED: StatusCode.PERMISSION_DENIED,
    Reason.NOT_SERVING: StatusCode.UNAVAILABLE,
    Reason.TIMED_OUT: StatusCode.DEADLINE_EXCEEDED,
}
DETAILS_TRAILER = "grpc-status-details-bin"

# Clients drop trailers past 8 KiB, and the message is in them twice, once percent-encoded.
_MAX_MESSAGE_BYTES = 1200
_MAX_FIELD_BYTES = 200


def status_of(error: UserError) -> errors_pb2.Status:
    status = errors_pb2.Status(
        code=CODES[error.reason].value[0], message=_cut(str(error), _MAX_MESSAGE_BYTES)
    )
    detail = errors_pb2.ErrorDetail(
        reason=errors_pb2.ErrorReason.Value(f"ERROR_REASON_{error.reason.name}"),
        field=_cut(error.field, _MAX_FIELD_BYTES),
    )
    status.details.add().Pack(detail)
    return status


def overloaded(cause: str) -> UserError:
    return UserError(f"the server is overloaded: {cause}; try again shortly", Reason.OVERLOADED)


def not_serving(state: str) -> UserError:
    return UserError(f"the server is {state}; try again shortly", Reason.NOT_SERVING)


def _cut(text: str, limit: int) -> str:
    encoded = text.encode()
    return text if len(encoded) <= limit else encoded[:limit].decode(errors="ignore") + "..."
