"""How kernels are compiled and cached."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "nsz"}
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk where some folder is writable.

    numba's cache does not notice edits to a callee in another file: after one, delete the
    `__pycache__` folder beside the callers.
    """
    return _compiled(function, _FAST_MATH)


def in_place(function: Function) -> Function:
    """A `kernel` that makes no array. It counts no references, so it compiles sooner."""
    return _compiled(function, _FAST_MATH, _nrt=False)


def helper(function: Function) -> Function:
    """An `in_place` kernel for other kernels, and cached within them. Python must never call it."""
    options = {"fastmath": _FAST_MATH, "_nrt": False, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


def strict_kernel(function: Function) -> Function:
    """A `kernel` that rounds each step as written, and so gives the same bits on every machine."""
    return _compiled(function, False)


def _compiled(function: Function, fastmath: set[str] | bool, **more: bool) -> Function:
    options = {"nogil": True, "fastmath": fastmath, **_OPTIONS, **more}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**options)(function))


def inlined(function: Function) -> Function:
    """A helper of kernels that is too small to be worth a call, with its reference counting."""
    options = {"inline": "always", "fastmath": _FAST_MATH, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


class _FirstCompile(event.Listener):  # type: ignore[misc]
    """Explains the pause, once. A kernel that comes from the cache raises no event."""

    announced = False

    def on_start(self, happening: Any) -> None:
        module = happening.data["dispatcher"].py_func.__module__ or ""
        if not self.announced and module.startswith("ovig."):
            self.announced = True
            logging.getLogger("ovig").info("compiling for this machine; later runs start at once")

    def on_end(self, happening: Any) -> None:
        """numba requires the method; there is nothing to add."""


event.register("numba:compile", _FirstCompile())
