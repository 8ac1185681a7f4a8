"""What the benchmarks share: finding data, timing, measuring memory and printing tables."""

import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

OVIG = [sys.executable, "-m", "ovig"]


def data_folder() -> Path:
    """The folder with paper/, mixed/, drift/ and text/ in it."""
    folder = Path(os.environ.get("OVIG_SHARED", Path(__file__).parents[2] / "shared")) / "data"
    if not folder.is_dir():
        sys.exit(f"no data sets in {folder}: set OVIG_SHARED to the folder that holds data/")
    return folder


def paper_set(name: str, rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """One of the paper's sets, shuffled, with class numbers; cut or repeated to `rows`."""
    import pandas as pd

    frame = pd.read_csv(data_folder() / "paper" / f"{name}.csv.gz")
    order = np.resize(np.random.default_rng(0).permutation(len(frame)), rows or len(frame))
    classes = np.unique(frame.pop("class"), return_inverse=True)[1]
    return np.ascontiguousarray(frame.to_numpy(float)[order]), classes[order]


def best_seconds(job: Callable[[], Any], repeats: int = 3) -> float:
    """The fastest of several runs, so that compiling and other noise drop out."""
    best = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        best = min(best, time.perf_counter() - start)
    return best


def run_measured(command: Sequence[Any], **options: Any) -> tuple[float, float]:
    """Run a command to its end. Gives its seconds and its peak memory in MB."""
    # A child starts with its parent's peak, so a small go-between starts the command.
    go_between = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    words = [sys.executable, "-S", "-c", go_between, *map(str, command)]
    report = subprocess.run(words, check=True, stdout=subprocess.PIPE, **options).stdout
    seconds, peak = map(float, report.split())
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def geometric_mean(values: Iterable[float]) -> float:
    return statistics.geometric_mean(values)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table. Floats get three significant digits; format others yourself."""

    def cell(value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)
    print()
