"""Readers take a Pipeline or a search, and the predict methods take a list of dicts."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from conftest import mixed_data, output
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import lrtc

pytestmark = [
    pytest.mark.usefixtures("off_screen"),
    pytest.mark.filterwarnings("error::UserWarning"),
]


@cache
def wrapped(kind):
    """A fitted Pipeline or search, X, y, and the same tree fitted to named columns by itself."""
    X, y = lrtc.datasets.make_loans(1500)
    steps = make_column_transformer(
        (OneHotEncoder(), ["housing", "purpose"]),
        remainder=SimpleImputer(),
        verbose_feature_names_out=False,
    )
    model = make_pipeline(steps, lrtc.LogisticModelTree())
    if kind == "search":
        model = GridSearchCV(model, {"logisticmodeltree__max_depth": [10]}, cv=2)
    model.fit(X, y)
    named = pd.DataFrame(steps.fit_transform(X), columns=steps.get_feature_names_out())
    return model, X, y, lrtc.LogisticModelTree().fit(named, y), named


@pytest.mark.parametrize("kind", ["pipeline", "search"])
def test_readers_see_the_tree_under_the_names_that_the_steps_give(kind, tmp_path, empty_pictures):
    model, X, y, alone, named = wrapped(kind)
    assert lrtc.export_text(model) == lrtc.export_text(alone)
    assert lrtc.export_dict(model) == lrtc.export_dict(alone)
    for table in (partial(lrtc.validation_table, y=y), partial(lrtc.calibration_table, y=y)):
        pd.testing.assert_frame_equal(table(model, X=X), table(alone, X=named))
    moves = lrtc.stability_table(model, X[:700], X[700:])
    pd.testing.assert_frame_equal(moves, lrtc.stability_table(alone, named[:700], named[700:]))
    ours, theirs = lrtc.resample(model, X, y, 4), lrtc.resample(alone, named, y, 4)
    assert_allclose(ours.interval(X), theirs.interval(named))
    pages = [
        lrtc.report(*each, y, tmp_path / "a.html", resamples=result).read_text("utf-8")
        for *each, result in ((model, X, ours), (alone, named, theirs))
    ]
    assert pages[0] == pages[1]


def test_every_picture_takes_a_pipeline():
    model, X, y, _, _ = wrapped("pipeline")
    assert lrtc.plot_effects(model, features="housing_own")[0].get_title() == "housing_own"
    assert (
        lrtc.plot_decision_surface(model, X, y, features="age", resolution=9).get_xlabel() == "age"
    )
    assert "age" in [text.get_text() for text in lrtc.plot_importances(model).get_yticklabels()]
    assert lrtc.plot_tree(model).texts
    assert lrtc.plot_coefficients(model).texts
    assert lrtc.plot_calibration(model, X, y).lines


def test_a_step_that_gives_no_names_leaves_the_default_ones():
    X = np.random.default_rng(0).uniform(1, 9, (200, 2))
    model = make_pipeline(FunctionTransformer(np.log), lrtc.LinearModelTree()).fit(
        X, np.log(X[:, 1])
    )
    assert "x1" in lrtc.export_text(model)


def test_a_step_that_learns_from_the_target_is_fitted_again_in_each_half():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 500)), rng.integers(2, size=100)
    model = make_pipeline(SelectKBest(k=8), lrtc.LogisticModelTree(max_depth=0)).fit(X, y)
    auc = lrtc.resample(model, X, y, 20).performance.set_index("metric").loc["auc"]
    assert auc["training"] > 0.8
    assert auc["estimate"] < 0.6


@pytest.mark.parametrize(
    "write", [lrtc.to_pmml, lrtc.to_onnx, lrtc.scorecard, partial(lrtc.save, path="m")]
)
def test_what_cannot_hold_the_steps_says_what_to_do(write):
    with pytest.raises(TypeError, match=r"without earlier steps. Or pass model\[-1\]"):
        write(wrapped("pipeline")[0])
    with pytest.raises(TypeError, match="best_estimator_"):
        write(wrapped("search")[0])


@pytest.mark.parametrize("n_rows", [1, 5, 300])
def test_a_list_of_dicts_scores_as_a_frame(estimator, n_rows):
    X, y = mixed_data(estimator, 300)
    estimator.fit(X, y)
    X = X[:n_rows]
    records = X.astype(object).where(X.notna(), None).iloc[:, ::-1].assign(id=7).to_dict("records")
    assert_array_equal(output(estimator, records), output(estimator, X))
    assert_array_equal(estimator.apply(records), estimator.apply(X))
    assert str(estimator.explain(records[:1])) == str(estimator.explain(X[:1]))


def test_records_are_read_like_cells_and_a_lacking_key_is_named():
    X, y = lrtc.datasets.make_loans(500)
    model, [record] = lrtc.LogisticModelTree().fit(X, y), X[:1].to_dict("records")
    spelled = record | {"age": f" {record['age']}", "housing": record["housing"].upper()}
    assert_array_equal(model.predict_proba([spelled]), model.predict_proba(X[:1]))
    with pytest.raises(ValueError, match="Row 1 of X lacks the key 'age'"):
        model.predict([record, {"Age": 30}])
    with pytest.raises(ValueError, match="row 1 is a list"):
        model.predict([record, [30]])


def test_target_picks_one_of_several_classes_in_every_reader(tmp_path, empty_pictures):
    X, y = mixed_data(lrtc.LogisticModelTree(), 600, n_classes=3)
    y = np.array(["ant", "bee", "cat"])[y]
    model = lrtc.LogisticModelTree(max_depth=0).fit(X[:400], y[:400])
    X, y = X[400:], y[400:]
    for read in (
        model.leaf_table,
        partial(model.leaf_inference, X, y),
        partial(lrtc.calibration_table, model, X, y),
    ):
        whole = read()
        own = whole[whole["class"] == "cat"].reset_index(drop=True)
        pd.testing.assert_frame_equal(read(target="cat"), own, check_dtype=False)
    assert_allclose(model.contributions(X, target="cat")[1], model.contributions(X)[1][:, :, 2])
    assert len(lrtc.export_text(model, target="cat")) < len(lrtc.export_text(model))
    assert "logit of cat" in lrtc.plot_importances(model, target="cat").get_title("left")
    assert "logit of cat" in str(
        [text.get_text() for text in lrtc.plot_tree(model, target="cat").texts]
    )
    assert "The event is cat" in lrtc.report(
        model, X, y, tmp_path / "a.html", target="cat"
    ).read_text("utf-8")
