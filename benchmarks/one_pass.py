"""Test-then-train rows a second: OVIG beside Vowpal Wabbit and river's GaussianNB."""

import tempfile
from pathlib import Path

import numpy as np
import vowpalwabbit
from river import naive_bayes

from benchmarks.harness import best_seconds, geometric_mean, paper_set, print_table
from ovig import OVIG, prequential

SETS = ("skin-nonskin", "penbased", "letter", "optdigits")
ROWS = 100_000
# river takes the same time for every row, and would need minutes for them all.
RIVER_ROWS = 5_000


def vowpal_wabbit(X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Rows a second and error of `--oaa` from its cache file, with no process to start."""
    with tempfile.TemporaryDirectory() as folder:
        text, cache = Path(folder, "rows.vw"), Path(folder, "rows.cache")
        with text.open("w") as file:
            for row, label in zip(X.tolist(), y.tolist(), strict=True):
                print(label + 1, "|", *(f"{j}:{v:g}" for j, v in enumerate(row) if v), file=file)
        errors = []

        def run(*source: str) -> None:
            words = ["--oaa", str(y.max() + 1), "--quiet", "--cache_file", str(cache), *source]
            workspace = vowpalwabbit.Workspace(arg_list=words)
            workspace.run_parser()
            if workspace.get_weighted_examples() != len(y):
                raise RuntimeError("Vowpal Wabbit did not read every row")
            errors.append(workspace.get_sum_loss() / len(y))
            workspace.finish()

        run("--data", str(text))
        return len(y) / best_seconds(run, repeats=7), errors[-1]


def river_gaussian_nb(X: np.ndarray, y: np.ndarray) -> float:
    """Rows a second, from dictionaries made beforehand."""
    rows = [(dict(enumerate(x)), label) for x, label in zip(X.tolist(), y.tolist(), strict=True)]

    def run() -> None:
        model = naive_bayes.GaussianNB()
        for row, label in rows:
            model.predict_one(row)
            model.learn_one(row, label)

    return len(rows) / best_seconds(run, repeats=2)


def measure(name: str) -> list:
    X, y = paper_set(name, ROWS)
    ours = ROWS / best_seconds(lambda: prequential(OVIG(), X, y), repeats=7)
    wabbit, _ = vowpal_wabbit(X, y)
    river = river_gaussian_nb(X[:RIVER_ROWS], y[:RIVER_ROWS])
    return [name, X.shape[1], y.max() + 1, ours, wabbit, river, ours / wabbit, ours / river]


def main() -> None:
    rows = [measure(name) for name in SETS]
    means = [geometric_mean(row[column] for row in rows) for column in (-2, -1)]
    header = ["set", "columns", "classes", "`ovig`", "Vowpal Wabbit", "river", "× VW", "× river"]
    print_table(header, [*rows, ["geometric mean", *[""] * 5, *means]])


if __name__ == "__main__":
    main()
