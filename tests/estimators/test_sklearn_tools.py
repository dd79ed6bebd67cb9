"""The estimators inside scikit-learn's pipelines, searches and wrappers."""

import copy
import pickle
import warnings

import joblib
import numpy as np
import pytest
import sklearn
from conftest import assert_identical, mixed_data, numeric_data, output
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

from lrtc import LogisticModelTree


def test_pipeline(estimator):
    X, y = numeric_data(estimator)
    scaled = StandardScaler().fit_transform(X)
    pipeline = make_pipeline(StandardScaler(), clone(estimator)).fit(X, y)
    assert_array_equal(output(pipeline, X), output(estimator.fit(scaled, y), scaled))


@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_column_transformer(estimator, sparse_threshold):
    X, y = mixed_data(estimator)
    columns = ColumnTransformer(
        [("levels", OneHotEncoder(), ["region", "owner"])],
        remainder="passthrough",
        sparse_threshold=sparse_threshold,
    )
    dense = clone(columns).set_params(sparse_threshold=0).fit_transform(X)
    pipeline = make_pipeline(columns, clone(estimator)).fit(X, y)
    assert_allclose(output(pipeline, X), output(estimator.fit(dense, y), dense))


def test_names_and_text_pass_through_a_pipeline(estimator):
    X, y = mixed_data(estimator)
    columns = ColumnTransformer([("scaled", StandardScaler(), ["age"])], remainder="passthrough")
    pipeline = make_pipeline(columns.set_output(transform="pandas"), estimator).fit(X, y)
    assert_array_equal(pipeline[-1].feature_names_in_, pipeline[0].get_feature_names_out())
    assert pipeline[-1].encoding_.levels[-1] == ("no", "yes")


def test_grid_search_finds_that_splits_help(estimator):
    X, y = mixed_data(estimator)
    search = GridSearchCV(estimator, {"max_depth": [0, 3]}, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {"max_depth": 3}


def test_calibration(classifier):
    X, y = mixed_data(classifier, 1200)
    model = CalibratedClassifierCV(classifier, cv=3).fit(X[:600], y[:600])
    risk = model.predict_proba(X[600:])[:, 1]
    assert roc_auc_score(y[600:], risk) > 0.7
    assert risk.mean() == pytest.approx(y[600:].mean(), abs=0.05)


def test_tuned_threshold():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = X[:, 0] + rng.logistic(size=len(X)) > 3
    tuned = TunedThresholdClassifierCV(LogisticModelTree(), cv=3).fit(X, y)
    plain = LogisticModelTree().fit(X, y)
    assert tuned.best_threshold_ < 0.25
    assert tuned.score(X, y) < plain.score(X, y)
    assert balanced_accuracy_score(y, tuned.predict(X)) > 0.6


def test_metadata_routing_delivers_weights_and_groups(estimator):
    X, y = numeric_data(estimator, 300)
    weights, groups = 1 + np.arange(300) % 3, np.arange(300) // 10
    estimator.set_params(prune="cv", cv=GroupKFold(3))
    with sklearn.config_context(enable_metadata_routing=True):
        routed = clone(estimator).set_fit_request(sample_weight=True, groups=True)
        results = cross_validate(
            routed.set_score_request(sample_weight=False),
            X,
            y,
            cv=GroupKFold(2),
            params={"sample_weight": weights, "groups": groups},
            return_estimator=True,
            return_indices=True,
        )
    train = results["indices"]["train"][0]
    estimator.fit(X[train], y[train], weights[train], groups[train])
    assert_identical(results["estimator"][0].tree_, estimator.tree_)


def test_column_names_are_checked_as_in_scikit_learn(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_clone_keeps_the_parameters_and_drops_the_fit(estimator):
    X, y = mixed_data(estimator)
    estimator.set_params(max_depth=2, split_features=["age", "region"]).fit(X, y)
    fresh = clone(estimator)
    assert fresh.get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    assert_identical(fresh.fit(X, y).tree_, estimator.tree_)


def test_copies_predict_the_same(estimator, tmp_path):
    X, y = mixed_data(estimator, n_classes=3)
    expected = output(estimator.fit(X, y), X)
    joblib.dump(estimator, tmp_path / "model")
    for twin in (
        pickle.loads(pickle.dumps(estimator)),
        copy.deepcopy(estimator),
        joblib.load(tmp_path / "model"),
        joblib.load(tmp_path / "model", mmap_mode="r"),
    ):
        assert_array_equal(output(twin, X), expected)
        assert twin.get_params() == estimator.get_params()


def test_a_second_fit_forgets_the_first(estimator):
    X, y = numeric_data(estimator)
    estimator.fit(*mixed_data(estimator, n_classes=3)).fit(X, y)
    assert not hasattr(estimator, "feature_names_in_")
    assert_identical(estimator.tree_, clone(estimator).fit(X, y).tree_)


def test_ordinary_use_is_silent(estimator, capsys):
    X, y = mixed_data(estimator)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        estimator.fit(X, y).predict(X)
    assert capsys.readouterr() == ("", "")
