"""The manual's table of which parameters apply in which mode, against fitted models."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import lrtc

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

PAGE = Path(__file__).parents[2] / "docs" / "parameters.md"
X, Y = lrtc.datasets.make_loans(600)
WIDER = X.assign(**{name: X[name] * 3 for name in X.columns[:4]})
MODES = {
    "joint model": lrtc.LogisticModelTree(),
    "numeric `alpha`": lrtc.LogisticModelTree(alpha=1.0),
    "independent leaves": lrtc.LogisticModelTree(leaf_model="independent"),
    "constant leaves": lrtc.LogisticModelTree(leaf_model="constant"),
    "oblique trees": lrtc.ObliqueLogisticTree(),
    "multiway tree": lrtc.MultiwayLogisticTree(),
}
# For each row of the table: the parameter, and two values that differ wherever it applies.
CHANGES = {
    '`n_hinges="auto"`': ("n_hinges", 0, "auto"),
    "`n_hinges` above 0": ("n_hinges", 0, 2),
    "`select_terms=True`": ("select_terms", False, True),
    "`max_coefficients`": ("max_coefficients", None, 3),
    "`l1_ratio` above 0": ("l1_ratio", 0.0, 0.9),
    "`binned`": ("binned", False, True),
    "`clip`: the training range": ("clip", True, False),
    "`special_values`": ("special_values", None, {"late payments": [1]}),
    "`leaf_features`": ("leaf_features", None, ["age"]),
    "`coef_signs`": ("coef_signs", None, {"income (k)": 1, "debt (%)": -1}),
    "`segments`": ("segments", None, [("age", 30)]),
    "`smoothing`": ("smoothing", 1.0, 30.0),
    '`prune="auto"`': ("prune", "cv", "auto"),
    "`max_iter`, `tol`": ("max_iter", 100, 1),
}
EFFECTS = {
    "": "absent",
    "yes": "changes",
    "finds curves": "changes",
    "needs no folds": "changes",
    "no effect": "same",
    "means 0": "same",
    'means `"cv"`': "same",
    "refused": "refused",
}


@cache
def documented():
    """Each row of the table, as a dict from the mode to its cell."""
    text = PAGE.read_text(encoding="utf-8")
    lines = text[text.index("| parameter |") :].partition("\n\n")[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


def effect(model, name, before, after):
    if name not in model.get_params():
        return "absent"
    model = clone(model).set_params(max_depth=3, prune=None).set_params(**{name: before})
    expected, folds = model.fit(X, Y).predict_proba(WIDER), model.prune_multiplier_
    try:
        model.set_params(**{name: after}).fit(X, Y)
    except ValueError as error:
        if name not in str(error):
            raise
        return "refused"
    is_same = np.allclose(model.predict_proba(WIDER), expected, rtol=0, atol=1e-12)
    return "same" if is_same and model.prune_multiplier_ == folds else "changes"


@pytest.mark.parametrize("row", CHANGES)
def test_a_parameter_applies_where_the_table_says(row):
    for mode, cell in documented()[row].items():
        model = MODES[mode]
        if cell == "with slopes":
            assert effect(model, *CHANGES[row]) in ("same", "refused")
            assert effect(clone(model).set_params(leaf_model="pooled"), *CHANGES[row]) == "changes"
        elif cell != "if a leaf lacks a class":
            assert effect(model, *CHANGES[row]) == EFFECTS[cell], mode


@pytest.mark.parametrize(("alpha", "is_automatic"), [("auto", True), (1.0, False)])
def test_a_numeric_alpha_finds_no_codes_and_follows_no_trend(alpha, is_automatic):
    coded = lrtc.LogisticModelTree(alpha=alpha, max_depth=0).fit(X.fillna(-999), Y)
    assert bool(coded.special_values_) == is_automatic
    x = np.linspace(0, 1, 200)[:, None]
    line = lrtc.LinearModelTree(alpha=alpha, max_depth=0).fit(x, x[:, 0])
    at_end, beyond = line.predict([[1.0], [1.5]])
    assert (beyond > at_end) == is_automatic
