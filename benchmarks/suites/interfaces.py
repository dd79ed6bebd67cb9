"""Every estimator, method and kind of input, each beside its closest scikit-learn peer."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_text

import lrtc

from ..bench import Bench
from ..made_up import frame, mixed_table, numbers
from ..measuring import seconds
from ..models import boosting, one_hot_encoder
from ..protocol import Fold, geometric_mean

_SIZES = {"small": 1_000, "large": 50_000}
_ESTIMATORS = [
    "LogisticModelTree",
    "LinearModelTree",
    "ObliqueLogisticTree",
    "ObliqueLinearTree",
    "MultiwayLogisticTree",
]
_METHODS = [
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "apply",
    "decision_path",
    "contributions",
]
_TEXT = ["home", "work"]
_WORST_SHOWN = 25

Call = Callable[[], Any]
Work = tuple[str, str, Call, str, Call]  # the input, our work and call, the peer's work and call


def _cart(fold: Fold) -> Any:
    kind = DecisionTreeClassifier if fold.n_classes else DecisionTreeRegressor
    return kind(min_samples_leaf=10, random_state=0)


def _peer(estimator: Any, fold: Fold) -> Any:
    if isinstance(estimator, lrtc.MultiwayLogisticTree):
        return DecisionTreeClassifier(criterion="entropy", random_state=0)
    is_model_tree = isinstance(estimator, lrtc.LogisticModelTree | lrtc.LinearModelTree)
    return boosting(fold) if is_model_tree else _cart(fold)


def _describe(peer: Any, work: str) -> str:
    final = peer[-1] if isinstance(peer, Pipeline) else peer
    return f"{'boosting' if 'Boosting' in type(final).__name__ else 'CART'} {work}"


def _inputs(estimator: Any, plain: Fold, mixed: Fold) -> Iterator[tuple[str, Any, Any, Any]]:
    """Each kind's name, X, y and peer."""
    peer = _peer(estimator, plain)
    yield "numpy", plain.X, plain.y, peer
    yield "pandas", frame(plain.X), plain.y, peer
    yield "polars", pl.from_pandas(frame(plain.X)), plain.y, peer
    thinned = sparse.csr_matrix(np.where(abs(plain.X) > 1.3, plain.X, 0))
    yield "sparse", thinned, plain.y, peer if hasattr(peer, "apply") else _cart(plain)
    text = mixed.X.astype(dict.fromkeys(_TEXT, str))
    codes = make_column_transformer((OrdinalEncoder(), _TEXT), remainder="passthrough")
    yield "pandas-text", text, mixed.y, make_pipeline(codes, peer)
    yield "polars-text", pl.from_pandas(text), mixed.y, make_pipeline(codes, peer)


def _methods(estimator: Any, kind: str, X: Any, y: np.ndarray, peer: Any) -> Iterator[Work]:
    """The fit comes first, and its timing leaves both sides fitted."""
    fits = partial(estimator.fit, X, y), partial(peer.fit, X, y)
    yield kind, "fit", fits[0], _describe(peer, "fit"), fits[1]
    for method in filter(partial(hasattr, estimator), _METHODS):
        closest = next(filter(partial(hasattr, peer), [method, "predict_proba", "predict"]))
        call, peer_call = partial(getattr(estimator, method), X), partial(getattr(peer, closest), X)
        yield kind, method, call, _describe(peer, closest), peer_call


def _search(estimator: Any, fold: Fold) -> Work:
    def search(model: Any) -> Call:
        pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
        grid = GridSearchCV(pipeline, {"model__max_depth": [3, 6]}, cv=3, error_score="raise")
        return partial(grid.fit, frame(fold.X), fold.y)

    peer = _peer(estimator, fold)
    return "pipeline", "search", search(estimator), _describe(peer, "search"), search(peer)


def _shipping(estimator: Any, fold: Fold, folder: Path) -> Iterator[Work]:
    """scikit-learn has no exports but text, so that stands beside all three of ours."""
    model = clone(estimator).fit(frame(fold.X), fold.y)
    peer = _peer(estimator, fold).fit(fold.X, fold.y)
    path, peer_path = folder / "model.json", folder / "model.joblib"
    save, dump = partial(lrtc.save, model, path), partial(joblib.dump, peer, peer_path)
    yield "model", "save", save, _describe(peer, "joblib.dump"), dump
    load, peer_load = partial(lrtc.load, path), partial(joblib.load, peer_path)
    yield "model", "load", load, _describe(peer, "joblib.load"), peer_load
    cart = peer if hasattr(peer, "apply") else _cart(fold).fit(fold.X, fold.y)
    as_text = partial(export_text, cart, max_depth=cart.get_depth())
    exports: dict[str, Call] = {
        "export_text": partial(lrtc.export_text, model),
        "to_sql": partial(lrtc.to_sql, model, "rows", dialect="duckdb"),
        "to_onnx": partial(lrtc.to_onnx, model),
    }
    for name, export in exports.items():
        yield "model", name, export, "CART export_text", as_text


def _all_work(estimator: Any, n_rows: int) -> Iterator[Work]:
    classify = is_classifier(estimator)
    plain, mixed = numbers(n_rows, 10, classify), mixed_table(n_rows, classify)
    for kind, X, y, peer in _inputs(estimator, plain, mixed):
        yield from _methods(estimator, kind, X, y, peer)
    yield _search(estimator, plain)
    with tempfile.TemporaryDirectory() as folder:
        yield from _shipping(estimator, plain, Path(folder))


def _time_estimator(bench: Bench, name: str, size: str) -> Iterator[dict[str, Any]]:
    estimator = getattr(lrtc, name)(n_jobs=1)
    for kind, work, call, peer, peer_call in _all_work(estimator, bench.scaled(_SIZES[size])):
        if size == "small" or kind == "model":  # a first call pays for imports
            call(), peer_call()
        ours, theirs = seconds(call), seconds(peer_call)
        row = {"model": name, "set": size, "input": kind, "work": work, "peer": peer}
        timed = row | {"seconds": ours, "peer_seconds": theirs, "gap": ours / theirs}
        bench.record(timed)
        yield timed


def _one_row(bench: Bench) -> None:
    fold = mixed_table(bench.scaled(5_000), classify=True)
    pipeline = make_pipeline(one_hot_encoder(), StandardScaler(), LogisticRegression())
    row = fold.X_test[:1]
    ours, theirs = (
        seconds(partial(model.fit(fold.X, fold.y).predict_proba, row))
        for model in (lrtc.LogisticModelTree(n_jobs=1), pipeline)
    )
    bench.record({"set": "one-row", "seconds": ours, "peer_seconds": theirs})
    bench.at_least("one DataFrame row, speed-up over a Pipeline", theirs / ours, 5)


def _import_time(bench: Bench) -> None:
    """``import lrtc`` alone loads nothing, so this asks for an estimator too."""
    script = (
        "import time, sklearn.base; start = time.perf_counter();"
        "from lrtc import LogisticModelTree; print(time.perf_counter() - start)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", script]) for _ in range(3)]
    extra = statistics.median(map(float, runs))
    bench.record({"set": "import", "seconds": extra})
    bench.at_most("seconds to import an estimator, after scikit-learn", extra, 0.1)


@np.errstate(divide="ignore")  # CART takes the logarithm of zero
def run(bench: Bench) -> None:
    rows = pd.DataFrame(
        row
        for name in _ESTIMATORS
        for size in _SIZES
        if bench.wants(size) and name not in bench.options.without
        for row in _time_estimator(bench, name, size)
    )
    if not rows.empty:
        bench.table("The widest gaps: our time over the peer's", rows.nlargest(_WORST_SHOWN, "gap"))
        for key in ("work", "input"):
            gaps = rows.pivot_table("gap", ["set", key], "model", geometric_mean, sort=False)
            bench.table(f"Gap by {key}, geometric mean", gaps.reset_index())
    if bench.wants("one-row"):
        _one_row(bench)
    if bench.wants("import"):
        _import_time(bench)
