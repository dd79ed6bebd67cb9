"""Whole fits of the default model trees, held to the NumPy reference."""

import numpy as np
import pandas as pd
import pytest
from conftest import output
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_joint import Model, Table
from scipy.special import expit, softmax

from lrtc import LinearModelTree, LogisticModelTree
from lrtc._model.tree import MISSING, SLOPE, SPECIAL


def numbers(rng, n_rows, names):
    return pd.DataFrame(rng.uniform(-2, 2, (n_rows, len(names))), columns=list(names))


def text(codes):
    return np.array([f"level {code}" for code in codes], dtype=object)


def straight(rng):
    X = numbers(rng, 300, "abcd")
    return X, X.a - 0.5 * X.b + 0.15 * X.c


def bends(rng):
    X = numbers(rng, 500, "abc")
    return X, 2 * X.a.abs() - 2 + 2 * X.b.clip(0.3) - 1


def steps_and_points(rng):
    X = numbers(rng, 600, "a").assign(
        count=rng.integers(12, size=600) * 1.0, flag=rng.integers(2, size=600) * 3.0
    )
    return X, 3 * (X.a > 0.7) - 4 * (X["count"] == 4) + 0.3 * X.flag - 0.5


def long_tails(rng):
    """The effect of a goes on along both tails, that of b stops, and that of c turns back."""
    X = pd.DataFrame(rng.standard_t(2, (700, 3)), columns=list("abc"))
    return X, 0.5 * X.a + 0.7 * X.b.clip(-4, 6) + X.c.clip(-5, 5) - 3 * (X.c - 5).clip(0, 5)


def turning_tail(rng):
    """A straight effect turns back in a tail that holds many rows."""
    X = numbers(rng, 600, "ab")
    X.loc[:44, "a"] = rng.uniform(6, 14, 45)
    return X, X.a.clip(upper=5.5) - 1.5 * (X.a - 5.5).clip(0) + X.b


def heavy_values(rng):
    """Many rows have 0, which lies far from its neighbours. There is a step on either side."""
    X = numbers(rng, 500, "ab")
    X = X.where(X.abs() > 0.6, 0)
    return X, 3 * (X.a > 0) - 3 * (X.b >= 0) + 1


def faint_effects(rng):
    """There are so many rows that a significant coefficient adds little."""
    X = numbers(rng, 2000, "abcde")
    return X, X.a + 0.05 * (X.b + X.c + X.d + X.e)


def rare_levels(rng):
    """A few rows of each rare level all have one class."""
    X, region = numbers(rng, 400, "a"), rng.choice(4, 400, p=[0.5, 0.45, 0.025, 0.025])
    return X.assign(region=text(region)), 3 * X.a + np.array([1, -1, 12, -12])[region]


def gaps(rng):
    X = numbers(rng, 500, "abc")
    has_a, has_b = rng.random((2, 500)) < 0.8
    signal = np.where(has_a & (X.a > 0), 2 * X.c, -X.c) + np.where(has_b, X.b.abs(), -1)
    return X.assign(a=X.a.where(has_a), b=X.b.where(has_b)), signal


def levels(rng):
    X, region, owner = numbers(rng, 600, "ab"), rng.integers(6, size=600), rng.integers(2, size=600)
    signal = np.array([1.5, 1.5, 0, -1.5, -1.5, 0])[region] + owner
    signal += np.where(region % 2, 1.5, -1) * X.a
    return X.assign(region=text(region), owner=text(owner)), signal


def many_levels(rng):
    """Most levels differ little, and two stand out. Rare outcomes make their estimates large."""
    X, town = numbers(rng, 800, "a"), rng.integers(18, size=800)
    effects = np.append(rng.normal(size=16) / 4, [4, 3])
    return X.assign(town=text(town)), X.a / 2 + effects[town] - 2.5


def regimes(rng):
    """A tree of several levels, in which splits range from plain to doubtful."""
    X = numbers(rng, 900, "abcd")
    upper = np.where(X.b > 0, np.where(X.c > 0, 3 * X.d + 2, -2 * X.d), X.d - 2 * X.c)
    return X, np.where(X.a > -0.5, upper, np.where(X.d > 0, X.b, -0.3 * X.b) + X.c)


def nearly_separable(rng):
    X = numbers(rng, 400, "abc")
    return X, 6 * (X.a + X.b.clip(0) - 0.5 + 0.6 * X.c * (X.a > 0))


def outcomes(signal, kind, rng):
    """Numbers with uneven, long-tailed noise, or labels of two or three classes."""
    signal = np.asarray(signal)
    if kind == "numbers":
        return signal + rng.standard_t(4, len(signal)) * (0.3 + expit(signal))
    logits = np.outer(signal, [0, 1] if kind == "two classes" else [0, 1, -0.7])
    return (rng.random((len(signal), 1)) > softmax(logits, axis=1).cumsum(axis=1)).sum(axis=1)


TABLES = [
    straight,
    bends,
    steps_and_points,
    long_tails,
    turning_tail,
    heavy_values,
    faint_effects,
    rare_levels,
    gaps,
    levels,
    many_levels,
    regimes,
    nearly_separable,
]
KINDS = ["numbers", "two classes", "three classes"]


def draw(make, kind, seed=0):
    rng = np.random.default_rng(seed)
    X, signal = make(rng)
    return X, outcomes(signal, kind, rng)


def estimator_for(y, **params):
    return (LinearModelTree if y.dtype.kind == "f" else LogisticModelTree)(n_jobs=1, **params)


def terms_of_engine(tree):
    """Each selected term as its node, output, feature and the range or level that it covers."""
    terms, changes, found = tree.leaves.terms, tree.changes, set()
    for node, k, term in zip(changes.node, changes.output, changes.term, strict=True):
        level, feature = terms.level[term], terms.feature[term]
        if level == SPECIAL:  # a stored point also makes up for the slopes of any node
            found.add((feature, terms.code[term]))
        else:
            cover = (terms.start[term], terms.stop[term]) if level == SLOPE else level
            found.add((node, k, feature, cover))
    return found


def terms_of_reference(model):
    found = set()
    for node, segment in enumerate(model.root.walk()):
        for own in segment.coefficients:
            term, where = own.term, (node, own.output, own.term.feature)
            if term.kind == "point":
                found.add((term.feature, *term.values))
            elif term.kind in ("level", "gap"):
                found.update((*where, level) for level in term.values or [MISSING])
            elif term.kind != "intercept":
                x = model.table.features[term.feature]
                start = -np.inf if term.floor < 0 or term.low == np.nanmin(x) else term.low
                stop = np.inf if term.ceiling > 1 or term.high == np.nanmax(x) else term.high
                found.add((*where, (start, stop)))
    return found


def assert_same_fit(fitted, reference, X):
    tree, segments = fitted.tree_, reference.root.walk()
    splits = [(node, each) for node, each in enumerate(segments) if each.children]
    assert tree.feature.tolist() == [each.cut.feature if each.children else -1 for each in segments]
    for node in tree.leaf_nodes:
        np.testing.assert_array_equal(fitted.apply(X) == node, segments[node].rows)
    for node, segment in splits:
        assert tree.gain[node] == pytest.approx(max(segment.gain, 0), abs=1e-6)
    assert terms_of_engine(tree) == terms_of_reference(reference)

    if reference.table.is_regression:
        scores, expected = fitted.predict(X), reference.predictions()
    else:
        scores, expected = fitted.decision_function(X), reference.scores()
    np.testing.assert_allclose(scores.reshape(expected.shape), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("make", TABLES)
def test_the_engine_fits_the_reference_model(make, kind):
    X, y = draw(make, kind)
    assert_same_fit(estimator_for(y).fit(X, y), Model(Table(X, y)).fit(), X)


@pytest.mark.parametrize("make", [straight, bends, steps_and_points, heavy_values])
def test_a_target_with_little_noise(make):
    rng = np.random.default_rng(3)
    X, signal = make(rng)
    y = signal.to_numpy() + rng.normal(size=len(X)) / 20
    assert_same_fit(estimator_for(y).fit(X, y), Model(Table(X, y)).fit(), X)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_nearly_as_many_features_as_rows(kind):
    rng = np.random.default_rng(4)
    X = numbers(rng, 24, "abcdefghijklmno")
    y = outcomes(X.sum(axis=1), kind, rng)
    assert_same_fit(estimator_for(y).fit(X, y), Model(Table(X, y)).fit(), X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("make", [gaps, levels])
def test_count_weights(make, kind):
    X, y = draw(make, kind, seed=1)
    counts = np.random.default_rng(2).choice([1, 2, 3], len(y), p=[0.8, 0.15, 0.05])
    fitted = estimator_for(y, weight_kind="count").fit(X, y, sample_weight=counts)
    copies, redundancy = fitted.folds_.copies, fitted.folds_.redundancy
    assert redundancy > copies > 1  # so a design effect is tested too
    assert_same_fit(fitted, Model(Table(X, y, counts, copies), redundancy / copies).fit(), X)


QUICKLY = settings(max_examples=12, deadline=None, derandomize=True, database=None)
SEEDS = st.integers(0, 2**16)


@QUICKLY
@given(st.sampled_from([bends, gaps, levels]), st.sampled_from(KINDS), st.integers(60, 250), SEEDS)
def test_any_small_table(make, kind, n_rows, seed):
    X, y = (each[:n_rows] for each in draw(make, kind, seed))
    fitted = estimator_for(y).fit(X, y)
    assert_same_fit(fitted, Model(Table(X, y), fitted.folds_.redundancy).fit(), X)


@QUICKLY
@given(st.sampled_from([gaps, levels, regimes]), st.sampled_from(KINDS[:2]), SEEDS)
def test_the_order_of_rows_and_columns_has_no_say(make, kind, seed):
    X, y = draw(make, kind, seed)
    rng = np.random.default_rng(seed)
    rows, columns = rng.permutation(len(y)), rng.permutation(X.columns)
    first, second = estimator_for(y).fit(X, y), estimator_for(y).fit(X[columns].iloc[rows], y[rows])
    np.testing.assert_allclose(output(first, X), output(second, X[columns]), rtol=0, atol=1e-6)
