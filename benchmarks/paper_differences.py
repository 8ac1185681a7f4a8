"""Experiments that explain where our errors differ from the paper's, and what it leaves unsaid."""

import math

import numpy as np
from river.tree import HoeffdingTreeClassifier
from river.tree.splitter import GaussianSplitter
from sklearn.datasets import load_svmlight_file

import ovig
from benchmarks.harness import data_folder, paper_set, print_table
from ovig.model.model import Model
from ovig.paper.study.published import FIGURES, MOVIE
from ovig.tables.frames import to_labels, to_table


def figures(*errors: float) -> list[str]:
    return [f"{error:.3f}" for error in errors]


def underflow(name: str) -> list[str]:
    """OVIG's answers again, from eq. 1 as a product. Where all is zero, the first class wins."""
    X, y = paper_set(name)
    model = Model.new("ovig")
    rows = model.admit(to_table(X), to_labels(y))
    scores, classes = model.test_then_train(rows), rows.classes
    left_out = X.shape[1] / 2 * math.log(math.tau) + np.log(np.arange(len(y)).clip(1))
    products = np.exp(scores - left_out[:, None])
    errors = [np.mean(each.argmax(axis=1) != classes) for each in (scores, products)]
    return [name, *figures(*errors, FIGURES[name, "ovig"].error)]


class PointMass(GaussianSplitter):
    """A class with no spread in a column allows its one value. river ignores such a column."""

    def cond_log_proba(self, att_val, target_val):
        log_density = super().cond_log_proba(att_val, target_val)
        if log_density > -math.inf:
            return log_density
        seen = self._att_dist_per_class.get(target_val)
        return 0.0 if seen is not None and seen.mu == att_val else -1000.0


def no_spread(name: str) -> list[str]:
    X, y = paper_set(name)
    errors = []
    for tree in (HoeffdingTreeClassifier(), HoeffdingTreeClassifier(splitter=PointMass())):
        mistakes = 0
        for values, label in zip(X.tolist(), y.tolist(), strict=True):
            row = dict(enumerate(values))
            mistakes += tree.predict_one(row) != label
            tree.learn_one(row, label)
        errors.append(mistakes / len(y))
    return [name, *figures(*errors, FIGURES[name, "obht"].error)]


def unguarded_pa() -> list[str]:
    """PA whose step divides by zero at a row with no word, and whose ranking puts NaN first."""
    X, y = load_svmlight_file(str(data_folder() / "text" / "imdb-f.libsvm.gz"))
    y = y.astype(int)
    weights, hits = np.zeros((y.max() + 1, X.shape[1])), np.zeros(5)
    for row in np.random.default_rng(0).permutation(len(y)):
        words, true = X.indices[X.indptr[row] : X.indptr[row + 1]], y[row]
        scores = weights[:, words].sum(axis=1) + 0 * weights[:, 0]
        hits += np.argsort(-np.nan_to_num(scores, nan=np.inf), kind="stable")[:5] == true
        rival = np.where(np.isnan(scores) | (np.arange(len(scores)) == true), -np.inf, scores)
        rival = rival.argmax()
        loss = 1 - scores[true] + scores[rival]
        if loss > 0 and len(words):
            weights[true, words] += loss / (2 * len(words))
            weights[rival, words] -= loss / (2 * len(words))
        elif loss > 0:
            weights[[true, rival]] = np.nan
    return figures(*(1 - hits.cumsum() / len(y)))


def order_and_units(name: str) -> list[str]:
    X, y = paper_set(name)
    forward, backward = ovig.OVIG().fit(X, y), ovig.OVIG().fit(X[::-1], y[::-1])
    stale = np.mean(forward.predict(X) != backward.predict(X))
    fresh = np.mean(forward.refresh().predict(X) != backward.refresh().predict(X))
    errors = [ovig.prequential(ovig.OVIG(), X * factor, y).error for factor in (1, 0.001)]
    return [name, *figures(stale, fresh, *errors)]


def main() -> None:
    header = ["OVIG's error", "in logarithms", "as a product", "the paper"]
    print_table(header, map(underflow, ("optdigits", "penbased", "libras")))
    header = ["one tree's error", "river's", "with point masses", "the paper's OBHT"]
    print_table(header, map(no_spread, ("zoo", "led7digit", "penbased", "nursery")))
    rows = [["unguarded", *unguarded_pa()], ["the paper", *figures(*MOVIE["pa"].top_errors)]]
    print_table(["PA on imdb-f", *(f"top {k}" for k in range(1, 6))], rows)
    header = ["OVIG", "answers that order changes", "after refresh()", "error", "columns / 1000"]
    print_table(header, map(order_and_units, ("letter", "banana")))


if __name__ == "__main__":
    main()
