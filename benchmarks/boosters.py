"""LightGBM, CatBoost and EBM at their defaults, on one thread unless the name ends in -2."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import pandas as pd

from .measuring import Model
from .protocol import Fold


def numbered_columns(fold: Fold) -> Fold:
    """LightGBM refuses some names. A matrix stays as it is."""
    if not isinstance(fold.X, pd.DataFrame):
        return fold
    names = [f"x{j}" for j in range(fold.X.shape[1])]
    X, X_test = (each.set_axis(names, axis="columns") for each in (fold.X, fold.X_test))
    return replace(fold, X=X, X_test=X_test)


def _plain(fold: Fold) -> Fold:
    """Numbered columns and levels, a missing level included, since the peers refuse some text."""

    def plain(X: pd.DataFrame) -> pd.DataFrame:
        for name in _nominal(X):
            X[name] = pd.Categorical(X[name].cat.codes + 1, range(len(X[name].cat.categories) + 1))
        return X

    fold = numbered_columns(fold)
    return replace(fold, X=plain(fold.X), X_test=plain(fold.X_test))


def _nominal(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes("category"))


def _lightgbm(fold: Fold, n_jobs: int = 1) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if fold.n_classes else LGBMRegressor
    return kind(n_jobs=n_jobs, random_state=0, verbose=-1)


def _catboost(fold: Fold) -> Any:
    from catboost import CatBoostClassifier

    quiet = {"verbose": False, "allow_writing_files": False}
    return CatBoostClassifier(thread_count=1, cat_features=_nominal(fold.X), **quiet)


def _ebm(fold: Fold) -> Any:
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(n_jobs=1)


_BOOSTERS: dict[str, tuple[str, Any]] = {
    "lightgbm": ("lightgbm", _lightgbm),
    "lightgbm-2": ("lightgbm", partial(_lightgbm, n_jobs=2)),
    "catboost": ("catboost", _catboost),
    "ebm": ("interpret", _ebm),
}


def boosters(*names: str) -> list[Model]:
    """Those that are installed."""
    return [
        Model(name, make, encode=_plain)
        for name, (module, make) in _BOOSTERS.items()
        if name in names and find_spec(module)
    ]
