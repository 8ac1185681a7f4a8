"""What Parquet's types declare, and its rarer ones."""

import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from table_files import parquet_bytes

from ovig import DataError, GaussianClassifier, load
from ovig.tables.frames import to_table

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
    # Before version 23, pyarrow writes a time of day wrongly if its date is before 1970.
    moments = [datetime.datetime(9999, 12, 31, 6), datetime.datetime(1600, 1, 1), None]
    content = parquet_bytes({"a": moments, "y": Y}, use_deprecated_int96_timestamps=True)
    assert columns(content)["a"] == [2_932_896.25, -135_140, None]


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


SPARK_VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)


def dense(*values):
    return {"type": 1, "size": None, "indices": None, "values": list(values)}


def sparse(size, items):
    return {"type": 0, "size": size, "indices": [*items], "values": [*items.values()]}


def with_vectors(*vectors):
    return pa.table({"y": (Y * 2)[: len(vectors)], "v": pa.array(vectors, SPARK_VECTOR)})


@pytest.mark.parametrize(
    ("vectors", "rows"),
    [
        ([dense(1, 2, 3), dense(4, 0, 6)], [[1, 2, 3], [4, 0, 6]]),
        ([sparse(3, {}), sparse(3, {0: 1, 2: 5})], [[0, 0, 0], [1, 0, 5]]),
        (
            [None, sparse(3, {1: 2}), dense(4, 5, 6), sparse(3, {2: 7})],
            [[np.nan] * 3, [0, 2, 0], [4, 5, 6], [0, 0, 7]],
        ),
    ],
    ids=["dense", "sparse", "mixed"],
)
def test_a_vector_of_sparks_becomes_a_column_for_each_item(columns, vectors, rows):
    table, names = with_vectors(*vectors), ["v.1", "v.2", "v.3"]
    for row_group_size in (1, 9):
        got = columns(parquet_bytes(table, row_group_size=row_group_size))
        assert list(got) == [*names, "y"]
        np.testing.assert_array_equal(np.array([got[name] for name in names], float).T, rows)
    X = table.select(["v"])
    in_arrow = X.to_pandas(types_mapper=pd.ArrowDtype)
    for frame in (X, pl.from_arrow(X), X.to_pandas(), in_arrow, X.to_pylist()):
        got = to_table(frame)
        np.testing.assert_array_equal(got.numbers, rows)
        assert list(got.columns.numbers) == names


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        (sparse(3, {1: 1}), "row 2: 'v' has 3 numbers where earlier rows have 2"),
        (sparse(2, {2: 1}), "row 2: the indices of 'v' do not fit"),
        (sparse(2, {0: 1}) | {"indices": []}, "row 2: the indices of 'v' do not fit"),
    ],
)
def test_a_vector_that_does_not_fit_is_a_bad_row(columns, vector, message):
    content = parquet_bytes(with_vectors(dense(1, 2), vector, sparse(2, {1: 3})))
    assert columns(content, on_error="skip", warns=message)["v.2"] == [2, 3]


def test_a_vector_past_the_limit_is_refused_unless_it_is_ignored(columns):
    content = parquet_bytes(with_vectors(sparse(2**18, {5: 1})).add_column(0, "a", [[1.5]]))
    with pytest.raises(DataError, match=r"'v' has vectors of 262,144 numbers.* pass ignore="):
        columns(content)
    assert columns(content, ignore="v") == {"a": [1.5], "y": ["x"]}


def test_a_model_that_learned_the_fields_of_dense_vectors_still_reads_them(columns):
    learned = "v.type,v.size,v.values.1,y\n1,,5,x\n"
    got = columns(parquet_bytes(with_vectors(dense(7))), like=learned)
    assert (got["v.type"], got["v.values.1"]) == ([1], [7])


def decimals(*texts):
    return pa.array([text and Decimal(text) for text in texts], pa.decimal128(38, 18))


def test_decimals_lose_the_zeros_of_their_scale_and_no_digit(columns):
    long = ["12345678901234567891", "0.123456789012345678", None]
    table = {"code": decimals(*long), "y": decimals("0", "10", "1.50")}
    got = columns(parquet_bytes(table), categorical="code")
    assert got == {"code": long, "y": ["0", "10", "1.5"]}


def test_decimal_labels_in_a_frame_are_numbers():
    y, X = decimals("0", "1", "0"), [[1], [2], [3]]
    for labels in (y, pl.from_arrow(y), y.to_pandas(), pd.Series(y, dtype=pd.ArrowDtype(y.type))):
        assert repr(GaussianClassifier().fit(X, labels).classes_.tolist()) == "[0, 1]"
    with pytest.raises(DataError, match=r"1\.5, in row 1 of y, looks continuous"):
        GaussianClassifier().fit(X, decimals("0", "1.50", "0"))


def test_a_decimal_label_takes_the_spelling_that_the_model_has(saved):
    spelled = ["0E-18", "1.000000000000000000", "1.50"]
    model = GaussianClassifier().fit(pd.DataFrame({"a": [1, 2, 3]}), spelled)
    model.learn_files(saved(parquet_bytes({"a": [4, 5, 6], "y": decimals("0", "1", "1.5")})))
    model.partial_fit(pd.DataFrame({"a": [7]}), decimals("0"))
    assert (model.classes_.tolist(), model.class_count_.tolist()) == (spelled, [3, 2, 2])


def test_a_relative_path_may_have_a_colon(ovig):
    Path("run:1").mkdir()
    for name in ("export-2024-05-01T10:00.parquet", "run:1/a.parquet"):
        Path(name).write_bytes(parquet_bytes({"a": [1, 5, 2], "y": Y}))
    ovig("learn", "export-2024-05-01T10:00.parquet", "--model", "gaussian", "-o", "m:1.ovig")
    ovig("predict", "m:1.ovig", "run:1", "-o", "out:1.parquet")
    wanted = load("m:1.ovig").predict([[1], [5], [2]]).tolist()
    assert pd.read_parquet(Path("out:1.parquet").absolute()).prediction.tolist() == wanted
