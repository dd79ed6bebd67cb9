"""The trees that fit each node by itself, against their NumPy reference."""

import numpy as np
import pandas as pd
import pytest
import reference_method as reference
from numpy.testing import assert_allclose

from lrtc import LinearModelTree, LogisticModelTree

KINDS = ["regression", "two classes", "three classes"]
# At the default tol, a small node's indicators get only their diagonal of the Hessian.
TIGHT = 1e-10
ROUNDING = 1e-9
ALPHA = 3.0

every_kind = pytest.mark.parametrize("kind", KINDS)


def fitted(X, y, alpha=ALPHA, **params):
    """The estimator that the reference describes."""
    tree = LinearModelTree if y.dtype.kind == "f" else LogisticModelTree
    leaves = {"alpha": alpha} if alpha else {"leaf_model": "independent"}
    model = tree(**{"tol": TIGHT} | leaves | params).fit(X, y)
    assert model.folds_.redundancy == 1, "the reference takes the rows to be independent"
    return model


def draw_target(rng, kind, signal, other):
    if kind == "regression":
        return signal + rng.normal(size=len(signal))
    logits = np.transpose([0 * signal, signal, other])[:, : 2 if kind == "two classes" else 3]
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def mixed_table(kind, seed, n=300, bend=1.0):
    """Numbers, gaps, a flag and levels. ``bend`` is how far one equation is from the truth."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(-1.7, 1.7, (3, n))
    level, flag, side, is_gap = rng.integers(4, size=n), *(rng.random((3, n)) < 0.25)
    X = pd.DataFrame(
        {
            "a": a,
            "b": 50 + 10 * b,
            "gaps": np.where(is_gap, np.nan, c),
            "flag": 3.0 * flag,
            "side": np.where(side, "left", "right"),
            "level": np.array(["p", "q", "r", None])[level],
        }
    )
    by_level, by_gap = np.where(level < 2, a, -a), np.where(is_gap | (c < -0.5), b, -b)
    regimes = np.roll([by_level, by_gap, np.sign(a) * b], seed, axis=0)
    signal = 0.5 * a + 0.5 * flag - 0.4 * (level == 3) + bend * (regimes[0] + 0.6 * regimes[1])
    return X, draw_target(rng, kind, signal, 0.5 * side - 0.5 * b + bend * regimes[2])


def many_levels(kind, seed, effect, n=600):
    """24 levels whose effects have this deviation. Unless that is 0, one stands out."""
    rng = np.random.default_rng(seed)
    level, x = rng.integers(24, size=n), rng.uniform(-1.7, 1.7, n)
    effects = effect * np.r_[8, rng.normal(size=23)]
    X = pd.DataFrame({"x": x, "level": [f"level {each}" for each in level]})
    return X, draw_target(rng, kind, x + effects[level], -x)


def thirds(n):
    rows = np.arange(n)
    return [(rows[rows % 3 != k], rows[rows % 3 == k]) for k in range(3)]


def engine_scores(model, X, y):
    """As the reference has them: logits that sum to zero, or in deviations of the target."""
    if y.dtype.kind == "f":
        return ((model.predict(X) - y.mean()) / y.std())[:, None]
    logs = np.log(model.predict_proba(X))
    return np.diff(logs) if logs.shape[1] == 2 else centred(logs)


def centred(scores):
    return scores - scores.mean(axis=1, keepdims=True) * (scores.shape[1] > 1)


def assert_same_tree(model, X, y, root, multiplier=0, share=0):
    rows = np.arange(len(y))
    expected = centred(root.scores(rows, multiplier, share))
    assert len(model.tree_.leaf_nodes) == len(root.leaves(rows, multiplier))
    assert_allclose(engine_scores(model, X, y), expected, rtol=0, atol=ROUNDING)


def assert_same_growth(X, y, depth, alpha=None):
    """Returns the reference's root."""
    model = fitted(X, y, alpha, max_depth=depth, prune=None)
    nodes = [root := reference.grow(reference.Table(X, y, alpha, TIGHT), depth)]
    for node in nodes:
        nodes.extend(node.children)
    assert_same_tree(model, X, y, root)
    # Levels of pure noise get a ridge of 1e12, which costs their gains a digit.
    gains = sorted(node.gain for node in nodes)
    assert_allclose(np.sort(model.tree_.gain), gains, rtol=10 * ROUNDING)
    return root


def assert_same_size(X, y, given=None, max_depth=3):
    """Returns the reference's choice."""
    model = fitted(X, y, cv=given or 5, max_depth=max_depth)
    sized = reference.size(reference.Table(X, y, ALPHA, TIGHT), given, max_depth)
    unit = 2 * y.var() if y.dtype.kind == "f" else 1
    assert_allclose(model.cv_results_["held_out_loss"], unit * sized.curve, rtol=ROUNDING)
    assert model.prune_multiplier_ == sized.multiplier
    assert_same_tree(model, X, y, sized.root, sized.multiplier, sized.share)
    return sized


@every_kind
def test_the_root_and_its_evidence_updates(kind):
    assert_same_growth(*mixed_table(kind, 0), depth=0)


@every_kind
def test_a_count_that_is_mostly_zero_is_scaled_by_its_step(kind):
    X, y = mixed_table(kind, 0)
    X["count"] = np.where(X.index % 30, 0.0, 1 + X.index % 4)
    assert reference.spread(X["count"].to_numpy()) > 2 * X["count"].std()
    assert_same_growth(X, y, depth=0)


# With three classes, the engine leaves sure rows out of the blocks of so many terms.
@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("effect", [0, 0.3])
def test_many_levels_share_a_ridge(kind, effect):
    assert_same_growth(*many_levels(kind, 0, effect), depth=1)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_independent_children_learn_their_own_ridges(kind):
    assert assert_same_growth(*mixed_table(kind, 0, n=600, bend=1.5), depth=1).children


@every_kind
@pytest.mark.parametrize("seed", range(3))
def test_splits_gains_and_children(kind, seed):
    root = assert_same_growth(*mixed_table(kind, seed, bend=1.5), depth=3, alpha=ALPHA)
    assert any(child.children for child in root.children)


@every_kind
def test_the_default_tolerance(kind):
    X, y = mixed_table(kind, 2)
    X = X[["a", "b", "flag"]]
    model = fitted(X, y, None, max_depth=1, prune=None, tol="auto")
    assert_same_tree(model, X, y, reference.grow(reference.Table(X, y), 1))


@pytest.mark.parametrize(
    ("kind", "seed", "feature"),
    [(kind, seed, name) for kind in KINDS[:2] for seed, name in enumerate(["level", "a", "gaps"])]
    + [("three classes", 0, "a"), ("three classes", 2, "level")],
)
def test_a_split_stays_while_it_pays_its_charge(kind, seed, feature):
    X, y = mixed_table(kind, seed, bend=1.5)
    root = reference.grow(reference.Table(X, y, ALPHA, TIGHT), 1)
    assert X.columns[root.cut.feature] == feature
    multipliers = root.gain / root.charge * np.array([1 - ROUNDING, 1 + ROUNDING])
    assert [fitted(X, y, max_depth=1, prune=m).tree_.n_nodes for m in multipliers] == [3, 1]


@pytest.mark.parametrize(("kind", "seed"), list(zip(KINDS, [2, 1, 0], strict=True)))
def test_folds_choose_the_multiplier_and_the_blend(kind, seed):
    sized = assert_same_size(*mixed_table(kind, seed))
    assert sized.share > 0


def test_a_simpler_tree_wins_within_half_a_standard_error():
    sized = assert_same_size(*mixed_table("regression", 6))
    best = sized.curve.argmin() // len(reference.SHARES)
    assert sized.multiplier > reference.MULTIPLIERS[best]


def test_folds_stop_growing_after_two_levels_that_fail():
    X, y = mixed_table("two classes", 1)
    _, depth = reference.grow_folds(reference.Table(X, y, ALPHA, TIGHT), thirds(len(y)), 10)
    assert depth < 6
    assert_same_size(X, y, thirds(len(y)), max_depth=10)


@pytest.mark.parametrize(("kind", "seed"), [("regression", 3), ("two classes", 1)])
def test_given_folds_add_a_margin_between_them(kind, seed):
    X, y = mixed_table(kind, seed)
    sized = assert_same_size(X, y, thirds(len(y)), max_depth=10)
    assert sized.multiplier > reference.MULTIPLIERS[sized.curve.argmin() // len(reference.SHARES)]


def test_a_handful_of_rows_cannot_overrule_a_split():
    assert assert_same_size(*mixed_table("two classes", 0, n=40)).multiplier == 2


def test_a_rare_class_lowers_the_floor_of_the_held_out_loss():
    X, y = mixed_table("two classes", 0)
    y[np.flatnonzero(y)[5:]] = 0
    assert_same_size(X, y, thirds(len(y)), max_depth=1)


@every_kind
def test_one_large_fold_keeps_its_tree_and_refits_the_leaves(kind):
    X, y = mixed_table(kind, 0, n=7500)
    sized = assert_same_size(X, y, max_depth=2)
    assert len(sized.root.model.rows) == 6000
