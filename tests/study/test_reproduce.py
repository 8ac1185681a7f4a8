from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ovig.evaluation.reports.page import Report
from ovig.paper.study import design, published
from ovig.paper.study.protocol import perform
from ovig.paper.study.report.study_report import sections_of
from ovig.paper.study.runs import Dataset, Result, Run


def test_sets_are_found_by_name_and_the_missing_are_named(ovig, blobs, made, page):
    blobs(Path("data/paper/penbased.csv"))
    blobs(Path("data/penbased.csv"), rows=30)
    blobs(Path("data/text/IMDB-F.csv"))
    Path("data/text/imdb-f.classes.txt").write_text("Drama\n")
    done = ovig("reproduce", "--data", "data", "--quick", "--models", "ovig,pa", "-o", "out")
    lacking = next(line for line in done.err.splitlines() if "not found" in line)
    assert {name for name in published.EVERY_SET if name not in lacking} == {"penbased", "imdb-f"}
    report = page(Path("out/report.html"))
    assert report.cell("Table 1", "penbased", "rows") == "90 | 10,992"
    assert report.cell("Tables 2 and 3", "penbased", "pa").endswith("| 0.1773 ± 0.0026")
    assert report.cell("Table 7", "rpvi", "top 5").endswith("| 0.2361")
    assert report.cell("Table 7", "majority", "top 2") == "0.3333"
    assert "penbased has 90 rows here and 10,992 in the paper" in report.text
    assert "Figure 5. penbased" in report.text
    assert set(pd.read_csv("out/results.csv")["dataset"]) == {"penbased"}
    assert list(pd.read_csv("out/movie.csv")["model"]) == ["rpvi", "pa"]


def test_a_folder_without_the_sets_says_how_to_get_them(ovig):
    for folder in (".", "absent"):
        assert "ovig datasets" in ovig("reproduce", "--data", folder, "-o", "out", status=1).err


def test_the_papers_own_errors_make_a_report_that_agrees_with_it(tmp_path, page, monkeypatch):
    monkeypatch.setattr("ovig.paper.study.report.figures.lines", lambda *_, **__: b"")
    outcomes = {
        Run(Dataset(name, Path(name), {}, name), model, 0): Result(
            *published.SHAPES[name], 0.5, printed.error, printed.seconds, curve=[(1, 0.5)]
        )
        for (name, model), printed in published.FIGURES.items()
    }
    sections = sections_of(design.Study(list(outcomes), beside_paper=True), outcomes)
    (tmp_path / "report.html").write_text(Report("", [], sections).html(""), encoding="utf-8")
    report = page(tmp_path / "report.html")
    assert report.cell("Tables 2 and 3", "mean of 30 sets", "ovig") == "0.2659 | 0.2659 ± 0.0065"
    assert report.cell("Tables 4 and 5", "obht", "mean rank") == "3.1833 | 3.1833"
    assert report.cell("Tables 4 and 5", "onbg", "adjusted p") == "0.00421 | 0.00421"
    assert report.cell("Table 6", "ovig and obht", "adjusted p") == "0.0912 | 0.0912"
    assert report.cell("Table 6", "arow and scw", "adjusted p") == "1 | 2.84"
    assert report.cell("Table A2", "mean of 30 sets", "onbg").endswith("| 52.21")


def test_the_compiled_methods_err_as_the_paper_says(shared):
    """One shuffle of each set. `ovig reproduce` makes all ten."""
    found = design.find_paper_sets(shared / "data")
    assert set(found) == set(published.EVERY_SET)
    models = [model for model in published.METHODS if model != "obht"]
    ours = [[perform(Run(found[name], m, 0)).error for m in models] for name in published.SHAPES]
    theirs = [[published.FIGURES[name, m].error for m in models] for name in published.SHAPES]
    assert np.mean(ours, axis=0) == pytest.approx(np.mean(theirs, axis=0), abs=0.01)
