"""MultiwayLogisticTree against CART with entropy, all unpruned."""

from __future__ import annotations

from dataclasses import replace

from sklearn.tree import DecisionTreeClassifier

from lrtc import MultiwayLogisticTree

from ..bench import Bench
from ..models import one_hot, tree
from ..summary import versus


def run(bench: Bench) -> None:
    cart = tree("cart", DecisionTreeClassifier, criterion="entropy", random_state=0)
    models = [
        tree("logistic", MultiwayLogisticTree),
        tree("gain", MultiwayLogisticTree, criterion="information_gain"),
        replace(cart, encode=one_hot),
    ]
    rows = bench.compare(bench.sets(lambda data: data.n_classes > 0), models)
    sizes = ("all", "small", "large")
    bench.table("Against CART", versus(rows, ["logistic", "gain"], ["cart"], sizes))
