"""Judging a model: what reasons cost, what noise is credited with, and false alarms of drift."""

import time
import timeit

import numpy as np

from benchmarks.harness import names_in, print_table, read_set
from ovig import GaussianClassifier, drift
from ovig.adapters.functions import estimator_class

TRIALS, ROWS = 10, 200


def cpu_seconds(call, rows) -> float:
    return min(timeit.repeat(lambda: call(rows), timer=time.process_time, repeat=3, number=1))


def reasons() -> None:
    X, y = read_set("mixed", "adult", seed=0)
    X["noise"], lines = np.random.default_rng(0).normal(size=len(X)), []
    for name in ("lossless", "gaussian", "boosted", "adaptive"):
        model, rows = estimator_class(name)().fit(X[1000:], y[1000:]), X[:1000]
        sizes = np.abs(model.explain(rows).values).mean(axis=0)
        ratio = cpu_seconds(model.explain, rows) / cpu_seconds(model.predict, rows)
        shares = sizes[-1] / sizes.sum(), model.feature_importances_[-1]
        lines.append([f"`{name}`", f"{ratio:.0f}", *(f"{share:.1%}" for share in shares)])
    print("1,000 rows of adult, with a column of noise added:\n")
    print_table(["model", "CPU time, explain ÷ predict", "noise: reasons", "importance"], lines)


def false_alarms() -> None:
    rng, alarms = np.random.default_rng(0), []
    for name in (names := names_in("tables")):
        X, y = read_set("tables", name)
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        for _ in range(TRIALS):
            few, many = np.split(rng.permutation(len(X))[:20_000], [ROWS])
            for old, new in ((many, few), (few, many)):
                model = GaussianClassifier().fit(X.iloc[old], y.iloc[old])
                alarms.append(bool(drift(model, X.iloc[new]).drifted))
    print(
        f"`drift` raised {sum(alarms)} false alarms in {len(alarms)} random splits of {len(names)} "
        f"real tables, with {ROWS} rows on one side and up to 20,000 on the other."
    )


if __name__ == "__main__":
    reasons()
    false_alarms()
