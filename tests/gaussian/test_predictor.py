"""What every model's predictor offers, whether or not it models the rows."""

import pytest
from samples import EVERY, estimator, table

from ovig import SettingError
from ovig.predictors.predictor import Predictor

GENERATIVE = ["lossless", "gaussian", "boosted"]


@pytest.mark.parametrize("name", sorted({*EVERY} - {*GENERATIVE}))
def test_a_predictor_that_does_not_model_the_rows_has_the_defaults(name, tmp_path):
    X, y = table(name, 0, rows=30)
    model = estimator(name).fit(X, y)
    predictor, rows = model._model.solved().predictor, model._unlabelled(X)
    assert isinstance(predictor, Predictor)
    assert predictor.separation() == {}
    with pytest.raises(SettingError, match="no log density; lossless, boosted and gaussian do"):
        predictor.log_density(rows)
    with pytest.raises(SettingError, match="no novelty; lossless, boosted and gaussian do"):
        predictor.novelty(rows)
    assert (predictor.has_contributions(), predictor.gains()) == (False, None)
    assert predictor.surrogate() is None
    with pytest.raises(SettingError, match="cannot be exported without that"):
        model.export(tmp_path / "p.ovig")
    assert not [*tmp_path.iterdir()]
