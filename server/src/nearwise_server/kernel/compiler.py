"""Decorators for compiled code."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core.typing.templates import infer_global

from nearwise_server.kernel.dispatch import HELPERS, Kernel
from nearwise_server.kernel.pipeline import Helper

# Never fastmath: bounds and scores must round alike.
_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _cached[Function: Callable[..., Any]](function: Function, nogil: bool) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    return cast(Function, Kernel(function, _OPTIONS | {"nogil": nogil}))


def _callable_from_kernels[Function: Callable[..., Any]](
    function: Function, forceinline: bool
) -> Function:
    """Python still calls the plain function.

    numba's `register_jitable` would compile it again for each kind of caller.
    """
    if not numba.config.DISABLE_JIT:
        HELPERS[function] = Helper(function, _OPTIONS | {"forceinline": forceinline})
        infer_global(function, numba.typeof(HELPERS[function]))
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


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a function that is small or sits in a hot loop."""
    return _callable_from_kernels(function, forceinline=True)
