"""Decorators for compiled code."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from nearwise_server.kernel.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Never fastmath: bounds and scores must round alike.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def _cached(function: Function, nogil: bool) -> Function:
    dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a short function that Python calls. It keeps the GIL, which is slow to win back."""
    return _cached(function, nogil=False)


def bulk_kernel(function: Function) -> Function:
    """Compile a long function that Python calls. Other threads run meanwhile."""
    return _cached(function, nogil=True)


def helper(function: Function) -> Function:
    """Let kernels call a function."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def spliced(function: Function) -> Function:
    """Let one kernel or helper call a function that itself calls much.

    numba optimises all callees anew at each level of calls, so each level costs seconds.
    """
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Let kernels call a function that is small or sits in a hot loop."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))
