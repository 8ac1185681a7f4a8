"""Public files, byte for byte as their makers saved them."""

import re

import numpy as np
import pandas as pd
import pytest

from ovig import read

OPTIONS = {
    "hepatitis.data": {"target": 1},
    "ecoli.data": {"ignore": [1]},
    "breast-cancer-wisconsin.data": {"ignore": [1]},
}
LISTED = re.compile(r"^\| (\S+) \| (\d+) \| (?:\w+ \+ )?(\d+|text) \| (\d+) \|", re.MULTILINE)


@pytest.mark.filterwarnings("ignore:.*'Ticket'")
@pytest.mark.parametrize("kind", ["raw", "paper", "mixed", "drift", "text"])
def test_each_file_has_the_shape_in_its_manifest(shared, kind):
    folder = shared / "data" / kind
    listed = LISTED.findall((folder / "MANIFEST.md").read_text())
    assert listed
    for name, *shape in listed:
        path = folder / name if (folder / name).exists() else folder / f"{name}.csv.gz"
        table, labels = read(path, **OPTIONS.get(name, {})).whole().labelled
        got = [len(table), len(table.names), len(labels.values)]
        assert got == [1 if size == "text" else int(size) for size in shape], name


@pytest.mark.filterwarnings("ignore:.*'Ticket'")
@pytest.mark.parametrize("name", ["mixed/titanic-passengers", "mixed/horse-colic", "paper/ring"])
def test_values_agree_with_pandas(shared, name):
    path = shared / "data" / f"{name}.csv.gz"
    theirs = pd.read_csv(path, na_values="?").drop(columns="class")
    ours = read(path).whole().to_pandas()
    for column, values in theirs.items():
        if values.dtype.kind in "if":
            np.testing.assert_allclose(ours[column], values, rtol=1e-15)
        else:
            assert ours[column].fillna("").tolist() == values.fillna("").str.strip().tolist()
