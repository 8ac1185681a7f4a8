"""Short SIMD vectors of float64 that stay in registers, for kernels. A lane is one element.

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
"""Whether the processor has AVX-512, whose registers hold 256 float64 in all, and not 64."""

PANEL = 16 if WIDE_REGISTERS else 8
"""A vector width at which four running sums stay in registers, with room for their operands."""

LINE = 8
"""How many float64 a cache line holds."""


@register_jitable  # type: ignore[untyped-decorator]
def aligned_zeros(size: int) -> Floats:
    """Return `size` zeros that start on a cache line, so that no vector straddles two lines."""
    room = np.zeros(size + LINE)
    skip = (-(room.ctypes.data // 8)) % LINE
    return room[skip : skip + size]


class Lanes(types.Type):  # type: ignore[misc]
    """numba's type for a vector of `width` float64."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.vector = ir.VectorType(ir.DoubleType(), width)
        super().__init__(name=f"ovig.Lanes({width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit the address that a call's first two arguments, an array and an offset, stand for."""
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(start, [values[1]])


def _as_vector(builder: Any, value: Any, lanes: Lanes) -> Any:
    """Return a vector as it is, or emit one that has the number `value` in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    zeros = ir.Constant(lanes.vector, None)
    first = builder.insert_element(zeros, value, ir.IntType(32)(0))
    everywhere = ir.Constant(ir.VectorType(ir.IntType(32), lanes.width), None)
    return builder.shuffle_vector(first, zeros, everywhere)


def _call(builder: Any, name: str, result: Any, values: Any, **options: Any) -> Any:
    """Emit a call of LLVM's built-in function `name`, which returns the type `result`."""
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, values, **options)


# Each function below defines one of numba's intrinsics. It is called at compile time with the
# types of the arguments, and returns the signature and a function that emits the code. Its
# docstring describes the call as a kernel makes it.


def _zeros(_: Any, width: Any) -> Any:
    """Return a vector of `width` zeros. The width must be a constant."""
    lanes = Lanes(width.literal_value)
    return lanes(width), lambda *_: ir.Constant(lanes.vector, None)


def _load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """Return the vector of `width` numbers from `offset` on. The width must be a constant."""
    lanes = Lanes(width.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _address(context, builder, signature, values)
        return builder.load(builder.bitcast(first, lanes.vector.as_pointer()), align=8)

    return lanes(array, types.intp, width), build


def _store(_: Any, array: Any, offset: Any, lanes: Lanes) -> Any:
    """Write a vector to the array, from `offset` on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(first, lanes.vector.as_pointer()), align=8)

    return types.none(array, types.intp, lanes), build


def _peek(_: Any, array: Any, offset: Any) -> Any:
    """Return the float64 at `offset`, without numba's test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values))

    return types.float64(array, types.intp), build


def _peek_scalar(_: Any, array: Any, offset: Any) -> Any:
    """Return what `peek` does, by an atomic load, which LLVM cannot turn into a slow gather."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, values), "monotonic", 8)

    return types.float64(array, types.intp), build


def _poke(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write one float64 at `offset`, without numba's test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values))

    return types.none(array, types.intp, types.float64), build


def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching the cache line at `offset`. An offset outside the array is harmless."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        read, second_level, data = map(ir.IntType(32), (0, 2, 1))
        _call(builder, "prefetch.p0", ir.VoidType(), [address, read, second_level, data])

    return types.none(array, types.intp), build


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return the vector a·b + c. One or two of them may be a plain float."""
    lanes = next(kind for kind in (a, b, c) if isinstance(kind, Lanes))

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [_as_vector(builder, value, lanes) for value in values]
        return _call(builder, f"fmuladd.v{lanes.width}f64", lanes.vector, vectors)

    return lanes(a, b, c), build


def _total(_: Any, lanes: Lanes) -> Any:
    """Return the sum of a vector's lanes, taken in any order."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name, terms = f"vector.reduce.fadd.v{lanes.width}f64", [ir.DoubleType()(-0.0), values[0]]
        return _call(builder, name, ir.DoubleType(), terms, fastmath=("reassoc",))

    return types.float64(lanes), build


zeros = intrinsic(prefer_literal=True)(_zeros)
load = intrinsic(prefer_literal=True)(_load)
store = intrinsic(_store)
peek = intrinsic(_peek)
peek_scalar = intrinsic(_peek_scalar)
poke = intrinsic(_poke)
prefetch = intrinsic(_prefetch)
multiply_add = intrinsic(_multiply_add)
total = intrinsic(_total)
