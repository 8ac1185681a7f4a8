"""The default model's error, its indifference to units, and its calibration, beside a forest."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss

from benchmarks.harness import (
    data_folder,
    geometric_mean,
    in_parallel,
    names_in,
    print_errors,
    print_table,
    read_set,
)
from benchmarks.peers import refitted_forest
from ovig import GaussianClassifier, LosslessClassifier, prequential

SHUFFLES = range(3)
# As the reference forest's figures were cut.
MOST_ROWS = 60_000
CALIBRATION_ROWS = 4000
RARE_RATES = 0.03, 0.01
NOT_TUNED_ON = (
    "covertype-15k credit-card-default diabetes-130 dry-bean hotel-bookings htru2 online-shoppers"
)


def error(kind: type, folder: str, name: str, seeds=SHUFFLES, unit: float | None = None) -> float:
    sets = (read_set(folder, name, seed) for seed in seeds)
    return np.mean([prequential(kind(), X * unit if unit else X, y).error for X, y in sets])


def paper_line(name: str) -> list[float]:
    return [error(kind, "paper", name) for kind in (LosslessClassifier, GaussianClassifier)]


def mixed_line(name: str) -> list[float]:
    ours = [error(kind, "mixed", name) for kind in (LosslessClassifier, GaussianClassifier)]
    return [*ours, refitted_forest(*read_set("mixed", name, 0))[1]]


def units_line(name: str) -> list[float]:
    return [error(LosslessClassifier, "paper", name, [0], unit) for unit in (1, 1000, 0.001)]


def calibration(chances: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The 10-bin calibration error of the first answer, and the Brier score."""
    confidence, right = chances.max(axis=1), truth[np.arange(len(truth)), chances.argmax(axis=1)]
    gaps = np.bincount(np.minimum(confidence * 10, 9).astype(int), confidence - right)
    return np.abs(gaps).sum() / len(truth), ((chances - truth) ** 2).sum(axis=1).mean()


def calibration_line(name: str) -> list[float] | None:
    X, y = (part[:MOST_ROWS] for part in read_set("paper", name, 0))
    if len(y) < CALIBRATION_ROWS:
        return None
    half, figures = len(y) // 2, []
    truth = pd.get_dummies(y[half:]).reindex(columns=y.unique(), fill_value=False)
    for model in (LosslessClassifier(), RandomForestClassifier(random_state=0)):
        chances = model.fit(X[:half], y[:half]).predict_proba(X[half:])
        chances = pd.DataFrame(chances, columns=model.classes_)
        chances = chances.reindex(columns=truth.columns, fill_value=0.0)
        figures += calibration(chances.to_numpy(), truth.to_numpy(float))
    return figures


def table_line(name: str) -> list[float]:
    """Held-out log loss; then the rarest class's mean probability over its rate, at each rate."""
    X, y = (
        part[:MOST_ROWS] for part in read_set("mixed" if name == "adult" else "tables", name, 0)
    )
    cut, y = len(y) * 3 // 4, np.unique(y, return_inverse=True)[1]
    rare, draws = (rarest := np.bincount(y).argmin()) == y, np.random.default_rng(1).random(cut)
    line = []
    for rate in (rare.mean(), *RARE_RATES):
        # Held-out rows are weighted rather than thinned, which keeps the noise down.
        chances_kept = np.where(rare, rate / (1 - rate) * (1 / rare.mean() - 1), 1)
        kept, weights = draws < chances_kept[:cut], chances_kept[cut:]
        chances = LosslessClassifier().fit(X[:cut][kept], y[:cut][kept]).predict_proba(X[cut:])
        line = line or [log_loss(y[cut:], chances)]
        line.append(np.average(chances[:, rarest], weights=weights) / rare[:cut][kept].mean())
    return line


def tables() -> None:
    peers = pd.read_csv(data_folder().parent / "reference" / "table-losses.csv", index_col=0)
    lines = dict(in_parallel(table_line, peers.index))
    for name, line in lines.items():
        line[0] /= peers["lightgbm"][name]
    for group, names in {"**not tuned on**": NOT_TUNED_ON.split(), "**all**": peers.index}.items():
        lines[group] = [*map(geometric_mean, zip(*(lines[name] for name in names), strict=True))]
    header = ["table", "log loss ÷ LightGBM's", "rare class: mean probability ÷ rate"]
    header += [f"thinned to {rate:.0%}" for rate in RARE_RATES]
    print_table(header, ([name, *(f"{x:.3f}" for x in line)] for name, line in lines.items()))


def main() -> None:
    references = data_folder().parent / "reference"
    measured, printed = (
        pd.read_csv(references / f"{name}-errors.csv", index_col=0)
        for name in ("measured", "paper")
    )
    others = measured[["refitted_forest", "moa_adaptive_forest"]].join(printed["ovig"])
    names = names_in("paper")
    lines = {name: [*ours, *others.loc[name]] for name, ours in in_parallel(paper_line, names)}
    models = ["`lossless`", "`gaussian`", "refitted forest"]
    print_errors(["set", *models, "MOA's forest", "the paper's OVIG"], lines)
    print_errors(["mixed set", *models], dict(in_parallel(mixed_line, names_in("mixed"))))

    means = np.mean([line for _, line in in_parallel(units_line, names)], axis=0)
    print_errors(["columns", "as they are", "× 1000", "× 0.001"], {"`lossless`": means})

    lines = {name: line for name, line in in_parallel(calibration_line, names) if line}
    print_errors(["set", "calibration error", "Brier", "forest's error", "forest's Brier"], lines)
    tables()


if __name__ == "__main__":
    main()
