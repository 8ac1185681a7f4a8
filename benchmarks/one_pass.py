"""Test-then-train rows a second: OVIG beside Vowpal Wabbit and river's GaussianNB."""

from river import naive_bayes

from benchmarks import peers
from benchmarks.harness import ROUNDS, best_seconds, geometric_mean, paper_set, print_table
from ovig import OVIG, prequential

SETS = ("skin-nonskin", "penbased", "letter", "optdigits")
ROWS = 100_000
# river takes the same time for every row, and would need minutes for them all.
RIVER_ROWS = 5_000


def measure(name: str) -> list:
    X, y = paper_set(name, ROWS)
    ours = wabbit = 0.0
    for _ in range(ROUNDS):
        ours = max(ours, ROWS / best_seconds(lambda: prequential(OVIG(), X, y), repeats=7))
        wabbit = max(wabbit, peers.vowpal_wabbit(X, y)[0])
    river, _ = peers.river(naive_bayes.GaussianNB, X[:RIVER_ROWS], y[:RIVER_ROWS], repeats=2)
    return [name, X.shape[1], y.max() + 1, ours, wabbit, river, ours / wabbit, ours / river]


def main() -> None:
    rows = [measure(name) for name in SETS]
    means = [geometric_mean(row[column] for row in rows) for column in (-2, -1)]
    header = ["set", "columns", "classes", "`ovig`", "Vowpal Wabbit", "river", "× VW", "× river"]
    print_table(header, [*rows, ["geometric mean", *[""] * 5, *means]])


if __name__ == "__main__":
    main()
