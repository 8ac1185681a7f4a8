"""One CSV file split by `learn --jobs 2`, the memory of a worker, and what a merge costs."""

import argparse
import os
import pickle
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import OVIG, best_seconds, print_table
from ovig import OVIG as OVIGClassifier
from ovig import GaussianClassifier, LosslessClassifier, load

_ONE_THREAD = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_ALL_THREADS = {name: it for name, it in os.environ.items() if not name.endswith("_NUM_THREADS")}


def draw(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """20 columns and 10 classes."""
    random = np.random.default_rng(0)
    y = random.integers(10, size=rows)
    X = random.normal(size=(10, 20))[y] + random.normal(size=(rows, 20))
    return pd.DataFrame(X).add_prefix("column"), y


def learn(
    folder: Path, rows: int, jobs: int, environment: dict = _ONE_THREAD
) -> tuple[float, float]:
    """The seconds that one CSV file takes, and the peak MB of the largest process that learns."""
    data = folder / f"{rows}.csv"
    if not data.exists():
        X, y = draw(rows)
        csv.write_csv(pa.Table.from_pandas(X.round(4).assign(label=y)), data)
    command = [*OVIG, "learn", data, "-o", folder / f"{jobs}.ovig", "--jobs", str(jobs), "-q"]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, env=environment)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            workers = process.children(recursive=True) or [process]
            peak = max(peak, *(worker.memory_info().rss for worker in workers))
        # Seldom, because listing processes takes time from the workers.
        with suppress(psutil.TimeoutExpired):
            process.wait(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak / 1e6


def jobs_table(folder: Path, rows: int) -> None:
    learn(folder, 25_000, 2)  # Compiles what is not yet cached.
    threads, threads_peak = learn(folder, rows, 1, _ALL_THREADS)
    (one, one_peak), (two, two_peak) = learn(folder, rows, 1), learn(folder, rows, 2)
    probe = draw(1000)[0]
    apart = np.subtract(*(load(folder / f"{n}.ovig").predict_proba(probe) for n in (1, 2)))
    fewer, fewer_peak = learn(folder, rows // 4, 2)
    print_table(
        ["rows", "how", "seconds", "speed-up", "peak MB of a process"],
        [
            [f"{rows:,}", "one thread", one, "", one_peak],
            [f"{rows:,}", "one process, a thread a core", threads, one / threads, threads_peak],
            [f"{rows:,}", "`--jobs 2`", two, one / two, two_peak],
            [f"{rows // 4:,}", "`--jobs 2`", fewer, "", fewer_peak],
        ],
    )
    print(f"The two models differ by at most {np.abs(apart).max():.0e} in probability.\n")


def merge_line(kind: type, folder: Path) -> list:
    X, y = draw(20_000)
    one, other = kind().fit(X[::2], y[::2]), kind().fit(X[1::2], y[1::2])
    one.save(folder / "one.ovig")
    sizes = [(folder / "one.ovig").stat().st_size / 1e6, len(pickle.dumps(one.merge())) / 1e6]
    merge = best_seconds(lambda: one.merge(other))
    learned = (slice(row, row + 1) for row in range(0, len(y), 2))
    unlearn = best_seconds(lambda: one.unlearn(X[row := next(learned)], y[row]))
    return [f"`{kind._model_name}`", *sizes, 1000 * merge, 1000 * unlearn]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, default=1.5, help="of rows in the timed file")
    with tempfile.TemporaryDirectory() as name:
        jobs_table(Path(name), int(parser.parse_known_args()[0].millions * 1e6))
        kinds = (LosslessClassifier, GaussianClassifier, OVIGClassifier)
        header = ["model", "file, MB", "sent for a partition, MB", "merge, ms", "unlearn a row, ms"]
        print_table(header, [merge_line(kind, Path(name)) for kind in kinds])


if __name__ == "__main__":
    main()
