"""The default model on what ordinary tables hold: odd noise, rare and heavy values, many levels."""

import numpy as np
import pandas as pd
import pytest
from conftest import held_out_loss, target_for
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from lrtc import LinearModelTree, LogisticModelTree

MODEL_TREES = [LogisticModelTree, LinearModelTree]
NOISES = {
    "normal": lambda rng, x: rng.normal(size=len(x)),
    "lognormal": lambda rng, x: rng.lognormal(0, 1.2, len(x)),
    "heavy tails": lambda rng, x: rng.standard_t(2, len(x)),
    "growing": lambda rng, x: rng.normal(0, np.exp(0.7 * x)),
    "a noisy corner": lambda rng, x: rng.normal(0, np.where(x > 1, 5, 1)),
    "two classes": lambda rng, x: rng.logistic(size=len(x)),
}


def scores(model, values):
    """Of rows that have these values in the first column, and 0 in the others."""
    X = np.zeros((len(values), model.n_features_in_))
    X[:, 0] = values
    return getattr(model, "decision_function", model.predict)(X)


def is_one_linear_equation(model):
    terms = model.tree_.leaves.terms
    return model.get_n_leaves() == 1 and terms.n_slopes == len(set(terms.feature[: terms.n_slopes]))


@pytest.mark.parametrize("n_rows", [200, 2000])
@pytest.mark.parametrize("noise", NOISES)
def test_a_linear_truth_seldom_gets_a_curve_or_a_split(noise, n_rows):
    is_linear = []
    for seed in range(50):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_rows, 4))
        y = X @ [1, -0.5, 0, 0.3] + NOISES[noise](rng, X[:, 0])
        if noise == "two classes":
            model = LogisticModelTree().fit(X, y > 0)
        else:
            model = LinearModelTree().fit(X, y)
        is_linear.append(is_one_linear_equation(model))
    assert np.mean(is_linear) >= 0.9


@pytest.mark.parametrize("make", MODEL_TREES)
def test_lines_stay_lines_without_selection(make):
    counts = []
    for seed in range(50):
        X = np.random.default_rng(seed).normal(size=(2000, 8))
        y = target_for(make(), X @ np.linspace(-1, 1, 8), seed)
        counts.append(make(select_terms=False).fit(X, y).get_n_coefficients())
    assert np.mean(np.equal(counts, 9)) >= 0.9


@pytest.mark.parametrize("seed", range(5))
def test_a_few_rows_buy_no_cliff(seed):
    months_late = np.arange(8.0).repeat([8000, 1500, 1000, 200, 60, 20, 4, 20])
    y = target_for(LogisticModelTree(), np.minimum(months_late, 3) * 0.7 - 1.5, seed)
    y[months_late == 6] = 0
    model = LogisticModelTree().fit(months_late[:, None], y)
    risks = model.predict_proba(np.arange(8.0)[:, None])[:, 1]
    assert np.diff(risks).min() > -0.1


def test_the_effect_of_one_amount_is_bounded_and_holds_for_it_alone():
    rng = np.random.default_rng(0)
    amounts = np.arange(1000.0, 9000, 200)
    gain = np.where(rng.random(12_000) < 0.1, rng.choice(amounts, 12_000), 0)
    other = rng.normal(size=12_000)
    y = target_for(LogisticModelTree(), other - 2)
    y[gain == 4800] = 1
    model = LogisticModelTree().fit(np.column_stack([gain, other]), y)
    assert_allclose(scores(model, [4600, 4750, 4799, 4801, 4850, 5000]), -2, atol=0.5)
    # Some 30 events in 30 rows cannot tell odds of 100 to 1 from any higher.
    assert 0 < scores(model, [4800])[0] < np.log(100)


@pytest.mark.parametrize("decimals", [0, 2])
def test_a_balance_of_zero_gets_one_jump(decimals):
    is_one_jump = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        balance = np.where(rng.random(2000) < 0.3, 0, rng.lognormal(6, 1, 2000).round(decimals))
        y = rng.random(2000) < np.where(balance == 0, 0.6, 0.25)
        model = LogisticModelTree().fit(balance[:, None], y)
        risks = model.predict_proba([[0], [1], [10], [50], [500]])[:, 1]
        is_one_jump.append(np.allclose(risks, [0.6, 0.25, 0.25, 0.25, 0.25], atol=0.07))
    assert np.mean(is_one_jump) >= 0.8


@pytest.mark.parametrize("make", MODEL_TREES)
@pytest.mark.parametrize("leaves_the_line", [False, True])
@pytest.mark.filterwarnings("ignore:.*taken for codes")
def test_a_far_dose_is_a_code_only_if_its_rows_leave_the_line(make, leaves_the_line):
    doses = np.array([0.0, 1, 2, 3, 4, 5, 100])
    truth = np.where(doses < 100, 0.4 * doses - 1, 0) if leaves_the_line else 0.03 * doses - 1
    drawn = np.random.default_rng(0).integers(7, size=3000)
    model = make().fit(doses[drawn, None], target_for(make(), truth[drawn]))
    assert bool(model.special_values_) == leaves_the_line
    assert model.get_n_leaves() == 1
    assert_allclose(scores(model, doses), truth, atol=0.3)


def flights(n_rows, seed):
    """The risk is a wave over the day, and differs by carrier. The plane says nothing."""
    rng = np.random.default_rng(seed)
    hour, carrier = rng.uniform(0, 24, n_rows), rng.integers(6, size=n_rows)
    plane = rng.integers(1500, size=n_rows)
    X = pd.DataFrame({"hour": hour, "carrier": carrier.astype(str), "plane": plane.astype(str)})
    return X, target_for(LogisticModelTree(), np.cos(hour / 2) + 0.2 * carrier - 1, seed)


def test_dense_columns_of_a_one_hot_matrix_get_curves():
    train, (X, y) = flights(8000, 0), flights(8000, 1)
    levels = OneHotEncoder(handle_unknown="ignore"), ["carrier", "plane"]
    encoder = make_column_transformer(levels, remainder="passthrough", sparse_threshold=1)
    raw, encoded = LogisticModelTree(), make_pipeline(encoder, LogisticModelTree())
    of_raw, of_encoded = (
        roc_auc_score(y, model.fit(*train).decision_function(X)) for model in (raw, encoded)
    )
    assert of_encoded > of_raw - 0.01 > 0.67


def test_a_column_of_many_useless_levels_adds_no_coefficients():
    (X, y), (new_X, new_y) = flights(8000, 0), flights(8000, 1)
    useful = ["hour", "carrier"]
    model, without = LogisticModelTree().fit(X, y), LogisticModelTree().fit(X[useful], y)
    assert model.get_n_coefficients() <= without.get_n_coefficients()
    assert held_out_loss(model, new_X, new_y) < 1.002 * held_out_loss(without, new_X[useful], new_y)


def test_held_out_losses_allow_for_the_choice_of_terms():
    """With so many features, terms that all rows had chosen would flatter every fold."""
    X = np.random.default_rng(0).normal(size=(200, 60))
    y = target_for(LogisticModelTree(), X[:, :10].sum(axis=1) / 2)
    folds = list(KFold(5).split(X))
    reported = LogisticModelTree(prune="cv", cv=folds).fit(X, y).cv_results_.held_out_loss.min()
    refitted = [
        held_out_loss(LogisticModelTree().fit(X[train], y[train]), X[test], y[test])
        for train, test in folds
    ]
    assert reported == pytest.approx(np.mean(refitted), rel=0.03)
