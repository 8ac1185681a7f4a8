"""Add a saved model for each kind that has none in the current format. It overwrites nothing.

Each case is a gzipped model file, and a JSON file of rows with the probabilities that it gave them.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
from samples import SAVED, estimator, table

from ovig.model.file import FORMAT


def cases():
    for name in SAVED:
        settings = {"members": 3} if name == "rpvi" else {}
        yield name, estimator(name, **settings), *table(name, seed=1, rows=100)
    decisions = {"priors": "balanced", "costs": {"ant": {"bee": 3}}, "abstain": 0.4}
    yield "half-life", estimator("gaussian", half_life=30, **decisions), *table("gaussian", 1, 100)
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=100)
    X = pd.DataFrame(rng.poisson(0.05 + 0.03 * y[:, None], (100, 260))).add_prefix("w")
    yield "wide", estimator("lossless"), X, y


def write(stem, model, X, y):
    """80 rows are learned. The rest are predicted, then learned, then predicted again."""
    with tempfile.TemporaryDirectory() as folder:
        model.fit(X[:80], y[:80]).save(path := Path(folder, "model.ovig"))
        stem.with_suffix(".ovig.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    X, y = X[80:], y[80:]
    expected = {
        "rows": X.astype(object).where(X.notna(), None).to_dict("list"),
        "labels": y.tolist(),
        "classes": model.classes_.tolist(),
        "answers": model.predict(X).tolist(),
        "probabilities": model.predict_proba(X).tolist(),
        "after_learning": model.partial_fit(X, y).predict_proba(X).tolist(),
    }
    stem.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    folder = Path(__file__).parent / f"format-{FORMAT}"
    folder.mkdir(exist_ok=True)
    for name, *case in cases():
        if not (folder / f"{name}.json").exists():
            write(folder / name, *case)
            print("wrote", name)
