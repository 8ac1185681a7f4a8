"""How kernels are compiled and cached."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "nsz"}


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk where some folder is writable.

    numba's cache does not notice edits to a callee in another file: after one, delete the
    `__pycache__` folder beside the callers.
    """
    options = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**options)(function))


def inlined(function: Function) -> Function:
    """A helper of kernels that is too small to be worth a call, with its reference counting."""
    options = {"inline": "always", "fastmath": _FAST_MATH, "error_model": "numpy"}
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
