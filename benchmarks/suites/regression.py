"""The two regressors against Weka's M5P and boosting."""

from __future__ import annotations

from lrtc import ObliqueLinearTree

from ..bench import Bench
from ..models import BOOSTING, ours, tree
from ..summary import Pair, versus
from ..weka import weka
from .default import forward_holdout


def run(bench: Bench) -> None:
    trees = [
        ours("lrtc"),
        tree("oblique", ObliqueLinearTree),
        tree("oblique-linear", ObliqueLinearTree, leaf_model="pooled"),
    ]
    sets = bench.sets(lambda data: data.n_classes == 0)
    rows = bench.compare(sets, [*trees, BOOSTING, *weka(bench.options)])
    names = [model.name for model in trees]
    bench.table("Against Weka", versus(rows, [*names, "boosting"], ["weka"]))
    bench.table("Against boosting", versus(rows, names, ["boosting"]))
    pair = Pair(rows, "lrtc", "weka")
    bench.at_most("RMSE ratio to Weka", pair.ratio("rmse"), 0.93)
    bench.at_most("leaves over Weka's", pair.ratio("leaves"), 1)
    bench.at_least("speed-up over Weka", pair.speedup(), 10)
    forward_holdout(bench)
