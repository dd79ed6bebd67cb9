"""What ``l1_ratio``, ``coef_signs`` and ``contributions`` cost."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..bench import Bench
from ..measuring import Model
from ..models import leaves, model_tree, ours
from ..protocol import DataSet, Fold, geometric_mean
from ..summary import Pair, figures, versus


def prediction(estimator: Any, X: Any) -> np.ndarray:
    return getattr(estimator, "predict_proba", estimator.predict)(X)


def contributions(estimator: Any, X: Any) -> Any:
    return estimator.contributions(X)


def _signed(fold: Fold) -> Any:
    """Holds every numeric feature to the sign of its covariance with the target."""
    covariance = fold.X.select_dtypes("number").mul(fold.y - fold.y.mean(), axis=0).sum()
    signs = {name: 1 if value >= 0 else -1 for name, value in covariance.items()}
    return model_tree(fold, coef_signs=signs)


def _can_have_signs(data: DataSet) -> bool:
    return data.n_classes <= 2 and not data.folds[0].X.select_dtypes("number").empty


def run(bench: Bench) -> None:
    variants = [
        ours("l1_ratio", l1_ratio=0.5),
        Model("coef_signs", _signed, facts=(leaves,), takes=_can_have_signs),
    ]
    default = replace(ours("lrtc"), calls=(prediction, contributions))
    rows = bench.compare(bench.sets(lambda data: True), [default, *variants])
    names = [model.name for model in variants]
    bench.table("Against the default", versus(rows, names, ["lrtc"], ("small", "large")))
    for name in names:
        cost = Pair(rows, name, "lrtc").ratios("fit_s")
        _check(bench, f"fit time with {name} over the default's", cost, 3)
    cost = figures(rows, "lrtc", "contributions_s") / figures(rows, "lrtc", "prediction_s")
    _check(bench, "contributions' time over a prediction's", cost, 5)


def _check(bench: Bench, measure: str, ratios: pd.Series, bound: float) -> None:
    if ratios.count():
        bench.at_most(f"{measure}, geometric mean", geometric_mean(ratios), bound)
        bench.at_most(f"{measure}, worst set ({ratios.idxmax()})", ratios.max(), bound)
