"""Formulas, errors and times in a workbook."""

import datetime
import io

import openpyxl
import pytest
import xlsxwriter
from table_files import workbook

from ovig import DataError, read


def with_formulas(*results, total=False, calculation="auto"):
    """XlsxWriter stores 0 for a formula unless it is given the result."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        book.set_calc_mode(calculation)
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "b", "y"])
        for row, result in enumerate(results, 1):
            sheet.write_row(row, 0, [row, 0, "x"])
            sheet.write_formula(row, 1, f"=A{row + 1}-1", None, result)
        if total:
            sheet.write_row(len(results) + 1, 0, ["Total", "=SUM(B2:B4)"])
    return file.getvalue()


@pytest.mark.parametrize("calculation", ["auto", "manual"])
def test_zeros_that_stand_for_no_result_are_refused(columns, calculation):
    book = with_formulas(0, 0, 0, calculation=calculation)
    with pytest.raises(DataError, match="row 2: the formula in 'b' has no saved result"):
        columns(book)
    assert columns(book, ignore=["b"])["a"] == [1, 2, 3]


def test_a_zero_among_given_results_is_one(columns):
    assert columns(with_formulas(0, 1, 2))["b"] == [0, 1, 2]
    assert columns(with_formulas(False, True))["b"] == [0, 1]


def test_a_total_needs_no_result(columns):
    book = workbook(data=[["k", "b", "y"], *[["p", 2, "x"]] * 3, ["Total", "=SUM(B2:B4)"]])
    assert columns(book, warns="row 5: passed over a row of totals")["b"] == [2, 2, 2]
    assert columns(with_formulas(0, 1, 2, total=True), warns="totals")["b"] == [0, 1, 2]


@pytest.mark.parametrize("error", ["#REF!", "#DIV/0!", "#NAME?"])
@pytest.mark.parametrize("name", ["a", "k", "y"])
def test_an_error_is_neither_a_class_nor_a_category(columns, error, name):
    row = {"a": 1, "k": "red", "y": "x"}
    book = workbook(data=[[*row], *[[*row.values()]] * 3, [*(row | {name: error}).values()]])
    with pytest.raises(DataError, match=f"row 5, column '{name}': '{error[:-1]}.' is a formula's"):
        columns(book)
    got = columns(book, missing=[error], warns="left out 1 row" if name == "y" else None)
    assert got[name] == [row[name]] * 3 + [None] * (name != "y")


def test_a_value_that_is_not_available_is_a_gap_or_no_label(columns):
    book = workbook(data=[["a", "y"], [1, "x"], ["#N/A", "z"], [3, "#N/A"]])
    assert columns(book, warns="left out 1 row") == {"a": [1, None], "y": ["x", "z"]}


def test_an_error_in_the_target_does_not_stop_a_prediction(columns):
    book = workbook(data=[["a", "y"], [1, "#REF!"]])
    assert columns(book, like="a,y\n1,x\n") == {"a": [1]}


def formatted(number_format, values, year=1900):
    book, file = openpyxl.Workbook(), io.BytesIO()
    if year == 1904:
        book.epoch = datetime.datetime(1904, 1, 1)
    book.active.append(["a", "y"])
    for row, value in enumerate(values, 2):
        book.active.append([value, "x"])
        book.active.cell(row, 1).number_format = number_format
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("year", [1900, 1904])
@pytest.mark.parametrize("shown_as", ["h:mm", "[h]:mm", "mm:ss.0", '[$-en-GB]h:mm AM/PM "today"'])
def test_a_time_is_its_number_of_days_even_past_midnight(columns, shown_as, year):
    days = [0.25, 1.25, 1, 0, 59.5, 400.75, -0.5]
    assert columns(formatted(shown_as, days, year))["a"] == days


def test_a_date_is_one_however_early_or_hidden(saved):
    for shown_as, serial, days in [("d/m/yy h:mm", 1.25, -25566.75), ("h:mm", 45292.5, 19723.5)]:
        assert read(saved(formatted(shown_as, [serial]))).whole().table.numbers == [[days]]
