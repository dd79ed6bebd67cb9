"""Rounding keeps the orders that a model holds, where they are tight."""

import copy

import numpy as np
import pandas as pd
import pytest
from scorecard_cases import LEVELS, applicants

import lrtc
from lrtc._model.records import Order, Summary

X, y = applicants(1500)
FITTED = lrtc.LogisticModelTree(
    leaf_model="independent", alpha=1.0, prune=None, max_depth=3, min_samples_leaf=60
).fit(X[LEVELS], y)
AXES = [[*own, unseen] for own, unseen in zip(FITTED.encoding_.levels, ["new", 2, 3], strict=True)]
GRID = pd.MultiIndex.from_product([range(len(axis)) for axis in AXES]).to_frame(index=False)
GRID = pd.DataFrame({name: np.array(AXES[j], object)[GRID[j]] for j, name in enumerate(LEVELS)})


def steps(scores, order):
    """From each level to the next, for every choice of the other features."""
    cube = np.moveaxis(scores.reshape(list(map(len, AXES))), order.feature, 0)
    return order.sign * np.diff(cube[list(order.levels)].reshape(len(order.levels), -1), axis=0)


def with_orders(model, orders):
    model = copy.copy(model)
    model.summary_ = Summary(None, model.summary_.record._replace(orders=tuple(orders)))
    return model


def barely_monotone(seed):
    """Random equations, with each level raised until some row is just level with the one before."""
    rng, model = np.random.default_rng(seed), copy.copy(FITTED)
    leaves = model.tree_.leaves
    coef = rng.normal(size=len(leaves.terms)) + rng.normal(size=leaves.coef.shape) / 100
    intercept = np.einsum("mkj,mj->mk", coef, leaves.centre)
    orders = [
        Order(j, int(rng.choice([-1, 1])), tuple(rng.permutation(n).tolist()))
        for j, n in enumerate([11, 2, 3])
    ]
    for order in [*orders, None]:
        model.tree_ = model.tree_.with_changes(intercept=intercept, table=coef)
        if order:
            falls = -steps(model.decision_function(GRID), order).min(axis=1)
            terms = np.flatnonzero(leaves.terms.feature == order.feature)[list(order.levels)]
            lift = np.zeros(len(leaves.terms))
            lift[terms[1:]] = order.sign * falls.cumsum()
            intercept, coef = intercept + (leaves.centre @ lift)[:, None], coef + lift
    return model, orders


@pytest.mark.parametrize(("target", "direction"), [("late", -1), ("fine", 1)])
def test_any_order_of_levels_survives(target, direction):
    n_broken = 0
    for seed in range(8):
        model, orders = barely_monotone(seed)
        card = lrtc.scorecard(with_orders(model, orders), base_odds=1, target=target)
        scores, unheld = card.score(GRID), lrtc.scorecard(model, target=target).score(GRID)
        assert all((direction * steps(scores, order) >= 0).all() for order in orders)
        n_broken += any((direction * steps(unheld, order) < 0).any() for order in orders)
        exact = 600 + direction * 20 / np.log(2) * model.decision_function(GRID)
        assert np.abs(scores - exact).max() == pytest.approx(card.max_error)
        assert card.max_error < 5
    assert n_broken >= 4


def test_an_order_that_the_model_breaks_does_not_bend_the_points():
    card = lrtc.scorecard(with_orders(FITTED, [Order(1, 1, (0, 1)), Order(2, -1, (0, 1, 2))]))
    assert card.max_error <= 2


@pytest.mark.parametrize("leaf_model", ["pooled", "constant"])
def test_the_points_of_a_fit_with_signs_are_monotone_at_any_scale(leaf_model):
    """The truth turns, so the signs bind, and the splits are on the features that have them."""
    signs, rows = {"debt": 1, "age": -1}, X[:40]
    model = lrtc.LogisticModelTree(
        leaf_model=leaf_model,
        binned=leaf_model == "pooled",
        coef_signs=signs,
        segments=[("debt", 0), ("age", 40)],
        prune=None,
        max_depth=3,
    ).fit(X, y)
    cards = [lrtc.scorecard(model, pdo) for pdo in (2, 3, 5, 8, 13, 20)]
    for name, sign in signs.items():
        values = np.linspace(X[name].min(), X[name].max(), 60)
        swept = rows.loc[rows.index.repeat(60)].assign(**{name: np.tile(values, len(rows))})
        for card in cards:
            assert (sign * np.diff(card.score(swept).reshape(-1, 60)) <= 0).all()


@pytest.mark.parametrize("parts", ["equations", "intercepts"])
def test_a_refitted_model_counts_the_new_rows_and_keeps_its_orders(parts):
    model = lrtc.LogisticModelTree(binned=True, coef_signs={"debt": 1}, segments=["owner"])
    X_new, y_new = applicants(700, seed=1)
    model = model.fit(X, y).refit(X_new, y_new, np.full(700, 2), parts=parts)
    card = lrtc.scorecard(model)
    assert model.summary_.record.orders
    assert card.table["rows"] @ card.table["points"] / card.table["rows"][0] == pytest.approx(
        card.score(X_new).mean()
    )
    assert card.table["event_rate"][0] == pytest.approx((y_new == "late").mean())
