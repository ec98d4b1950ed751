"""Two things that a kernel cannot say in Python, and that make copying scattered rows quick."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from nearwise_server.kernel.structs import Bytes

_INT, _ADDRESS = ir.IntType(32), ir.IntType(8).as_pointer()


def copy_bytes(target: Bytes, to: int, source: Bytes, start: int, size: int) -> None:
    target[to : to + size] = source[start : start + size]


def prefetch(values: NDArray[Any], index: int) -> None:
    """Start fetching an element of a Struct's array, which will soon be read."""


def _compile_copy(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    target, to, source, start, size = arguments
    cgutils.raw_memcpy(builder, builder.gep(target, [to]), builder.gep(source, [start]), size, 1)
    return context.get_dummy_value()


def _compile_prefetch(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    values, index = arguments
    kind = ir.FunctionType(ir.VoidType(), [_ADDRESS, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    # For reading, to be kept in every cache, and data rather than code.
    address = builder.bitcast(builder.gep(values, [index]), _ADDRESS)
    builder.call(function, [address, _INT(0), _INT(3), _INT(1)])
    return context.get_dummy_value()


_POINTER, _INDEX = types.CPointer, types.Integer
type_callable(copy_bytes)(lambda _: lambda target, to, source, start, size: types.none)
lower_builtin(copy_bytes, _POINTER, _INDEX, _POINTER, _INDEX, _INDEX)(_compile_copy)
type_callable(prefetch)(lambda _: lambda values, index: types.none)
lower_builtin(prefetch, _POINTER, _INDEX)(_compile_prefetch)
