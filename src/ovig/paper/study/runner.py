"""Making a study's runs in worker processes, each of which keeps to one thread."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from multiprocessing.connection import Connection, wait

from ovig.paper.study.runs import Failure, Outcome, Run


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _serve(pipe: Connection) -> None:
    """In a worker process, make each run that arrives and send back its outcome, until the end."""
    # The variables limit a BLAS that is loaded later, and threadpoolctl one that already is.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    from threadpoolctl import threadpool_limits

    from ovig.paper.study.protocol import perform

    with threadpool_limits(1), contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(perform(pipe.recv()))


@contextlib.contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """Ignore Ctrl-C in this block, and so in any process that is started in it.

    The parent alone then handles an interrupt, and stops its workers.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


class _Worker:
    """A process that makes one run at a time.

    A process pool would fail every run in flight when one process dies. With a pipe to each
    process, only the run that killed it is lost.
    """

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end,), daemon=True)
        with _ignoring_interrupts():
            self.process.start()
        far_end.close()

    def begin(self, run: Run) -> None:
        """Send a run to the process, without waiting for it."""
        # If the process has died, `outcome` reports that.
        with contextlib.suppress(ConnectionError):
            self.pipe.send(run)

    def outcome(self) -> Outcome:
        """Wait for the run's outcome. It is a `Failure` if the process has died."""
        try:
            outcome: Outcome = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            status = self.process.exitcode
            return Failure(f"its process died with status {status}, perhaps for want of memory")
        return outcome

    def stop(self) -> None:
        """End the process, even in the middle of a run."""
        self.process.terminate()
        self.process.join()
        self.pipe.close()


def outcomes_of(runs: Sequence[Run], jobs: int) -> Generator[tuple[Run, Outcome], None, None]:
    """Make the runs in at most `jobs` processes, and yield each with its outcome as it finishes.

    Once a run has failed, the waiting runs of its group share that failure and are not made.
    Closing the generator stops the workers.
    """
    waiting, failed = deque(runs), dict[tuple[object, ...], Failure]()
    idle: list[_Worker] = []
    busy: dict[object, tuple[_Worker, Run]] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                run = waiting.popleft()
                if run.group in failed:
                    yield run, failed[run.group]
                    continue
                worker = idle.pop() if idle else _Worker()
                busy[worker.pipe] = worker, run
                worker.begin(run)
            for pipe in wait([worker.pipe for worker, _ in busy.values()]) if busy else ():
                # The worker stays in `busy` while it is read, so that an interrupt stops it too.
                outcome = busy[pipe][0].outcome()
                worker, run = busy.pop(pipe)
                if worker.process.is_alive():
                    idle.append(worker)
                else:
                    worker.stop()
                if isinstance(outcome, Failure):
                    failed[run.group] = outcome
                yield run, outcome
    finally:
        for worker in [*idle, *(worker for worker, _ in busy.values())]:
            worker.stop()
