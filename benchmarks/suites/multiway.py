"""MultiwayLogisticTree against CART with entropy, all unpruned, and on very many levels."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.tree import DecisionTreeClassifier

from lrtc import MultiwayLogisticTree

from ..bench import Bench
from ..made_up import many_levels
from ..models import one_hot, tree
from ..summary import Pair, by_set, figures, versus

_LOGISTIC = tree("logistic", MultiwayLogisticTree, n_jobs=1)
_ROWS = {"40000-levels-100000-rows": 100_000, "40000-levels-1000000-rows": 1_000_000}


def run(bench: Bench) -> None:
    cart = tree("cart", DecisionTreeClassifier, criterion="entropy", random_state=0)
    models = [
        _LOGISTIC,
        tree("gain", MultiwayLogisticTree, criterion="information_gain", n_jobs=1),
        replace(cart, encode=one_hot),
    ]
    rows = bench.compare(bench.sets(lambda data: data.n_classes > 0), models)
    sizes = ("all", "small", "large")
    bench.table("Against CART", versus(rows, ["logistic", "gain"], ["cart"], sizes))
    bench.at_most("fit time over CART's", Pair(rows, "logistic", "cart").ratio("fit_s"), 1.5)
    _on_many_levels(bench)


def _on_many_levels(bench: Bench) -> None:
    makers: dict[str, Any] = {
        name: partial(many_levels, bench.scaled(n_rows), bench.scaled(40_000))
        for name, n_rows in _ROWS.items()
    }
    rows = bench.compare(bench.made_up(makers), [replace(_LOGISTIC, least_fits=3)])
    bench.table("A column with 40,000 levels", by_set(rows))
    tenth, full = figures(rows, "logistic", "fit_s").reindex(list(_ROWS))
    bench.at_most("time for ten times the rows, with 40,000 levels", full / tenth, 13)
