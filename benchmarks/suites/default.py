"""LogisticModelTree's defaults against Weka's LMT and boosting."""

from __future__ import annotations

from sklearn.model_selection import TimeSeriesSplit

from ..bench import Bench
from ..models import BOOSTING, ours
from ..protocol import geometric_mean, read_set
from ..summary import Pair, by_set, figures, versus
from ..weka import weka

# Weka's LMT gives no answer on these public sets, so their targets are absolute.
_LOG_LOSS_TARGETS = {"fars": 0.745, "nycflights13-late": 0.436}


def run(bench: Bench) -> None:
    hinges = ours("hinges", n_hinges=bench.options.hinges)
    models = [ours("lrtc"), hinges, BOOSTING, *weka(bench.options)]
    rows = bench.compare(bench.sets(lambda data: data.n_classes > 0), models)
    if bench.options.weka:
        shared = rows["set"].isin(figures(rows, "weka", "fit_s").dropna().index)
        rows, others = rows[shared], rows[~shared]
        bench.table("Sets that Weka skipped or did not finish", by_set(others))
    else:
        others = rows
    sizes = ("all", "small", "large")
    bench.table("Against Weka", versus(rows, ["lrtc", "hinges", "boosting"], ["weka"], sizes))
    bench.table("Against boosting", versus(rows, ["lrtc", "hinges"], ["boosting"], sizes))

    pair = Pair(rows, "lrtc", "weka")
    bench.at_most("log-loss ratio to Weka", pair.log_loss_ratio(), 0.78)
    bench.at_most("the same with hinges", Pair(rows, "hinges", "weka").log_loss_ratio(), 0.76)
    bench.at_least("mean accuracy", pair.ours("accuracy").mean(), 88.6)
    bench.at_least("accuracy over Weka's, worst set", pair.accuracy_gains().min(), -3)
    bench.at_most("leaves", geometric_mean(pair.ours("leaves")), 3.5)
    bench.at_least("speed-up over Weka, worst set", pair.speedups().min(), 3)
    for size, bound in {"small": 15, "large": 40}.items():
        for peer, least in {"weka": bound, "boosting": 2}.items():
            speedup = Pair(rows, "lrtc", peer, size).speedup()
            bench.at_least(f"speed-up over {peer}, {size} sets", speedup, least)
    hard = Pair(others, "lrtc", "boosting")
    for name in hard.sets.intersection(list(_LOG_LOSS_TARGETS)):
        bench.at_least(f"speed-up over boosting, {name}", hard.speedups()[name], 1)
        bench.at_most(f"log loss, {name}", hard.ours("log_loss")[name], _LOG_LOSS_TARGETS[name])
    forward_holdout(bench)


def forward_holdout(bench: Bench) -> None:
    options = bench.options
    sets = (read_set(options.folder / f"{name}.parquet", True) for name in options.time_ordered)
    models = [
        ours("lrtc"),
        ours("time-ordered-cv", cv=TimeSeriesSplit()),
        ours("one-leaf", max_depth=0),
        BOOSTING,
    ]
    bench.table("Trained on the first 80% of the rows", by_set(bench.compare(sets, models)))
