"""What the benchmarks share: finding data, timing, measuring memory and printing tables."""

import csv
import math
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

OVIG = [sys.executable, "-m", "ovig"]
DOCS = Path(__file__).parents[1] / "docs"
RESULTS = Path(__file__).parent / "results"
# Rivals take turns, so that each meets a shared machine at its quietest.
ROUNDS = 4


def data_folder() -> Path:
    """The folder with paper/, mixed/, drift/ and text/ in it."""
    folder = Path(os.environ.get("OVIG_SHARED", Path(__file__).parents[2] / "shared")) / "data"
    if not folder.is_dir():
        sys.exit(f"no data sets in {folder}: set OVIG_SHARED to the folder that holds data/")
    return folder


def paper_set(name: str, rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """One of the paper's sets, shuffled, with class numbers; cut or repeated to `rows`."""
    X, y = read_set("paper", name, seed=0)
    order = np.resize(np.arange(len(y)), rows or len(y))
    return X.to_numpy(float)[order], np.unique(y, return_inverse=True)[1][order]


def names_in(folder: str) -> list[str]:
    paths = (data_folder() / folder).glob("*.csv.gz")
    return sorted(path.name.removesuffix(".csv.gz") for path in paths)


def read_set(folder: str, name: str, seed: int | None = None) -> tuple[Any, Any]:
    """A set as a pandas frame and its labels, shuffled as `ovig evaluate --shuffle` does it."""
    import pandas as pd

    frame = pd.read_csv(data_folder() / folder / f"{name}.csv.gz", na_values="?", low_memory=False)
    if seed is not None:
        frame = frame.iloc[np.random.default_rng(seed).permutation(len(frame))]
    return frame.drop(columns="class"), frame["class"]


def in_parallel(job: Callable[[str], Any], names: Sequence[str]) -> list[tuple[str, Any]]:
    """Each name with its result, from one process a core. Only CPU time may be taken there."""
    from joblib import Parallel, delayed

    return list(zip(names, Parallel(-1)(delayed(job)(name) for name in names), strict=True))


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


def print_errors(header: Sequence[str], rows: dict[str, Any]) -> None:
    """A table of error rates, with the mean of several rows below them."""
    if len(rows) > 1:
        rows = rows | {"**mean**": np.mean(list(rows.values()), axis=0)}
    print_table(header, ([name, *(f"{e:.4f}" for e in row)] for name, row in rows.items()))


def renew_section(page: Path, name: str, text: str, most_lines: int = 7) -> None:
    """Replace what stands between a page's `<!-- name -->` and the next `<!-- end -->`.

    A long table goes to a file in results/, and the page keeps only its rows in bold.
    """
    for old in RESULTS.glob(f"{name}-*.csv"):
        old.unlink()
    numbers = count(1)

    def shortened(table: re.Match) -> str:
        header, rule, *lines = table[0].splitlines()
        bold = [line for line in lines if line.startswith("| **")]
        if len(lines) <= most_lines and not bold:
            return table[0]
        path = RESULTS / f"{name}-{next(numbers)}.csv"
        rows = [line[2:-2].split(" | ") for line in (header, *lines) if line not in bold]
        with path.open("w", encoding="utf-8", newline="") as file:
            plain = ([re.sub("[`*]", "", cell) for cell in row] for row in rows)
            csv.writer(file, lineterminator="\n").writerows(plain)
        link = f"../benchmarks/results/{path.name}"
        if not bold:
            return f"[The table]({link}).\n"
        header = f"| [{rows[0][0]}]({link}) | " + header.split(" | ", 1)[1]
        return "\n".join([header, rule, *bold, ""])

    text = re.sub(r"(?m)(^\|.*\n)+", shortened, text.strip() + "\n")
    before, rest = page.read_text("utf-8").split(start := f"<!-- {name} -->\n")
    page.write_text(f"{before}{start}\n{text}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")
