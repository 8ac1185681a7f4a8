import json
import multiprocessing

import numpy as np
import pandas as pd
import pytest

from ovig.baselines import ONBG
from ovig.paper.study import runner
from ovig.paper.study.protocol import mislabel, perform
from ovig.paper.study.runs import Dataset, Failure, Result, Run, RunLog
from ovig.version import VERSION


def test_exactly_the_share_of_labels_moves_evenly_to_the_other_classes():
    noisy = mislabel(np.full(10_000, 2), 4, 0.3, seed=0)
    counts = np.bincount(noisy)
    assert counts[2] == 7000
    assert counts[[0, 1, 3]] == pytest.approx([1000] * 3, abs=80)


def test_a_noisy_fold_learns_wrong_labels_and_is_tested_on_right_ones(blobs, tmp_path):
    path = blobs(tmp_path / "a.csv", rows=300)
    rows = pd.read_csv(path).to_numpy()[np.random.default_rng(0).permutation(300)]
    X, y = rows[:, :3], rows[:, 3].astype(int)
    for fold in range(10):
        test = np.arange(300) % 10 == fold
        model = ONBG().fit(X[~test], mislabel(y[~test], 3, 0.3, fold))
        result = perform(Run(Dataset.of("a", path, {}), "onbg", fold, noise=0.3))
        assert result.error == pytest.approx(1 - model.score(X[test], y[test]))


def test_a_worker_that_dies_loses_only_its_own_cell(blobs, tmp_path, monkeypatch):
    dataset, begin = Dataset.of("a", blobs(tmp_path / "a.csv"), {}), runner._Worker.begin

    def kill_at_ogd(worker, run):
        if run.model == "ogd":
            worker.process.kill()
        begin(worker, run)

    monkeypatch.setattr(runner._Worker, "begin", kill_at_ogd)
    runs = [Run(dataset, model, seed) for model in ("ogd", "pa") for seed in range(2)]
    before = set(multiprocessing.active_children())
    outcomes = dict(runner.outcomes_of(runs, jobs=1))
    assert [type(outcomes[run]) for run in runs] == [Failure, Failure, Result, Result]
    assert "process died" in outcomes[runs[0]].reason
    assert set(multiprocessing.active_children()) <= before


def test_a_saved_journal_names_a_run_by_its_data_and_its_settings(tmp_path):
    data, journal = tmp_path / "a.csv", tmp_path / "journal.jsonl"
    data.write_bytes(b"x,class\n1,a\n2,b\n")
    result = {"rows": 2, "columns": 1, "classes": 2, "majority": 0.5, "error": 1, "seconds": 3}
    key = '["dde5ce0db5f71ff320e5", "pa", 0, null, null]'
    journal.write_text(json.dumps({"key": key, "version": VERSION, "result": result}) + "\n")
    run = Run(Dataset.of("a", data, {}), "pa", 0)
    assert RunLog(journal).results == {run.key: Result(**result)}
