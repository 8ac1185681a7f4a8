"""Collecting the nodes of an ONNX graph, and writing trees as its operator `TreeEnsemble`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ovig.arrays import Ints
from ovig.extras import require
from ovig.predictors.trees import Forest

ML_DOMAIN = "ai.onnx.ml"
OPSETS = {"": 21, ML_DOMAIN: 5}
"""These are the first sets of operators in which trees add up their leaves as doubles."""
IR_VERSION = 10


class GraphNodes:
    """The nodes and constants of a graph. Each method returns the name of the value that it adds.

    Those names start with `prefix`, which no input's name may start with.
    """

    def __init__(self, prefix: str) -> None:
        self.onnx: Any = require("onnx", "onnx")
        self._prefix = prefix
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def tensor(self, array: ArrayLike, name: str | None = None) -> Any:
        """Return an array as ONNX holds it."""
        return self.onnx.numpy_helper.from_array(np.asarray(array), name)

    def constant(self, array: ArrayLike) -> str:
        name = f"{self._prefix}constant{len(self.constants)}"
        self.constants.append(self.tensor(array, name))
        return name

    def add(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Apply an operator. Each input is the name of a value, or else an array of constants."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = name or f"{self._prefix}{operator}{len(self.nodes)}"
        domain = ML_DOMAIN if operator in ("LabelEncoder", "TreeEnsemble") else ""
        node = self.onnx.helper.make_node(operator, names, [name], domain=domain, **attributes)
        self.nodes.append(node)
        return name

    def cast(self, value: str, dtype: type) -> str:
        return self.add(
            "Cast", value, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        )

    def trees(self, features: str, forest: Forest, targets: Ints, width: int) -> str:
        """Add up the leaves that each row of `features` reaches, into (rows, `width`) doubles.

        The forest's output k goes to the column `targets[k]`. Each of its trees must have a split.
        """
        inner, _, left = forest.splits()
        is_leaf = forest.children == 0
        # The operator numbers the splits and the leaves apart.
        numbers = np.where(is_leaf, is_leaf.cumsum(), (~is_leaf).cumsum()) - 1
        outputs = np.repeat(forest.outputs, np.diff(forest.roots))
        # ONNX Runtime 1.21 to 1.23 misread a split whose leaf and whose other child have the same
        # number. So such a leaf is listed again, at the end.
        twins = left[numbers[left] == numbers[left + 1]]
        twins += ~is_leaf[twins]
        leaves = np.append(np.flatnonzero(is_leaf), twins)
        numbers[twins] = np.count_nonzero(is_leaf) + np.arange(len(twins))
        lists = {
            "tree_roots": numbers[forest.roots[:-1]],
            "nodes_featureids": forest.features[inner],
            "nodes_truenodeids": numbers[left],
            "nodes_trueleafs": is_leaf[left],
            "nodes_falsenodeids": numbers[left + 1],
            "nodes_falseleafs": is_leaf[left + 1],
            "nodes_missing_value_tracks_true": ~forest.gaps_go_right[inner],
            "leaf_targetids": targets[outputs[leaves]],
        }
        return self.add(
            "TreeEnsemble",
            features,
            n_targets=width,
            nodes_modes=self.tensor(np.zeros(len(inner), np.uint8)),  # Each asks: value <= split?
            nodes_splits=self.tensor(forest.values[inner]),
            leaf_weights=self.tensor(forest.values[leaves]),
            **{name: array.astype(np.int64).tolist() for name, array in lists.items()},
        )
