"""The compiled predictor against a slow reading of the tree's arrays."""

import numpy as np
import pytest
from conftest import mixed_data, numeric_data, output
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import is_classifier

from lrtc import LogisticModelTree, MultiwayLogisticTree
from lrtc._model.tree import LEAF, MISSING, PLANE, SLOPE, STOP


def term_value(equations, index, term, row):
    """None where training gives the value no meaning."""
    x, level = row[equations.terms.feature[term]], equations.terms.level[term]
    if level == MISSING:
        return float(np.isnan(x))
    if level != SLOPE:
        return None if x < 0 else float(x == level)
    x = equations.terms.fill[term] if np.isnan(x) else x
    low, high = equations.low[index, term], equations.high[index, term]
    return None if np.isnan(x) else min(max(x, low), high)


def evaluate(equations, index, row):
    scores = equations.intercept[index].copy()
    for term, centre in enumerate(equations.centre[index]):
        value = term_value(equations, index, term, row)
        if value is not None:
            scores += equations.coef[index, :, term] * (value - centre)
    return scores


def branch_taken(tree, node, row):
    if tree.feature[node] == PLANE:
        return int(evaluate(tree.planes, tree.plane[node], row)[0] > tree.threshold[node])
    x = row[tree.feature[node]]
    if tree.level_start[node] >= 0:
        return tree.fallback[node] if x < 0 else tree.level_branch[tree.level_start[node] + int(x)]
    return tree.fallback[node] if np.isnan(x) else int(x > tree.threshold[node])


def walk(tree, row):
    path = [0]
    while tree.feature[path[-1]] != LEAF and (branch := branch_taken(tree, path[-1], row)) != STOP:
        path.append(tree.first_child[path[-1]] + branch)
    return path


def assert_agrees_with_slow_reading(model, X):
    tree, rows = model.tree_, model.encoding_.transform(X)
    paths = [walk(tree, row) for row in rows]
    ends = [path[-1] for path in paths]
    assert model.apply(X).tolist() == ends
    assert model.decision_path(X).tolil().rows.tolist() == paths
    scores = tree.class_offset + [
        evaluate(tree.leaves, tree.equation[end], row) for end, row in zip(ends, rows, strict=True)
    ]
    if not is_classifier(model):
        assert_allclose(model.predict(X), scores[:, 0], atol=1e-10)
        return
    assert_allclose(model.decision_function(X).reshape(scores.shape), scores, atol=1e-10)
    logits = scores if scores.shape[1] > 1 else np.column_stack([0 * scores, scores])
    assert_allclose(model.predict_proba(X), softmax(logits, axis=1), rtol=1e-10)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X), rtol=1e-12)
    assert_array_equal(model.predict(X), model.classes_[model.predict_proba(X).argmax(axis=1)])


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    "params",
    [
        {"class_weight": {0: 3}},
        {"leaf_model": "pooled", "n_hinges": 2},
        {"leaf_model": "independent", "clip": False, "leaf_features": [1, 2, 3]},
    ],
    ids=["weighted", "hinges", "unclipped"],
)
def test_rows_with_gaps_new_levels_and_far_values(estimator, params, n_classes):
    params = {name: value for name, value in params.items() if name in estimator.get_params()}
    estimator.set_params(prune=None, max_depth=4, **params)
    estimator.fit(*mixed_data(estimator, n_classes=n_classes))
    X, _ = mixed_data(estimator, 140, seed=1)
    X.loc[::5, "age"], X.loc[::7, "income"] = np.nan, np.nan
    X.loc[::6, "region"], X.loc[::11, "owner"] = "new", None
    X.loc[::4, "debt"] *= 10
    assert_agrees_with_slow_reading(estimator, X)


@pytest.mark.parametrize("n_features", [3, 8, 9, 17])
@pytest.mark.parametrize("n_classes", [2, 3, 9])
def test_complete_rows_of_any_width(n_features, n_classes):
    model = LogisticModelTree(prune=None, max_depth=2)
    X, y = numeric_data(model, 260, n_classes=n_classes, n_features=n_features)
    assert_agrees_with_slow_reading(model.fit(X, y), X)


@pytest.mark.parametrize("make", [LogisticModelTree, MultiwayLogisticTree])
def test_a_value_on_a_threshold_goes_left(make):
    model = make(max_depth=1)
    X, y = numeric_data(model)
    tree = model.fit(X, y).tree_
    on, above = tree.threshold[0], np.nextafter(tree.threshold[0], np.inf)
    assert model.apply([[on] * 4, [above] * 4]).tolist() == [1, 2]


@pytest.mark.parametrize("n_rows", [1, 2, 127, 128, 129])
def test_a_rows_score_does_not_depend_on_its_batch(estimator, n_rows):
    X, y = numeric_data(estimator)
    X[-1, 2] = np.nan
    whole = output(estimator.fit(X, y), X)
    assert_array_equal(output(estimator, X[:n_rows].copy()), whole[:n_rows])
    assert_array_equal(output(estimator, X[-n_rows:].copy()), whole[-n_rows:])


def test_the_tree_cannot_be_changed(estimator):
    tree = estimator.fit(*mixed_data(estimator)).tree_
    for array in (tree.first_child, tree.leaves.intercept, tree.leaves.terms.feature):
        assert not array.flags.writeable
    with pytest.raises(AttributeError):
        tree.threshold = np.zeros(1)
