"""The four linear baselines: `pa`, `ogd`, `arow` and `scw`.

They follow LIBOL 0.3.0, with one weight vector for each class, no bias term and no scaling.

LIBOL is told the classes beforehand; a stream is not. So only classes that have had a row count.
While there are at most two, the binary rule applies. From the third on, the multiclass rule does,
and each newcomer starts from zero weights. Declaring a class changes nothing.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ovig.arrays import Floats
from ovig.paper.kernels import linear_loops as kernels
from ovig.recipes.recipe import LearnerRecipe
from ovig.recipes.settings import number
from ovig.sums.base import Layout, Memory
from ovig.sums.fields import CLASS, NUMBER, Indices, dense
from ovig.tables.table import Rows, Table


class LinearRecipe(LearnerRecipe):
    """A linear model. Its scores are margins, which rank the classes but are not calibrated."""

    numbers_only = True
    takes_sparse = True


class LinearWeights(Memory):
    """The weight vectors of a first-order model, and the rule that updates them.

    `rule` is one of the kernel's `PA`, `OGD`, `AROW` and `SCW`, and `constants` are its settings.
    """

    counts: Floats = dense(CLASS, kind="count")
    coefficients: Floats = dense(NUMBER, CLASS)
    covariance: Floats = dense(0, 0)
    """Empty, which tells the kernel that Σ is the identity."""

    def __init__(self, rule: int, *constants: float) -> None:
        super().__init__()
        self._rule = rule, np.array(constants, np.float64)

    def learn(self, rows: Rows) -> None:
        self._learn_rows(rows, np.empty((0, 0)))

    def test_then_train(self, rows: Rows) -> Floats:
        """Return each row's margins, of shape (rows, classes), from just before it is learned."""
        return self._learn_rows(rows, np.empty((len(rows.classes), len(self.counts))))

    def _learn_rows(self, rows: Rows, scores: Floats) -> Floats:
        """Learn the rows in order, and fill in and return `scores`, unless that is empty."""
        X = rows.table.numbers
        is_dense = isinstance(X, np.ndarray)
        # The kernel takes the three arrays of CSR. Dense rows share one list of column indices.
        if is_dense:
            cells = (X.reshape(-1), np.arange(X.shape[1]), np.arange(len(X) + 1) * X.shape[1])
        else:
            cells = (X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64))
        state = self.counts, self.coefficients, self.covariance
        kernels.test_then_train(
            *self._rule, *cells, is_dense, rows.classes, rows.weights, *state, scores
        )
        return scores

    def scores(self, table: Table) -> Floats:
        """Return the margins, of shape (rows, classes). A class that has had no row gets -inf."""
        return np.where(self.counts > 0, table.numbers @ self.coefficients, -np.inf)


class ConfidenceWeights(LinearWeights):
    """The weight vectors of a second-order model, with one covariance Σ that all classes share."""

    covariance: Floats = dense(NUMBER, NUMBER)

    def reindex(self, layout: Layout, indices: Indices) -> None:
        """Take up other classes or columns. A new column's weight starts with a variance of 1."""
        super().reindex(layout, indices)
        if NUMBER in indices:
            new = np.flatnonzero(indices[NUMBER] < 0)
            self.covariance[new, new] = 1


class PARecipe(LinearRecipe):
    """Passive-aggressive: the shortest step to a margin of 1 (Crammer and others, 2006)."""

    name = "pa"

    def sums(self) -> LinearWeights:
        return LinearWeights(kernels.PA)


class OGDRecipe(LinearRecipe):
    """Online gradient descent on the hinge loss (Zinkevich, 2003)."""

    name = "ogd"

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        rate: float = 1.0
        """The step at row t is rate/√t."""

    def sums(self) -> LinearWeights:
        return LinearWeights(kernels.OGD, number("rate", self.settings.rate))


class AROWRecipe(LinearRecipe):
    """Adaptive regularisation of weights (Crammer, Kulesza and Dredze, 2009)."""

    name = "arow"

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        r: float = 1.0
        """The larger it is, the less one row moves the weights: β = 1/(xᵀΣx + r)."""

    def sums(self) -> ConfidenceWeights:
        return ConfidenceWeights(kernels.AROW, number("r", self.settings.r))


class SCWRecipe(LinearRecipe):
    """Soft confidence-weighted learning, in the form SCW-I (Wang, Zhao and Hoi, 2012)."""

    name = "scw"

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        C: float = 1.0
        """The largest step that one row may cause."""
        eta: float = 0.75
        """The probability with which each row should be classified correctly once learned."""

    def sums(self) -> ConfidenceWeights:
        phi = NormalDist().inv_cdf(number("eta", self.settings.eta, 0.5, 1))
        return ConfidenceWeights(kernels.SCW, number("C", self.settings.C), phi)
