"""Decorators for compiled code, and the folder that caches it."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from nearwise_server.cache_folder import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])


def _digest_sources() -> str:
    package = Path(__file__).parent.parent
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if b"nearwise_server.kernel" in source or path.name == "query.py":
            digest.update(source)
    return digest.hexdigest()[:16]


def _cache_folder() -> str:
    # numba notices a change to a kernel's own file but not to its callees', so every version of
    # the sources gets its own folder.
    folder = cache_folder() / "kernels" / _digest_sources()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        return str(folder)
    # numba reads only a cache that it could write.
    copy = tempfile.mkdtemp(prefix="nearwise-kernels-")
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    if folder.is_dir():
        shutil.copytree(folder, copy, dirs_exist_ok=True, copy_function=shutil.copyfile)
        for path in (Path(copy), *Path(copy).iterdir()):
            path.chmod(0o700)
    return copy


_FOLDER = _cache_folder()

# Never fastmath: bounds and scores must round alike.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _Locator(InTreeCacheLocator):  # type: ignore[misc]
    """numba's own setting for the folder would move the cache of every other library too."""

    def get_cache_path(self) -> str:
        return _FOLDER


class _CacheFiles(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheFiles

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all that its compiler needs, which takes most of a second.
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def _cached(function: Function, nogil: bool) -> Function:
    dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
    dispatcher._cache = _QuickCache(function)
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
