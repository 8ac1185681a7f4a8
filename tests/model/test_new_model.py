"""A new model is one file and one line in the registry."""

import pickle
import sys
from dataclasses import dataclass

import numpy as np

from ovig import load
from ovig.learners.registry import MODELS, Entry
from ovig.learners.solved import Solved
from ovig.statistics.numbers import NumberSums


class NearestMean:
    def __init__(self, means, power):
        self.means, self.power = means, power

    def scores(self, table):
        return -(np.abs(table.numbers[:, None] - self.means) ** self.power).sum(axis=2)


class CentroidLearner(Solved):
    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        power: float = 2

    lag = 0

    def __init__(self, settings):
        super().__init__(settings)
        self.parts["numbers"] = NumberSums()

    def bytes_needed(self, classes, columns):
        return NumberSums.bytes_needed(classes, columns)

    def solve(self):
        return NearestMean(self.parts["numbers"].moments.mean.copy(), self.settings.power)


def test_a_learner_and_a_registry_line_are_enough(ovig, tmp_path, monkeypatch):
    this_file = type(sys)(__name__)
    vars(this_file).update(globals())
    for name in (__name__, "ovig.learners.centroid"):
        monkeypatch.setitem(sys.modules, name, this_file)
    monkeypatch.setitem(MODELS, "centroid", Entry("CentroidLearner", "the nearest class mean"))

    (tmp_path / "rows.csv").write_text("size,kind\n1,small\n2,small\n8,large\n")
    ovig("learn", "rows.csv", "-o", "m.ovig", "--model", "centroid", "--set", "power=1")
    assert ovig("predict", "m.ovig", "rows.csv").out.split()[1:] == ["small", "small", "large"]
    model = pickle.loads(pickle.dumps(load("m.ovig")))
    assert model.get_params()["power"] == 1
    assert list(model.merge(model).predict([[4.5], [5.0]])) == ["small", "large"]
