"""Add each case that the current format lacks. It overwrites nothing. cases.py has the layout."""

import contextlib
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

sys.path.insert(0, str(Path(__file__).parents[1]))
from samples import SAVED, estimator, table
from saved.cases import HERE, Case

import ovig
from ovig.storage.archive import FORMAT

# Two parts are learned. The third is predicted, then learned, then predicted again.
CUTS = slice(50), slice(50, 80), slice(80, None)


def part(X, y):
    if sparse.issparse(X):
        rows = [array.tolist() for array in (*X.tocoo().coords, X.tocoo().data)]
    else:
        rows = X.astype(object).where(X.notna(), None).to_dict("list")
    return {"rows": rows, "labels": y.tolist()}


def in_python(name, X, y, **settings):
    kind = type(estimator(name))
    module = "ovig" if kind.__name__ in ovig.__all__ else "ovig.baselines"
    return {
        "estimator": f"{module}.{kind.__name__}",
        "settings": settings,
        "sum": hasattr(kind, "merge") and "half_life" not in settings,
        "parts": [part(X[rows], y[rows]) for rows in CUTS],
    } | ({"width": X.shape[1]} if sparse.issparse(X) else {})


def from_file(command, suffix, text, *options):
    lines = text.splitlines()
    header = [lines.pop(0)] if suffix == ".csv" else []
    made = {"command": command, "options": ["--model", "gaussian", *options], "sum": True}
    parts = [{"rows": lines[rows]} for rows in CUTS]
    return made | {"suffix": suffix, "header": header, "parts": parts}


def cases():
    """Each name, and how it is made. Its `forgotten` rows are learned first and unlearned last."""
    for name in (name for name in SAVED if name != "lossless"):  # It is large, so it comes once.
        settings = {"members": 3} if name == "rpvi" else {}
        yield name, in_python(name, *table(name, seed=1, rows=100), **settings)
    decisions = {"priors": "balanced", "costs": {"ant": {"bee": 3}}, "abstain": 0.4}
    yield "half-life", in_python("gaussian", *table("gaussian", 1, 100), half_life=30, **decisions)
    for name in ("ovig", "nb"):
        yield f"half-life-{name}", in_python(name, *table(name, 2, 100), half_life=30)
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=100)
    X = pd.DataFrame(rng.poisson(0.05 + 0.03 * y[:, None], (100, 260))).add_prefix("w")
    yield "wide", in_python("lossless", X, y)
    for name, width in (("pooled", 801), ("hashed", 5000)):
        counts = sparse.coo_array(rng.poisson(0.3 + 0.2 * np.sin(y[:, None] + range(30)) ** 2))
        columns = rng.choice(width, 30, replace=False)[counts.col]
        X = sparse.csr_array((counts.data, (counts.row, columns)), (100, width))
        yield name, in_python("gaussian", X, y)
    yield from awkward_frames(rng)
    yield from files(rng)


def awkward_frames(rng):
    X, y = table("lossless", seed=3, rows=120)
    y[100::3] = "eel"
    made = in_python("gaussian", X[:100], y[:100])
    yield "unlearned", made | {"forgotten": part(X[100:], y[100:])}

    # The notes are long enough to be recognised as text, and the titles are not.
    k = np.unique(y, return_inverse=True)[1]
    words = np.array(["Late", "parcels", "café", "No.42", "返金", "REFUNDED"])
    X["title"] = [" ".join(words[(j + rng.poisson(1, 2)) % 6]) for j in k]
    X["late"], X["late kind"] = rng.normal(k, 2), words[(k + rng.poisson(1, 120)) % 3]
    made = in_python("lossless", X[:100], y[:100], text="title")
    early = X.drop(columns=["late", "late kind"])
    made["parts"][0] = part(early[:50], y[:50])
    yield "lossless", made | {"forgotten": part(early[100:], y[100:])}

    X, y = table("ovig", seed=4, rows=100)
    k = np.unique(y, return_inverse=True)[1]
    colours = np.array(["red", " red", "blue ", "blue", "caf\u00e9", "cafe\u0301"])
    X["colour"] = colours[(k + rng.poisson(1.5, 100)) % 6]
    X["member"] = rng.random(100) < 0.2 + k / 5
    X["size"] = (k + rng.poisson(1, 100)) % 3 * 4
    kinds = {"categorical": ["member", "size"]}
    yield "padded", in_python("gaussian", X, y) | kinds
    yield "categories", in_python("nb", X.drop(columns="colour"), y) | kinds

    # Columns of few values make groups, and one of the categories is long enough to be prose.
    draws = np.random.default_rng(1)
    X = pd.DataFrame(draws.poisson(0.3 + 0.2 * k[:, None], (100, 9)).clip(0, 2)).add_prefix("q")
    X["plan"] = np.array(["basic", "the plan for a whole family"])[
        (k + draws.poisson(0.3, 100)) % 2
    ]
    yield "boosted-groups", in_python("boosted", X, y, effort=0.5, random_state=3)


def files(rng):
    X, y = table("gaussian", seed=5, rows=100)
    k = np.unique(y, return_inverse=True)[1]
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(200, size=100) + 40 * k, "D")
    spelled = {
        "id": X["id"],
        "day": days.strftime("%d/%m/%Y"),
        "weight": [f"{kg:.1f} kg".replace(".", ",") for kg in rng.normal(70 + 5 * k, 8)],
        "share": [f"{share}%" for share in rng.integers(40, size=100) + 10 * k],
        "length": X["length"].map("{:.2f}".format, "ignore").str.replace(".", ",").fillna("-999"),
        "kind": y,
        "colour": X["colour"].fillna("unsure"),
    }
    options = ("--target", "kind", "--ignore", "id", "--missing=-999", "--missing", "unsure")
    text = pd.DataFrame(spelled).to_csv(sep=";", index=False)
    yield "spellings", from_file("learn", ".csv", text, *options)

    X = X[["length", "price", "colour"]].round(2)
    text = X.assign(paid=np.where(k > 0, "true", "false")).to_csv(index=False)
    yield "true-false", from_file("learn", ".csv", text)
    # A row without a label is not learned, but it counts in the position.
    X = X.assign(kind=np.where(np.arange(100) % 20 == 7, None, y))
    yield "stream-csv", from_file("stream", ".csv", X.to_csv(index=False))
    text = X.to_json(orient="records", lines=True)
    yield "stream-jsonl", from_file("stream", ".jsonl", text, "--target", "kind")


def run(*words, stdin=None):
    command = [sys.executable, "-m", "ovig", *words, "--quiet"]
    subprocess.run(command, input=stdin, stdout=subprocess.DEVNULL, check=True)


def write(case, later, forgotten):
    if case.made.get("command") == "stream":
        run("stream", "new.ovig", *case.made["options"], stdin=case.file(*case.parts).read_bytes())
    elif "command" in case.made:
        case.learn(*case.parts, run=run)
    elif forgotten:
        model = case.learn(forgotten, *case.parts)
        model.unlearn(*case.rows(forgotten, model)).save("new.ovig")
    else:
        case.learn(*case.parts).save("new.ovig")
    packed = gzip.compress(Path("new.ovig").read_bytes(), mtime=0)
    case.stem.with_suffix(".ovig.gz").write_bytes(packed)
    X, y = case.rows(later, model := case.open())
    expected = later | {
        "classes": model.classes_.tolist(),
        "answers": model.predict(X).tolist(),
        "probabilities": model.predict_proba(X).tolist(),
        "after_learning": model.partial_fit(X, y).predict_proba(X).tolist(),
    }
    if case.made["sum"]:
        rest = case.open().unlearn(*case.rows(case.parts[0], model))
        expected["after_unlearning"] = rest.predict_proba(X).tolist()
    case.stem.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    folder = HERE.resolve() / f"format-{FORMAT}"
    (folder / "learned").mkdir(parents=True, exist_ok=True)
    for name, made in cases():
        later, forgotten = made["parts"].pop(), made.pop("forgotten", None)
        if not (learned := folder / "learned" / f"{name}.json").exists():
            learned.write_text(json.dumps(made, separators=(",", ":")) + "\n")
        if not (folder / f"{name}.ovig.gz").exists():
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                write(Case(folder / name), later, forgotten)
            print("wrote", name)
