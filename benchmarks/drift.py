"""Streams that drift: the adaptive model beside half-lives, the previous label and a forest."""

import time
from collections.abc import Iterator
from itertools import islice

import pandas as pd
from river import forest
from river.datasets import synth

from benchmarks.harness import (
    best_seconds,
    geometric_mean,
    names_in,
    paper_set,
    print_errors,
    print_table,
    read_set,
)
from ovig import AdaptiveClassifier, GaussianClassifier, prequential

REAL = ("electricity", "weather", "outdoor", "keystroke", "occupancy", "gas-sensor")
# Tables whose rows are in the order that they were recorded, cut at `MOST_ROWS`.
UNTUNED = ("bank-marketing", "eeg-eye-state", "hotel-bookings", "nyc-flights")
HALF_LIFE = 200
DELAY = 50
GENERATED_ROWS = 6000
MOST_ROWS = 60_000

Stream = tuple[pd.DataFrame, pd.Series]


def generated() -> Iterator[tuple[str, Stream]]:
    """river's generators, which played no part in choosing the model's constants."""
    concepts = {
        "SEA, abrupt": [synth.SEA(variant=v, noise=0.1, seed=v) for v in (0, 2, 3)],
        "STAGGER, abrupt": [synth.STAGGER(classification_function=f, seed=f) for f in range(3)],
        "Agrawal, abrupt": [synth.Agrawal(classification_function=f, seed=f) for f in range(3)],
        "Sine, abrupt": [synth.Sine(classification_function=f, seed=f) for f in range(3)],
        "hyperplane, gradual": [synth.Hyperplane(seed=0, n_drift_features=5, mag_change=0.01)],
        "RBF, gradual": [synth.RandomRBFDrift(0, 0, n_classes=4, change_speed=0.001)],
    }
    for name, parts in concepts.items():
        rows = [row for part in parts for row in islice(part, GENERATED_ROWS // len(parts))]
        X, y = zip(*rows, strict=True)
        yield name, (pd.DataFrame(X).rename(columns=str), pd.Series(y).astype(int))


def forest_run(X: pd.DataFrame, y: pd.Series) -> tuple[float, float]:
    """The error and the seconds of river's adaptive random forest of 10 trees."""
    model, rows, wrong = forest.ARFClassifier(seed=0), X.to_dict("records"), 0
    start = time.perf_counter()
    for row, label in zip(rows, y.tolist(), strict=True):
        wrong += model.predict_one(row) != label
        model.learn_one(row, label)
    return wrong / len(y), time.perf_counter() - start


def errors(X: pd.DataFrame, y: pd.Series, delay: int = 0) -> list[float]:
    models = (AdaptiveClassifier(), GaussianClassifier(half_life=HALF_LIFE), GaussianClassifier())
    results = [prequential(model, X, y, delay=delay) for model in models]
    return [*(result.error for result in results), results[0].previous_label_error]


def main() -> None:
    models = ["adaptive", f"gaussian, half-life {HALF_LIFE}", "gaussian", "previous label"]
    for half, folder, names in (("tuned", "drift", REAL), ("not tuned", "tables", UNTUNED)):
        streams = {name: [part[:MOST_ROWS] for part in read_set(folder, name)] for name in names}
        for delay in (0, DELAY):
            rows = {name: errors(*stream, delay) for name, stream in streams.items()}
            print_errors([half + (f", labels {delay} rows late" if delay else ""), *models], rows)

    rows, speeds = {}, []
    for name, (X, y) in generated():
        error, seconds = forest_run(X, y)
        rows[name] = [*errors(X, y), error]
        ours = best_seconds(lambda X=X, y=y: prequential(AdaptiveClassifier(), X, y))
        speeds.append([name, len(y) / ours, len(y) / seconds, seconds / ours])
    print_errors(["generated", *models, "river's forest"], rows)
    speeds.append(["**mean**", *map(geometric_mean, [*zip(*speeds, strict=True)][1:])])
    print_table(["rows a second", "adaptive", "river's forest", "ratio"], speeds)

    rows = {}
    for name in names_in("paper"):
        X, y = (part[:MOST_ROWS] for part in paper_set(name))
        rows[name] = [
            prequential(m, X, y).error for m in (AdaptiveClassifier(), GaussianClassifier())
        ]
    print_errors(["shuffled", "adaptive", "gaussian"], rows)


if __name__ == "__main__":
    main()
