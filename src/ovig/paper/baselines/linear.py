"""What the four linear baselines share: one weight vector a class, no bias and no scaling.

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
    """Its scores are margins: they rank the classes, but are not calibrated."""

    numbers_only = True
    takes_sparse = True


class FirstOrder(Memory):
    """The weights, which one of the kernel's rules moves."""

    counts: Floats = dense(CLASS, kind="count")
    coefficients: Floats = dense(NUMBER, CLASS)
    covariance: Floats = dense(0, 0)

    def __init__(self, rule: int, *constants: float) -> None:
        super().__init__()
        self._rule = rule, np.array(constants, np.float64)

    def learn(self, rows: Rows) -> None:
        self._run(rows, np.empty((0, 0)))

    def test_then_train(self, rows: Rows) -> Floats:
        return self._run(rows, np.empty((len(rows.classes), len(self.counts))))

    def _run(self, rows: Rows, scores: Floats) -> Floats:
        X = rows.table.numbers
        is_dense = isinstance(X, np.ndarray)
        if is_dense:
            cells = (X.reshape(-1), np.arange(X.shape[1]), np.arange(len(X) + 1) * X.shape[1])
        else:
            cells = (X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64))
        held = self.counts, self.coefficients, self.covariance
        kernels.test_then_train(
            *self._rule, *cells, is_dense, rows.classes, rows.weights, *held, scores
        )
        return scores

    def scores(self, table: Table) -> Floats:
        return np.where(self.counts > 0, table.numbers @ self.coefficients, -np.inf)


class SecondOrder(FirstOrder):
    """Also keeps Σ, one covariance of the weights for all classes."""

    covariance: Floats = dense(NUMBER, NUMBER)

    def reindex(self, layout: Layout, indices: Indices) -> None:
        super().reindex(layout, indices)
        if NUMBER in indices:
            new = np.flatnonzero(indices[NUMBER] < 0)
            self.covariance[new, new] = 1


class PARecipe(LinearRecipe):
    """The least step to a margin of 1 (Crammer and others, 2006)."""

    name = "pa"

    def sums(self) -> FirstOrder:
        return FirstOrder(kernels.PA)


class OGDRecipe(LinearRecipe):
    """Gradient descent on the hinge loss (Zinkevich, 2003)."""

    name = "ogd"

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        rate: float = 1.0
        """The step at row t is rate/√t."""

    def sums(self) -> FirstOrder:
        return FirstOrder(kernels.OGD, number("rate", self.settings.rate))


class AROWRecipe(LinearRecipe):
    """After Crammer, Kulesza and Dredze, 2009."""

    name = "arow"

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        r: float = 1.0
        """The larger it is, the less one row moves the weights: β = 1/(xᵀΣx + r)."""

    def sums(self) -> SecondOrder:
        return SecondOrder(kernels.AROW, number("r", self.settings.r))


class SCWRecipe(LinearRecipe):
    """SCW-I (Wang, Zhao and Hoi, 2012)."""

    name = "scw"

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        C: float = 1.0
        """The longest step."""
        eta: float = 0.75
        """The probability with which each row should be classified rightly once learned."""

    def sums(self) -> SecondOrder:
        phi = NormalDist().inv_cdf(number("eta", self.settings.eta, 0.5, 1))
        return SecondOrder(kernels.SCW, number("C", self.settings.C), phi)
