"""Decides which process compiles a kernel that is not in the cache, and when."""

import gc
import time
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from types import FunctionType
from typing import Any

from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.core.registry import CPUDispatcher

from nearwise_server.kernel.ahead import compile_ahead
from nearwise_server.kernel.cache import ROOT, KernelCache
from nearwise_server.kernel.pipeline import KernelCompiler
from nearwise_server.kernel.structs import argument_type
from nearwise_server.model.folders import locked

# Bytes of bytecode, with helpers. A kernel of this size takes about a second to compile.
_LARGE = 4000
# A process that has claimed a kernel for this long may have been stopped.
_PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.05

# numba refers to a helper's dispatcher only weakly, and this keeps it.
HELPERS: dict[Callable[..., Any], object] = {}
_KERNELS: list[Kernel] = []


class Kernel(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]):
        super().__init__(function, targetoptions=options, pipeline_class=KernelCompiler)
        self._cache = KernelCache(function)
        self._is_handed_out = False
        _KERNELS.append(self)

    def compile(self, signature: Any) -> Any:
        """numba calls this at the first use with these types. It loads from the cache if it can."""
        path = self._path(signature)
        with global_compiler_lock:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not (signature in self.overloads or path.exists()):
                with _claim(path) as claim:
                    if claim is _Claim.WON:
                        _hand_out(but=self)
                    if claim is not _Claim.TAKEN or time.monotonic() > deadline:
                        return self._compile_here(signature)
                if not any(kernel.compile_if_unclaimed() for kernel in _large_and_missing()):
                    time.sleep(_POLL_SECONDS)
            return super().compile(signature)

    def compile_if_unclaimed(self) -> bool:
        """For the types in its annotations. Returns whether it did."""
        path = self._path(self.declared)
        with _claim(path) as claim:
            if is_ours := claim is _Claim.WON and self.is_missing:
                try:
                    self._compile_here(self.declared)
                except NumbaError:
                    # Annotations do not give an array's dimensions. A true fault shows at the call.
                    self.declared = None
        return is_ours

    @cached_property
    def declared(self) -> tuple[Any, ...] | None:
        """The arguments' types, if the annotations tell them all."""
        code, hints = self.py_func.__code__, get_annotations(self.py_func, format=Format.FORWARDREF)
        found = [argument_type(hints.get(name)) for name in code.co_varnames[: code.co_argcount]]
        return None if None in found else tuple(found)

    @property
    def is_missing(self) -> bool:
        return not (self.declared in self.overloads or self._path(self.declared).exists())

    @property
    def size(self) -> int:
        """Stands for the time to compile it."""
        pending, reached = [self.py_func], {self.py_func}
        while pending:
            function = pending.pop()
            named = map(function.__globals__.get, function.__code__.co_names)
            found = {one for one in named if isinstance(one, FunctionType) and one in HELPERS}
            pending += found - reached
            reached |= found
        return sum(len(function.__code__.co_code) for function in reached)

    def _path(self, signature: Any) -> Path:
        return self._cache.path(signature, self.targetctx.codegen())

    def _compile_here(self, signature: Any) -> Any:
        """The compiler keeps most of what it makes, so looking for garbage is time lost."""
        with ExitStack() as stack:
            if gc.isenabled():
                stack.callback(gc.enable)
                gc.disable()
            return super().compile(signature)


def _large_and_missing() -> list[Kernel]:
    """Largest first. What a program has imported is the best guess at what it will call."""
    large = [kernel for kernel in _KERNELS if kernel.size >= _LARGE and kernel.declared]
    return sorted((one for one in large if one.is_missing), key=attrgetter("size"), reverse=True)


def _hand_out(but: Kernel) -> None:
    """Starts more processes only if a larger kernel has been imported since the last."""
    kernels = [kernel for kernel in _large_and_missing() if kernel is not but]
    if kernels and not kernels[0]._is_handed_out:
        compile_ahead([f"{one.py_func.__module__}:{one.py_func.__name__}" for one in kernels], ROOT)
        for kernel in kernels:
            kernel._is_handed_out = True


class _Claim(Enum):
    WON = auto()
    TAKEN = auto()
    # The cache cannot be written, so no process can compile for another.
    IMPOSSIBLE = auto()


@contextmanager
def _claim(path: Path) -> Iterator[_Claim]:
    """The right to compile what belongs at `path`. It lapses if its holder dies."""
    marker = path.with_name(f"{path.name}.claim")
    with ExitStack() as stack:
        try:
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
            stack.enter_context(locked(marker, wait=False))
            stack.callback(_remove, marker)
            claim = _Claim.WON
        except BlockingIOError:
            claim = _Claim.TAKEN
        except OSError:
            claim = _Claim.IMPOSSIBLE
        yield claim


def _remove(marker: Path) -> None:
    with suppress(OSError):
        marker.unlink()
