"""ARFF as Weka reads it."""

import datetime
import re

import pytest

from ovig import DataError


def arff(kind, *rows, target="{x,z}"):
    return f"@relation r\n@attribute a {kind}\n@attribute y {target}\n@data\n" + "\n".join(rows)


@pytest.mark.parametrize(
    "row",
    [
        "1,x,{2}",
        "1,x {2.0}",
        "1,x{ .5 }",
        "1 'x'\t{2e0} % why",
        "{0 1} {2}",
        "{0 1,1 x}, {2} % {3}",
    ],
)
def test_a_row_weight_is_no_part_of_a_cell(columns, row):
    got = columns(arff("numeric", row), warns="line 5: row weights are not used")
    assert got == {"a": [1], "y": ["x"]}


def test_a_weight_of_one_or_in_quotes_or_in_a_comment_is_none(columns):
    text = arff("numeric", "1,x {1.00}", "2,'z {2} % k'", "3,x % {2}", target="string")
    assert columns(text)["y"] == ["x", "z {2} % k", "x"]


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("numeric {2.0}", "1.5", 1.5),
        ("real{0.5} % why", "1.5", 1.5),
        ("string {2}", "01", "01"),
        ("{1,2} {3}", "2", "2"),
        ("date 'yyyy dd' {2}", "'1970 03'", 2),
        ("date {2}", "1970-01-03T00:00:00", 2),
        ("{2.0}", "2.0", "2.0"),
    ],
)
def test_an_attribute_may_have_a_weight(columns, kind, cell, value):
    assert columns(arff(kind, f"{cell},x"))["a"] == [value]


@pytest.mark.parametrize("kind", ["string", "{'?',k}"])
@pytest.mark.parametrize("form", ["{},{}", "{} {}", "{{0 {},1 {}}}"])
def test_only_a_bare_question_mark_is_a_gap(columns, kind, form):
    rows = [form.format(*row) for row in [("'?'", "k"), ("?", '"?"'), ("k", "?")]]
    text = arff(kind, *rows, target=kind)
    assert columns(text, warns="left out 1 row") == {"a": ["?", None], "y": ["k", "?"]}


@pytest.mark.parametrize("comment", ["", "% Cut row by row."])
def test_declared_values_are_never_gaps(columns, comment):
    rows = ["NA,x", "null,x", " ?,x", "<null>,x", comment]
    assert columns(arff("{NA,EU}", *rows))["a"] == ["NA", None, None, None]
    assert columns(arff("string", *rows))["a"] == ["NA", "null", None, None]
    assert columns(arff("{NA,EU}", *rows), missing=["NA"])["a"] == [None] * 4


# Each moment is what Java 17's SimpleDateFormat gives in US English and UTC.
@pytest.mark.parametrize(
    ("pattern", "cell", "moment"),
    [
        ("yyyy-ww", "2024-05", "2024-01-28"),
        ("YYYY-'W'ww-u", "2021-W10-3", "2021-03-03"),
        ("yyyy-MM F EEEE", "2024-05 2 Friday", "2024-05-10"),
        ("yyyyDDD", "2024060", "2024-02-29"),
        ("EEE MMM dd HH:mm:ss zzz yyyy", "Wed May 01 12:00:00 CEST 2024", "2024-05-01T10:00"),
        ("EEE MMM dd HH:mm:ss zzz yyyy", "Mon Jan 01 19:00:00 EST 2024", "2024-01-02"),
        ("d MMMM yyyy kk:mm z", "1 May 2024 24:30 GMT+05:30", "2024-04-30T19:00"),
        ("M/d/yy h 'o''clock' a", "5/1/24 12 o'clock AM", "2024-05-01"),
        ("yyyy-MM-dd'T'HH:mm:ss.SX", "2024-05-01T00:00:00.5-03", "2024-05-01T03:00:00.005"),
    ],
)
def test_dates_follow_their_declared_format(columns, pattern, cell, moment):
    since = datetime.datetime.fromisoformat(moment) - datetime.datetime(1970, 1, 1)
    got = columns(arff(f'date "{pattern}"', f'"{cell}",x', "?,x", "{1 z}"))["a"]
    assert got == [pytest.approx(since / datetime.timedelta(1), rel=0, abs=1e-9), None, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (arff("date yyyy-qq", "2024-01,x"), "line 2: the date format of 'a' has the letter q"),
        (arff("date yyyy-ww", "2024-60,x"), "line 5, column 'a': '2024-60' is not a date"),
        (arff("date 'HH z'", "'12 IST',x"), "line 5, column 'a': '12 IST' is not a date"),
    ],
)
def test_a_date_that_cannot_be_read_is_named(columns, text, message):
    with pytest.raises(DataError, match=re.escape(message)):
        columns(text)
