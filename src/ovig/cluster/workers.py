"""Where the parts of a job run: in local processes, or on a Dask cluster."""

import logging
import multiprocessing
import operator
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from ovig.cluster.reduction import Shard, added, merged_in_tree
from ovig.errors import OvigError
from ovig.extras import require
from ovig.kernels.threads import ONE_BLAS_THREAD

R = TypeVar("R")
Task = Callable[[], tuple[Shard, R]]
"""A function that can be pickled. It returns the model of one part, and a small report."""

_CONNECT_SECONDS = 10
_ATTEMPTS = 3
_DYING = "workers keep dying on one part: do they lack memory?"


class LocalWorkers:
    """A pool of `count` local processes, which start far sooner than Dask's do."""

    def __init__(self, count: int) -> None:
        self.count = count

    def total(self, tasks: Sequence[Task[R]], on_report: Callable[[R], None]) -> Shard:
        """Run the tasks, and return the sum of their shards. `on_report` gets each report in order.

        If a worker dies, the tasks that have not yet been added start again in a new pool. After
        three attempts, this raises `OvigError`.
        """
        total: Shard | None = None
        done = 0
        for _ in range(_ATTEMPTS):
            try:
                with _pool(min(self.count, len(tasks) - done)) as pool:
                    # In order, so that the same files give the same bytes.
                    for shard, report in pool.map(operator.call, tasks[done:]):
                        total, done = added(total, shard) if total else shard, done + 1
                        on_report(report)
            except BrokenProcessPool:
                continue
            assert total is not None
            return total
        raise OvigError(_DYING)


@contextmanager
def _pool(count: int) -> Iterator[ProcessPoolExecutor]:
    """Start a pool whose workers exit at once when the block ends, or this process is killed."""
    context = multiprocessing.get_context("spawn")
    theirs, ours = context.Pipe(duplex=False)
    with theirs, ProcessPoolExecutor(count, context, _start_worker, (theirs,)) as pool, ours:
        yield pool


def _start_worker(lifeline: Connection) -> None:
    """Limit a worker to one thread, and make it exit when the other end of `lifeline` closes."""
    import pyarrow as pa

    def end_with_parent() -> None:
        lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    pa.set_cpu_count(1)
    ONE_BLAS_THREAD.__enter__()


class DaskWorkers:
    """The workers of a running Dask scheduler, which also do the merging."""

    def __init__(self, client: Any) -> None:
        self._client, self.count = client, max(1, sum(client.nthreads().values()))

    def total(self, tasks: Sequence[Task[R]], on_report: Callable[[R], None]) -> Shard:
        """Run the tasks, and return their merged model. `on_report` gets each report in order.

        Raises `OvigError` if workers keep dying on one task.
        """
        distributed, delayed = require("distributed", "dask"), require("dask", "dask").delayed
        shards, reports = zip(*(delayed(task, nout=2)() for task in tasks), strict=True)
        total, *futures = self._client.compute([merged_in_tree(shards), *reports])
        try:
            for future in futures:
                on_report(future.result())
            return Shard(*total.result())
        except distributed.KilledWorker as error:
            raise OvigError(_DYING) from error


@contextmanager
def workers_at(scheduler: str | None, jobs: int) -> Iterator[LocalWorkers | DaskWorkers]:
    """Connect to the Dask scheduler at this address, or if there is none, use `jobs` processes."""
    if not scheduler:
        yield LocalWorkers(jobs)
        return
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, ImportError) as error:
        raise OvigError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        if not client.nthreads():
            logging.getLogger("ovig").warning("waiting for a worker to join %s", scheduler)
            client.wait_for_workers(1)
        yield DaskWorkers(client)
