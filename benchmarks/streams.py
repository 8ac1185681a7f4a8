"""A row at a time: against river's classifiers, and the latency and memory of `ovig stream`."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.harness import OVIG, ROUNDS, paper_set, print_table, run_measured

MODELS = ("ovig", "gaussian", "lossless", "adaptive")
BACKLOGS = (500_000, 5_000_000)


def against_river(X, y) -> None:
    from river import forest, naive_bayes

    import ovig
    from ovig.river import Classifier

    makers = {
        "river GaussianNB": naive_bayes.GaussianNB,
        "river ARFClassifier, 10 trees": lambda: forest.ARFClassifier(n_models=10, seed=0),
    }
    kinds = (ovig.OVIG, ovig.GaussianClassifier, ovig.LosslessClassifier, ovig.AdaptiveClassifier)
    for name, kind in zip(MODELS, kinds, strict=True):
        makers[name] = lambda kind=kind: Classifier(kind())
    results = dict.fromkeys(makers, (np.inf, 1.0))
    for _ in range(ROUNDS):
        for name, make in makers.items():
            speed, error = peers.river(make, X, y)
            results[name] = min(results[name], (1e6 / speed, error))
    bayes, trees, *_ = results.values()
    print(f"predict_one + learn_one on penbased, {len(y):,} rows\n")
    print_table(
        ["model", "µs a row", "× GaussianNB", "× ARFClassifier", "error"],
        (
            [name, cost, bayes[0] / cost, trees[0] / cost, f"{error:.4f}"]
            for name, (cost, error) in results.items()
        ),
    )


def _round_trips(command, lines: list[bytes]) -> list[float]:
    """Microseconds from writing a line to reading its answer: median, 99th percentile, most."""
    seconds, pipe = [], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as process:
        for line in lines:
            start = time.perf_counter()
            process.stdin.write(line)
            process.stdin.flush()
            process.stdout.readline()
            seconds.append(time.perf_counter() - start)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    # The first rows wait for Python to start and for the kernels to load.
    return (1e6 * np.percentile(seconds[100:], [50, 99, 100])).tolist()


def latency(lines: list[bytes], folder: Path) -> None:
    print("ovig stream on penbased as CSV: each labelled row is sent once the last is answered\n")
    commands = {name: [*OVIG, "stream", folder / name, "--model", name, "-q"] for name in MODELS}
    print_table(
        ["model", "median µs", "99th percentile µs", "slowest µs"],
        (
            [name, *_round_trips(command, lines)]
            for name, command in (commands | {"cat, for the pipes alone": ["cat"]}).items()
        ),
    )


def backlog(lines: list[bytes], folder: Path, sizes=BACKLOGS) -> None:
    print("ovig stream --model gaussian, with the same rows repeated and already waiting\n")
    results = []
    for rows in sizes:
        passes, rest = divmod(rows, len(lines))
        with (folder / "rows.csv").open("w+b") as file:
            file.writelines([b"".join(lines)] * passes + lines[:rest])
            file.seek(0)
            command = [*OVIG, "stream", folder / f"{rows}.ovig", "--model", "gaussian", "-q"]
            seconds, peak = run_measured(command, stdin=file)
        results.append([f"{rows:,}", rows / seconds, peak])
    print_table(["rows", "rows a second", "peak MB"], results)


def main() -> None:
    X, y = paper_set("penbased")
    against_river(X, y)
    lines = [",".join(f"{v:g}" for v in row).encode() + b"\n" for row in np.column_stack([X, y])]
    with tempfile.TemporaryDirectory() as folder:
        latency(lines, Path(folder))
        backlog(lines, Path(folder))


if __name__ == "__main__":
    main()
