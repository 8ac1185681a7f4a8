"""Handing an explanation's values to the SHAP package, which has the plots for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ovig.arrays import Floats, Matrix
from ovig.extras import require
from ovig.tables.alignment import name_indices
from ovig.tables.labels import Label
from ovig.tables.table import Table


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
    data = np.full((len(table), len(columns)), np.nan, object if table.strings else float)
    data[:, places[: len(table.columns.numbers)]] = table.dense()
    for place, cells in zip(places[len(table.columns.numbers) :], table.strings, strict=True):
        data[:, place] = np.array([*cells.values, ""], object)[cells.codes]
    dense = [part if isinstance(part, np.ndarray) else part.toarray() for part in values]
    if len(labels) == 1:
        return shap.Explanation(dense[0], bases[0], data, feature_names=list(columns))
    return shap.Explanation(
        np.stack(dense, axis=2),
        np.stack(bases, axis=1),
        data,
        feature_names=list(columns),
        output_names=[*map(str, labels)],
    )
