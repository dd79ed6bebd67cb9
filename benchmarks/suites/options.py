"""What ``l1_ratio``, ``coef_signs``, ``max_coefficients`` and ``contributions`` cost."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..bench import Bench
from ..measuring import Model
from ..models import coefficients, leaves, model_tree, ours
from ..protocol import DataSet, Fold, geometric_mean
from ..summary import Pair, figures, versus


def prediction(estimator: Any, X: Any) -> np.ndarray:
    return getattr(estimator, "predict_proba", estimator.predict)(X)


def contributions(estimator: Any, X: Any) -> Any:
    return estimator.contributions(X)


def writing(estimator: Any, X: Any) -> np.ndarray:
    """A new array of the shape that ``contributions`` returns, written once."""
    n_classes = len(getattr(estimator, "classes_", ()))
    return np.ones((*X.shape, n_classes if n_classes > 2 else 1))


def _signed(fold: Fold) -> Any:
    """Holds every numeric feature to the sign of its covariance with the target."""
    covariance = fold.X.select_dtypes("number").mul(fold.y - fold.y.mean(), axis=0).sum()
    signs = {name: 1 if value >= 0 else -1 for name, value in covariance.items()}
    return model_tree(fold, coef_signs=signs)


def _on_a_budget(fold: Fold) -> Any:
    """A quarter of the default's coefficients, and at least one more than the intercepts."""
    n_coefficients = model_tree(fold).fit(fold.X, fold.y).get_n_coefficients()
    return model_tree(fold, max_coefficients=max(n_coefficients // 4, fold.n_classes + 1, 2))


def _can_have_signs(data: DataSet) -> bool:
    return data.n_classes <= 2 and not data.folds[0].X.select_dtypes("number").empty


def run(bench: Bench) -> None:
    variants = [
        ours("l1_ratio", l1_ratio=0.5),
        Model("coef_signs", _signed, facts=(leaves,), takes=_can_have_signs),
        Model("max_coefficients", _on_a_budget, facts=(leaves, coefficients)),
    ]
    default = replace(ours("lrtc"), calls=(prediction, contributions, writing))
    rows = bench.compare(bench.sets(), [default, *variants])
    names = [model.name for model in variants]
    bench.table("Against the default", versus(rows, names, ["lrtc"], ("small", "large")))
    for name in names:
        cost = Pair(rows, name, "lrtc").ratios("fit_s")
        _check(bench, f"fit time with {name} over the default's", cost, 2)
    _check_contributions(bench, rows)


def _check_contributions(bench: Bench, rows: pd.DataFrame) -> None:
    """With many classes, just to write the result takes longer than several predictions."""
    own, predicting, once = (
        figures(rows, "lrtc", f"{work}_s") for work in ("contributions", "prediction", "writing")
    )
    measure = "contributions' time over"
    bench.at_most(f"{measure} a prediction's, geometric mean", geometric_mean(own / predicting), 5)
    over_twice = (own / (2 * once)).get("letter", np.nan)
    bench.at_most(f"{measure} writing the result twice, letter", over_twice, 1)
    over_longer = own / np.maximum(5 * predicting, 2 * once)
    _check_worst(bench, f"{measure} five predictions or two writings, if longer", over_longer, 1)


def _check(bench: Bench, measure: str, ratios: pd.Series, bound: float) -> None:
    bench.at_most(f"{measure}, geometric mean", geometric_mean(ratios), bound)
    _check_worst(bench, measure, ratios, bound)


def _check_worst(bench: Bench, measure: str, ratios: pd.Series, bound: float) -> None:
    if ratios.count():
        bench.at_most(f"{measure}, worst set ({ratios.idxmax()})", ratios.max(), bound)
