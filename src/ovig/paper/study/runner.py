"""Making runs in worker processes, one to a core."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from multiprocessing.connection import wait
from typing import Any

from ovig.paper.study.runs import Failure, Outcome, Run


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _serve(pipe: Any) -> None:
    """A worker's life: make the runs that are sent, until the pipe closes."""
    # The variables govern a BLAS that is loaded later, and threadpoolctl one that is there already.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    from threadpoolctl import threadpool_limits

    from ovig.paper.study.protocol import perform

    with threadpool_limits(1), contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(perform(pipe.recv()))


@contextlib.contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """A process started meanwhile inherits this, so Ctrl-C reaches the parent alone."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


class _Worker:
    """A pool would fail every run in flight when one process dies. Here the culprit is known."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end,), daemon=True)
        with _ignoring_interrupts():
            self.process.start()
        far_end.close()

    def begin(self, run: Run) -> None:
        # If the process has died, `outcome` says so.
        with contextlib.suppress(ConnectionError):
            self.pipe.send(run)

    def outcome(self) -> Outcome:
        try:
            outcome: Outcome = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            status = self.process.exitcode
            return Failure(f"its process died with status {status}, perhaps for want of memory")
        return outcome

    def stop(self) -> None:
        self.process.terminate()
        self.process.join()
        self.pipe.close()


def outcomes_of(runs: Sequence[Run], jobs: int) -> Generator[tuple[Run, Outcome], None, None]:
    """Each run with its outcome, as they finish. Closing the iterator stops the workers.

    Once a model has failed on a set, its other runs there share that failure and are not made.
    """
    waiting, failed = deque(runs), dict[tuple[Any, ...], Failure]()
    idle: list[_Worker] = []
    busy: dict[Any, tuple[_Worker, Run]] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                run = waiting.popleft()
                if run.cell in failed:
                    yield run, failed[run.cell]
                    continue
                worker = idle.pop() if idle else _Worker()
                busy[worker.pipe] = worker, run
                worker.begin(run)
            for pipe in wait(list(busy)) if busy else ():
                outcome = busy[pipe][0].outcome()
                worker, run = busy.pop(pipe)
                if worker.process.is_alive():
                    idle.append(worker)
                else:
                    worker.stop()
                if isinstance(outcome, Failure):
                    failed[run.cell] = outcome
                yield run, outcome
    finally:
        for worker in [*idle, *(worker for worker, _ in busy.values())]:
            worker.stop()
