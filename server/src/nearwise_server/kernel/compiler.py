"""Decorators for compiled code."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core.typing.templates import infer_global

from nearwise_server.kernel.cache import KernelCache

# Never fastmath: bounds and scores must round alike.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# numba refers to these only weakly.
_COMPILED: list[object] = []


def _cached[Function: Callable[..., Any]](function: Function, nogil: bool) -> Function:
    dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def _callable_from_kernels[Function: Callable[..., Any]](
    function: Function, forceinline: bool
) -> Function:
    """Python still calls the plain function.

    numba's `register_jitable` would compile it again for each kind of caller.
    """
    if not numba.config.DISABLE_JIT:
        compiled = numba.njit(forceinline=forceinline, no_cpython_wrapper=True, **_OPTIONS)(
            function
        )
        infer_global(function, numba.typeof(compiled))
        _COMPILED.append(compiled)
    return function


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a short function that Python calls. It keeps the GIL, which is slow to win back."""
    return _cached(function, nogil=False)


def bulk_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a long function that Python calls. Other threads run meanwhile."""
    return _cached(function, nogil=True)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a function."""
    return _callable_from_kernels(function, forceinline=False)


def spliced[Function: Callable[..., Any]](function: Function) -> Function:
    """Let one kernel or helper call a function that itself calls much.

    numba optimises all callees anew at each level of calls, so each level costs seconds.
    """
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a function that is small or sits in a hot loop."""
    return _callable_from_kernels(function, forceinline=True)
