"""Test-then-train speed and error: OVIG beside Vowpal Wabbit and river's GaussianNB."""

from functools import partial

import numpy as np
from river import naive_bayes

from benchmarks import peers
from benchmarks.harness import ROUNDS, best_seconds, geometric_mean, paper_set, print_table
from ovig import OVIG, prequential

SETS = ("skin-nonskin", "penbased", "letter", "optdigits")
ROWS = 100_000
# river takes the same time for every row, and would need minutes for them all.
RIVER_ROWS = 5_000


def ours(X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    seconds = best_seconds(lambda: prequential(OVIG(), X, y), repeats=7)
    return len(y) / seconds, prequential(OVIG(), X, y).error


RIVALS = {
    "`ovig`": ours,
    "Vowpal Wabbit": peers.vowpal_wabbit,
    "quadratic Vowpal Wabbit": partial(peers.vowpal_wabbit, quadratic=True),
}


def measure(name: str) -> list[tuple[float, float]]:
    """Each rival's rows a second and error, and then river's."""
    X, y = paper_set(name, ROWS)
    speeds = np.max([[run(X, y)[0] for run in RIVALS.values()] for _ in range(ROUNDS)], axis=0)
    # A short set is repeated for the timing, but an error counts only on rows that are new.
    X, y = (part[:ROWS] for part in paper_set(name))
    errors = [run(X, y)[1] for run in RIVALS.values()]
    river = peers.river(naive_bayes.GaussianNB, X[:RIVER_ROWS], y[:RIVER_ROWS], repeats=2)
    return [*zip(speeds, errors, strict=True), river]


def main() -> None:
    results = np.array([measure(name) for name in SETS])
    speeds, errors = results[..., 0], results[..., 1]
    lines = []
    for name, result in zip(SETS, results, strict=True):
        X, y = paper_set(name)
        cells = [f"{speed:,.0f} ({error:.3f})" for speed, error in result]
        lines.append([name, X.shape[1], y.max() + 1, *cells])
    ratios = [f"{geometric_mean(speeds[:, 0] / column):.3g}" for column in speeds.T]
    lines.append(["mean error", "", "", *(f"{error:.3f}" for error in errors.mean(axis=0))])
    lines.append(["speed of `ovig` ÷ theirs, geometric mean", "", "", *ratios])
    print_table(["set", "columns", "classes", *RIVALS, "river's GaussianNB"], lines)


if __name__ == "__main__":
    main()
