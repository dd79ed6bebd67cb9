"""Turns a two-class model into whole points that a person can add up.

``slots.py`` divides each feature's values, ``segments.py`` gives them exact points, and
``rounding.py`` makes those whole. ``card.py`` holds the result, which ``lines.py`` lists and
``workbook.py`` writes as a spreadsheet.
"""

from __future__ import annotations

import copyreg
import math
import numbers
from typing import Any

from .._explain.reader import positive_class
from .._explain.wording import listing
from .._model.counting import sloped_terms
from .._model.fitted import FittedModel
from .._model.view import View
from .card import Scale, Scorecard

__all__ = ["Scorecard", "scorecard"]

_LARGEST = 1e9  # the limit on pdo and base_score, so that sums of points stay exact
_NAMED = 5  # the most features that an error names


def scorecard(
    model: FittedModel,
    pdo: float = 20,
    base_score: float = 600,
    base_odds: float = 50,
    target: Any = None,
) -> Scorecard:
    """Turn a model into whole points by segment, feature and bin.

    A higher score means a lower risk. Before rounding, a score is
    ``base_score + pdo * log2(odds / base_odds)``, where the odds are the model's, of good to bad.
    Rounding keeps every order that ``coef_signs`` holds.

    Parameters
    ----------
    model : estimator
        A fitted lrtc classifier with two classes, and neither slopes nor planes: one with
        ``binned=True``, with constant leaves, or on categorical features alone.
    pdo : float, default=20
        The points that double the odds.
    base_score : float, default=600
        The score at ``base_odds``.
    base_odds : float, default=50
        Good to bad, so 50 means 50 to 1.
    target : class label, default=None
        The bad class; by default the last of ``classes_``.

    Returns
    -------
    Scorecard
        With ``table``, ``segments``, ``bins``, ``max_error``, ``score(X)`` and ``to_excel(path)``.

    Raises
    ------
    ValueError
        If points cannot express the model.

    See Also
    --------
    to_sql : Adds a card's points to a query.

    Examples
    --------
    >>> import lrtc, pandas as pd
    >>> X = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> y = [0] * 90 + [1] * 10 + [0] * 60 + [1] * 40
    >>> card = lrtc.scorecard(lrtc.LogisticModelTree(max_depth=0).fit(X, y))
    >>> card.table[["bin", "rows", "event_rate"]].head(3)
            bin  rows  event_rate
    0  everyone   200        0.25
    1       own   100        0.10
    2      rent   100        0.40
    >>> card.score(X[99:101]).tolist()
    [548, 500]
    """
    view = View(model, "scorecard")
    _check_model(view)
    scale = Scale(
        _checked(pdo, "pdo", 0, _LARGEST),
        _checked(base_score, "base_score", -_LARGEST, _LARGEST),
        _checked(base_odds, "base_odds", 0, math.inf),
    )
    return Scorecard(view, scale, positive_class(view.classes, target))


def _pickled_form(card: Scorecard) -> tuple[Any, ...]:
    """Return the call that makes the card again. It names nothing private, so it stays valid."""
    return scorecard, (card._original, card.pdo, card.base_score, card.base_odds, card.target)


scorecard.__module__ = "lrtc"
copyreg.pickle(Scorecard, _pickled_form)


def _checked(value: Any, name: str, low: float, high: float) -> float:
    """Return an argument as a float, if it is a number strictly between ``low`` and ``high``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not low < value < high:  # type: ignore[operator]
        raise ValueError(f"{name} must be above {low:g} and below {high:g}, not {value!r}.")
    return float(value)


def _check_model(view: View) -> None:
    """Raise ValueError unless the model has two classes, no planes and no slopes."""
    tree = view.tree
    n_classes = len(view.classes)
    if n_classes != 2:
        found = f"has {n_classes}" if n_classes else "is a regressor"
        raise ValueError(
            f"A scorecard needs two classes, but the model {found}. "
            "Fit LogisticModelTree(binned=True) on a target that says bad or good."
        )
    if view.encoding.offsets.roles:
        raise ValueError("Points cannot express an offset. Fit the model without one.")
    if len(tree.planes.intercept):
        raise ValueError(
            "Points cannot express a split on a weighted sum of features. "
            "Fit LogisticModelTree(binned=True), which splits on one feature at a time."
        )
    if sloped := sorted(set(tree.terms.feature[sloped_terms(tree)].tolist())):
        names = listing((repr(view.encoding.labels[j]) for j in sloped[:_NAMED]), len(sloped))
        raise ValueError(
            f"Points cannot express the model's slopes on {names}. "
            "Fit LogisticModelTree(binned=True), which makes every curve a step function."
        )
