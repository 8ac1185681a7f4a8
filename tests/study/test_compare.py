import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from ovig.paper.study import runner
from ovig.paper.study.protocol import perform


def test_workers_give_what_evaluate_gives_and_a_failure_keeps_to_its_cell(ovig, blobs, page):
    blobs(Path("good.csv"))
    Path("words.csv").write_text("colour,class\n" + "red,a\nblue,b\n" * 10)
    done = ovig(
        *("compare", "good.csv", "words.csv", "--models", "pa,nb", "--shuffles", 2),
        *("--jobs", 2, "-o", "out"),
    )
    results = pd.read_csv("out/results.csv")
    assert list(results) == ["dataset", "model", "seed", "error", "seconds"]
    errors = results.set_index(["dataset", "model", "seed"])["error"].sort_index()
    assert list(errors.index[errors.isna()]) == [("words", "pa", 0), ("words", "pa", 1)]
    alone = json.loads(ovig("evaluate", "good.csv", "--model=pa", "--shuffle=1", "--json").out)
    assert errors["good", "pa", 1] == pytest.approx(alone["error"], abs=1e-15)
    assert done.err.count("pa failed on words") == 1
    report = page(Path("out/report.html"))
    assert "takes only numbers" in report.cell("Test-then-train error", "words", "pa")
    assert report.cell("Test-then-train error", "words", "majority") == "0.5000"
    mean = errors.loc[("good", "nb")].mean()
    assert report.cell("Test-then-train error", "mean of 1 set", "nb").startswith(f"{mean:.4f}")


def test_an_interrupted_study_resumes_where_it_stopped(ovig, blobs, made, monkeypatch):
    command = ("compare", blobs(Path("a.csv")), "--models", "pa", "--shuffles", 5, "-o", "out")
    whole = runner.outcomes_of

    def interrupted(runs, jobs):
        yield from whole(runs[:3], jobs)
        raise KeyboardInterrupt

    monkeypatch.setattr(runner, "outcomes_of", interrupted)
    assert "3 of 5 runs are kept" in ovig(*command, status=130).err
    with Path("out/journal.jsonl").open("a") as journal:
        journal.write('{"dataset": "a", "key": "cut sho')
    monkeypatch.setattr(runner, "outcomes_of", whole)
    ovig(*command)
    assert [run.seed for run in made] == [0, 1, 2, 3, 4]
    assert pd.read_csv("out/results.csv")["error"].count() == 5

    ovig(*command)
    assert len(made) == 5
    blobs(Path("a.csv"), seed=1)
    ovig(*command)
    assert len(made) == 10


def test_names_stay_text_and_the_page_needs_no_other_file(ovig, blobs, made, page):
    name = "=1+1 <b>&amp; $x_1$"
    files = [blobs(Path(f"{name}.csv")), blobs(Path("x/same.csv")), blobs(Path("y/same.csv"), 1)]
    ovig("compare", *files, "--models", "ovig,ovig:update=always", "--shuffles", 6, "-o", "out")
    report = page(Path("out/report.html"))
    assert report.cell("The sets", name, "rows") == "90"
    assert not {"b", "script", "link"} & {tag for tag, _ in report.tags}
    assert all(about["src"].startswith("data:") for tag, about in report.tags if tag == "img")
    names = pd.read_csv("out/results.csv")["dataset"].unique()
    assert list(names) == [f"'{name}", str(files[1]), str(files[2])]
    tally = report.cell("Wilcoxon", "wins / draws / losses", "ovig:update=always")
    assert sum(map(int, tally.split(" / "))) == 3


def test_label_noise_on_ones_own_file(ovig, blobs, made, page):
    ovig("compare", blobs(Path("a.csv")), "--models=onbg", "--shuffles=1", "--noise", "-o", "out")
    folds = pd.read_csv("out/noise.csv").groupby("noise")["error"]
    assert folds.size().to_dict() == {0.0: 10, 0.1: 10, 0.2: 10, 0.3: 10}
    cell = page(Path("out/report.html")).cell("label noise", "onbg", "20% wrong")
    assert cell == f"{folds.mean()[0.2]:.4f} ± {folds.std()[0.2]:.4f}"


def test_a_second_study_removes_the_first_ones_files_and_none_of_the_users(ovig, blobs, made):
    def files():
        return {path.relative_to("out").as_posix() for path in Path("out").rglob("[!.]*.*")}

    sets = blobs(Path("a.csv")), blobs(Path("b.csv"), 1)
    ovig("compare", *sets, "--models=pa,ogd", "--shuffles=6", "--noise", "-o", "out")
    first = {f"figures/{name}.svg" for name in ("wins", "ranks", "noise-1", "noise-2")}
    first.add("noise.csv")
    assert first < files()
    kept = files() - first
    # One has a name that ovig uses, one is a copy of ovig's file, and one is ovig's but edited.
    own = {
        "movie.csv": b"title\n",
        "figures/wins-copy.svg": Path("out/figures/wins.svg").read_bytes(),
        "figures/ranks.svg": Path("out/figures/ranks.svg").read_bytes() + b"<!-- mine -->",
    }
    for name, contents in own.items():
        Path("out", name).write_bytes(contents)
    Path("out/journal.jsonl").unlink()
    err = ovig("compare", sets[0], "--models=pa", "--shuffles=1", "-o", "out").err
    assert files() == kept | {*own}
    for name, contents in own.items():
        assert Path("out", name).read_bytes() == contents
        assert name in err


def test_a_study_in_which_everything_fails_says_so(ovig, made):
    Path("empty.csv").write_text("")
    assert "every run failed" in ovig("compare", "empty.csv", "--noise", "-o", "o", status=1).err


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["results.csv", "--models", "forest", "-o", "out"], 2, "there is no model 'forest'"),
        (["results.csv", "--models", "arow:r=0", "-o", "out"], 2, "r must be a number above 0"),
        (["results.csv", "--models", "arow:r", "-o", "out"], 2, "NAME=VALUE"),
        (["results.csv", "-o", "results.csv"], 2, "the output must be a folder"),
        (["results.csv", "-o", "."], 2, "would overwrite it"),
        (["results.csv", "absent.csv", "-o", "out"], 1, "absent.csv"),
        (["-", "-o", "out"], 1, "not an ordinary file"),
    ],
)
def test_a_mistake_is_refused_before_any_run(ovig, blobs, made, words, status, message):
    before = blobs(Path("results.csv")).read_bytes()
    assert message in ovig("compare", *words, status=status).err
    assert not made
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_folder_or_a_query_is_one_set_and_is_run_again_once_it_changes(ovig, blobs, made):
    rows = pd.read_csv(blobs(Path("events/day=1/a.csv")))
    options = ("--models", "gaussian", "--shuffles", 1, "-o", "out")
    with closing(sqlite3.connect("my.db")) as database:
        for day in (1, 2):
            blobs(Path(f"events/day={day}/a.csv"))
            rows.to_sql("t", database, index=False, if_exists="append")
            for words in (["eve*"], ["sqlite:///my.db", "--sql", "SELECT * FROM t"]) * 2:
                ovig("compare", *words, *options)
    sizes = [(run.dataset.name, perform(run).rows) for run in made[2:]]
    assert sizes == [("events", 180), ("query 1", 180)]
