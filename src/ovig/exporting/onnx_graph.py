"""Writing the trees of an export as an ONNX graph, from the raw columns to the answer."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ovig.errors import DataError, Option, SettingError
from ovig.exporting.onnx_inputs import add_features
from ovig.exporting.onnx_nodes import IR_VERSION, OPSETS, GraphNodes
from ovig.model.decisions import positive_class
from ovig.model.solved import SolvedModel
from ovig.predictors.boosted_trees import BoostedTrees
from ovig.version import VERSION
from ovig.wording import listed

LABEL, PROBABILITIES = "label", "probabilities"


def onnx_bytes(model: SolvedModel, provenance: Mapping[str, Any]) -> bytes:
    """Return the contents of an ONNX file that answers as this export does."""
    trees: BoostedTrees = model.predictor.plain_trees()
    schema = model.schema
    if model.recipe.embedding:
        raise SettingError("the model reads text through an encoder, which its ONNX graph cannot")
    if taken := [name for name in ("", LABEL, PROBABILITIES) if name in schema.order]:
        cause = f"no input of the graph can be called {listed(taken)}"
        cause += ", which is the name of one of the graph's outputs" * bool(taken[0])
        if model.recipe.binning:
            raise DataError(cause, "rename the column in the plan, and count the rows again")
        raise DataError(cause, "rename it with ovig edit", Option("drop", None, "if it may go"))
    prefix = "ovig/"
    while any(name.startswith(prefix) for name in schema.order):
        prefix += "/"
    graph = GraphNodes(prefix)
    model.decision.check(schema.labels, model.counts)
    graph.add("Softmax", _scores(graph, model, trees), name=PROBABILITIES, axis=1)
    labels = _add_label(graph, model)

    helper = graph.onnx.helper

    def value(name: str, dtype: Any, *shape: int) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, ["rows", *shape])

    inputs = [value(n, object if n in schema.columns.strings else float, 1) for n in schema.order]
    outputs = [value(LABEL, labels.dtype), value(PROBABILITIES, float, len(schema.labels))]
    whole = helper.make_model(
        helper.make_graph(graph.nodes, model.recipe.name, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="ovig",
        producer_version=VERSION,
    )
    facts = {"classes": schema.labels, "provenance": provenance}
    helper.set_model_props(whole, {key: json.dumps(item) for key, item in facts.items()})
    return bytes(whole.SerializeToString())


def _scores(graph: GraphNodes, model: SolvedModel, trees: BoostedTrees) -> str:
    """Add the nodes that give the scores of the classes, with any priors, as (rows, classes)."""
    forest, classes = trees.forest, len(model.counts)
    base = np.full(classes, -np.inf)
    base[trees.classes] = trees.base
    # The operator takes no tree that is only a leaf, so those go into the base.
    is_leaf = np.diff(forest.roots) == 1
    np.add.at(
        base, trees.classes[forest.outputs[is_leaf]], forest.values[forest.roots[:-1][is_leaf]]
    )
    base = model.decision.reweigh(base[None], model.schema.labels, model.weights)
    if is_leaf.all():
        return graph.add("Expand", base, graph.add("Shape", model.schema.order[0]))
    features = add_features(graph, model, trees)
    added = graph.trees(features, forest.only(~is_leaf), trees.classes, classes)
    return graph.add("Add", added, base)


def _add_label(graph: GraphNodes, model: SolvedModel) -> np.ndarray[Any, Any]:
    """Add the nodes that choose as `Decision.choose` does, and return the labels that they give."""
    decision, labels, has_rows = model.decision, model.schema.labels, model.counts > 0
    ranks = PROBABILITIES
    if decision.threshold is not None:
        is_positive = np.arange(len(labels)) == positive_class(decision.positive, labels)
        passes = graph.add("GreaterOrEqual", PROBABILITIES, np.float64(decision.threshold))
        lift = graph.add("Mul", graph.cast(passes, np.float64), 4.0 * is_positive)
        ranks = graph.add("Add", PROBABILITIES, graph.add("Sub", lift, 2.0 * is_positive))
    elif decision.costs is not None:
        ranks = graph.add("MatMul", PROBABILITIES, -decision.cost_matrix(labels))
    ranks = graph.add("Add", ranks, np.where(has_rows, 0, -np.inf))
    chosen, answers = graph.add("ArgMax", ranks, axis=1), np.array(labels)
    if decision.abstain is not None:
        # Only a string can stand for no answer, as it does for a gap.
        answers = np.array([*map(str, labels), ""])
        chance = graph.add("GatherElements", PROBABILITIES, chosen, axis=1)
        is_unsure = graph.add("Less", chance, np.float64(decision.abstain))
        chosen = graph.add("Where", is_unsure, len(labels), chosen)
    answers = answers.astype(object) if answers.dtype.kind == "U" else answers
    graph.add("Gather", answers, graph.add("Reshape", chosen, [-1]), name=LABEL)
    return answers
