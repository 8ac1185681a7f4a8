"""Short vectors of float64 that stay in registers.

numba vectorises one loop at a time, so it cannot keep a block of sums in registers across a loop,
which is where a small matrix product gets its speed. These few operations can. LLVM maps them to
whatever vector unit the machine has. Offsets count numbers from the start of a C-ordered array,
and are not checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_jitable, register_model

from ovig.arrays import Floats

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDE_REGISTERS = "+avx512f" in _FEATURES
"""Whether the registers hold 256 numbers in all, and not 64."""

PANEL = 16 if WIDE_REGISTERS else 8
"""A width of which four sums stay in registers, with room for their operands."""

LINE = 8
"""The numbers in a cache line."""


@register_jitable  # type: ignore[untyped-decorator]
def aligned(size: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(size + LINE)
    skip = (-(room.ctypes.data // 8)) % LINE
    return room[skip : skip + size]


class Lanes(types.Type):  # type: ignore[misc]
    """numba's type for a vector of `width` numbers."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.vector = ir.VectorType(ir.DoubleType(), width)
        super().__init__(name=f"ovig.Lanes({width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, lanes: Lanes) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(start, [offset]), lanes.vector.as_pointer())


def _as_vector(builder: Any, value: Any, lanes: Lanes) -> Any:
    """A vector as it is, or a number copied to every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    zeros = ir.Constant(lanes.vector, None)
    first = builder.insert_element(zeros, value, ir.IntType(32)(0))
    everywhere = ir.Constant(ir.VectorType(ir.IntType(32), lanes.width), None)
    return builder.shuffle_vector(first, zeros, everywhere)


def _call(builder: Any, name: str, lanes: Lanes, result: Any, values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.{name}.v{lanes.width}f64"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, name), values, **options
    )


def _zeros(_: Any, width: Any) -> Any:
    """`zeros(width)`, for a constant width."""
    lanes = Lanes(width.literal_value)
    return lanes(width), lambda *_: ir.Constant(lanes.vector, None)


def _load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """`load(array, offset, width)`, for a constant width."""
    lanes = Lanes(width.literal_value)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], lanes), align=8)

    return lanes(array, types.intp, width), build


def _peek(_: Any, array: Any, offset: Any) -> Any:
    """`peek(array, offset)`: one number, without the test for a negative index."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = context.make_array(array)(context, builder, values[0]).data
        return builder.load(builder.gep(start, [values[1]]))

    return types.float64(array, types.intp), build


def _pluck(_: Any, array: Any, offset: Any) -> Any:
    """`peek` for a strided loop. An atomic load keeps LLVM from turning it into slow gathers."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = context.make_array(array)(context, builder, values[0]).data
        return builder.load_atomic(builder.gep(start, [values[1]]), "monotonic", 8)

    return types.float64(array, types.intp), build


def _poke(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """`poke(array, offset, number)`: the reverse of `peek`."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = context.make_array(array)(context, builder, values[0]).data
        builder.store(values[2], builder.gep(start, [values[1]]))
        return context.get_dummy_value()

    return types.none(array, types.intp, types.float64), build


def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """`prefetch(array, offset)`: start fetching a cache line. Any offset is harmless."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = context.make_array(array)(context, builder, values[0]).data
        address = builder.gep(start, [values[1]])
        read, second_level, data = map(ir.IntType(32), (0, 2, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[read.type] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, read, second_level, data])
        return context.get_dummy_value()

    return types.none(array, types.intp), build


def _store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`store(array, offset, vector)`"""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], lanes)
        builder.store(values[2], address, align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, lanes), build


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`multiply_add(a, b, c)` is a·b + c. Any but one of them may be a plain float."""
    lanes = next(kind for kind in (a, b, c) if isinstance(kind, Lanes))

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vectors = [_as_vector(builder, value, lanes) for value in values]
        return _call(builder, "fmuladd", lanes, lanes.vector, vectors)

    return lanes(a, b, c), build


def _total(_: Any, lanes: Any) -> Any:
    """`total(vector)`: the sum of the lanes."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        terms = [ir.DoubleType()(-0.0), values[0]]
        name = "vector.reduce.fadd"
        return _call(builder, name, lanes, ir.DoubleType(), terms, fastmath=("reassoc",))

    return types.float64(lanes), build


zeros = intrinsic(prefer_literal=True)(_zeros)
load = intrinsic(prefer_literal=True)(_load)
peek = intrinsic(_peek)
pluck = intrinsic(_pluck)
poke = intrinsic(_poke)
prefetch = intrinsic(_prefetch)
store = intrinsic(_store)
multiply_add = intrinsic(_multiply_add)
total = intrinsic(_total)
