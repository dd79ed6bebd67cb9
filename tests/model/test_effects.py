"""The view of each feature's effect, against the model's own scores."""

import numpy as np
import pytest
from reading_cases import CURVED, RANDOM, awkward_rows, fitted, scores

from lrtc._data.encoding import UNSEEN
from lrtc._model.effects import Effects, LevelEffects
from lrtc._model.pieces import curved_features


def effect_at(effect, x):
    """None for a value that training gives no meaning to."""
    if isinstance(effect, LevelEffects):
        return None if x == UNSEEN else effect.values[:, int(x)]
    return effect.missing if np.isnan(x) else effect.special.get(x, effect.at([x])[:, 0])


def leaf_means(effects, leaf):
    """By output, each feature's mean effect in a leaf, which a value unknown to training adds."""
    leaves, row = effects.tree.leaves, effects.tree.equation[leaf]
    parts = effects.sign * leaves.coef[row] * (leaves.centre[row] - effects.origin)
    return np.array([np.bincount(effects.terms.feature, part) for part in parts])


def score_of(sums, row, means):
    score, unknown = sum(each.intercept for each in sums), set()
    for feature, effect in (pair for each in sums for pair in each.effects.items()):
        if (part := effect_at(effect, row[feature])) is None:
            unknown.add(feature)
        else:
            score = score + part
    return score + means[:, list(unknown)].sum(axis=1)


@pytest.mark.parametrize("name", CURVED)
def test_the_curved_cases_have_overlapping_ramps(name):
    model, X, _ = fitted(name)
    assert {"debt", "hours"} <= set(X.columns[curved_features(model.tree_.leaves.terms)])


@pytest.mark.parametrize(
    "name", [*CURVED, *RANDOM, "lines", "full hinges", "independent", "oblique codes"]
)
def test_a_leafs_total_and_the_changes_on_its_path_both_give_the_score(name):
    model, X, _ = fitted(name)
    rows, tree, effects = awkward_rows(X, 30), model.tree_, Effects(model.tree_)
    expected = scores(model, rows).reshape(len(rows), -1) - tree.class_offset
    each = zip(model.encoding_.transform(rows), model.apply(rows), expected, strict=True)
    for row, leaf, score in each:
        for sums in [effects.total(leaf)], [effects.change(node) for node in tree.path(leaf)]:
            total = score_of(sums, row, leaf_means(effects, leaf))
            np.testing.assert_allclose(total, score, rtol=0, atol=1e-9)


def test_an_effect_is_zero_at_its_reference_or_else_on_average():
    model, X, _ = fitted("curves")
    cells, effects = model.encoding_.transform(X), Effects(model.tree_)
    assert 0 < len(effects.references) < len(effects.base.effects)
    for j, each in effects.base.effects.items():
        values = [effects.references[j]] if j in effects.references else cells[:, j]
        assert np.mean([effect_at(each, x) for x in values]) == pytest.approx(0, abs=1e-9)


def test_levels_without_a_coefficient_share_a_value():
    model, X, _ = fitted("curves in one leaf")
    levels = Effects(model.tree_).base.effects[X.columns.get_loc("job")]
    assert levels.other.sum() > 1
    assert not levels.other[0]
    assert np.ptp(levels.values[:, levels.other]) == 0
