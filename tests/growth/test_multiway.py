"""The textbook tree against the book and against scikit-learn."""

import joblib
import numpy as np
import pandas as pd
import pytest
from conftest import mixed_data
from numpy.testing import assert_allclose
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score

from lrtc import MultiwayLogisticTree
from lrtc.datasets import load_watermelon


def scores_at(model, node=0):
    scores = model.attribute_scores_
    return scores[scores.node == node].set_index("attribute")


def root_attribute(X, y, criterion):
    return X.columns[MultiwayLogisticTree(criterion=criterion).fit(X, y).tree_.feature[0]]


@pytest.mark.parametrize("language", ["zh", "en"])
def test_the_watermelon_scores_are_the_books(language):
    X, y = load_watermelon(language)
    root = scores_at(MultiwayLogisticTree().fit(X, y))
    assert root.index.tolist() == X.columns.tolist()
    gains = [0.109, 0.143, 0.141, 0.381, 0.289, 0.006, 0.262, 0.349]
    assert_allclose(root.information_gain, gains, atol=0.001)
    assert root.rows_right.tolist() == [11, 11, 11, 14, 12, 9, 12, 14]
    assert root.chosen.tolist() == [j == 3 for j in range(8)]


@pytest.mark.parametrize("criterion", ["logistic", "information_gain"])
def test_the_watermelon_tree_is_the_books(criterion):
    X, y = load_watermelon()
    model = MultiwayLogisticTree(criterion=criterion).fit(X, y)
    tree, parents = model.tree_, model.tree_.parent[model.apply(X)]
    below = dict(zip(X["纹理"], X.columns[tree.feature[parents]], strict=True))
    assert below == {"清晰": "密度", "稍糊": "触感", "模糊": "纹理"}
    assert tree.threshold[parents[0]] == pytest.approx(0.3815)
    assert (model.get_n_leaves(), model.get_depth(), model.score(X, y)) == (5, 2, 1)


def test_an_unknown_language_is_refused():
    with pytest.raises(ValueError, match="'zh' or 'en'"):
        load_watermelon("fr")


def logistic_accuracy(branches, y):
    indicators = pd.get_dummies(branches, dummy_na=True).to_numpy(float)
    return LogisticRegression(C=1e4, tol=1e-8).fit(indicators, y).score(indicators, y)


def gini(y):
    return 1 - ((np.bincount(y) / len(y)) ** 2).sum()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_are_those_of_scikit_learn_at_every_node(n_classes):
    model = MultiwayLogisticTree(max_depth=2)
    X, y = mixed_data(model, 200, n_classes=n_classes)
    X = X[["region", "owner"]].fillna("none").assign(age=X.age.round(), income=X.income.round())
    passes = model.fit(X, y).decision_path(X).toarray().astype(bool)
    for row in model.attribute_scores_.itertuples():
        column, labels = X[row.attribute][passes[:, row.node]], y[passes[:, row.node]]
        is_numeric = row.attribute in ("age", "income")
        ways = [column > cut for cut in np.unique(column)[:-1]] if is_numeric else [column]
        gains = [mutual_info_score(way, labels) / np.log(2) for way in ways]
        spread = entropy(ways[np.argmax(gains)].value_counts(), base=2)
        ginis = [
            sum(gini(labels[way == value]) * (way == value).mean() for value in set(way))
            for way in ways
        ]
        assert row.logistic == pytest.approx(max(logistic_accuracy(way, labels) for way in ways))
        assert row.information_gain == pytest.approx(max(gains))
        assert row.gain_ratio == pytest.approx(max(gains) / spread)
        assert row.gini == pytest.approx(gini(labels) - min(ginis))


def table_of(**attributes):
    """Each attribute lists, for each of its values, how many rows of each class have it."""
    columns = {
        name: np.concatenate([np.arange(len(counts)).repeat(side) for side in np.array(counts).T])
        for name, counts in attributes.items()
    }
    totals = np.sum(next(iter(attributes.values())), axis=0)
    return pd.DataFrame(columns).astype(str), np.repeat([0, 1], totals)


def test_the_criteria_can_differ():
    X, y = table_of(
        accurate=[(31, 9), (9, 31)],
        informative=[(8, 0), (8, 0), (0, 7), (0, 7), (24, 26)],
        concise=[(20, 0), (20, 40)],
    )
    assert root_attribute(X, y, "logistic") == "accurate"
    assert root_attribute(X, y, "information_gain") == "informative"
    assert root_attribute(X, y, "gain_ratio") == "concise"
    assert root_attribute(X[["accurate", "informative"]], y, "gini") == "informative"


def test_logistic_ties_go_to_the_lower_log_loss_and_then_to_the_first_column():
    X, y = table_of(blunt=[(30, 10), (10, 30)], sharp=[(20, 0), (20, 40)], twin=[(20, 40), (20, 0)])
    assert scores_at(MultiwayLogisticTree().fit(X, y)).rows_right.tolist() == [60] * 3
    assert root_attribute(X, y, "logistic") == "sharp"
    assert root_attribute(X[["twin", "blunt", "sharp"]], y, "logistic") == "twin"


def test_a_number_may_be_cut_again_below():
    X, y = np.arange(9.0)[:, None], np.repeat([0, 1, 0], 3)
    tree = MultiwayLogisticTree().fit(X, y).tree_
    assert sorted(tree.threshold[tree.n_children > 0]) == [2.5, 5.5]


def test_a_value_with_no_rows_at_a_node_takes_its_class_shares():
    X = pd.DataFrame({"first": list("aaaaabbbbbbbb"), "second": list("xxxyyxxxxyyzz")})
    model = MultiwayLogisticTree(smoothing=0.0).fit(X, [1, 1, 1, 0, 0] + [0] * 8)
    assert model.tree_.feature[:2].tolist() == [0, 1]
    row = pd.DataFrame({"first": ["a"], "second": ["z"]})
    assert_allclose(model.predict_proba(row), [[0.4, 0.6]])


def test_an_identifier_is_left_out_and_named():
    X, y = load_watermelon()
    X.insert(0, "编号", [f"melon {i}" for i in range(17)])
    with pytest.warns(UserWarning, match="'编号' has a level per row") as caught:
        assert root_attribute(X, y, "logistic") == "纹理"
    assert [each.filename for each in caught if each.category is UserWarning] == [__file__]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("params", "is_weighted"),
    [
        ({}, False),
        ({"criterion": "gini", "min_samples_leaf": 3, "smoothing": 0.0}, False),
        ({"criterion": "gain_ratio", "min_samples_split": 9, "max_depth": 4}, True),
        ({"class_weight": "balanced", "min_impurity_decrease": 0.004}, False),
        ({"weight_kind": "relative"}, True),
    ],
)
def test_a_tree_grown_in_arrays_is_the_one_grown_node_by_node(params, is_weighted, n_classes):
    """A limit on the leaves, though never reached, calls for the grower and the node solver."""
    X, y = mixed_data(MultiwayLogisticTree(), 300, n_classes=n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 3, len(y)) if is_weighted else None
    quick, slow = (
        MultiwayLogisticTree(**params, max_leaf_nodes=most).fit(X, y, weights).tree_
        for most in (None, 10_000)
    )
    assert quick.n_nodes > 5
    assert_allclose(quick.leaves.intercept, slow.leaves.intercept, atol=1e-9)
    for name, expected in vars(slow).items():
        if isinstance(expected, np.ndarray):
            assert_allclose(getattr(quick, name), expected, atol=1e-9, err_msg=name)


def test_threads_do_not_change_the_tree():
    X, y = mixed_data(MultiwayLogisticTree(), 20_000, n_classes=3)
    one, two = (MultiwayLogisticTree(n_jobs=n_jobs).fit(X, y).tree_ for n_jobs in (1, 2))
    assert joblib.hash(one) == joblib.hash(two)


def test_missing_numbers_join_the_side_that_they_resemble():
    X = np.array([1, 2, 3, 4, 5, np.nan, np.nan])[:, None]
    for y, threshold, side in [
        ([0, 0, 1, 1, 1, 0, 0], 2.5, 0),
        ([0, 0, 0, 0, 1, 1, 1], 4.5, 1),
        ([0, 0, 0, 0, 0, 1, 1], np.inf, 1),
    ]:
        tree = MultiwayLogisticTree().fit(X, y).tree_
        assert (tree.n_nodes, tree.threshold[0], tree.fallback[0]) == (3, threshold, side)


def test_a_single_leaf_has_no_scores():
    assert MultiwayLogisticTree(max_depth=0).fit(*load_watermelon()).attribute_scores_.empty


def test_the_gini_index_is_the_books():
    X, y = load_watermelon("en")
    root = MultiwayLogisticTree().fit(X, y).attribute_scores_.query("node == 0")
    # Of the 9 clear melons 7 are good, of the 5 slightly blurry 1, and of the 3 blurry none.
    expected = 9 / 17 * (2 * 7 * 2 / 81) + 5 / 17 * (2 * 1 * 4 / 25)
    assert root.set_index("attribute")["gini_index"]["texture"] == pytest.approx(expected)
    model = MultiwayLogisticTree(class_weight={"yes": 2}).fit(X, y).set_params(class_weight=None)
    root = model.attribute_scores_.query("node == 0").set_index("attribute")
    expected = 16 / 25 * (2 * 14 * 2 / 256) + 6 / 25 * (2 * 2 * 4 / 36)
    assert root["gini_index"]["texture"] == pytest.approx(expected)


def test_the_only_allowed_cut_sends_gaps_left():
    x = np.array([1.0] * 3 + [2.0] * 8 + [np.nan] * 4)[:, None]
    model = MultiwayLogisticTree(min_samples_leaf=5, prune=1.0).fit(x, x[:, 0] != 2)
    assert model.predict([[1.0], [2.0], [np.nan]]).tolist() == [True, False, True]
