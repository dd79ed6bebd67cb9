"""calibration_table."""

import numpy as np
import pytest
from reading_cases import fitted
from scipy.special import logit
from sklearn.base import clone
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

from lrtc import calibration_table


@pytest.mark.parametrize("name", ["pooled", "independent"])
@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
def test_bins_are_those_of_scikit_learn(name, strategy):
    model, X, y = fitted(name)
    table = calibration_table(model, X, y, n_bins=7, strategy=strategy)
    assert set(table["class"]) == ({1} if name == "pooled" else {0, 1, 2})
    for label, bins in table.groupby("class"):
        p = model.predict_proba(X)[:, label]
        observed, predicted = calibration_curve(y == label, p, n_bins=7, strategy=strategy)
        np.testing.assert_allclose(bins[["observed", "predicted"]].T, [observed, predicted])
        difference = np.where(observed % 1, logit(observed) - logit(predicted), np.nan)
        np.testing.assert_allclose(bins["logit_difference"], difference)
        assert bins["rows"].sum() == len(y)


def test_weights_count_as_rows_for_any_classifier():
    _, X, y = fitted("pooled")
    X, weights = X[["age", "income"]].to_numpy(), np.arange(len(y)) % 3
    model = LogisticRegression().fit(X, y)
    weighted = calibration_table(model, X, y, strategy="uniform", sample_weight=weights)
    repeated = calibration_table(model, X.repeat(weights, 0), y.repeat(weights), strategy="uniform")
    np.testing.assert_allclose(weighted, repeated)


def test_the_true_risk_is_that_of_the_model_without_class_weights():
    model, X, y = fitted("class weights")
    plain = clone(model).set_params(class_weight=None).fit(X, y)
    expected = calibration_table(plain, X, y)
    np.testing.assert_allclose(calibration_table(model, X, y, true_risk=True), expected, atol=1e-9)


def test_a_regressor_is_compared_by_its_means():
    model, X, y = fitted("regression")
    table = calibration_table(model, X, y, n_bins=4)
    quarters = (y - model.predict(X))[np.argsort(model.predict(X))].reshape(4, -1)
    np.testing.assert_allclose(table["difference"], quarters.mean(axis=1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": ["maybe"] * 500}, "y holds 'maybe', but the model's classes are 0, 1"),
        ({"y": [0, 1]}, "inconsistent numbers of samples"),
        ({"n_bins": 0}, "n_bins must be"),
        ({"n_bins": 10**12}, "the limit is"),
        ({"strategy": "even"}, "strategy must be"),
    ],
)
def test_bad_arguments_are_named(change, message):
    model, X, y = fitted("pooled")
    with pytest.raises(ValueError, match=message):
        calibration_table(model, X, **{"y": y} | change)


@pytest.mark.parametrize("n_bins", [3, 4, 10])
def test_quantiles_are_those_of_the_repeated_rows(n_bins):
    model, X, y = fitted("pooled")
    weights = np.where(model.predict_proba(X)[:, 1] < 0.3, 20, np.arange(len(y)) % 3)
    rows = np.arange(len(y)).repeat(weights)
    repeated = calibration_table(model, X.iloc[rows], np.asarray(y)[rows], n_bins=n_bins)
    np.testing.assert_allclose(
        calibration_table(model, X, y, n_bins=n_bins, sample_weight=weights), repeated
    )
    shares = calibration_table(model, X, y, n_bins=n_bins, sample_weight=weights / weights.sum())
    np.testing.assert_allclose(shares["rows"], 1 / n_bins, atol=0.02)
