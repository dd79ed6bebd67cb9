"""The changes of a segment must be the true ones, however many terms could change."""

import numpy as np
import pytest
from conftest import target_for
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.metrics import log_loss

from lrtc import LinearModelTree, LogisticModelTree

both_trees = pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])


def two_sides(n_rows, n_features):
    """Column 0 is -1 or 1."""
    X = np.random.default_rng(0).normal(size=(n_rows, n_features))
    X[:, 0] = np.sign(X[:, 0])
    return X


def changes(make, X, y, **params):
    """By output and term, the coefficients where column 0 is 1, less those where it is -1."""
    model = make(max_depth=1, prune=None, n_hinges=0, split_features=[0], **params).fit(X, y)
    assert model.get_n_leaves() == 2
    left, right = model.tree_.leaves.coef
    return right - left, model.tree_.leaves.terms


@both_trees
def test_a_change_in_one_of_300_columns(make):
    X = two_sides(6000, 300)
    (change,), _ = changes(make, X, target_for(make(), X[:, 1] + 0.5 * X[:, 0] * X[:, 277]))
    assert change[277] == pytest.approx(1, abs=0.2)
    assert np.abs(np.delete(change, 277)).max() < 0.2
    assert np.count_nonzero(change) < 60


@pytest.mark.parametrize(
    ("make", "n_features", "gap"),
    [(LinearModelTree, 20, 0.1), (LinearModelTree, 200, 0.3), (LogisticModelTree, 20, 0.3)],
)
def test_a_contrast_between_two_correlated_columns(make, n_features, gap):
    """One shows little on its own, and the other nothing.

    Changes are offered one at a time, so the gap must be wide enough for one of them to show.
    """
    X = two_sides(4000, n_features)
    X[:, 8] = X[:, 7] + gap * X[:, 8]
    y = target_for(make(), X[:, 1] + 0.5 * X[:, 0] * (X[:, 8] - X[:, 7]) / gap)
    (change,), _ = changes(make, X, y)
    assert gap * change[8] == pytest.approx(1, abs=0.2)
    assert change[7] == pytest.approx(-change[8], rel=0.05)


def test_a_change_in_one_class():
    X, logits = two_sides(6000, 30), np.random.default_rng(1).gumbel(size=(6000, 5))
    logits[:, 0] += X[:, 1]
    logits[:, 3] += 0.75 * X[:, 0] * X[:, 29]
    change, _ = changes(LogisticModelTree, X, logits.argmax(axis=1))
    change -= np.median(change, axis=0)  # what all classes share changes no probability
    expected = np.zeros_like(change)
    expected[3, 29] = 1.5
    assert_allclose(change, expected, atol=0.25)


@both_trees
@pytest.mark.parametrize("real", [[], [17, 250, 499]], ids=["none", "three"])
def test_only_the_real_levels_among_500_change(make, real):
    X = two_sides(40_000, 3)
    X[:, 2] = np.random.default_rng(1).integers(500, size=len(X))
    y = target_for(make(), X[:, 0] * (X[:, 1] / 2 + 2.5 * np.isin(X[:, 2], real)))
    (change,), terms = changes(make, X, y, categorical_features=[2])
    by_level = change[terms.feature == 2]
    strays = np.delete(by_level, real)  # by chance, one level here is 4.2 standard errors out
    assert np.count_nonzero(strays) <= 1
    assert np.abs(strays).max() < 0.25
    # The price of being one of 500 shrinks a real change by up to a tenth.
    assert_allclose(by_level[real], 5, atol=0.5 if make is LinearModelTree else 2.2)


def test_children_undo_a_root_that_their_first_change_shows_to_be_overfitted():
    """The root takes x0 x1 for noise, and fits the other columns to it."""
    X = two_sides(300, 60)
    y = 3 * X[:, 0] * X[:, 1] + 0.1 * np.random.default_rng(1).normal(size=len(X))
    model = LinearModelTree(max_depth=1, prune=None, n_hinges=0, split_features=[0]).fit(X, y)
    assert np.abs(model.tree_.leaves.coef[:, 0, 2:]).max() < 0.05


@both_trees
def test_a_split_is_judged_on_its_terms_together(make):
    """Ten near copies of one column count ten times in the statistic, but gain only once."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 13))
    X[:, :2] = np.sign(X[:, :2])
    X[:, 4:] = X[:, [3]] + 0.05 * X[:, 4:]
    y = target_for(make(), 0.4 * X[:, 0] * X[:, 3] + 0.7 * X[:, 1] * X[:, 2])
    model = make(max_depth=1, prune=None, split_features=[0, 1]).fit(X, y)
    assert model.tree_.feature[0] == 1


def test_many_classes_that_all_change_take_several_splits():
    """A node is offered few changes, so 320 true ones are found over several levels."""
    X, rng = two_sides(16_000, 9), np.random.default_rng(1)
    logits = X[:, :1] * X[:, 1:] @ rng.choice([-0.7, 0.7], size=(8, 40))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    model = LogisticModelTree().fit(X[:12_000], y[:12_000])
    best = log_loss(y[12_000:], softmax(logits[12_000:], axis=1))
    assert log_loss(y[12_000:], model.predict_proba(X[12_000:])) < 1.1 * best < np.log(40)
