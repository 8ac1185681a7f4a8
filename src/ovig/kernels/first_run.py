"""Sharing the compiling of a first run among several processes.

numba compiles one kernel at a time, when it is first called, and does so mostly in Python, so
threads cannot help. Processes can, since they share numba's cache. When a kernel that a model
usually calls is not in the cache, worker processes therefore start on the kernels that it will
call next. `usual_calls.json` lists those for each model, in order, with the types of their
arguments. It is written by `python -m benchmarks.usual_calls`.

Nothing depends on the workers. A kernel that they do not reach, or fail to compile, is compiled by
the process that calls it.
"""

import atexit
import gc
import json
import os
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from numba.core import types
from numba.core.registry import cpu_target
from numba.core.types.containers import BaseNamedTuple, BaseTuple

from ovig.kernels.threads import ONE_BLAS_THREAD

USUAL_CALLS = Path(__file__).with_name("usual_calls.json")
# Each worker loads numba, which takes about a second and 200 MB, so more would gain little.
_MOST_WORKERS = 3
# No kernel takes this long, so a worker that does has hung or been suspended.
_LONGEST_WAIT_SECONDS = 60

Call = tuple[str, str]
"""A kernel's name, as "module:function", and the `describe_types` of its arguments."""


def kernel_name(kernel: Any) -> str:
    """Return the name under which `usual_calls.json` lists a kernel, or a class."""
    return f"{kernel.__module__}:{kernel.__name__}"


def describe_types(kinds: Iterable[Any]) -> str:
    """Return numba's types as the text of a tuple, which `parse_types` turns back into them."""
    texts = [
        f"Named({kernel_name(kind.instance_class)!r}, {describe_types(kind)})"
        if isinstance(kind, BaseNamedTuple)  # Its own `repr` does not say where it is from.
        else repr(kind)
        for kind in kinds
    ]
    return f"({', '.join(texts)},)"


def parse_types(text: str) -> tuple[Any, ...]:
    """Return the types that `describe_types` wrote. numba evaluates a signature in the same way."""

    def named(name: str, fields: tuple[Any, ...]) -> Any:
        return BaseTuple.from_types(fields, pkgutil.resolve_name(name))

    return tuple(eval(text, vars(types) | {"Named": named}))


def _compile(call: Call) -> None:
    """Compile a call into the cache, unless it is there already."""
    # If the list is out of date, the kernel's real caller will compile it or report the fault.
    with suppress(Exception):
        pkgutil.resolve_name(call[0]).compile(parse_types(call[1]))


class CompileQueue:
    """The calls that remain to be compiled, which this process and its workers take in order."""

    def __init__(self) -> None:
        self._model: str | None = None
        self._forget_work()

    def _forget_work(self) -> None:
        self._changed = threading.Condition()
        self._started: set[str] = set()
        self._waiting: list[Call] = []
        self._workers: list[subprocess.Popen[str]] = []
        self._in_workers: set[str] = set()

    def expect(self, model: str) -> None:
        """Note which model is in use, in case its kernels turn out not to be cached."""
        self._model = model

    def start(self, missed: Call) -> None:
        """Start workers on the model's other usual calls, if `missed` is one of them."""
        # In a frozen program, `sys.executable` would start that whole program again.
        if self._model is None or self._model in self._started or hasattr(sys, "frozen"):
            return
        listed = json.loads(USUAL_CALLS.read_text("utf-8")).get(self._model, [])
        count = min(ONE_BLAS_THREAD.count_outside() - 1, _MOST_WORKERS)
        if not count or list(missed) not in listed:
            return
        with self._changed, suppress(OSError):
            self._started.add(self._model)
            self._waiting = [(name, kinds) for name, kinds in listed if name != missed[0]]
            for _ in range(count - len(self._workers)):
                worker = _start_worker()
                self._workers.append(worker)
                threading.Thread(target=self._feed, args=[worker], daemon=True).start()

    def claim(self, name: str) -> None:
        """Take a kernel off the queue, and return once no worker is compiling it.

        Rather than wait idly for a worker, this process compiles other calls meanwhile. Waiting
        saves the work of compiling the kernel twice, and keeps two processes from writing its
        index in the cache at once, for which numba takes no lock.
        """
        while True:
            with self._changed:
                self._waiting = [other for other in self._waiting if other[0] != name]
                if name not in self._in_workers:
                    return
                if (other := self._take()) is None:
                    if not self._changed.wait(_LONGEST_WAIT_SECONDS):
                        self.stop()
                    continue
            _compile(other)

    def _take(self) -> Call | None:
        """Remove and return the first waiting call whose kernel no worker has in hand."""
        for place, (name, _) in enumerate(self._waiting):
            if name not in self._in_workers:
                return self._waiting.pop(place)
        return None

    def _feed(self, worker: "subprocess.Popen[str]") -> None:
        """Give a worker one call after another, until none is left or the worker has ended."""
        with suppress(OSError), worker:
            calls, replies = cast(tuple[IO[str], IO[str]], (worker.stdin, worker.stdout))
            # A worker says that it is ready before it is given a call, so none waits for its start.
            is_ready = replies.readline()
            while is_ready:
                with self._changed:
                    if (call := self._take()) is None:
                        break
                    self._in_workers.add(call[0])
                try:
                    print(json.dumps(call), file=calls, flush=True)
                    is_ready = replies.readline()
                finally:
                    with self._changed:
                        self._in_workers.remove(call[0])
                        self._changed.notify_all()
        with self._changed:
            self._workers.remove(worker)

    def stop(self) -> None:
        """End the workers. numba writes each file whole or not at all, so the cache stays sound."""
        for worker in list(self._workers):
            worker.kill()


def _start_worker() -> "subprocess.Popen[str]":
    """Start `_work` in a new interpreter, which imports from the same places as this one."""
    # multiprocessing would either fork a process that has threads, or run the user's script again.
    code = f"from {__name__} import _work; _work()"
    return subprocess.Popen(
        [sys.executable, "-P", "-c", code],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )


def _work() -> None:
    """Compile each call that comes on standard input, and write a line when ready for the next."""
    gc.disable()  # The process is short-lived, and nearly all that it allocates stays in use.
    cpu_target.target_context.refresh()  # Loads the rest of numba, as the first compile would.
    print(flush=True)
    for line in sys.stdin:
        _compile(json.loads(line))
        print(flush=True)
    os._exit(0)


QUEUE = CompileQueue()
atexit.register(QUEUE.stop)
if hasattr(os, "register_at_fork"):
    # A forked child has none of the threads that feed the workers, and would wait for them forever.
    os.register_at_fork(after_in_child=QUEUE._forget_work)
