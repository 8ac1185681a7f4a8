"""Batch learning and prediction beside BLAS and scikit-learn, and how their cost grows."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from benchmarks.harness import ROUNDS, best_seconds, print_table
from ovig import GaussianClassifier, LosslessClassifier
from ovig.sums.waves import FEATURES

MODELS = {"gaussian": GaussianClassifier, "lossless": LosslessClassifier}
CLASSES = 10
BLOCK_ROWS = 1024


def blobs(rows: int, width: int, classes: int = CLASSES) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 2 / np.sqrt(width), (classes, width))
    y, X = rng.integers(classes, size=rows), rng.normal(size=(rows, width))
    X += centres[y]
    return X, y


def blas_seconds(X: np.ndarray, model: str, job: str) -> tuple[float, float]:
    """The time of BLAS on the model's matrix products and nothing else, and their multiply-adds.

    Symmetric and triangular products count as the halves that they are.
    """
    rows, width = X.shape
    inner = np.ones((BLOCK_ROWS, FEATURES))
    products = []
    if job == "predict":
        products.append((None, np.ones((width, CLASSES * (width + 1) // 2))))
    if model == "lossless":
        # Each wave has a slope and a length; each class has a ridge and a discriminant.
        products.append((None, np.ones((width, FEATURES))))
        products.append(
            (inner, np.ones((FEATURES, 2 * CLASSES))) if job == "predict" else (inner, None)
        )
    if job == "learn":
        products.append((None, None))

    seconds = multiply_adds = 0.0
    for left, right in products:
        size = width if left is None else FEATURES
        out = np.empty((size, size) if right is None else (BLOCK_ROWS, right.shape[1]))
        blocks = np.split(X, rows // BLOCK_ROWS) if left is None else [left] * (rows // BLOCK_ROWS)
        pairs = [(block.T, block) if right is None else (block, right) for block in blocks]
        seconds += best_seconds(partial(multiply, pairs, out))
        multiply_adds += rows * (size * (size + 1) / 2 if right is None else right.size)
    return seconds, multiply_adds


def multiply(pairs: list[tuple[np.ndarray, np.ndarray]], out: np.ndarray) -> None:
    for left, right in pairs:
        np.matmul(left, right, out=out)


def beside_blas() -> None:
    square = np.ones((1500, 1500))
    peak = len(square) ** 3 / best_seconds(lambda: square @ square)
    print(
        f"One thread, {CLASSES} classes. BLAS peaks at {peak / 1e9:.0f}e9 multiply-adds a second.\n"
    )
    lines = []
    for name, kind in MODELS.items():
        for width in (16, 64, 128, 256):
            blocks = 32 if name == "lossless" else max(64, 16384 // width)
            X, y = blobs(blocks * BLOCK_ROWS, width)
            model = kind()
            for job, run in (
                ("learn", partial(model.fit, X, y)),
                ("predict", partial(model.predict_proba, X)),
            ):
                turns = [(best_seconds(run), *blas_seconds(X, name, job)) for _ in range(ROUNDS)]
                ours, limit, multiply_adds = map(float, np.min(turns, axis=0))
                shares = (f"{limit / ours:.0%}", f"{multiply_adds / peak / ours:.0%}")
                lines.append((name, width, job, len(y) / ours, *shares))
    header = ("model", "columns", "job", "rows/s", "of BLAS on the same products", "of its peak")
    print_table(header, lines)


def beside_peers() -> None:
    print(f"Every core, {CLASSES} classes, 20 columns. Prediction is of 100,000 other rows.\n")
    X, y = blobs(1_100_000, 20)
    rest, truth = X[-100_000:], y[-100_000:]
    lines = []
    for rows, name, model, repeats in (
        (10**6, "QDA", QuadraticDiscriminantAnalysis(), 3),
        (10**6, "gaussian", GaussianClassifier(), 3),
        (10**5, "HistGradientBoosting", HistGradientBoostingClassifier(random_state=0), 1),
        (10**5, "lossless", LosslessClassifier(), 2),
    ):
        learning = best_seconds(partial(fit_and_solve, model, X[:rows], y[:rows]), repeats)
        predicting = best_seconds(partial(model.predict_proba, rest), repeats)
        if name not in MODELS:
            peer = learning, predicting
        speeds = (rows / learning, peer[0] / learning, len(rest) / predicting, peer[1] / predicting)
        lines.append((name, f"{rows:,}", *speeds, 1 - model.score(rest, truth)))
    header = ("model", "rows", "fit, rows/s", "× peer", "predict, rows/s", "× peer", "error")
    print_table(header, lines)


def fit_and_solve(model: Any, X: np.ndarray, y: np.ndarray) -> None:
    """ovig solves at its first prediction, which a peer does inside `fit`."""
    model.fit(X, y).predict(X[:1])


def peak_megabytes(job: Callable[[], Any]) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def stream(kind: Any, X: np.ndarray, y: np.ndarray, batches: int) -> None:
    model = kind()
    for _ in range(batches):
        model.partial_fit(X, y)
    model.predict(X[:1])


def growth() -> None:
    print(
        "Every core. Batches through `partial_fit`, then one solve; memory is the arrays' peak.\n"
    )
    lines = []
    for name, kind in MODELS.items():
        batch, first = 100_000 if name == "gaussian" else 10_000, None
        for batches, width, classes in ((4, 20, 10), (40, 20, 10), (4, 200, 10), (4, 20, 100)):
            job = partial(stream, kind, *blobs(batch, width, classes), batches)
            memory, seconds = (
                peak_megabytes(job),
                best_seconds(job, repeats=2 if batches < 10 else 1),
            )
            first = first or (seconds, memory)
            costs = (seconds, seconds / first[0], memory, memory / first[1])
            lines.append((name, f"{batch * batches:,}", width, classes, *costs))
    print_table(("model", "rows", "columns", "classes", "s", "× first", "MB", "× first"), lines)


def main() -> None:
    for kind in MODELS.values():
        fit_and_solve(kind(), *blobs(2000, 20))
    with threadpool_limits(1):
        beside_blas()
    beside_peers()
    growth()


if __name__ == "__main__":
    main()
