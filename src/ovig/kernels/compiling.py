"""The decorators that compile kernels with numba, and cache them."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from ovig.kernels.first_run import QUEUE, describe_types, kernel_name

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "nsz"}
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, to run without the GIL and with its sums in any order.

    The machine code is cached on disk if some folder is writable. numba's cache does not notice
    edits to a callee in another file: after one, delete the `__pycache__` folder beside the
    callers.
    """
    return _compiled(function, _FAST_MATH)


def in_place(function: Function) -> Function:
    """Compile a `kernel` that allocates no array. It counts no references, so compiles sooner."""
    return _compiled(function, _FAST_MATH, _nrt=False)


def helper(function: Function) -> Function:
    """Compile a function that allocates no array and is called only by kernels, never by Python.

    It is cached as a part of each kernel that calls it.
    """
    options = {"fastmath": _FAST_MATH, "_nrt": False, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


def strict_kernel(function: Function) -> Function:
    """Compile a `kernel` that rounds each step as written, to give the same bits on any machine."""
    return _compiled(function, False)


def strict_loop(function: Function) -> Function:
    """Compile a `strict_kernel` that allocates no array, so that it need count no references.

    That makes it cheap to take a slice of an array, even in an inner loop.
    """
    return _compiled(function, False, _nrt=False)


def _compiled(function: Function, fastmath: set[str] | bool, **more: bool) -> Function:
    """Compile a function, and cache its code if that is possible. `more` are numba's options."""
    options = {"nogil": True, "fastmath": fastmath, **_OPTIONS, **more}
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable.
        return cast(Function, numba.njit(**options)(function))
    load_or_compile = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        QUEUE.claim(kernel_name(dispatcher))
        return load_or_compile(signature)

    # numba calls this method for each new set of argument types, before it looks in the cache.
    dispatcher.compile = compile_in_turn
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a small function into each kernel that calls it, to spare the cost of the call."""
    options = {"inline": "always", "fastmath": _FAST_MATH, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


class _FirstCompile(event.Listener):  # type: ignore[misc]
    """Logs one line to explain the pause when ovig first compiles a kernel.

    It also starts the worker processes that compile the kernels which will be needed next.
    A kernel that comes from the cache raises no event.
    """

    announced = False

    def on_start(self, compilation: event.Event) -> None:
        dispatcher = compilation.data["dispatcher"]
        if not (dispatcher.py_func.__module__ or "").startswith("ovig."):
            return
        if not self.announced:
            self.announced = True
            logging.getLogger("ovig").info("compiling for this machine; later runs start at once")
        if dispatcher.stats.cache_path:  # Without a cache, a worker's code could not reach us.
            QUEUE.start((kernel_name(dispatcher), describe_types(compilation.data["args"])))

    def on_end(self, compilation: event.Event) -> None:
        """Do nothing. numba requires the method."""


event.register("numba:compile", _FirstCompile())
