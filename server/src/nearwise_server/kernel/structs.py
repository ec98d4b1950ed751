"""Groups of arrays and numbers that a kernel takes as one pointer.

A NamedTuple of arrays costs microseconds to pass in, and numba counts references to each array
at each inner call, which doubled the time of a tree search. A kernel sees a `Struct`'s arrays as
bare pointers: flat, with no length and no negative indices. Python sees the numpy arrays, and
keeps them alive. With NUMBA_DISABLE_JIT=1 the same code runs as Python, with bounds checked.
"""

import inspect
import struct
from array import array
from collections.abc import Callable
from functools import partial
from operator import setitem
from typing import (
    Annotated,
    Any,
    ClassVar,
    Self,
    dataclass_transform,
    get_args,
)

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


def argument_type(hint: Any) -> Any:
    """What a kernel is passed for that annotation, if it tells. Here an array keeps its length."""
    if hasattr(hint, "__metadata__"):
        return getattr(types, hint.__metadata__[0])[::1]
    return getattr(hint, "_numba_type_", _SCALARS.get(hint))


def _scalar_property(code: str, index: int) -> property:
    if code == "q":
        return property(
            lambda self: self._words[index], lambda self, value: setitem(self._words, index, value)
        )
    packer, offset = struct.Struct(code), 8 * index
    return property(
        lambda self: packer.unpack_from(self._words, offset)[0],
        lambda self, value: packer.pack_into(self._words, offset, value),
    )


class _Pointer:
    """Keeps a field's word in step with what is assigned. Reading goes to the instance's dict."""

    def __init__(self, name: str, index: int, hint: Any):
        self._name, self._index = name, index
        self._dtype = np.dtype(hint.__metadata__[0]) if hasattr(hint, "__metadata__") else None
        self.address_of: Callable[[dict[str, Any], Any], int] = self._of_struct
        if get_args(hint):
            self.address_of = self._of_list if self._dtype is None else self._of_array

    def __set__(self, owner: Struct, value: Any) -> None:
        owner._words[self._index] = self.address_of(vars(owner), value)
        vars(owner)[self._name] = value

    def _of_struct(self, _: dict[str, Any], value: Struct) -> int:
        return value.address

    def _of_array(self, _: dict[str, Any], values: NDArray[Any]) -> Any:
        if values.dtype != self._dtype:
            raise TypeError(f"{self._name} holds {self._dtype}, not {values.dtype}")
        # py_buffer refuses an array that is not contiguous.
        return pa.py_buffer(values).address

    def _of_list(self, kept: dict[str, Any], structs: list[Struct]) -> int:
        addresses = kept[f"_{self._name}_addresses"] = array("q", [s.address for s in structs])
        return addresses.buffer_info()[0]


@dataclass_transform(kw_only_default=True, eq_default=False)
class Struct:
    """Fields are numbers, arrays, Structs or lists of Structs, a 64-bit word each.

    Assigning to a field reaches the kernels. Changing a list in place does not.
    """

    _numba_type_: ClassVar[Any]
    hints: ClassVar[dict[str, Any]]
    defaults: ClassVar[dict[str, Any]]
    address: int
    _words: array[int]

    def __init_subclass__(cls) -> None:
        cls.hints = hints = inspect.get_annotations(cls, eval_str=True)
        cls.defaults = {name: value for name, value in vars(cls).items() if name in hints}
        # numba knows types by name, so two Structs of one name would share a layout.
        full_name = f"{cls.__module__}.{cls.__qualname__}"
        cls._numba_type_ = _StructType(full_name, {n: _numba_type(h) for n, h in hints.items()})
        codes = [{float: "d", bool: "?7x"}.get(hint, "q") for hint in hints.values()]
        scope: dict[str, Any] = {"_array": array, "_pack": struct.Struct("".join(codes)).pack}
        parameters, kept, words = [], [], []
        for index, (name, hint) in enumerate(hints.items()):
            scope[f"_default_{name}"] = default = cls.defaults.get(name)
            parameters.append(name if default is None else f"{name}=_default_{name}")
            if hint in _SCALARS:
                setattr(cls, name, _scalar_property(codes[index], index))
                words.append(name)
                continue
            pointer = _Pointer(name, index, hint)
            setattr(cls, name, pointer)
            scope[f"_address_{name}"] = pointer.address_of
            kept.append(f"{name!r}: {name}")
            word = f"_address_{name}(_kept, {name})" if get_args(hint) else f"{name}.address"
            if default is not None:
                address = pointer.address_of(scope, default)
                word = f"{address} if {name} is _default_{name} else {word}"
            words.append(word)
        # Written out, as a dataclass's is. A loop over the fields took longer than a small search.
        exec(
            f"def __init__(self, *, {', '.join(parameters)}):"
            f" self.__dict__ = _kept = {{{', '.join(kept)}}};"
            f" self._words = _array('q', _pack({', '.join(words)}));"
            " self.address = self._words.buffer_info()[0]",
            scope,
        )
        cls.__init__ = scope["__init__"]  # type: ignore[method-assign]

    def set(self, **fields: Any) -> Self:
        for name, value in fields.items():
            if name not in self.hints:
                raise AttributeError(f"{type(self).__name__} has no field {name}")
            setattr(self, name, value)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Addresses do not outlive the process, so a Struct is pickled by its fields."""
        return partial(type(self), **{name: getattr(self, name) for name in self.hints}), ()

    def copy(self) -> Self:
        """With numbers of its own, and the same arrays and Structs."""
        twin, words = object.__new__(type(self)), self._words[:]
        twin.__dict__ = self.__dict__ | {"_words": words, "address": words.buffer_info()[0]}
        return twin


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
