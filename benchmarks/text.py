"""Text with and without an encoder, and wide sparse rows, beside scikit-learn."""

import json
import subprocess
import time
from functools import reduce

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB

from benchmarks.harness import OVIG, data_folder, print_table, run_measured
from ovig import GaussianClassifier, LosslessClassifier, prequential

ENCODER = "Xenova/all-MiniLM-L6-v2"
BANKING_TRAINING_ROWS = 10_003


def sentences(name: str) -> pd.DataFrame:
    return pd.read_csv(data_folder() / "text" / f"{name}.csv.gz", keep_default_na=False)


def naive_bayes_error(texts: pd.Series, y: np.ndarray) -> float:
    """Test-then-train on hashed words, learning each time that the rows grow by 2%."""
    X = HashingVectorizer(n_features=2**16, alternate_sign=False, norm=None).transform(texts)
    model, wrong, seen = MultinomialNB(alpha=0.1).partial_fit(X[:1], y[:1], np.unique(y)), 1, 1
    while seen < len(y):
        rows = slice(seen, seen + 1 + seen // 50)
        wrong, seen = wrong + (model.predict(X[rows]) != y[rows]).sum(), rows.stop
        model.partial_fit(X[rows], y[rows])
    return wrong / len(y)


def words() -> None:
    lines = []
    for name in ("sms-spam", "ag-news", "banking77"):
        frame = sentences(name)
        frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))]
        ours = prequential(LosslessClassifier(), frame[["text"]], frame["class"])
        with np.errstate(divide="ignore"):
            theirs = naive_bayes_error(frame["text"], frame["class"].to_numpy())
        lines.append([name, f"{ours.error:.4f}", f"{theirs:.4f}", ours.rows / ours.seconds])
    print_table(["set", "`lossless`", "multinomial naive Bayes", "our rows a second"], lines)


def movie_genres() -> None:
    lines = []
    for model in ("lossless", "rpvi"):
        path = data_folder() / "text" / "imdb-f.libsvm.gz"
        command = [*OVIG, "evaluate", path, "--model", model, "--shuffle=0", "--json", "-q"]
        top = json.loads(subprocess.check_output(command))["top_k_error"]
        lines.append([f"`{model}`", f"{top['1']:.4f}", f"{top['5']:.4f}", *run_measured(command)])
    print_table(["imdb-f", "top-1 error", "top-5 error", "seconds", "peak MB"], lines)


def class_by_class() -> None:
    frame, lines = sentences("banking77"), []
    known, asked = frame[:BANKING_TRAINING_ROWS], frame[BANKING_TRAINING_ROWS:]
    classes = [(rows[["text"]], rows["class"]) for _, rows in known.groupby("class")]
    shuffled = known.sample(frac=1, random_state=0)
    for kind in (LosslessClassifier, GaussianClassifier):
        start = time.perf_counter()
        in_turn = reduce(lambda m, rows: m.partial_fit(*rows), classes, kind(encoder=ENCODER))
        speed = len(known) / (time.perf_counter() - start)
        at_once = kind(encoder=ENCODER).fit(shuffled[["text"]], shuffled["class"])
        merged = reduce(kind.merge, (kind(encoder=ENCODER).fit(*rows) for rows in classes))
        first, *others = (m.predict(asked[["text"]]) for m in (in_turn, at_once, merged))
        accuracy, differing = np.mean(first == asked["class"]), (sum(first != o) for o in others)
        lines.append([f"`{kind._model_name}`", f"{accuracy:.2%}", *differing, speed])
    header = ["model", "accuracy", "answers changed by shuffling", "by merging", "rows a second"]
    print_table(header, lines)


def main() -> None:
    words()
    movie_genres()
    class_by_class()


if __name__ == "__main__":
    main()
