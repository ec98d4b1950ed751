"""Keeps compiled kernels on disk. This stands on numba's private parts, so its version is bounded.

numba's own cache misses a change to a kernel's callees, runs damaged machine code, and is read
only where it could be written.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from xxhash import xxh3_128_hexdigest

from nearwise_server.cache_folder import cache_folder, read_checked, write_checked

_COMPILES = re.compile(r"(?:from|import) (?:numba|nearwise_server\.kernel\.compiler)\b")
_IMPORT = re.compile(r"(?:from|import) nearwise_server([\w.]*)(?: import (\([^)]*\)|.*))?")


def sources_digest(package: Path) -> str:
    """Of each module with compiled code and all that it imports, since constants are baked in."""
    sources = {
        str(path).removeprefix(str(package)): path.read_text("utf-8")
        for path in package.rglob("*.py")
    }
    pending = [name for name, source in sources.items() if _COMPILES.search(source)]
    reached = set(pending)
    while pending:
        found = (sources.keys() & _imported_files(sources[pending.pop()])) - reached
        reached |= found
        pending += found
    digest = hashlib.sha256()
    for name in sorted(reached):
        digest.update(f"{name}\0{sources[name]}\0".encode())
    return digest.hexdigest()[:16]


def _imported_files(source: str) -> Iterator[str]:
    """Candidates only: a name after `import` may or may not be a module."""
    for module, names in _IMPORT.findall(source):
        base = module.replace(".", "/")
        for stem in (base, *(f"{base}/{name}" for name in re.findall(r"\w+", names))):
            yield f"{stem}.py"
            yield f"{stem}/__init__.py"


ROOT = cache_folder()
_FOLDER = ROOT / "kernels" / sources_digest(Path(__file__).parent.parent)
_VERSIONS = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
_NO_BITCODE = binding.parse_assembly("").as_bitcode()


class KernelCache(NullCache):  # type: ignore[misc]
    """A file for each signature and processor. One that fails its checksum is compiled again."""

    def __init__(self, function: Callable[..., Any]):
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = read_checked(self.path(signature, context.codegen()))
        if compiled is None:
            return None
        # numba would refresh the whole context, which imports its compiler in most of a second.
        rtsys.initialize(context)
        symbols, (name, form, (machine_code, bitcode)), *rest = pickle.loads(compiled)
        # Most of the time would go on parsing the bitcode. numba wants the names that it defines
        # at once, and the rest only to compile a caller.
        context.codegen()._engine._defined_symbols |= symbols
        result = CompileResult._rebuild(context, (name, form, (machine_code, _NO_BITCODE)), *rest)
        result.library._get_module_for_linking = cache(partial(binding.parse_bitcode, bitcode))
        return result

    def save_overload(self, signature: Any, result: Any) -> None:
        assert not result.library.has_dynamic_globals, "addresses do not outlive the process"
        module = result.library._get_module_for_linking()
        values = *module.functions, *module.global_variables
        symbols = {value.name for value in values if not value.is_declaration}
        write_checked(self.path(signature, result.codegen), dumps((symbols, *result._reduce())))

    def path(self, signature: Any, codegen: Any) -> Path:
        function = self._function
        assert function.__closure__ is None, "what a kernel closes over is not part of its key"
        key = function.__module__, str(signature), codegen.magic_tuple(), _VERSIONS
        return _FOLDER / f"{function.__qualname__}-{xxh3_128_hexdigest(repr(key).encode())}"
