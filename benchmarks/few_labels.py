"""Five labels a class: unlabelled rows, suggested labels, and a new class among full ones.

python -m benchmarks.few_labels [embeddings] [tables] [new_classes]

The embeddings take a quarter of an hour. A star marks a set that constants were chosen on.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

from benchmarks.harness import print_table, read_set
from benchmarks.text import ENCODER, sentences
from ovig import GaussianClassifier, LosslessClassifier
from ovig.encoder.encoder import Encoder

SEEDS, LABELS, ROUNDS, ASKED = range(3), 5, 8, 50
# The first rows of each are for training, and the last for the test.
TEXTS = {"banking77": (10_003, 3_080), "clinc150": (15_000, 4_500)}
TUNED = {"optdigits": "paper", "adult": "mixed"}
UNSEEN = {"penbased": "paper", "segment": "paper", "hr-analytics": "tables"}


def embedded(name: str) -> np.ndarray:
    return Encoder(ENCODER).open().embed(list(sentences(name)["text"]))


def split(y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have labels, and the pool, each shuffled."""
    order = np.random.default_rng(seed).permutation(len(y))
    few = pd.Series(order).groupby(y[order]).cumcount().to_numpy() < LABELS
    return order[few], order[~few]


def trial(kind: type, X: pd.DataFrame, y: np.ndarray, training: int, test: int, seed: int) -> list:
    few, pool = split(y[:training], seed)

    def learned(rows: np.ndarray):
        return kind().fit(X.iloc[rows], y[rows])

    def accuracy(model) -> float:
        return model.score(X[-test:], y[-test:])

    found = [accuracy(model := learned(few)), accuracy(model.learn_unlabelled(X.iloc[pool]))]
    plain = StandardScaler().fit_transform(pd.get_dummies(X, dtype=float).fillna(0))
    peer = LogisticRegression(max_iter=300).fit(plain[few], y[few])
    found.append(peer.score(plain[-test:], y[-test:]))
    hidden = np.where(np.isin(np.arange(training), few), y[:training], -1)
    peer = SelfTrainingClassifier(peer, max_iter=3).fit(plain[:training], hidden)
    found.append(peer.score(plain[-test:], y[-test:]))
    found.append(accuracy(learned(np.append(few, pool[: ROUNDS * ASKED]))))
    model.learn_unlabelled(None)
    for _ in range(ROUNDS):
        places = model.suggest(X.iloc[pool], ASKED)
        model.partial_fit(X.iloc[pool[places]], y[pool[places]])
        pool = np.delete(pool, places)
    return [*found, accuracy(model)]


def line(name: str, kind: type, X, labels, sizes: tuple[int, int], seeds: range) -> list:
    run = partial(trial, kind, pd.DataFrame(X), np.unique(labels, return_inverse=True)[1], *sizes)
    return [name, *(f"{accuracy:.3f}" for accuracy in np.mean([*map(run, seeds)], axis=0))]


def embeddings():
    for (name, sizes), seeds in zip(TEXTS.items(), (SEEDS, SEEDS[:1]), strict=True):
        X, y = embedded(name), sentences(name)["class"]
        yield line(f"{name}*", GaussianClassifier, X, y, sizes, seeds)


def tables():
    for name, folder in (TUNED | UNSEEN).items():
        X, y = (part[:7000] for part in read_set(folder, name, seed=0))
        sizes = len(y) - len(y) // 3, len(y) // 3
        yield line(name + "*" * (name in TUNED), LosslessClassifier, X, y, sizes, SEEDS)


def new_classes():
    for name, (training, test) in TEXTS.items():
        frame, found = sentences(name), []
        known, asked = frame[:training], frame[-test:]
        for seed in SEEDS:
            new = np.random.default_rng(seed).choice(known["class"].unique(), 5, replace=False)
            rows = known.sample(frac=1, random_state=seed)
            rows = rows[~rows["class"].isin(new) | (rows.groupby("class").cumcount() < LABELS)]
            model = LosslessClassifier().fit(rows[["text"]], rows["class"])
            of_new = asked["class"].isin(new)
            for priors in (None, "balanced"):
                right = model.set_params(priors=priors).predict(asked[["text"]]) == asked["class"]
                found += [right[of_new].mean(), right[~of_new].mean()]
        yield [f"{name}*", *(f"{share:.3f}" for share in np.reshape(found, (-1, 4)).mean(axis=0))]


def main() -> None:
    warnings.filterwarnings("ignore", module="sklearn")
    accuracies = ["labels only", "with the pool", "logistic regression", "its self-training"]
    accuracies += ["400 random labels", "400 suggested"]
    recalls = ["new classes' recall", "others'", "balanced: new", "balanced: others"]
    for part, header in ((embeddings, accuracies), (tables, accuracies), (new_classes, recalls)):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            print_table(["set", *header], part())


if __name__ == "__main__":
    main()
