"""What each step of a model review costs on a million rows, beside the fit."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import lrtc

from ..bench import Bench
from ..made_up import hold_out, mixed_table, noisy, normal, numbers, signal
from ..measuring import seconds
from ..protocol import Fold


def _grades(n_rows: int) -> Fold:
    X = normal(n_rows, 20)
    return hold_out(X, np.digitize(noisy(signal(X)), [-2, 0, 2]), n_rows)


def _steps(fold: Fold, model: Any, folder: Path) -> dict[str, Callable[[], Any]]:
    X, y = fold.X, fold.y
    steps = {
        "refit": partial(model.refit, X, y),
        "refit, intercepts": partial(model.refit, X, y, parts="intercepts"),
        "validation_table": partial(lrtc.validation_table, model, X, y),
        "stability_table": partial(lrtc.stability_table, model, X, X),
        "Shapley values": partial(model.contributions, X, X[:100]),
        "to_pmml": partial(lrtc.to_pmml, model),
        "to_sql, reasons": partial(lrtc.to_sql, model, "rows", reasons=4),
    }
    if fold.n_classes > 2:
        return steps
    binned = lrtc.LogisticModelTree(binned=True, n_jobs=1).fit(X, y)
    card = lrtc.scorecard(binned)
    return steps | {
        "scorecard": lambda: lrtc.scorecard(binned).table,
        "score": partial(card.score, X),
        "to_excel": partial(card.to_excel, folder / "card.xlsx"),
    }


def _fits(fold: Fold) -> dict[str, Callable[[], Any]]:
    options: dict[str, Any] = {"binned": True, "segments": [(9, 0.0)], "special_values": {8: [-1]}}
    options |= {"max_coefficients": 30, "l1_ratio": 0.5}
    options |= {"coef_signs": {0: 1, 5: 1, 6: -1}} if fold.n_classes == 2 else {}
    trees = {name: lrtc.LogisticModelTree(n_jobs=1, **{name: x}) for name, x in options.items()}
    return {f"fit with {name}": partial(tree.fit, fold.X, fold.y) for name, tree in trees.items()}


def run(bench: Bench) -> None:
    n_rows, rows = bench.scaled(1_000_000), []
    makers: dict[str, Any] = {
        "numbers": partial(numbers, n_rows, 20),
        "levels": partial(mixed_table, n_rows, True),
        "four-classes": partial(_grades, n_rows),
    }
    for data in bench.made_up(makers):
        fold, model = data.folds[0], lrtc.LogisticModelTree(n_jobs=1)
        fit = seconds(partial(model.fit, fold.X, fold.y))
        with tempfile.TemporaryDirectory() as folder:
            for name, step in (_steps(fold, model, Path(folder)) | _fits(fold)).items():
                rows.append(
                    {"set": data.name, "step": name, "fit_s": fit, "share": seconds(step) / fit}
                )
                bench.record(rows[-1])
    if rows:
        shares = pd.DataFrame(rows).pivot_table("share", "step", "set", sort=False)
        bench.table("Time over a plain fit's", shares.reset_index())
        worst = shares[~shares.index.str.startswith("fit")].max(axis=1)
        bench.at_most(f"time over a fit's, worst step ({worst.idxmax()})", worst.max(), 1)
        for name, share in shares.max(axis=1).filter(like="fit with").items():
            bench.at_most(f"time over a plain fit's, {name}, worst set", share, 2)
