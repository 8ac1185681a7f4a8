"""What is peculiar to ARFF, KEEL, LIBSVM, JSON, Parquet, xlsx and npy."""

import datetime
import io
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import table_files as files

from ovig import DataError, SettingError, read

ARFF = "@relation r\n@attribute a numeric\n@attribute b {1,01}\n@attribute y {x,z}\n@data\n"
TABLE = [["a", "y"], [1.5, "x"], [2, "z"], [3, "x"]]
READ = {"a": [1.5, 2, 3], "y": ["x", "z", "x"]}


def test_arff_takes_comments_spaces_and_declared_kinds(columns):
    text = ARFF + "% none\n1, 01 , 'x' % why\n\n2\t1\tz\n?,?,x,\n{0 4}\n"
    assert columns(text) == {"a": [1, 2, None, 4], "b": ["01", "1", None, "1"], "y": [*"xzxx"]}
    assert columns(ARFF + "1,1,x,{5}\n", warns="line 6: row weights are not used")["y"] == ["x"]


def test_keel_names_its_inputs_and_output(columns):
    text = (
        "@relation r\r\n@attribute Class{p, q}\r\n@attribute id integer[1,2]\r\n"
        "@attribute real value real [0.5, 9]\r\n@inputs real value\r\n@output class\r\n@data\r\n"
        "p, 1, 0.5\r\nq, 2, <null>\r\n"
    )
    assert columns(text) == {"real value": [0.5, None], "Class": ["p", "q"]}


def test_sparse_arff_stays_sparse_and_warns_of_several_labels(saved):
    words = "".join(f"@attribute w{n} {{0,1}}\n" for n in range(500))
    with pytest.warns(UserWarning, match="has 2 labels"):
        batch = read(saved(f"@relation 'r: -C -2'\n{words}@data\n{{3 1,499 1}}\n{{}}\n")).whole()
    assert (batch.table.numbers.shape, batch.table.numbers.nnz) == ((2, 499), 1)
    assert batch.to_arrow()["w499"].to_pylist() == ["1", "0"]


def test_libsvm_takes_comments_queries_and_rows_with_no_pairs(columns):
    got = columns("# made up\n+1 qid:3 0:0.5 2:1 # why\n-1\t1:2e1 \n+1\n")
    assert got == {
        "x0": [0.5, 0, 0],
        "x1": [0, 20, 0],
        "x2": [1, 0, 0],
        "label": ["+1", "-1", "+1"],
    }


@pytest.mark.usefixtures("small_blocks")
def test_json_keys_may_come_late_in_any_order_and_be_nested(columns):
    text = '{"a": 1, "y": true}\n' * 300 + '{"y": 2, "n": {"b": "k"}, "v": [3, 4]}\n'
    got = {name: values[-2:] for name, values in columns(text).items()}
    assert got == {
        "a": [1, None],
        "n.b": [None, "k"],
        "v.1": [None, 3],
        "v.2": [None, 4],
        "y": ["true", "2"],
    }


def test_json_keeps_long_identifiers_and_mends_half_an_emoji(columns):
    text = '{"id": 12345678901234567891, "t": "\\ud83d\\ude00\\ud83d \\\\ud83d", "y": "x"}'
    got = columns(text, keep=["id"], ignore=["id"])
    assert got == {"id": ["12345678901234567891"], "t": ["😀\ufffd \\ud83d"], "y": ["x"]}


def test_a_vector_becomes_columns_and_is_never_the_target(columns):
    table = {"y": ["x", "z", "x"], "v": [[1.0, 2.0], None, [3.0, 4.0]]}
    expected = {"v.1": [1, None, 3], "v.2": [2, None, 4], "y": table["y"]}
    fixed = table | {"v": pa.array([[1, 2], [np.nan] * 2, [3, 4]], pa.list_(pa.float32(), 2))}
    records = np.array([*zip(table["y"], fixed["v"].to_pylist(), strict=True)], "U1,2f4")
    records.dtype.names = ("y", "v")
    for content in (*map(files.parquet_bytes, (table, fixed)), files.npy(records)):
        assert columns(content) == expected
    assert columns(files.json_lines(table | {"v": [[1, 2], [], [3, 4]]})) == expected


def test_parquet_types(columns):
    zone = datetime.timezone(datetime.timedelta(hours=6))
    table = {
        "when": [datetime.datetime(1970, 1, 2, 12, tzinfo=zone), None],
        "took": [datetime.timedelta(hours=12), None],
        "price": [Decimal("0.30"), None],
        "code": pa.array(["1", "2"]).dictionary_encode(),
        "typed": ["1.5", "NA"],
        "point": [{"x": 1}, None],
        "y": [2**60 + 1, 7],
    }
    assert columns(files.parquet_bytes(table)) == {
        "when": [1.25, None],
        "took": [0.5, None],
        "price": [0.3, None],
        "code": ["1", "2"],
        "typed": ["1.5", "NA"],
        "point.x": [1, None],
        "y": [str(2**60 + 1), "7"],
    }


def test_a_pandas_index_in_parquet_is_neither_target_nor_feature(columns):
    assert columns(pd.DataFrame(READ, index=[7, 3, 9]).to_parquet()) == READ


def test_row_groups_can_be_read_apart(saved):
    path = saved(files.parquet_bytes(READ, row_group_size=2))
    table = read(path, row_groups=[1]).whole().table
    assert (read(path).file.most_shares, table.numbers.tolist()) == (2, [[3]])
    assert table.place(0).endswith("row 3")


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": [["Survey"], [], *([None, None, *row] for row in TABLE), [], [None, ""]]},
        {"notes": [["About"], ["Made up"]], "data": TABLE, "more notes": [["None"]]},
        {"data": [["a", "y"], ["1,5", "x"], [" 2", "z"], [3, "x"]]},
    ],
)
def test_the_table_is_found_in_a_workbook(columns, sheets):
    assert columns(files.workbook(**sheets)) == READ


def test_a_choice_of_sheets_is_pointed_out(columns):
    book = files.workbook(train=TABLE, test=TABLE[:3])
    assert columns(book, warns="reading 'train': pass sheet=... for 'test'") == READ
    assert columns(book, sheet="Test")["a"] == columns(io.BytesIO(book), sheet=2)["a"] == [1.5, 2]
    with pytest.raises(SettingError, match="has no sheet 'other', only 'train', 'test'"):
        columns(book, sheet="other")


def test_a_note_beside_the_table_is_passed_over(columns):
    book = files.workbook(data=[*TABLE[:3], [3, "x", None, "check this"]])
    assert columns(book, warns="row 4: cells beside the table") == READ


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF + "1,1\n", "line 6: 2 cells where the header has 3 attributes"),
        (ARFF + "1,1,x\noops,1,x\n", "line 7, column 'a': 'oops' is not a number"),
        (ARFF + "{0 oops}\n", "line 6, column 'a': 'oops' is not a number"),
        (ARFF + "{3 1}\n", "line 6: index 3"),
        (ARFF.replace("numeric", "relational"), "line 2: 'a' holds a table"),
        (ARFF.replace("@data\n", ""), "no @data line"),
        ("1 1:2\n1 2:3\n2 2:x\n", "line 3: '2:x' is not index:value"),
        ("1 1:2\n1 2:3 2:4\n", "line 2: an index is given twice"),
        ("1,2 1:2\n", "line 1: '1,2' is several labels"),
        ('{"a": 1, "y": 1}\n{"a": 1, "y\n', "line 2: this is not JSON"),
        ('[\n{"a": 1, "y": 1},\n{"a": 1,\n}]', "line 4: this is not JSON, which allows no comma"),
        ('{"v": [1, 2], "y": 1}\n{"v": [1], "y": 1}\n', "line 2: 'v' has 1 number where"),
        ('[1, 2, "x"]\n', "each row must be a JSON object"),
        (pd.DataFrame(READ).to_json(), 'orient="records"'),
        (files.parquet_bytes({"v": [[1, 2], [1]], "y": [1, 2]}), "row 2: 'v' has 1 number where"),
        (files.parquet_bytes({"v": [b"\xff"], "y": [1]}), "pass ignore=... to leave it out"),
        (files.workbook(data=[*TABLE, ["=A2*2", "x"]]), "row 5: the formula in 'a' has no saved"),
        (files.workbook(data=[*TABLE, ["#DIV/0!", "x"]]), "row 5, column 'a': '#DIV/0!'"),
        (files.npy(np.array([[1, "x"]], object)), "pickled objects"),
        (files.npy(np.zeros((2, 2, 2))), "reshape it"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "binary",
)
def test_a_fault_is_named_with_its_place(saved, content, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read(saved(content)).whole()
