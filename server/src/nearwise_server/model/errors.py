"""The one exception that carries a message meant for users."""

from enum import StrEnum, auto


class Reason(StrEnum):
    """Why something was refused. Each has a namesake in the API's `ErrorReason`."""

    INVALID_FIELD = auto()
    LIMIT_EXCEEDED = auto()
    COLLECTION_NOT_FOUND = auto()
    COLLECTION_EXISTS = auto()
    READ_ONLY = auto()
    REVISION_EXPIRED = auto()
    REVISION_NOT_REACHED = auto()
    STORE_UNAVAILABLE = auto()
    STORE_FULL = auto()
    STORE_UNREADABLE = auto()
    NOT_SERVING = auto()
    TIMED_OUT = auto()
    OVERLOADED = auto()
    UNAUTHENTICATED = auto()
    PERMISSION_DENIED = auto()


class UserError(Exception):
    """A refusal. The message is one line that names the field, the value and what is allowed."""

    def __init__(self, message: str, reason: Reason = Reason.INVALID_FIELD, field: str = ""):
        super().__init__(message)
        self.reason = reason
        self.field = field


def invalid(
    field: str, value: object, allowed: str, reason: Reason = Reason.INVALID_FIELD
) -> UserError:
    """Refuse a field's value; `allowed` completes "it must be ..."."""
    shown = "not set" if value is None else quoted(value)
    return UserError(f"{field} is {shown}; it must be {allowed}", reason, field)


def quoted(value: object) -> str:
    """Show users' input on one line, short enough for a gRPC trailer."""
    shown = repr(value)
    return shown if len(shown) <= 80 else shown[:77] + "..."
