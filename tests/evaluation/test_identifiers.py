"""`learn` warns of columns that name the rows, and of no others."""

import numpy as np
import pandas as pd
import pytest
from samples import estimator

from ovig import DataWarning
from ovig.errors import Option
from ovig.evaluation.columns.id_warning import suspected_identifiers, warn_of_identifiers


@pytest.mark.parametrize(
    ("name", "rows"), [("lossless", 60), ("boosted", 500), ("gaussian", 90_000)]
)
def test_ids_are_told_from_other_columns_of_many_values(name, rows):
    rng = np.random.default_rng(0)

    def numbers():
        return rng.choice(10**8, rows, replace=False)

    ids = {
        "code": [f"{number:x}-A" for number in numbers()],
        "row": rng.permutation(rows * 11 // 10)[:rows],
        "ticket": 1000 + 10 * rng.permutation(rows),
        "customerid": numbers(),
        "accountNumber": numbers(),
    }
    others = {
        "income": numbers(),
        "amount_paid": numbers(),
        "weight": rng.normal(size=rows) * 1e6,
        "shop_id": rng.integers(20, size=rows),
        "town": rng.integers(rows // 20, size=rows).astype(str),
    }
    model = estimator(name).fit(pd.DataFrame(ids | others), np.arange(rows) % 2)
    assert suspected_identifiers(model._model) == [*ids]


def test_sentences_that_a_model_cannot_read_point_to_one_that_can():
    X = pd.DataFrame({"text": [f"where is my parcel number {t}" for t in range(60)]})
    with pytest.warns(DataWarning, match="model='lossless' for free text") as caught:
        warn_of_identifiers(estimator("gaussian").fit(X, np.arange(60) % 2)._model)
    assert caught[-1].message.worded(Option.as_flag) == (
        "'text' looks like an ID, which says nothing of new rows and so gets no say: pass --ignore "
        "to leave a column out, or pass --model lossless for free text, or set identifiers to "
        '{"text": false} if it is a real feature'
    )
