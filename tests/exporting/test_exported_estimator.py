"""A loaded export goes through scikit-learn, MLflow and SHAP."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from exporting.clinic import (
    KINDS,
    QUIET,
    assert_close,
    blank,
    export_of,
    fitted,
    graded,
    visits,
)
from scipy.special import logit
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ovig import SettingError

pytestmark = QUIET
NEW, TRUTH = visits(150, seed=5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickle_is_as_small_as_the_file_and_a_clone_keeps_the_predictor(kind):
    export = export_of(kind).set_params(threshold=0.15)
    wanted = export.predict_proba(NEW)
    pickled = pickle.dumps(export)
    assert len(pickled) < Path("p.ovig").stat().st_size + 1000 < 200_000
    for again in pickle.loads(pickled), clone(export):
        assert (again.predict_proba(NEW) == wanted).all()
        assert ((again.predict(NEW) == "yes") == (wanted[:, 1] >= 0.15)).all()
        assert again.provenance_ == export.provenance_
        again.set_params(threshold=0.9).predict(NEW)
    assert export.provenance_["decision"]["threshold"] == 0.15


def test_an_export_ends_a_pipeline_and_can_be_calibrated():
    export = export_of("boosted")
    chances = export.predict_proba(NEW)[:, 1]
    assert is_classifier(export)
    lower = FunctionTransformer(lambda X: X.rename(columns=str.lower))
    pipeline = make_pipeline(lower, export)
    assert_close(pipeline.predict_proba(NEW.rename(columns=str.upper))[:, 1], chances)

    calibrated = CalibratedClassifierCV(FrozenEstimator(export)).fit(NEW, TRUTH)
    got = calibrated.predict_proba(NEW)[:, 1]
    platt = LogisticRegression(C=1e6).fit(chances[:, None], TRUTH).predict_proba(chances[:, None])
    assert_close(got, platt[:, 1], 0.03)
    assert roc_auc_score(TRUTH, got) == pytest.approx(roc_auc_score(TRUTH, chances))


@pytest.mark.parametrize("form", ["skops", "cloudpickle"])
def test_an_export_goes_through_mlflow(form, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    pytest.importorskip(form)
    flavour, pyfunc = pytest.importorskip("mlflow.sklearn"), pytest.importorskip("mlflow.pyfunc")
    export = export_of("boosted").set_params(threshold=0.2)
    trusted = {"skops_trusted_types": ["ovig.adapters.exported_classifier.ExportedClassifier"]}
    flavour.save_model(
        export,
        "registered",
        serialization_format=form,
        pyfunc_predict_fn="predict_proba",
        pip_requirements=["ovig"],
        **(trusted if form == "skops" else {}),
    )
    again = flavour.load_model("registered")
    assert again.predict(NEW).tolist() == export.predict(NEW).tolist()
    assert again.provenance_ == export.provenance_
    assert (pyfunc.load_model("registered").predict(NEW) == export.predict_proba(NEW)).all()
    assert sum(path.stat().st_size for path in Path("registered").iterdir()) < 100_000


@pytest.fixture
def shap():
    pytest.importorskip("matplotlib").use("Agg")
    return pytest.importorskip("shap")


def totals(values):
    return values.base_values + values.values.sum(axis=1)


@pytest.mark.parametrize("kind", ["boosted", "lossless", "gaussian"])
def test_shap_gets_the_values_of_the_positive_class_for_every_row(shap, kind):
    export, X = export_of(kind), NEW[:30]
    odds = logit(export.predict_proba(X)[:, 1])
    why = export.explain(X)
    assert {*why.of} == {"no", "yes"}
    values = why.to_shap()
    assert isinstance(values, shap.Explanation)
    assert_close(totals(values), odds, 1e-6)
    assert_close(values.values, export.explain(X, of="yes").values, 1e-6)
    assert_close(totals(export.explain(X, of="no").to_shap()), -odds, 1e-6)
    assert_close(totals(export.set_params(positive="no").explain(X).to_shap()), -odds, 1e-6)


def test_shap_gets_each_rows_own_cells_in_the_order_of_the_columns(shap):
    X, y = visits()
    order = ["ward", "dose", "age"]
    values = blank("gaussian").fit(X[order], y).explain(X[order][:40]).to_shap()
    assert values.feature_names == order
    assert values.display_data[:, 0].tolist() == X.ward[:40].fillna("").tolist()
    assert_close(values.data[:, 1:].astype(float), X[["dose", "age"]][:40])


def test_with_three_classes_shap_gets_an_axis_for_them_unless_one_is_named(shap):
    X, y = graded()
    model, X = blank("boosted").fit(X[4:], y[4:]), NEW[:20]
    odds, values = logit(model.predict_proba(X)), model.explain(X).to_shap()
    assert values.shape == (20, 3, 3)
    assert list(values.output_names) == ["high", "low", "mid"]
    assert_close(totals(values), odds, 1e-6)
    assert_close(totals(values[:, :, 1]), odds[:, 1], 1e-6)
    assert_close(totals(model.explain(X, of="low").to_shap()), odds[:, 1], 1e-6)
    assert_close(totals(model.set_params(positive="mid").explain(X).to_shap()), odds[:, 2], 1e-6)


def test_an_explanation_is_for_the_model_as_it_was_when_it_explained(shap):
    X, y = graded()
    model = blank("gaussian").fit(X[4:200], y[4:200])
    odds, why = logit(model.predict_proba(NEW[:9])), model.explain(NEW[:9])
    model.partial_fit(X[200:], y[200:]).set_params(priors=[9, 1, 1]).predict(NEW)
    assert_close(totals(why.to_shap()), odds, 1e-6)


def test_a_pickled_explanation_brings_no_sums_along():
    why = fitted("boosted").explain(NEW[:5])
    pickled = pickle.dumps(why)
    assert len(pickled) < 2000
    assert_close(pickle.loads(pickled).values, why.values)
    with pytest.raises(SettingError, match="explain again"):
        pickle.loads(pickled).to_shap()


@pytest.mark.parametrize("plot", ["beeswarm", "bar", "waterfall", "violin"])
def test_shaps_plots_take_categories_and_gaps(shap, plot):
    from matplotlib import pyplot

    X = NEW[:40].copy()
    X.loc[0, ["dose", "ward"]] = np.nan, "surgical"
    values = export_of("boosted").explain(X).to_shap()
    try:
        getattr(shap.plots, plot)(values[0] if plot == "waterfall" else values, show=False)
        shown = " ".join(t.get_text() for a in pyplot.gcf().axes for t in a.get_yticklabels())
    finally:
        pyplot.close("all")
    assert all(name in shown for name in X)
    assert plot != "waterfall" or "surgical" in shown
