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
from typing import Any

from ovig.cluster.reduction import Shard, added, merged_in_tree
from ovig.errors import OvigError
from ovig.extras import require

Task = Callable[[], tuple[Shard, Any]]
"""It gives a part's model, and a small report."""

_CONNECT_SECONDS = 10
_ATTEMPTS = 3
_DYING = "workers keep dying on one part: do they lack memory?"


class LocalWorkers:
    """Processes that talk through pipes, and start far sooner than Dask's do."""

    def __init__(self, count: int) -> None:
        self.count = count

    def total(self, tasks: Sequence[Task], report: Callable[[Any], None]) -> Shard:
        """The sum of the tasks' shards. Each one's report goes to `report`."""
        total: Shard | None = None
        done = 0
        for _ in range(_ATTEMPTS):
            try:
                with _pool(min(self.count, len(tasks) - done)) as pool:
                    # In order, so that the same files give the same bytes.
                    for shard, told in pool.map(operator.call, tasks[done:]):
                        total, done = added(total, shard) if total else shard, done + 1
                        report(told)
            except BrokenProcessPool:
                continue
            assert total is not None
            return total
        raise OvigError(_DYING)


@contextmanager
def _pool(count: int) -> Iterator[ProcessPoolExecutor]:
    """Its workers end when a pipe closes: after an error, or if this process is killed."""
    context = multiprocessing.get_context("spawn")
    theirs, ours = context.Pipe(duplex=False)
    with theirs, ProcessPoolExecutor(count, context, _start_worker, (theirs,)) as pool, ours:
        yield pool


def _start_worker(lifeline: Any) -> None:
    import pyarrow as pa

    from ovig.kernels.threads import ONE_BLAS_THREAD

    def end_with_parent() -> None:
        lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    pa.set_cpu_count(1)
    ONE_BLAS_THREAD.__enter__()


class DaskWorkers:
    """Those of a running scheduler, which also do the merging."""

    def __init__(self, client: Any) -> None:
        self._client, self.count = client, max(1, sum(client.nthreads().values()))

    def total(self, tasks: Sequence[Task], report: Callable[[Any], None]) -> Shard:
        distributed, delayed = require("distributed", "dask"), require("dask", "dask").delayed
        shards, reports = zip(*(delayed(task, nout=2)() for task in tasks), strict=True)
        total, *told = self._client.compute([merged_in_tree(shards), *reports])
        try:
            for future in told:
                report(future.result())
            return Shard(*total.result())
        except distributed.KilledWorker as error:
            raise OvigError(_DYING) from error


@contextmanager
def workers_at(scheduler: str | None, jobs: int) -> Iterator[LocalWorkers | DaskWorkers]:
    """Those of `scheduler`, or else `jobs` local ones."""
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
