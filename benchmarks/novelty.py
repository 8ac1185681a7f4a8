"""Novelty: finding a class that was left out, beside IsolationForest, and the false alarms."""

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from benchmarks.harness import names_in, paper_set, print_table
from ovig import GaussianClassifier

RATES = (0.05, 0.01, 0.001)
LEAST_ROWS = 2000


def left_out_digits() -> None:
    print("penbased: half of nine digits is learned, and the other half of all ten scored.\n")
    X, y = paper_set("penbased")
    learned = np.arange(len(y)) % 2 == 0
    lines = []
    for digit in np.unique(y):
        known, rest, new = learned & (y != digit), X[~learned], y[~learned] == digit
        model = GaussianClassifier().fit(X[known], y[known])
        forest = IsolationForest(random_state=0).fit(X[known])
        areas = [roc_auc_score(new, -each.score_samples(rest)) for each in (model, forest)]
        flags = [model.is_novel(rest, rate) for rate in RATES[:2]]
        lines.append([digit, *areas, *(f[rows].mean() for f in flags for rows in (new, ~new))])
    lines.append(["**mean**", *np.mean(lines, axis=0)[1:]])
    header = ["digit left out", "ROC area", "IsolationForest"]
    header += [f"{what} at {rate:.0%}" for rate in RATES[:2] for what in ("found", "false alarms")]
    print_table(header, ([name, *(f"{v:.3f}" for v in values)] for name, *values in lines))


def false_alarms() -> None:
    print(f"Sets of {LEAST_ROWS:,} rows or more: half is learned, and the rest is flagged.\n")
    lines = []
    for name in names_in("paper"):
        X, y = paper_set(name)
        if len(y) >= LEAST_ROWS:
            model = GaussianClassifier().fit(X[::2], y[::2])
            lines.append([name, *(model.is_novel(X[1::2], rate).mean() for rate in RATES)])
    achieved = [values for _, *values in lines]
    lines += [["**median**", *np.median(achieved, axis=0)], ["**most**", *np.max(achieved, axis=0)]]
    header = ["set", *(f"asked {rate:.1%}" for rate in RATES)]
    print_table(header, ([name, *(f"{v:.2%}" for v in values)] for name, *values in lines))


def main() -> None:
    left_out_digits()
    false_alarms()


if __name__ == "__main__":
    main()
