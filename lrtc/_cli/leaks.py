"""Names a column that predicts the target perfectly, since it is usually made from the target."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .columns.dataset import Dataset
from .console import listed, tell

_SCREENED_ROWS = 500  # of each class; only a column that is perfect on these is tried on all
_ODDS_AGAINST_CHANCE = 1_000
_PERFECT_CORRELATION = 0.9999  # allows for rounding


def warn_of_leaks(data: Dataset) -> None:
    y = data.y
    screened = (y.groupby(y, observed=True) if data.has_classes else y).head(_SCREENED_ROWS)
    names = [
        name
        for name, x in data.X.items()
        if _is_perfect(x.take(screened.index), screened, data.has_classes)
        and _is_perfect(x, y, data.has_classes)
    ]
    if names:
        tell(
            f"warning: One column alone predicts {y.name!r} perfectly: {listed(names)}. If it is "
            "not known before the outcome, pass --drop, or --weight if it holds weights."
        )


def _is_perfect(x: pd.Series, y: pd.Series, has_classes: bool) -> bool:
    """Whether y follows from x by a rule that is too short to have fitted by chance."""
    value = pd.factorize(x, sort=True, use_na_sentinel=False)[0]
    outcome = pd.factorize(y, sort=True)[0]
    of_value = np.zeros(value.max() + 1, int)
    of_value[value] = outcome
    is_number = x.dtype.kind == "f"
    if is_number and not has_classes and len(of_value) > 2 and outcome.any():
        correlation = x.rank().corr(y.rank())
        if abs(correlation) > _PERFECT_CORRELATION and x.count() > max(len(x) / 2, 10):
            return True
    if (of_value[value] != outcome).any():
        return False
    # The rule gives an outcome for each value, or for each run of numbers with where it ends.
    counts = np.bincount(outcome)
    length = len(of_value) * np.log(len(counts))
    if is_number:
        n_runs = 1 + np.count_nonzero(np.diff(of_value))
        length = min(length, n_runs * np.log(len(counts) * len(of_value)))
    entropy = -counts @ np.log(counts / len(y))
    return bool(entropy > length + np.log(_ODDS_AGAINST_CHANCE))
