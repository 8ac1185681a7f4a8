"""Other libraries, test-then-train. Each gives its rows a second and its error."""

import csv
import math
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import best_seconds

MOA_JAR = os.environ.get("MOA_JAR")
REFIT_GROWTH = 0.08


def vowpal_wabbit(X: np.ndarray, y: np.ndarray, quadratic: bool = False) -> tuple[float, float]:
    """`--oaa` from its cache file, with no process to start.

    With `quadratic`, it also has a weight for each product of two columns, as a Gaussian model has.
    """
    import vowpalwabbit

    with tempfile.TemporaryDirectory() as folder:
        text, cache = Path(folder, "rows.vw"), Path(folder, "rows.cache")
        with text.open("w") as file:
            for row, label in zip(X.tolist(), y.tolist(), strict=True):
                print(label + 1, "|", *(f"{j}:{v:g}" for j, v in enumerate(row) if v), file=file)
        errors = []

        def run(*source: str) -> None:
            words = ["--oaa", str(y.max() + 1), "--quiet", "--cache_file", str(cache), *source]
            words += ["--quadratic", "::"] if quadratic else []
            workspace = vowpalwabbit.Workspace(arg_list=words)
            workspace.run_parser()
            if workspace.get_weighted_examples() != len(y):
                raise RuntimeError("Vowpal Wabbit did not read every row")
            errors.append(workspace.get_sum_loss() / len(y))
            workspace.finish()

        run("--data", str(text))
        return len(y) / best_seconds(run, repeats=2 if quadratic else 7), errors[-1]


def river(make: Callable[[], Any], X: np.ndarray, y: np.ndarray, repeats=1) -> tuple[float, float]:
    """From dictionaries made beforehand."""
    names = [f"x{j + 1}" for j in range(X.shape[1])]
    rows, errors = [dict(zip(names, x, strict=True)) for x in X.tolist()], []

    def run() -> None:
        model, wrong = make(), 0
        for row, label in zip(rows, y.tolist(), strict=True):
            wrong += model.predict_one(row) != label
            model.learn_one(row, label)
        errors.append(wrong / len(y))

    return len(y) / best_seconds(run, repeats), errors[-1]


def moa_forest(X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """100 adaptive trees on one thread, by MOA's own clock, which leaves out Java's start."""
    with tempfile.TemporaryDirectory() as folder:
        head = ["@relation rows", *(f"@attribute x{j} numeric" for j in range(X.shape[1]))]
        head += [f"@attribute class {{{','.join(map(str, np.unique(y)))}}}", "@data"]
        rows = np.column_stack([X, y])
        np.savetxt(Path(folder, "rows.arff"), rows, "%g", ",", header="\n".join(head), comments="")
        task = (
            "EvaluatePrequential -l (meta.AdaptiveRandomForest -s 100 -j 1) -i -1 -f 1000000000 "
            "-s (ArffFileStream -f rows.arff) -e BasicClassificationPerformanceEvaluator -d out.csv"
        )
        command = ["java", "-cp", Path(MOA_JAR).resolve(), "moa.DoTask", task]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        *_, last = csv.DictReader(Path(folder, "out.csv").read_text().splitlines())
    right = float(last["classifications correct (percent)"]) / 100
    return len(y) / float(last["evaluation time (cpu seconds)"]), 1 - right


def refitted_forest(X: Any, y: Any) -> tuple[float, float]:
    """scikit-learn's 100 trees."""
    from sklearn.ensemble import RandomForestClassifier

    return refitted(RandomForestClassifier(random_state=0), X, y)


def refitted_lightgbm(X: Any, y: Any) -> tuple[float, float]:
    """100 rounds on one thread. Without a penalty, its defaults can diverge with many classes."""
    from lightgbm import LGBMClassifier

    return refitted(LGBMClassifier(reg_lambda=1, n_jobs=1, verbose=-1), X, y)


def refitted(model: Any, X: Any, y: Any) -> tuple[float, float]:
    """A batch model, which keeps every row and is rebuilt as the rows grow."""
    import pandas as pd

    X = pd.DataFrame(X).apply(lambda c: c if c.dtype.kind in "if" else c.factorize(sort=True)[0])
    X, y, wrong, seen, start = X.to_numpy(float), np.asarray(y), 1, 1, time.perf_counter()
    warnings.filterwarnings("ignore", "The number of unique classes")  # True of the first rows.
    while seen < len(y):
        stop = seen + math.ceil(REFIT_GROWTH * seen)
        one_class = (y[:seen] == y[0]).all()
        answers = y[0] if one_class else model.fit(X[:seen], y[:seen]).predict(X[seen:stop])
        wrong, seen = wrong + (answers != y[seen:stop]).sum(), stop
    return len(y) / (time.perf_counter() - start), wrong / len(y)
