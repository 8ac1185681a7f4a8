"""Running independent pieces of work on the cores that the user allows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from ovig.arrays import Floats

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _blas() -> Any:
    """Return threadpoolctl's controller of the BLAS libraries."""
    import scipy.linalg  # noqa: F401  Its BLAS is not NumPy's, and only a loaded one is found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _OneBlasThread:
    """Limits BLAS to one thread while any `with` block, on any thread, is inside it.

    The limit applies to the whole process, so the first block to enter sets it and the last to
    leave lifts it.
    """

    def __init__(self) -> None:
        # The garbage collector can end an abandoned block on a thread that holds the lock.
        self._lock, self._blocks = threading.RLock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._blocks:
                self._count_before = thread_count()
                self._limit = _blas().limit(limits=1)
            self._blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                self._limit.restore_original_limits()

    def count_outside(self) -> int:
        """Return the `thread_count` that the user allows, even from inside a block."""
        with self._lock:
            return self._count_before if self._blocks else thread_count()


ONE_BLAS_THREAD = _OneBlasThread()
"""A context in which BLAS uses one thread.

It speeds up small products too, since NumPy's and SciPy's idle threads spin and take each other's
cores.
"""


def thread_count() -> int:
    """Return BLAS's limit on threads, so that OMP_NUM_THREADS and threadpoolctl govern ovig too."""
    return min((library.num_threads for library in _blas().lib_controllers), default=1)


def map_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, from up to `thread_count()` threads.

    BLAS keeps to one thread while several run, so that the cores are not shared out twice.
    """
    threads = min(len(items), thread_count()) if len(items) > 1 else 1
    if threads == 1:
        yield from map(function, items)
        return
    with ONE_BLAS_THREAD, ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items)


@contextmanager
def background_jobs(*, worthwhile: bool) -> Iterator[Callable[[Callable[[], None]], None]]:
    """Yield a function that runs the jobs given to it, in order, on a second thread.

    That function first waits for the job before, so the caller is never more than one job ahead.
    All jobs are done when the block ends. If a thread is not `worthwhile` or not allowed, each job
    runs at once on the caller's.
    """
    if not worthwhile or thread_count() == 1:
        yield lambda job: job()
        return
    running: list[Future[None]] = []

    def submit_job(job: Callable[[], None]) -> None:
        if running:
            running.pop().result()
        running.append(pool.submit(job))

    with ThreadPoolExecutor(1) as pool:
        yield submit_job
        for last in running:
            last.result()


def slices(rows: int, size: int) -> list[slice]:
    """Return consecutive slices of at most `size` that together cover `range(rows)`."""
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def blockwise(
    function: Callable[..., Floats], size: int, *inputs: Any, threads: bool = False
) -> Floats:
    """Return `function(*inputs)`, by calling it on blocks of at most `size` rows at a time.

    The inputs are arrays or tables of the same rows, and the function answers each row by itself.
    With `threads`, the blocks are shared out by `map_threads`.
    """
    if len(inputs[0]) <= size:
        return function(*inputs)
    blocks, run = slices(len(inputs[0]), size), map_threads if threads else map
    parts = run(lambda rows: function(*(whole[rows] for whole in inputs)), blocks)
    for rows, part in zip(blocks, parts, strict=True):
        if not rows.start:
            answers = np.empty((len(inputs[0]), *part.shape[1:]))
        answers[rows] = part
    return answers
