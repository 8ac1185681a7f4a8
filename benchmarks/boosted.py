"""`boosted` beside LightGBM and CatBoost: accuracy, gaps, scale, and what its counts give away.

python -m benchmarks.boosted [tables] [paper] [gaps] [scale] [effort] [read_back]
"""

import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import (
    geometric_mean,
    in_parallel,
    names_in,
    print_errors,
    print_table,
    read_set,
    run_measured,
)
from ovig import BoostedClassifier, LosslessClassifier
from ovig.kernels.histogram_loops import snap_to_edges
from ovig.kernels.threads import thread_count
from ovig.model.admission import conform
from ovig.predictors.standins import StandIns
from ovig.sums.grid import keys_of
from ovig.tables.frames import to_table

# The model's constants were tuned on adult, the folders `tables` and `wide`, `tuned_paper_sets`,
# and generated tables. These are all the other sets of 2,000 rows or more, apart from mushroom,
# where every loss is near 0 and a ratio would mean nothing.
HELD_BACK = (
    "banana electricity gas-sensor marketing occupancy optdigits outdoor phoneme ring segment "
    "stroke-trial-hospitals texture titanic weather wine-white"
)
FOLDERS = "tables", "wide", "mixed", "paper", "drift", "sites"
MOST_ROWS, CHUNKS = 60_000, 10
WIDTH, CHUNK_ROWS = 14, 50_000
# Reading rows back may take about this many nanoseconds of the sampler's work.
READ_BACK_WORK = 6e10


def tuned_paper_sets() -> set[str]:
    return {*names_in("paper")[::2], "balance", "letter", "libras"}


def split(name: str) -> tuple:
    """The first three quarters of a seeded shuffle to learn from, and the rest to test on."""
    folder = next(f for f in FOLDERS if name in names_in(f))
    X, labels = (part[:MOST_ROWS].reset_index(drop=True) for part in read_set(folder, name, 0))
    X = X.drop(columns="site", errors="ignore")  # It names the hospital, and is no feature.
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    cut = len(X) * 3 // 4
    kept = labels.isin(labels[:cut]).to_numpy()
    X, y = X[kept], np.unique(labels[kept], return_inverse=True)[1]
    return X[:cut], y[:cut], X[cut:], y[cut:]


def log_loss(chances: np.ndarray, y: np.ndarray) -> float:
    return float(-np.log(np.clip(chances[np.arange(len(y)), y], 1e-6, 1)).mean())


def error(chances: np.ndarray, y: np.ndarray) -> float:
    return float((chances.argmax(axis=1) != y).mean())


def lightgbm(X, y, test, chunks: int = 1) -> np.ndarray:
    """Its defaults. In chunks, each adds its share of the 100 trees."""
    from lightgbm import Dataset, train

    # The classes are stated, since a chunk may lack a rare one.
    classes = y.max() + 1
    goal = (
        {"objective": "multiclass", "num_class": classes}
        if classes > 2
        else {"objective": "binary"}
    )
    options, model = goal | {"verbose": -1, "num_threads": thread_count()}, None
    for rows in np.array_split(np.arange(len(y)), chunks):
        model = train(options, Dataset(X.iloc[rows], y[rows]), 100 // chunks, init_model=model)
    chances = model.predict(test)
    return chances if classes > 2 else np.column_stack([1 - chances, chances])


def catboost(X, y, test) -> np.ndarray:
    from catboost import CatBoostClassifier

    strings = list(X.select_dtypes("category"))
    X, test = (f.assign(**{name: f[name].cat.codes for name in strings}) for f in (X, test))
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": thread_count()}
    return CatBoostClassifier(300, **quiet).fit(X, y, cat_features=strings).predict_proba(test)


def histogram_bytes(model: BoostedClassifier) -> int:
    return model._model.state.memory["histograms"].nbytes


def boosted(X, y, test) -> np.ndarray:
    return BoostedClassifier().fit(X, y).predict_proba(test)


def timed(learner: Callable, X, y, test) -> tuple[np.ndarray, float]:
    """A learner's answers, and the CPU seconds that it takes to fit and answer, on one thread."""
    with threadpool_limits(1):
        start = time.process_time()
        return learner(X, y, test), time.process_time() - start


def table_line(name: str) -> list[float]:
    """LightGBM's log loss and seconds, and then the others' as ratios to those."""
    X, y, test, truth = split(name)
    boosted(X[:1000], y[:1000], test[:1])  # Loads the compiled code.
    runs = [timed(lightgbm, X, y, test) for _ in range(2)]
    runs = [min(runs, key=lambda run: run[1]), timed(boosted, X, y, test)]
    answers, seconds = zip(*runs, timed(catboost, X, y, test), strict=True)
    chunked = lightgbm(X, y, test, CHUNKS), LosslessClassifier().fit(X, y).predict_proba(test)
    loss, *losses = (log_loss(chances, truth) for chances in (*answers, *chunked))
    return [loss, seconds[0], *np.divide(losses, loss), *np.divide(seconds[1:], seconds[0])]


def tables() -> None:
    """Hold-out log loss and CPU time, as ratios to LightGBM's."""
    groups = {
        "held back": HELD_BACK.split(),
        "tables": sorted(["adult", *names_in("tables")]),
        "wide": names_in("wide"),
    }
    slowest_first = [name for names in reversed(groups.values()) for name in names]
    lines = dict(in_parallel(table_line, slowest_first))
    rows = [[name, group, *lines[name]] for group, names in groups.items() for name in names]
    for label, summary in ("geometric mean", geometric_mean), ("median", np.median), ("worst", max):
        for group, names in groups.items():
            ratios = zip(*(lines[name][2:] for name in names), strict=True)
            rows.append([f"**{label}**", group, "", "", *map(summary, ratios)])
    header = ["set", "group", "LightGBM's log loss", "its seconds", "`boosted`", "CatBoost"]
    header += ["LightGBM in chunks", "`lossless`", "time of `boosted`", "time of CatBoost"]
    losses = ([f"{c:.3f}" if isinstance(c, float) else c for c in row[:-2]] for row in rows)
    print_table(header, (cells + row[-2:] for cells, row in zip(losses, rows, strict=True)))


def paper_line(name: str) -> list[float]:
    X, y, test, truth = split(name)
    models = BoostedClassifier(), LosslessClassifier()
    return [error(model.fit(X, y).predict_proba(test), truth) for model in models]


def paper() -> None:
    """Hold-out error on the paper's sets."""
    lines, tuned = dict(in_parallel(paper_line, names_in("paper"))), tuned_paper_sets()
    for half, wanted in (("tuned", True), ("held back", False)):
        own = {name: line for name, line in lines.items() if (name in tuned) == wanted}
        print_errors([f"set ({half})", "`boosted`", "`lossless`"], own)


def gap_line(name: str) -> list:
    X, y, test, truth = split(name)
    model = BoostedClassifier().fit(X, y)
    whole = [column for column in X if X[column].notna().all()]
    blanked = (test.assign(**{column: test[column].where(truth < 0)}) for column in whole)
    with_gaps = (error(model.predict_proba(rows), truth) for rows in blanked)
    gap, worst = max(zip(with_gaps, whole, strict=True))
    refit = BoostedClassifier().fit(X.drop(columns=worst), y).predict_proba(test)
    errors = error(model.predict_proba(test), truth), gap, error(refit, truth)
    return [worst, *(f"{value:.3f}" for value in errors), f"{gap - errors[2]:+.3f}"]


def gaps() -> None:
    """The error when the column that matters most, and never had a gap, is all gaps."""
    lines = in_parallel(gap_line, [*sorted(["adult", *names_in("tables")]), "chess-krvk", "letter"])
    header = ["set", "column", "with it", "as gaps", "refitted without it", "cost"]
    name, line = max(lines, key=lambda it: float(it[1][-1]))
    print_table(header, ([name, *line] for name, line in [*lines, (f"**worst: {name}**", line)]))


def made_up(rows: int, seed: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Chunks of correlated numbers, some skewed and some whole, with a noisy, curved boundary."""
    rng = np.random.default_rng(seed)
    for start in range(0, rows, CHUNK_ROWS):
        z = rng.normal(size=(min(CHUNK_ROWS, rows - start), WIDTH))
        z[:, 1:] += 0.5 * z[:, :-1]
        odds = z[:, 0] * z[:, 3] + 2 * np.sin(2 * z[:, 5]) + z[:, 7] * (z[:, 9] > z[:, 11])
        odds += np.abs(z[:, 12]) - 1 + z[:, 1:7].sum(axis=1) / 4
        z[:, :4], z[:, 10:] = np.exp(z[:, :4]), np.rint(3 * z[:, 10:])
        yield z, (odds > rng.logistic(size=len(z))).astype(int)


def run_at_scale(who: str, rows: int, kept: int, report: Path) -> None:
    """One process's work. Making the rows is not timed."""
    test, truth = map(np.concatenate, zip(*made_up(2 * CHUNK_ROWS, seed=1), strict=True))
    learning, size = 0.0, 0
    if who == "boosted":
        model = BoostedClassifier()
        BoostedClassifier().fit(test[:50, :3], truth[:50]).predict(test[:9, :3])  # Loads the code.
        for X, y in made_up(rows):
            start = time.perf_counter()
            model.partial_fit(X, y)
            learning += time.perf_counter() - start
        start, size = time.perf_counter(), histogram_bytes(model)
        model.predict(test[:1])
    else:
        from lightgbm import LGBMClassifier

        X, y = np.empty((kept, WIDTH)), np.empty(kept, np.int8)
        for at, (numbers, labels) in zip(range(0, kept, CHUNK_ROWS), made_up(kept), strict=True):
            X[at : at + len(labels)], y[at : at + len(labels)] = numbers, labels
        start = time.perf_counter()
        model = LGBMClassifier(verbose=-1, n_jobs=thread_count()).fit(X, y)
    solving = time.perf_counter() - start
    loss = log_loss(model.predict_proba(test), truth)
    report.write_text(json.dumps([learning, solving, loss, size]))


def scale() -> None:
    """Seconds and peak memory on made-up rows of 14 columns, each in a process of its own."""
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        for rows in (100_000, 2_000_000, 10_000_000):
            kept = sample = rows
            for who in ("boosted", "LightGBM", "LightGBM on a reservoir"):
                if who.endswith("reservoir") and (kept := min(rows, sample)) == rows:
                    continue
                job = f"run_at_scale({who!r}, {rows}, {kept}, Path({str(report)!r}))"
                code = f"from benchmarks.boosted import *; {job}"
                _, peak = run_measured([sys.executable, "-c", code])
                counting, solving, loss, size = json.loads(report.read_text())
                sample = size // (8 * WIDTH + 8) if size else sample
                speed = kept / (counting or solving)
                label = f"**{rows:,}**" if who != "LightGBM on a reservoir" else f"{rows:,}"
                lines.append([label, who, counting or "", solving, speed, peak, f"{loss:.4f}"])
    header = ["rows", "model", "counting, s", "trees, s", "rows a second", "peak MB", "log loss"]
    print_table(header, lines)


def effort() -> None:
    """Log loss and CPU seconds of a solve at several efforts, on the rows that `scale` uses."""
    test, truth = map(np.concatenate, zip(*made_up(4 * CHUNK_ROWS, seed=1), strict=True))
    efforts, lines = (0.25, 1, 4, 10), []
    for rows in (100_000, 10_000_000):
        model, cells = BoostedClassifier(), []
        for X, y in made_up(rows):
            model.partial_fit(X, y)
        for each in efforts:
            start = time.process_time()
            model.set_params(effort=each).predict(test[:1])
            seconds = time.process_time() - start
            cells.append(f"{log_loss(model.predict_proba(test), truth):.4f} in {seconds:.0f} s")
        lines.append([f"{rows:,}", *cells])
    print_table(["rows", *(f"`effort={each}`" for each in efforts)], lines)


def share_read_back(X, y, memory: float) -> list[str]:
    """The share of the rows that one draw of stand-ins has, in every column's bin of the pairs,
    and the same share for as many rows that were not learned: what chance alone would give.
    """
    half = len(y) // 2
    model = BoostedClassifier(memory=memory).fit(X[:half], y[:half])._model
    histograms = model.state.memory["histograms"]
    standins = StandIns(histograms)
    levels, (draw,) = standins.pair_grid.levels, standins.draws(READ_BACK_WORK)

    def rows_of(keys: np.ndarray) -> Counter:
        return Counter(zip(*map(snap_to_edges, keys, levels), strict=True))

    drawn = rows_of(standins.grid.edges[standins.grid.starts[:-1, None] + draw])
    tables = (conform(model.recipe, model.schema, to_table(part)) for part in (X[:half], X[half:]))
    real = (rows_of(keys_of(table, histograms.order)) for table in tables)
    return [f"{(rows & drawn).total() / half:.0%}" for rows in real]


def read_back() -> None:
    """Each cell has the share of learned rows that is read back, and that of other rows."""
    import pandas as pd

    X, y = map(np.concatenate, zip(*made_up(200_000), strict=True))
    sets = {"**generated**": (pd.DataFrame(X), y)}
    for name in ("bank-marketing", "covertype-15k", "diabetes-130", "nyc-flights"):
        sets[name] = read_set("tables", name, 0)
    lines = []
    for name, (X, y) in sets.items():
        for memory in (256, 4):
            sizes = (2 * rows for rows in (100, 1000, 10_000, 100_000))
            shares = (share_read_back(X[:n], y[:n], memory) for n in sizes if n <= len(X))
            lines.append([name, memory, *(" / ".join(pair) for pair in shares), "", ""][:6])
    print_table(["set", "`memory`", "100 rows", "1,000", "10,000", "100,000"], lines)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, paper, gaps, scale, effort, read_back)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
