"""What sets a tree's size: cross-validation, fixed multipliers and the stopping parameters."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from conftest import assert_identical, mixed_data, numeric_data, output, self_sizing, target_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)

from lrtc import LinearModelTree, LogisticModelTree


@pytest.mark.parametrize(
    "cv",
    [
        KFold(3),
        StratifiedKFold(3, shuffle=True, random_state=0),
        ShuffleSplit(1, random_state=0),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        TimeSeriesSplit(3),
        GroupKFold(3),
        PredefinedSplit(np.arange(500) % 3 - 1),
    ],
    ids=lambda cv: type(cv).__name__,
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_equals_its_splits_in_any_form(cv):
    X, y = mixed_data(LogisticModelTree())
    groups = np.arange(len(y)) // 7
    splits = list(cv.split(X, y, groups))
    masks = [[np.isin(np.arange(len(y)), part) for part in split] for split in splits]
    expected = LogisticModelTree(cv=cv).fit(X, y, groups=groups)
    assert expected.tree_.weight[0] == len(y)
    for form in (splits, iter(splits), masks):
        model = LogisticModelTree(cv=form).fit(X, y)
        assert_array_equal(model.pruning_.loss, expected.pruning_.loss)
        assert_identical(model.tree_, expected.tree_)


@pytest.mark.parametrize("cv", [None, 2, 10, 10**6])
def test_any_number_of_folds(cv):
    X = np.arange(40.0)[:, None]
    model = LogisticModelTree(cv=cv, leaf_model="constant").fit(X, X[:, 0] < 20)
    assert model.tree_.threshold.tolist() == [19.5, 0, 0]


@pytest.mark.parametrize("cv", [[], [([0, 1], [500])], [[0, 1, 2]], [([0.5], [1.5])]], ids=str)
def test_bad_splits_are_refused(cv):
    with pytest.raises(ValueError, match="cv"):
        LogisticModelTree(cv=cv).fit(*numeric_data(LogisticModelTree()))


@pytest.mark.parametrize("groups", [["a"] * 500, [None, "a"] * 250, [1, 2]], ids=len)
def test_bad_groups_are_refused(groups):
    with pytest.raises(ValueError, match="groups"):
        LogisticModelTree().fit(*numeric_data(LogisticModelTree()), groups=groups)


def test_a_training_fold_may_lack_classes(classifier):
    X, y = numeric_data(self_sizing(classifier), n_classes=3)
    order = y.argsort()
    classifier.set_params(cv=TimeSeriesSplit(4)).fit(X[order], y[order])
    assert np.isfinite(classifier.pruning_.loss).all()
    assert_allclose(classifier.predict_proba(X).mean(axis=0), 1 / 3, atol=0.03)


def test_the_curve_is_the_loss_of_trees_fitted_to_the_folds(estimator):
    X, y = mixed_data(estimator, n_classes=3)
    splits = list(KFold(2).split(X))
    X = X.drop(columns="debt")  # its median is taken from all rows, not from the fold
    if hasattr(estimator, "clip") and not is_classifier(estimator):
        estimator.set_params(clip=False)  # only the finished tree follows trends
    if hasattr(estimator, "select_terms"):  # the folds share the curves' knots, and their start
        estimator.set_params(n_hinges=0, select_terms=False)
    curve = estimator.set_params(prune="cv", cv=splits, max_depth=2).fit(X, y).cv_results_
    curve = curve[curve.parent_share == 0].set_index("multiplier").held_out_loss
    for multiplier in curve.index[[0, 3, -1]]:
        losses = []
        for train, test in splits:
            model = clone(estimator).set_params(prune=multiplier).fit(X.iloc[train], y[train])
            predicted = output(model, X.iloc[test])
            if is_classifier(model) and getattr(model, "leaf_model", "constant") == "constant":
                losses.append(((predicted - np.eye(3)[y[test]]) ** 2).sum(axis=1))
            elif is_classifier(model):
                losses.append(-np.log(predicted[np.arange(len(test)), y[test]] + 0.001))
            else:
                losses.append((predicted - y[test]) ** 2)
        assert curve[multiplier] == pytest.approx(np.mean(losses), rel=0.01)


def test_the_choice_can_be_read(estimator):
    results = self_sizing(estimator).fit(*mixed_data(estimator)).cv_results_
    (chosen,) = results[results.chosen].itertuples()
    assert chosen.multiplier == estimator.prune_multiplier_
    assert chosen.held_out_loss < 1.03 * results.held_out_loss.min()
    estimator.set_params(prune=1.0).fit(*mixed_data(estimator))
    assert estimator.prune_multiplier_ is None
    assert estimator.cv_results_.empty


def test_a_larger_multiplier_gives_a_subtree(estimator):
    X, y = mixed_data(estimator, 1500)  # from fewer, the joint model grows no split to prune
    models = [clone(estimator).set_params(prune=m).fit(X, y) for m in (None, 0.5, 1, 3, np.inf)]
    for larger, smaller in pairwise(models):
        pairs = set(zip(larger.apply(X), smaller.apply(X), strict=True))
        assert len(pairs) == larger.get_n_leaves()
    assert models[0].get_n_leaves() > models[2].get_n_leaves() > models[-1].get_n_leaves() == 1


@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
def test_blending_mixes_in_the_parents_scores(make, monkeypatch):
    X, y = numeric_data(make())
    model = make(alpha=1.0, max_depth=1, clip=False, cv=KFold(3))
    monkeypatch.setattr("lrtc._config.method.SHARES", (0.25, 0.25))
    blended, leaves, root = (
        clone(model).set_params(**params).fit(X, y)
        for params in ({}, {"prune": None}, {"max_depth": 0})
    )
    method = "decision_function" if is_classifier(model) else "predict"
    blended, leaves, root = (getattr(each, method)(X) for each in (blended, leaves, root))
    assert_allclose(blended, 0.75 * leaves + 0.25 * root, atol=1e-9)


@pytest.mark.parametrize(("prune", "n_rows"), [(None, 600), ("cv", 600), ("cv", 9000)])
@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 1},
        {"max_leaf_nodes": 1},
        {"max_leaf_nodes": 3},
        {"min_samples_leaf": 130},
        {"min_samples_leaf": 0.3},
        {"min_samples_split": 0.6},
    ],
    ids=str,
)
def test_stopping_parameters_are_obeyed(estimator, limit, prune, n_rows):
    X, y = mixed_data(estimator, n_rows)
    tree = estimator.set_params(**{"prune": prune, "max_depth": 4} | limit).fit(X, y).tree_
    ((name, value),) = limit.items()
    value = value * n_rows if isinstance(value, float) else value
    obeyed = {
        "max_depth": estimator.get_depth() <= value,
        "max_leaf_nodes": estimator.get_n_leaves() <= value,
        "min_samples_leaf": tree.weight.min() >= value,
        "min_samples_split": (tree.weight[tree.n_children > 0] >= value).all(),
    }
    assert obeyed[name]
    assert (tree.n_nodes == 1) == (limit == {"max_leaf_nodes": 1})
    assert_array_equal(estimator.decision_path(X).sum(axis=0).A1, tree.weight)


def test_min_impurity_decrease_is_the_gain_over_the_total_weight(estimator):
    X, y = numeric_data(estimator.set_params(prune=None, max_depth=1))
    gain = estimator.fit(X, y).tree_.gain[0] / len(y)
    assert estimator.set_params(min_impurity_decrease=0.99 * gain).fit(X, y).get_n_leaves() == 2
    assert estimator.set_params(min_impurity_decrease=1.01 * gain).fit(X, y).get_n_leaves() == 1


def test_the_seed_decides_the_folds():
    X, y = numeric_data(LogisticModelTree())
    seeds = 0, 0, 1, np.random.RandomState(3), np.random.RandomState(3)
    models = [LogisticModelTree(prune="cv", random_state=seed) for seed in seeds]
    curves = [model.fit(X, y).pruning_.loss for model in models]
    assert [np.array_equal(*pair) for pair in pairwise(curves)] == [True, False, False, True]


@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
def test_a_leaf_minimum_moves_the_cut_of_a_large_node_and_does_not_cancel_it(make):
    for seed in range(6):
        X = np.random.default_rng(seed).normal(size=(20_000, 3))
        model = make(min_samples_leaf=500, prune=1.0, n_hinges=0, random_state=seed)
        tree = model.fit(X, target_for(model, np.where(X[:, 0] > 2.1, 3, -1), seed)).tree_
        assert tree.feature[0] == 0
        assert tree.weight.min() >= 500


def test_one_dominant_group_does_not_starve_the_tree():
    """As when most rows share a placeholder for the customer."""
    X = np.random.default_rng(0).uniform(-1, 1, size=(9000, 2))
    y = target_for(LogisticModelTree(), 4 * np.sin(5 * X[:, 0]) * np.sign(X[:, 1]))
    groups = np.minimum(np.arange(6000), 200)
    for seed in range(6):
        model = LogisticModelTree(random_state=seed).fit(X[:6000], y[:6000], groups=groups)
        assert model.score(X[6000:], y[6000:]) > 0.85


@pytest.mark.parametrize(
    ("n_rows", "effect", "gains"),
    [(2400, 0.062, (0.003, 0.005)), (48_000, 0.04, (0.001, 0.002))],
    ids=["together enough", "beyond doubt"],
)
def test_levels_that_each_gain_too_little_lead_on(n_rows, effect, gains):
    """Two levels take under 0.5% off the loss each, and open the way to all the rest."""
    rng = np.random.default_rng(0)
    cells = np.concatenate([rng.permutation(n_rows) for _ in range(3)])  # balanced in every fold
    X = np.where(cells[:, None] & [1, 2, 4, 8], 1.0, -1.0)
    X[:, 3] *= rng.uniform(0.9, 1.1, len(X))
    y = X[:, 3] * (X[:, :3].cumprod(axis=1) @ [effect, effect, 1])
    tree = partial(LinearModelTree, split_features=[0, 1, 2], n_hinges=0, cv=KFold(3))
    losses = [1 - tree(max_depth=depth, prune=None).fit(X, y).score(X, y) for depth in range(3)]
    assert all(gains[0] < 1 - after / before < gains[1] for before, after in pairwise(losses))
    assert tree().fit(X, y).score(X, y) > 0.99
