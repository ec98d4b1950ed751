"""Groups of arrays and numbers that a kernel takes as one pointer.

A NamedTuple of arrays costs microseconds to pass in, and numba counts references to each array
at each inner call, which doubled the time of a tree search. A kernel sees a `Struct`'s arrays as
bare pointers: flat, with no length and no negative indices. Python sees the numpy arrays, and
keeps them alive. With NUMBA_DISABLE_JIT=1 the same code runs as Python, with bounds checked.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, dataclass_transform, get_args, get_type_hints

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
    unbox,
)
from numpy.typing import NDArray

Floats = Annotated[NDArray[np.float64], "float64"]
Floats32 = Annotated[NDArray[np.float32], "float32"]
Ints = Annotated[NDArray[np.int64], "int64"]
Ints32 = Annotated[NDArray[np.int32], "int32"]
Shorts = Annotated[NDArray[np.uint16], "uint16"]
Bytes = Annotated[NDArray[np.uint8], "uint8"]

# Widens an array's element. In a kernel, `int` would leave it at 8 or 32 bits.
as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]

_SCALARS = {int: types.int64, bool: types.boolean, float: types.float64}
_WORD = ir.IntType(64)


class _StructType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, fields: dict[str, Any]):
        super().__init__(name)
        self.fields = fields


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if not get_args(hint):
        return hint._numba_type_
    element = get_args(hint)[-1]
    return types.CPointer(
        getattr(types, element) if isinstance(element, str) else _numba_type(element)
    )


def _scalar_property(index: int, kind: type) -> property:
    unpack = struct.Struct("d" if kind is float else "q").unpack_from
    return property(lambda self: kind(unpack(self._words, 8 * index)[0]))


@dataclass_transform(kw_only_default=True, eq_default=False)
class Struct:
    """Fields are numbers, arrays, Structs or lists of Structs, one 64-bit word each."""

    _numba_type_: ClassVar[Any]
    hints: ClassVar[dict[str, Any]]
    _layout: ClassVar[dict[str, tuple[int, Any]]]
    _defaults: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        cls.hints = {name: hints[name] for name in cls.__annotations__}
        fields = {name: _numba_type(hint) for name, hint in cls.hints.items()}
        cls._numba_type_ = _StructType(cls.__name__, fields)
        cls._defaults = {name: vars(cls)[name] for name in fields if vars(cls).get(name)}
        cls._layout = {}
        for index, (name, hint) in enumerate(cls.hints.items()):
            if hint in _SCALARS:
                setattr(cls, name, _scalar_property(index, hint))
            dtype = np.dtype(hint.__metadata__[0]) if hasattr(hint, "__metadata__") else None
            cls._layout[name] = (index, hint if dtype is None else dtype)

    def __init__(self, **fields: Any):
        words = array("q", bytes(8 * len(self._layout)))
        vars(self).update(_words=words, address=words.buffer_info()[0])
        self.set(**(self._defaults | fields))

    def set(self, **fields: Any) -> None:
        held = vars(self)
        words = held["_words"]
        for name, value in fields.items():
            index, kind = self._layout[name]
            if kind is int or kind is bool:
                words[index] = int(value)
            elif kind is float:
                struct.pack_into("d", words, 8 * index, value)
            else:
                held[name] = value
                if isinstance(value, Struct):
                    words[index] = vars(value)["address"]
                elif isinstance(value, list):
                    held["_" + name] = addresses = array("q", [item.address for item in value])
                    words[index] = addresses.buffer_info()[0]
                else:
                    assert value.dtype == kind, name
                    # py_buffer refuses an array that is not contiguous.
                    words[index] = pa.py_buffer(value).address

    def __setattr__(self, name: str, value: Any) -> None:
        self.set(**{name: value})


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, struct_type: _StructType):
        super().__init__(manager, struct_type, _WORD.as_pointer())


@infer_getattr
class _FieldTypes(AttributeTemplate):  # type: ignore[misc]
    key = _StructType

    def generic_resolve(self, struct_type: _StructType, name: str) -> Any:
        return struct_type.fields.get(name)


def _field_pointer(context: Any, builder: Any, owner: _StructType, base: Any, name: str) -> Any:
    word = builder.gep(base, [_WORD(list(owner.fields).index(name))])
    return builder.bitcast(word, context.get_data_type(owner.fields[name]).as_pointer())


def _get_field(context: Any, builder: Any, owner: _StructType, base: Any, name: str) -> Any:
    pointer = _field_pointer(context, builder, owner, base, name)
    return context.unpack_value(builder, owner.fields[name], pointer)


def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    owner, given = signature.args
    value = context.cast(builder, arguments[1], given, owner.fields[name])
    pointer = _field_pointer(context, builder, owner, arguments[0], name)
    context.pack_value(builder, owner.fields[name], value, pointer)


def _unbox(_: _StructType, instance: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(instance, "address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


lower_getattr_generic(_StructType)(_get_field)
lower_setattr_generic(_StructType)(_set_field)
unbox(_StructType)(_unbox)

# Holds the postings under two levels of a tree, or a depth-first stack of any tree here.
LOCAL_SIZE = 256


def local_floats() -> Floats:
    """Uninitialised room on the calling function's stack."""
    return np.empty(LOCAL_SIZE)


def local_ints() -> Ints:
    """Uninitialised room on the calling function's stack."""
    return np.empty(LOCAL_SIZE, np.int64)


def _allocate_on_stack(function: Any, element: Any) -> None:
    type_callable(function)(lambda _: lambda: types.CPointer(element))
    lower_builtin(function)(
        lambda context, builder, *_: cgutils.alloca_once(
            builder, context.get_data_type(element), LOCAL_SIZE
        )
    )


_allocate_on_stack(local_floats, types.float64)
_allocate_on_stack(local_ints, types.int64)
