"""Sixteen doubles that a kernel treats as one number, in vector registers.

The compiler unrolls a short loop before it thinks of vectorising it, which made bounding a node
four times slower. `Lanes` take + - * and comparisons, with each other or with a float, and round
as floats do. So a function with no branches serves for one number or for sixteen. As plain Python
they are numpy arrays.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from nearwise_server.kernel.structs import Floats, Shorts

WIDTH = 16
Lanes = NDArray[np.float64]
Mask = NDArray[np.bool_]


def either[Number: (float, Lanes)](
    condition: Any, if_true: Number, otherwise: Number | float
) -> Number:
    """A choice with no branch, for one number or lane by lane."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, otherwise)  # type: ignore[return-value]
    return if_true if condition else otherwise  # type: ignore[return-value]


def root[Number: (float, Lanes)](square: Number) -> Number:
    return np.sqrt(square)  # type: ignore[no-any-return]


def spread(value: float) -> Lanes:
    return np.full(WIDTH, value)


def load_lanes(values: Floats, start: int) -> Lanes:
    return values[np.arange(start, start + WIDTH)]


def load_shortened(codes: Shorts, start: int, kept_bits: int) -> Lanes:
    """Of float32s with no sign, stored as their leading 16 bits."""
    bits = codes[np.arange(start, start + WIDTH)].astype(np.uint32) & kept_bits
    return (bits << 15).view(np.float32).astype(np.float64)


def store_lanes(values: Floats, start: int, lanes: Lanes) -> None:
    values[np.arange(start, start + WIDTH)] = lanes


def highest(lanes: Lanes) -> float:
    return float(lanes.max())


def bits_of(mask: Mask) -> int:
    return int(mask @ (1 << np.arange(WIDTH)))


def mask_of(bits: int) -> Mask:
    return np.asarray(bits >> np.arange(WIDTH) & 1, np.bool_)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any):
        super().__init__(f"{WIDTH} x {element}")
        self.vector = ir.VectorType(element, WIDTH)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: _VectorType):
        super().__init__(manager, vector_type, vector_type.vector)


_LANES, _MASK = _VectorType(ir.DoubleType()), _VectorType(ir.IntType(1))
_INT, _SHORT = ir.IntType(32), ir.IntType(16)


def _compiled(function: Any, result: Callable[..., Any], *signatures: Any) -> Callable[[Any], None]:
    """The decorated function gets the IR builder and the arguments."""

    def register(emit: Callable[..., Any]) -> None:
        type_callable(function)(lambda _: result)
        for signature in signatures:
            lower_builtin(function, *signature)(
                lambda _, builder, __, arguments: emit(builder, *arguments)
            )

    return register


def _vector(element: Any) -> Any:
    return ir.VectorType(element, WIDTH)


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(_vector(value.type)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, _vector(_INT)(None))


def _address(builder: Any, values: Any, start: Any, element: Any) -> Any:
    return builder.bitcast(builder.gep(values, [start]), _vector(element).as_pointer())


def _define_operator(
    function: Any,
    result: _VectorType,
    method: str,
    *options: str,
    operands: tuple[Any, Any] = (_LANES, types.float64),
) -> None:
    many, one = operands
    pairs = (many, many), (many, one), (one, many)
    _compiled(function, lambda a, b: result if (a, b) in pairs else None, *pairs)(
        lambda builder, a, b: getattr(builder, method)(
            *options, _spread(builder, a), _spread(builder, b)
        )
    )


for _function, _method in (operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"):
    _define_operator(_function, _LANES, _method)
for _function, _sign in (
    (operator.lt, "<"),
    (operator.le, "<="),
    (operator.gt, ">"),
    (operator.ge, ">="),
    (operator.eq, "=="),
):
    _define_operator(_function, _MASK, "fcmp_ordered", _sign)


for _function, _method in (operator.and_, "and_"), (operator.or_, "or_"):
    _define_operator(_function, _MASK, _method, operands=(_MASK, types.boolean))


def _type_either(condition: Any, if_true: Any, otherwise: Any) -> Any:
    return _LANES if condition == _MASK else types.float64


@lower_builtin(either, types.Boolean, types.Number, types.Number)  # type: ignore[untyped-decorator]
def _choose_number(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    both = zip(arguments[1:], signature.args[1:], strict=True)
    return builder.select(
        arguments[0], *(context.cast(builder, *one, types.float64) for one in both)
    )


_compiled(either, _type_either, (_MASK, types.Any, types.Any))(
    lambda builder, mask, a, b: builder.select(mask, _spread(builder, a), _spread(builder, b))
)
_compiled(operator.neg, lambda a: _LANES if a == _LANES else None, (_LANES,))(
    lambda builder, lanes: builder.fneg(lanes)
)
_compiled(spread, lambda value: _LANES, (types.float64,))(_spread)
_compiled(load_lanes, lambda values, start: _LANES, (types.CPointer, types.Integer))(
    lambda builder, values, start: builder.load(
        _address(builder, values, start, ir.DoubleType()), align=8
    )
)
_compiled(bits_of, lambda mask: types.int64, (_MASK,))(
    lambda builder, mask: builder.zext(builder.bitcast(mask, _SHORT), ir.IntType(64))
)
_compiled(mask_of, lambda bits: _MASK, (types.Integer,))(
    lambda builder, bits: builder.bitcast(builder.trunc(bits, _SHORT), _MASK.vector)
)


@_compiled(
    load_shortened,
    lambda codes, start, kept_bits: _LANES,
    (types.CPointer, types.Integer, types.Integer),
)
def _emit_load_shortened(builder: Any, codes: Any, start: Any, kept_bits: Any) -> Any:
    bits = builder.load(_address(builder, codes, start, _SHORT), align=2)
    bits = builder.and_(bits, _spread(builder, builder.trunc(kept_bits, _SHORT)))
    bits = builder.shl(builder.zext(bits, _vector(_INT)), _spread(builder, _INT(15)))
    return builder.fpext(builder.bitcast(bits, _vector(ir.FloatType())), _LANES.vector)


@_compiled(
    store_lanes, lambda values, start, lanes: types.none, (types.CPointer, types.Integer, _LANES)
)
def _emit_store(builder: Any, values: Any, start: Any, lanes: Any) -> Any:
    builder.store(lanes, _address(builder, values, start, ir.DoubleType()), align=8)
    return cgutils.voidptr_t(None)


@_compiled(root, lambda square: square, (_LANES,), (types.float64,))
def _emit_root(builder: Any, square: Any) -> Any:
    name = f"llvm.sqrt.v{WIDTH}f64" if square.type == _LANES.vector else "llvm.sqrt.f64"
    kind = ir.FunctionType(square.type, [square.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [square])


@_compiled(highest, lambda lanes: types.float64, (_LANES,))
def _emit_highest(builder: Any, lanes: Any) -> Any:
    for step in 8, 4, 2, 1:
        others = builder.shuffle_vector(
            lanes, lanes, _vector(_INT)([lane ^ step for lane in range(WIDTH)])
        )
        lanes = builder.select(builder.fcmp_ordered(">", lanes, others), lanes, others)
    return builder.extract_element(lanes, _INT(0))
