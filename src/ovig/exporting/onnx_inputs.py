"""The part of an ONNX graph that turns raw numbers and strings into the features of the trees.

What a string means is not worked out a second time here. Each spelling that may mean something is
put through the model's own reading, and the graph looks up the result.
"""

import unicodedata
import warnings
from collections.abc import Iterable

import numpy as np

from ovig.arrays import Floats
from ovig.errors import DataError, Option
from ovig.exporting.onnx_nodes import GraphNodes
from ovig.model.admission import conform
from ovig.model.solved import SolvedModel
from ovig.plans.planned_columns import Bins
from ovig.predictors.boosted_trees import BoostedTrees
from ovig.predictors.trees import Forest
from ovig.sums.category_names import MOST_NAMES
from ovig.sums.grid import GAP_KEY, column_order
from ovig.tables.cell_text import GAP_MARKS
from ovig.tables.converter import PYTHON_INPUT, Converter
from ovig.tables.table import Coded, Table
from ovig.wording import counted, shown

_NEW_CATEGORY = "(a-category-that-no-row-has)"


def add_features(graph: GraphNodes, model: SolvedModel, trees: BoostedTrees) -> str:
    """Add the nodes that compute the trees' features, (rows, features), from the inputs.

    A feature that no tree splits on is 0, so that its column needs no names and no work.
    """
    features, columns = trees.features, model.schema.columns
    is_used = np.zeros(len(features.slots), bool)
    is_used[trees.forest.features[trees.forest.splits()[0]]] = True
    in_difference = is_used & (features.slopes != 0)
    parts, starts, width = [], np.zeros(len(columns.names), np.int64), 0
    for j in np.union1d(features.first[is_used], features.second[in_difference]).tolist():
        name, starts[j] = columns.names[column_order(columns)[j]], width
        if name in columns.strings:
            parts.append(_rates(graph, model, trees, name))
            width += features.rates.shape[1]
            continue
        numbers = _without_marks(graph, model, name)
        if model.recipe.binning:
            is_alone = not (in_difference & features.using(j)).any()
            thresholds = trees.forest.thresholds(features.using(j)) if is_alone else None
            numbers = _in_bins(graph, numbers, model.recipe.binning.bins_of(name), thresholds)
        parts.append(numbers)
        width += 1
    # The last column is all zeros.
    values = graph.add("Pad", graph.add("Concat", *parts, axis=1), [0, 0, 0, 1])
    firsts = np.where(is_used, starts[features.first] + np.maximum(features.slots, 0), width)
    first = graph.add("Gather", values, firsts, axis=1)
    if not in_difference.any():
        return first
    seconds = np.where(in_difference, starts[features.second], width)
    second = graph.add("Gather", values, seconds, axis=1)
    return graph.add("Sub", first, graph.add("Mul", second, features.slopes * in_difference))


def _without_marks(graph: GraphNodes, model: SolvedModel, name: str) -> str:
    """Return a number column in which the user's marks for a gap, such as -999, are NaN."""
    schema, value = model.schema, name
    for mark in Converter(
        schema.columns, schema.conventions, PYTHON_INPUT, learning=False
    ).sentinels:
        value = graph.add("Where", graph.add("Equal", name, np.float64(mark)), np.nan, value)
    return value


def _in_bins(graph: GraphNodes, numbers: str, bins: Bins, thresholds: Floats | None) -> str:
    """Return the middle of each number's bin under a plan, which a binary search finds.

    If the `thresholds` that it is compared with are given, bins that none tells apart are joined.
    """
    edges, middles, compared = bins.edges, bins.middles, numbers
    if bins.are_compared_in_float32:
        edges = edges.astype(np.float32).astype(np.float64)
        compared = graph.cast(graph.cast(numbers, np.float32), np.float64)
    if thresholds is not None:
        matters = np.diff(thresholds.searchsorted(middles)) > 0
        edges, middles = edges[matters], middles[np.append(True, matters)]
    # The search is a complete tree, whose node i has the children 2i + 1 and 2i + 2.
    depth = max(len(edges).bit_length(), 1)
    splits = 2**depth - 1
    places = [
        (2 * np.arange(2**level) + 1) * 2 ** (depth - level - 1) - 1 for level in range(depth)
    ]
    # A number that equals an edge belongs to the bin above it.
    below = np.append(np.nextafter(edges, -np.inf), np.full(splits - len(edges), np.inf))
    tree = Forest.blank(2 * splits + 1, 0)
    tree.roots[1], tree.children[:splits] = len(tree.values), 2 * np.arange(splits) + 1
    tree.values[:splits] = below[np.concatenate(places)]
    tree.values[splits:] = middles[np.minimum(np.arange(splits + 1), len(edges))]
    found = graph.trees(compared, tree, np.zeros(1, np.int64), 1)
    return graph.add("Where", graph.add("IsNaN", numbers), numbers, found)


def _rates(graph: GraphNodes, model: SolvedModel, trees: BoostedTrees, name: str) -> str:
    """Return the class rates of each cell of a string column, as (rows, slots)."""
    marks = *GAP_MARKS, *model.schema.conventions.missing
    texts = [_NEW_CATEGORY, *sorted(_spellings([*_category_names(model, trees, name), *marks]))]
    asked = Table.of(len(texts), {name: Coded(np.arange(len(texts)), texts)}, (name,))
    with warnings.catch_warnings(action="ignore"):
        blocks = [*model.recipe.tables(conform(model.recipe, model.schema, asked))]
    cells = Table.joined(blocks).strings[model.schema.columns.strings.index(name)]
    rates = trees.features.rates_of(trees.place_of(name), cells)
    lines, places = np.unique(rates.view(np.int64), axis=0, return_inverse=True)
    # The empty string is listed in any case, since the operator needs at least one key.
    listed = [t for t, text in enumerate(texts) if places[t] != places[0] or not text]
    found = graph.add(
        "LabelEncoder",
        graph.add("Reshape", name, [-1]),
        keys_strings=[texts[t] for t in listed],
        values_int64s=places[listed].tolist(),
        default_int64=int(places[0]),
    )
    return graph.add("Gather", lines.view(np.float64), found, axis=0)


def _category_names(model: SolvedModel, trees: BoostedTrees, name: str) -> Iterable[str]:
    """Return the name of each category that the trees know, or raise if any is not known."""
    if binning := model.recipe.binning:
        return binning.categories_of(name).meanings
    assert model.recipe.export is not None
    grid, j = trees.features.grid, trees.place_of(name)
    do_without = Option("drop", name, "to do without it")
    if grid.levels[j]:
        cause = f"column {shown(name)} has so many categories that they share bins by their hashes"
        raise DataError(f"{cause}, which ONNX cannot compute", do_without)
    names = model.recipe.export.category_names[name]
    if lacking := int(np.count_nonzero(grid.column(j) != GAP_KEY)) - len(names):
        raise DataError(
            f"ONNX needs the names of the categories of {shown(name)}, but the model lacks "
            f"{counted(lacking, 'name')}, as it does for rows that ovig 0.1 learned and for a "
            f"column of over {MOST_NAMES:,} categories",
            "give rows that have those categories, such as the ones that it learned",
            do_without,
        )
    return names


def _spellings(names: Iterable[str]) -> set[str]:
    """Return the names, with other spellings that ovig's cleaning may take for them."""
    cased = {text for name in names for text in (name, name.lower(), name.upper(), f"{name}.0")}
    cased |= {unicodedata.normalize("NFD", text) for text in cased}
    return {padded for text in cased for padded in (text, f" {text}", f"{text} ")}
