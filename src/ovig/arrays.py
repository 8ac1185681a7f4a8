"""Names for the array types that pass between the layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Keys: TypeAlias = NDArray[np.uint64]
Flags: TypeAlias = NDArray[np.bool_]
State: TypeAlias = dict[str, NDArray[Any]]

# A float64 ndarray or a SciPy csr_array. SciPy is slow to import, so it is not named here.
Matrix: TypeAlias = Any


def pick(array: NDArray[Any], source: Ints, *axes: int, fill: float = 0) -> NDArray[Any]:
    """Rearrange each of `axes`: place i takes place `source[i]`, or `fill` where that is -1."""
    known = np.flatnonzero(source >= 0)
    for axis in axes:
        shape = (*array.shape[:axis], len(source), *array.shape[axis + 1 :])
        before: tuple[Any, ...] = (slice(None),) * axis
        picked = np.full(shape, fill, array.dtype)
        picked[(*before, known)] = array[(*before, source[known])]
        array = picked
    return array


def destinations(source: Ints, before: int) -> Ints:
    """The reverse of `pick`'s `source`: where each of `before` places went, or -1."""
    moved = np.full(before, -1)
    moved[source[source >= 0]] = np.flatnonzero(source >= 0)
    return moved


def sum_by(groups: Ints, weights: Floats) -> Floats:
    """The total weight of each group, numbered from 0."""
    return np.bincount(groups, weights).astype(np.float64, copy=False)


def nest(prefix: str, state: State) -> State:
    """The arrays of one part of a learner, named so that they can sit beside another part's."""
    return {f"{prefix}.{name}": array for name, array in state.items()}


def unnest(prefix: str, state: State) -> State:
    """Undo `nest`."""
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in state.items() if name.startswith(start)}
