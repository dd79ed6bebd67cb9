"""The two regressors against Weka's M5P and boosting."""

from __future__ import annotations

from lrtc import ObliqueLinearTree

from ..bench import Bench
from ..boosters import boosters
from ..models import BOOSTING, ours, tree
from ..protocol import geometric_mean
from ..summary import Pair, versus
from ..weka import weka
from .default import forward_holdout


def run(bench: Bench) -> None:
    trees = [
        ours("lrtc"),
        tree("oblique", ObliqueLinearTree, n_jobs=1),
        tree("oblique-linear", ObliqueLinearTree, leaf_model="pooled", n_jobs=1),
    ]
    sets = bench.sets(lambda data: data.n_classes == 0)
    peers = [BOOSTING, *boosters("lightgbm")]
    rows = bench.compare(sets, [*trees, *peers, *weka(bench.options)])
    names, others = ([model.name for model in each] for each in (trees, peers))
    bench.table("Against Weka", versus(rows, [*names, *others], ["weka"]))
    bench.table("Against boosting", versus(rows, names, others))
    pair = Pair(rows, "lrtc", "weka")
    bench.at_most("RMSE ratio to Weka", pair.ratio("rmse"), 0.867)
    bench.at_most("coefficients", geometric_mean(pair.ours("coefficients")), 146)
    bench.at_most("leaves over Weka's", pair.ratio("leaves"), 1)
    bench.at_least("speed-up over Weka", pair.speedup(), 6)
    forward_holdout(bench)
