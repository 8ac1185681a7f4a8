"""RPVI on the paper's movie genres, and on a million sparse columns."""

import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import RidgeClassifierCV

import ovig
from benchmarks.harness import OVIG, data_folder, print_table, run_measured
from ovig.baselines import ONBG
from ovig.paper.study.published import MOVIE

WIDTH, ROWS, WORDS, CLASSES = 1_000_000, 20_000, 50, 10


def movie_genres() -> None:
    path = data_folder() / "text" / "imdb-f.libsvm.gz"
    X, y = load_svmlight_file(str(path))
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X[order], y[order].astype(int)
    rows = []
    for name, model in (("rpvi", ovig.RPVI), ("onbg", ONBG)):
        ovig.prequential(model(), X[:200], y[:200])
        result, paper = ovig.prequential(model(), X, y), MOVIE[name]
        ours = (result.top_k_error[1], result.top_k_error[5])
        rows.append([name, *(f"{error:.4f}" for error in ours), result.seconds])
        printed = (paper.top_errors[0], paper.top_errors[4])
        rows.append([f"{name}, in the paper", *(f"{e:.4f}" for e in printed), paper.seconds])
    commonest = np.sort(np.bincount(y))[::-1].cumsum() / len(y)
    rows.append(["the commonest genres", *(f"{1 - commonest[k]:.4f}" for k in (0, 4)), ""])
    rows.append(["scikit-learn's ridge, 90% learned, 10% tested", *ridge(X, y)])
    print_table(["imdb-f, shuffle 0", "top-1 error", "top-5 error", "seconds"], rows)


def ridge(X, y) -> list:
    """What a batch learner gets from the same words."""
    cut, start = len(y) * 9 // 10, time.perf_counter()
    model = RidgeClassifierCV(alphas=np.logspace(1, 4, 4)).fit(X[:cut], y[:cut])
    ranked = model.classes_[np.argsort(-model.decision_function(X[cut:]), axis=1)]
    errors = [1 - (ranked[:, :k] == y[cut:, None]).any(axis=1).mean() for k in (1, 5)]
    return [*(f"{error:.4f}" for error in errors), time.perf_counter() - start]


def a_million_columns() -> None:
    """Each row has 40 words from anywhere, and 10 of the 30 that mark its class."""
    random = np.random.default_rng(0)
    marks = random.integers(1, WIDTH, (CLASSES, 30))
    with tempfile.TemporaryDirectory() as folder:
        path, model = Path(folder, "wide.libsvm"), Path(folder, "wide.ovig")
        with path.open("w") as file:
            for label in random.integers(CLASSES, size=ROWS):
                words = {*random.choice(marks[label], 10), *random.integers(1, WIDTH, WORDS - 10)}
                print(label, *(f"{word}:1" for word in sorted({*words, WIDTH})), file=file)
        rows = [
            [f"`ovig {words[0]}`", *run_measured([*OVIG, *words, "--model=rpvi", "-q"])]
            for words in (["evaluate", path], ["learn", path, "-o", model])
        ]
    print_table([f"rpvi, {ROWS:,} rows of {WIDTH:,} columns", "seconds", "peak MB"], rows)


def main() -> None:
    movie_genres()
    a_million_columns()


if __name__ == "__main__":
    main()
