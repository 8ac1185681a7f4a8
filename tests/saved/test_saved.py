"""Files that earlier releases saved still open, answer as they did, and can learn on."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import SAVED

from ovig import load
from ovig.model.file import FORMAT

HERE = Path(__file__).parent
CASES = sorted(HERE.glob("format-*/*.json"))


def test_every_kind_has_a_file_in_the_current_format():
    assert {HERE / f"format-{FORMAT}" / f"{name}.json" for name in SAVED} <= set(CASES)


@pytest.mark.parametrize("case", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_answers_as_it_did(case, tmp_path):
    (tmp_path / "m.ovig").write_bytes(gzip.decompress(case.with_suffix(".ovig.gz").read_bytes()))
    model, expected = load(tmp_path / "m.ovig"), json.loads(case.read_text())
    X = pd.DataFrame(expected["rows"])
    assert model.classes_.tolist() == expected["classes"]
    assert model.predict(X).tolist() == expected["answers"]
    np.testing.assert_allclose(model.predict_proba(X), expected["probabilities"], atol=1e-6)
    model.partial_fit(X, expected["labels"])
    np.testing.assert_allclose(model.predict_proba(X), expected["after_learning"], atol=1e-6)
