"""`learn --jobs 2` beside one thread, the memory of a worker, and what a merge costs."""

import math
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

from benchmarks.harness import OVIG, best_seconds, print_table
from ovig import OVIG as OVIGClassifier
from ovig import GaussianClassifier, LosslessClassifier, load

_ONE_THREAD = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_GROUP_ROWS = 25_000


def draw(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """20 columns and 10 classes."""
    random = np.random.default_rng(0)
    y = random.integers(10, size=rows)
    X = random.normal(size=(10, 20))[y] + random.normal(size=(rows, 20))
    return pd.DataFrame(X).add_prefix("column"), y


def learn(folder: Path, rows: int, jobs: int) -> tuple[float, float]:
    """The seconds that one Parquet file takes, and the peak MB of the largest process."""
    data = folder / f"{rows}.parquet"
    if not data.exists():
        X, y = draw(rows)
        X.assign(label=y).to_parquet(data, row_group_size=_GROUP_ROWS)
    command = [*OVIG, "learn", data, "-o", folder / f"{jobs}.ovig", "--jobs", str(jobs), "-q"]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, env=_ONE_THREAD)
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


def jobs_table(folder: Path) -> None:
    learn(folder, _GROUP_ROWS, 1)  # Compiles what is not yet cached.
    short, longer = (learn(folder, groups * _GROUP_ROWS, 1)[0] for groups in (8, 40))
    rows = math.ceil(4 * 60 / (longer - short)) * 8 * _GROUP_ROWS
    (one, one_peak), (two, two_peak) = learn(folder, rows, 1), learn(folder, rows, 2)
    probe = draw(1000)[0]
    apart = np.subtract(*(load(folder / f"{n}.ovig").predict_proba(probe) for n in (1, 2)))
    fewer, fewer_peak = learn(folder, rows // 4, 2)
    print_table(
        ["rows", "`--jobs`", "seconds", "speed-up", "peak MB of a worker"],
        [
            [f"{rows:,}", 1, one, "", one_peak],
            [f"{rows:,}", 2, two, one / two, two_peak],
            [f"{rows // 4:,}", 2, fewer, "", fewer_peak],
        ],
    )
    print(f"The two models differ by at most {np.abs(apart).max():.0e} in probability.\n")


def merge_line(kind: type, folder: Path) -> list:
    X, y = draw(20_000)
    one, other = kind().fit(X[::2], y[::2]), kind().fit(X[1::2], y[1::2])
    one.save(folder / "one.ovig")
    sizes = [(folder / "one.ovig").stat().st_size / 1e6, len(pickle.dumps(one.merge())) / 1e6]
    merge = best_seconds(lambda: one.merge(other))
    unlearn = best_seconds(lambda: one.unlearn(X[:1], y[:1]), repeats=1)
    return [f"`{kind._model_name}`", *sizes, 1000 * merge, 1000 * unlearn]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        jobs_table(Path(name))
        kinds = (LosslessClassifier, GaussianClassifier, OVIGClassifier)
        header = ["model", "file, MB", "sent for a partition, MB", "merge, ms", "unlearn a row, ms"]
        print_table(header, [merge_line(kind, Path(name)) for kind in kinds])


if __name__ == "__main__":
    main()
