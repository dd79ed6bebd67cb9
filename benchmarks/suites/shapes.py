"""The default fit on odd shapes, against scaled logistic regression and boosting."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

from ..bench import OVER_LIMIT, Bench
from ..made_up import frame, hold_out, many_levels, noisy, normal, numbers, signal, with_test_rows
from ..measuring import Model
from ..models import boosting, encoder, one_hot, ours, transformed
from ..protocol import DataSet, Fold
from ..summary import by_set, figures

_BOOSTING_LEVELS = 255
_WORDS_PER_ROW = 60
# The peer and the most that the time may be over its, where that is not twice the slower peer's.
_BOUNDS = {"10000-levels": ("boosting", 1.0), "sparse-text": ("logistic", 3.0)}


def _many_classes(n_rows: int) -> Fold:
    X = normal(n_rows, 20)
    scores = np.column_stack([signal(X, seed) for seed in range(100)])
    noise = np.random.default_rng(0).gumbel(size=scores.shape)
    return hold_out(X, (scores + noise).argmax(axis=1), n_rows)


def _half_missing(n_rows: int) -> Fold:
    X = normal(n_rows, 20)
    y = noisy(signal(X)) > 0
    X[np.random.default_rng(0).random(X.shape) < 0.5] = np.nan
    return hold_out(frame(X), y, n_rows)


def _rare_positives(n_rows: int) -> Fold:
    X = normal(n_rows, 20)
    score = noisy(signal(X))
    return hold_out(X, score > np.quantile(score[:n_rows], 0.999), n_rows)


def _text(n_rows: int, n_words: int) -> Fold:
    """Tf-idf of words drawn by Zipf's law, of which a tenth bear on the label."""
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(1, n_words + 1)
    row = np.arange(with_test_rows(n_rows), dtype=np.int32).repeat(_WORDS_PER_ROW)
    word = rng.choice(n_words, size=len(row), p=frequency / frequency.sum()).astype(np.int32)
    counts = sparse.csr_matrix((np.ones(len(row)), (row, word)), (row[-1] + 1, n_words))
    X = TfidfTransformer().fit_transform(counts)
    score = X @ (rng.normal(scale=10, size=n_words) * (rng.random(n_words) < 0.1))
    return hold_out(X, noisy(score - np.median(score)) > 0, n_rows)


def _logistic(fold: Fold) -> Any:
    scaler = StandardScaler(with_mean=not sparse.issparse(fold.X))
    return make_pipeline(scaler, LogisticRegression(max_iter=500))


def _fewer_levels(fold: Fold) -> Fold:
    """Boosting refuses more than 255 levels, so the rarest become one."""
    if not isinstance(fold.X, pd.DataFrame):
        return fold
    levels = dict.fromkeys(fold.X.select_dtypes("category"), "category")
    codes = OrdinalEncoder(
        max_categories=_BOOSTING_LEVELS, handle_unknown="use_encoded_value", unknown_value=np.nan
    )
    coded = encoder(codes, verbose_feature_names_out=False).set_output(transform="pandas")
    fold = transformed(fold, coded)
    X, X_test = fold.X.astype(levels), fold.X_test.astype(levels)
    return Fold(X, fold.y, X_test, fold.y_test, fold.n_classes)


def _is_dense(data: DataSet) -> bool:
    return not sparse.issparse(data.folds[0].X)


def run(bench: Bench) -> None:
    scaled = bench.scaled
    makers: dict[str, Any] = {
        "tall": partial(numbers, scaled(1_000_000), 10),
        "wide": partial(numbers, scaled(2_000), scaled(5_000)),
        "100-classes": partial(_many_classes, scaled(20_000)),
        "10000-levels": partial(many_levels, scaled(100_000), scaled(10_000)),
        "half-missing": partial(_half_missing, scaled(100_000)),
        "rare-positives": partial(_rare_positives, scaled(500_000)),
        "sparse-text": partial(_text, scaled(50_000), scaled(50_000)),
    }
    peers = [
        Model("logistic", _logistic, partial(one_hot, sparse_threshold=0.3)),
        Model("boosting", boosting, _fewer_levels, takes=_is_dense),
    ]
    rows = bench.compare(bench.made_up(makers), [ours("lrtc"), *peers])
    bench.table("Default fit", by_set(rows))
    times = pd.DataFrame({peer.name: _least_seconds(bench, rows, peer.name) for peer in peers})
    times["the slower peer"] = times.max(axis=1)
    for name, own in figures(rows, "lrtc", "fit_s").items():
        peer, bound = _BOUNDS.get(name, ("the slower peer", 2))
        bench.at_most(f"fit time over {peer}'s, {name}", own / times[peer].get(name, np.nan), bound)


def _least_seconds(bench: Bench, rows: pd.DataFrame, peer: str) -> pd.Series:
    """The time limit stands in for a fit that it cut short."""
    cut_short = figures(rows, peer, "failure") == OVER_LIMIT
    return figures(rows, peer, "fit_s").mask(cut_short, bench.options.limit)
