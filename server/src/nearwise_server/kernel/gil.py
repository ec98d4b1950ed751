"""Lets a kernel decide as it runs whether other threads may run beside it.

An event loop keeps the GIL through a short kernel, since winning it back is slow. Anyone else lets
it go. Compiling each kernel both ways would double the wait at the first start.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import overload

_save_thread = types.ExternalFunction("PyEval_SaveThread", types.intp())
_restore_thread = types.ExternalFunction("PyEval_RestoreThread", types.void(types.intp))


def release_gil(wanted: bool) -> int:
    """Returns what `retake_gil` needs, which must be called before the kernel ends."""
    return 0


def retake_gil(thread: int) -> None:
    """Like `release_gil`, this does nothing unless it is compiled."""


@overload(release_gil)  # type: ignore[untyped-decorator]
def _compile_release(wanted: Any) -> Callable[[Any], int]:
    def release(wanted: Any) -> int:
        return _save_thread() if wanted else 0

    return release


@overload(retake_gil)  # type: ignore[untyped-decorator]
def _compile_retake(thread: Any) -> Callable[[Any], None]:
    def retake(thread: Any) -> None:
        if thread:
            _restore_thread(thread)

    return retake
