"""Running independent pieces of work on the cores that the user allows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  Its BLAS is not NumPy's, and only a loaded one is found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _OneBlasThread:
    """The limit is the whole process's: the first block to enter sets it, and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._blocks = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._blocks:
                self._limit = _blas().limit(limits=1)
            self._blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                self._limit.restore_original_limits()


ONE_BLAS_THREAD = _OneBlasThread()
"""For small products too: NumPy's and SciPy's idle threads spin, and take each other's cores."""


def thread_count() -> int:
    """As many as BLAS may use, so that OMP_NUM_THREADS and threadpoolctl govern ovig too."""
    return min((library.num_threads for library in _blas().lib_controllers), default=1)


def map_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map`, on threads. BLAS keeps to one thread meanwhile, so that cores are not shared twice."""
    threads = min(len(items), thread_count()) if len(items) > 1 else 1
    if threads == 1:
        yield from map(function, items)
        return
    with ONE_BLAS_THREAD, ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items)


def side_by_side(here: Callable[[], None], beside: Callable[[], None]) -> None:
    """Run both, `beside` on a second thread where there may be one."""
    if thread_count() == 1:
        here()
        beside()
        return
    with ONE_BLAS_THREAD, ThreadPoolExecutor(1) as pool:
        other = pool.submit(beside)
        here()
        other.result()


@contextmanager
def trailing(*, worthwhile: bool) -> Iterator[Callable[[Callable[[], None]], None]]:
    """Gives a function that takes jobs. They run in order, at most one behind the caller, on a
    second thread where there may be one. All are done when the block ends.
    """
    if not worthwhile or thread_count() == 1:
        yield lambda job: job()
        return
    running: list[Future[None]] = []

    def hand_over(job: Callable[[], None]) -> None:
        if running:
            running.pop().result()
        running.append(pool.submit(job))

    with ThreadPoolExecutor(1) as pool:
        yield hand_over
        for last in running:
            last.result()


def slices(rows: int, size: int) -> list[slice]:
    """Consecutive blocks of at most `size` rows."""
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
