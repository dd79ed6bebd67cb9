"""Noisy two-class tables, as in credit, health and marketing, with CatBoost as the yardstick."""

from __future__ import annotations

from ..bench import Bench
from ..protocol import geometric_mean
from ..summary import Pair, figures, versus
from .default import TREES, peers


def run(bench: Bench) -> None:
    rows = bench.compare(bench.sets(lambda data: data.n_classes == 2), [*TREES, *peers()])
    trees, others = ([model.name for model in each] for each in (TREES, peers()))
    bench.table("Against boosting", versus(rows, trees, others))
    bench.at_most(
        "log-loss ratio to CatBoost", Pair(rows, "lrtc", "catboost").log_loss_ratio(), 0.99
    )
    bench.at_most("coefficients", geometric_mean(figures(rows, "lrtc", "coefficients")), 22)
