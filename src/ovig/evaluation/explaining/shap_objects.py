"""Handing an explanation's values to the SHAP package, which has the plots for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ovig.arrays import Floats, Matrix
from ovig.extras import require
from ovig.tables.alignment import name_indices
from ovig.tables.labels import Label
from ovig.tables.table import Coded, Table


def shap_explanation(
    table: Table,
    columns: Sequence[str],
    labels: Sequence[Label],
    bases: Sequence[Floats],
    values: Sequence[Matrix],
) -> Any:
    """Return a `shap.Explanation` of the table's rows, given the bases and values of each class.

    `columns` names the values. With only one class, the result has no axis for the classes.
    """
    shap = require("shap", "shap")
    places = name_indices(columns, table.columns.names)
    data, width = np.full((len(table), len(columns)), np.nan), len(table.columns.numbers)
    data[:, places[:width]] = table.dense()
    texts = data.astype(object) if table.strings else None
    # Some plots take only numbers, so a category is its rank in the alphabet, and is shown by name.
    for place, cells in zip(places[width:], map(Coded.compact, table.strings), strict=True):
        assert texts is not None
        names = np.array([*cells.values, ""], object)
        data[:, place] = np.append(names[:-1].argsort().argsort(), np.nan)[cells.codes]
        texts[:, place] = names[cells.codes]
    dense = [part if isinstance(part, np.ndarray) else part.toarray() for part in values]
    rows = {"data": data, "display_data": texts, "feature_names": list(columns)}
    if len(labels) == 1:
        return shap.Explanation(dense[0], bases[0], **rows)
    names_of_classes = [*map(str, labels)]
    return shap.Explanation(
        np.stack(dense, 2), np.stack(bases, 1), output_names=names_of_classes, **rows
    )
