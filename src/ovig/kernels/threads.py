"""Running independent pieces of work on the cores that the user allows."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """As many as BLAS may use, so that OMP_NUM_THREADS and threadpoolctl govern ovig too."""
    return min((library.num_threads for library in _blas().lib_controllers), default=1)


def map_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map`, on threads. BLAS keeps to one thread meanwhile, so that cores are not shared twice."""
    threads = min(len(items), thread_count()) if len(items) > 1 else 1
    if threads == 1:
        yield from map(function, items)
        return
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items)


def side_by_side(here: Callable[[], None], beside: Callable[[], None]) -> None:
    """Run both, `beside` on a second thread where there may be one."""
    if thread_count() == 1:
        here()
        beside()
        return
    with _blas().limit(limits=1), ThreadPoolExecutor(1) as pool:
        other = pool.submit(beside)
        here()
        other.result()


def slices(rows: int, size: int) -> list[slice]:
    """Consecutive blocks of at most `size` rows."""
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
