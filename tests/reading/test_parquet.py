"""What Parquet's types declare, and its rarer ones."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from table_files import parquet_bytes

Y = ["x", "z", "x"]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary(), pa.string_view()])
def test_strings_are_categories_and_only_a_null_is_a_gap(columns, kind):
    table = {"zip": ["01234", "1234", ""], "where": ["NA", "EU", None], "y": ["?", "NA", "01"]}
    content = parquet_bytes({name: pa.array(cells, kind) for name, cells in table.items()})
    assert columns(content) == table | {"zip": ["01234", "1234", None]}
    assert columns(content, missing=["NA"])["where"] == [None, "EU", None]


def test_numbers_held_as_categories_stay_categories(columns):
    frame = pd.DataFrame({"a": pd.Categorical([3, 7, None]), "b": pd.Categorical([3, 0.5, 3])})
    expected = {"a": ["3", "7", None], "b": ["3", "0.5", "3"], "y": Y}
    table = pa.Table.from_pandas(frame.assign(y=Y))
    only_arrow = table.replace_schema_metadata()
    only_pandas = pa.table(table.to_pydict(), metadata=table.schema.metadata)
    for written in (table, only_arrow, only_pandas):
        assert columns(parquet_bytes(written)) == expected


def test_a_model_or_an_option_outranks_a_declared_type(columns):
    table = {"a": ["01.5", "NA"], "when": ["1970-01-03", None], "k": pd.Categorical([3, 7])}
    got = columns(parquet_bytes(table), like="a,when,k,y\n1,2024-01-01,2,x\n")
    assert got == {"a": [1.5, None], "when": [2, None], "k": [3, 7]}
    assert columns(parquet_bytes({"a": [1, 2, 3], "y": Y}), categorical=["a"])["a"] == [*"123"]


def test_the_timestamps_of_spark_and_hive_do_not_wrap_round(columns):
    moments = [datetime.datetime(9999, 12, 31), datetime.datetime(1600, 1, 1, 6), None]
    content = parquet_bytes({"a": moments, "y": Y}, use_deprecated_int96_timestamps=True)
    assert columns(content)["a"] == [2_932_896, -135_139.75, None]


NUMBERS = np.arange(18.0).reshape(3, 2, 3)


@pytest.mark.parametrize(
    "tensors",
    [
        pa.FixedShapeTensorArray.from_numpy_ndarray(NUMBERS.reshape(3, 6).astype("f4")),
        pa.FixedShapeTensorArray.from_numpy_ndarray(NUMBERS),
        pa.ExtensionArray.from_storage(
            pa.fixed_shape_tensor(pa.float64(), [3, 2], permutation=[1, 0]),
            pa.array(NUMBERS.transpose(0, 2, 1).reshape(3, 6).tolist(), pa.list_(pa.float64(), 6)),
        ),
        pa.array(NUMBERS.tolist(), pa.list_(pa.list_(pa.int8(), 3), 2)),
    ],
    ids=["vector", "matrix", "axes swapped", "nested lists"],
)
def test_a_tensor_becomes_a_column_for_each_item(columns, tensors):
    items = {f"v.{at + 1}": [at, at + 6, at + 12] for at in range(6)}
    assert columns(parquet_bytes({"y": Y, "v": tensors}, row_group_size=2)) == items | {"y": Y}


def test_a_list_of_flags_is_a_vector(columns):
    got = columns(parquet_bytes({"v": [[True, False], None, [False, None]], "y": Y}))
    assert got == {"v.1": [1, None, 0], "v.2": [0, None, None], "y": Y}
