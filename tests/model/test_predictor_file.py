"""A predictor is saved with its schema and decision, and answers without any sums."""

import gc

import numpy as np
import pytest
from samples import SAVED, estimator, probe, read_file, table

import ovig
from ovig import ModelFileError, SettingError
from ovig.storage.model_file import load_predictor, save_predictor
from ovig.sums.base import Memory
from ovig.tables.frames import to_table

SEPARABLE = ["lossless", "boosted", "gaussian"]


def sums_within(thing):
    """Every `Memory` that can be reached from an object."""
    seen, waiting = {}, [thing]
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not callable(item):
            seen[id(item)] = item
            waiting += gc.get_referents(item)
    return [item for item in seen.values() if isinstance(item, Memory)]


@pytest.mark.parametrize("name", SEPARABLE)
@pytest.mark.parametrize("settings", [{"abstain": 0.6}, {"priors": "balanced", "half_life": 50}])
def test_a_loaded_predictor_answers_as_its_model_does(name, settings, tmp_path):
    X, y = table(name, seed=0, rows=200)
    X["price"] = X["price"].map("${:,.2f}".format)  # Only the schema knows how to read these.
    X.assign(y=y).to_csv(tmp_path / "alice_smith.csv", index=False)
    model = estimator(name, **settings).learn_files(tmp_path / "alice_smith.csv")
    save_predictor(model._model.solved(), tmp_path / "p.ovig")
    loaded = load_predictor(tmp_path / "p.ovig")

    rows = probe(name).iloc[:, ::-1]
    rows.loc[::3, "visits"] = np.nan  # No learned row had a gap there.
    rows["price"] = rows["price"].map("${:,.2f}".format)
    prediction = loaded.predict(to_table(rows))
    probabilities, chosen = prediction.decided()
    np.testing.assert_allclose(probabilities, model.predict_proba(rows), 0, 1e-12)
    assert [[*prediction.labels, None][k] for k in chosen] == model.predict(rows).tolist()
    np.testing.assert_allclose(loaded.log_density(to_table(rows)), model.score_samples(rows), 1e-12)
    assert ((loaded.novelty(to_table(rows)) < 0.2) == model.is_novel(rows, 0.2)).all()

    assert sums_within(model._model.state)
    assert not sums_within(loaded)
    header, arrays = read_file(tmp_path / "p.ovig")
    assert "alice" not in str(header)
    assert {name.partition(".")[0] for name in arrays} == {"predictor", "weights"}


@pytest.mark.parametrize("name", sorted({*SAVED} - {*SEPARABLE}))
def test_a_predictor_that_is_its_memory_is_refused_and_leaves_no_file(name, tmp_path):
    model = estimator(name).fit(*table(name, seed=0))
    with pytest.raises(SettingError, match="cannot be saved apart"):
        save_predictor(model._model.solved(), tmp_path / "p.ovig")
    assert not [*tmp_path.iterdir()]


def test_neither_kind_of_file_is_taken_for_the_other(tmp_path):
    model = estimator("gaussian").fit(*table("gaussian", seed=0))
    model.save(tmp_path / "m.ovig")
    save_predictor(model._model.solved(), tmp_path / "p.ovig")
    with pytest.raises(ModelFileError, match="holds a predictor, where a model is needed"):
        ovig.load(tmp_path / "p.ovig")
    with pytest.raises(ModelFileError, match="holds a model, where a predictor is needed"):
        load_predictor(tmp_path / "m.ovig")
