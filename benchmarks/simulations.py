"""Made-up tables whose true risks are known, crossing the ways in which real ones go wrong."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from lrtc import LogisticModelTree

SIZES = (300, 3_000, 30_000, 300_000)
RATES = (0.5, 0.05, 0.001)
COLUMNS = ("continuous", "discrete", "long tails")
ROWS = (
    "independent", "survey weights", "frequency table", "copies",
    "panel", "shuffled panel", "drift", "drift with a clock",
)  # fmt: skip
EFFECTS = np.array([0.8, -0.5, 0.5, 0.25, 0.0])  # per standard deviation, roughly
FEWEST_EVENTS = 10
_REPEATS = {"copies": 4, "panel": 6, "shuffled panel": 6}
_NEW_ROWS = 20_000


class Cell(NamedTuple):
    size: int
    rate: float
    columns: str
    rows: str

    @property
    def events(self) -> float:
        """Of independent rows or units."""
        return self.size * self.rate / _REPEATS.get(self.rows, 1)

    @property
    def has_known_slopes(self) -> bool:
        """Whether the sample is large, and no hidden effect flattens the slopes."""
        return self.events >= 3_000 and self.rows in ROWS[:4]


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    X_new: np.ndarray
    risk_new: np.ndarray


def cells(sizes: tuple[int, ...] = SIZES) -> Iterator[Cell]:
    for cell in itertools.starmap(Cell, itertools.product(sizes, RATES, COLUMNS, ROWS)):
        is_possible = cell.rows != "frequency table" or cell.columns == "discrete"
        if is_possible and cell.events >= FEWEST_EVENTS:
            yield cell


def _columns(normal: np.ndarray, kind: str) -> np.ndarray:
    if kind == "long tails":
        return (np.exp(normal) - 1.65) / 2
    if kind == "discrete":  # an age in years, a small count and three flags
        steps = np.column_stack([(12 * normal[:, 0]).round() / 12, normal[:, 1].round()])
        return np.column_stack([steps.clip(-2.5, 2.5), 2.0 * (normal[:, 2:] > 0.5)])
    return normal


def _wandering(rng: np.random.Generator, n_rows: int, width: int, span: float) -> np.ndarray:
    """Series of variance 1 that forget their past in about ``span`` rows."""
    keep = np.exp(-1 / span)
    shocks = rng.normal(size=(n_rows, width)) * np.sqrt(1 - keep**2)
    return lfilter([1], [1, -keep], shocks, axis=0, zi=keep * rng.normal(size=(1, width)))[0]


def _draw(
    rng: np.random.Generator, cell: Cell, n_rows: int, unit: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The columns, and the part of the log-odds that they do not show."""
    normal, hidden = rng.normal(size=(n_rows, len(EFFECTS))), np.zeros(n_rows)
    if "panel" in cell.rows:
        hidden = 2 * rng.normal(size=n_rows)
        if unit is not None:
            normal[:, [0, 1, 2, 4]], hidden = normal[unit][:, [0, 1, 2, 4]], hidden[unit]
    if "drift" in cell.rows:
        series = _wandering(rng, n_rows, len(EFFECTS) + 1, cell.size / 60)
        hidden = series[:, -1]
        normal = normal if "clock" in cell.rows else 0.95 * series[:, :-1] + 0.3 * normal
    return _columns(normal, cell.columns), hidden


def simulate(cell: Cell, seed: int) -> Sample:
    rng = np.random.default_rng([seed, cell.size, COLUMNS.index(cell.columns)])
    n_rows, unit = cell.size, np.arange(cell.size) // _REPEATS.get(cell.rows, 1)
    X, hidden = _draw(rng, cell, n_rows, unit)
    X_new, hidden_new = _draw(rng, cell._replace(size=min(n_rows, 3_000)), _NEW_ROWS)
    signal, signal_new = X @ EFFECTS + hidden, X_new @ EFFECTS + hidden_new
    intercept = brentq(lambda b: expit(b + signal_new).mean() - cell.rate, -1e3, 50)
    y, weights = (rng.random(n_rows) < expit(intercept + signal)).astype(int), None
    if cell.rows == "survey weights":
        weights = (1_000 * rng.lognormal(0, 0.5, n_rows)).round()
    elif cell.rows == "frequency table":
        table, weights = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
        X, y = table[:, :-1], table[:, -1].astype(int)
    elif cell.rows == "copies":
        X, y = X[unit], y[unit]
    elif "clock" in cell.rows:
        later = n_rows + rng.integers(n_rows // 4, size=_NEW_ROWS)
        X, X_new = np.column_stack([X, np.arange(n_rows)]), np.column_stack([X_new, later])
    if cell.rows in ("copies", "shuffled panel"):
        order = rng.permutation(n_rows)
        X, y = X[order], y[order]
    return Sample(X, y, weights, X_new, expit(intercept + signal_new))


def _expected_loss(risk: np.ndarray, predicted: np.ndarray | float) -> float:
    predicted = np.clip(predicted, 1e-6, 1 - 1e-6)
    return float(-np.mean(risk * np.log(predicted) + (1 - risk) * np.log1p(-predicted)))


def _peer_losses(cell: Cell, sample: Sample) -> tuple[float, float]:
    """Of scaled logistic regression and of class shares, told what the weights mean."""
    weights = sample.weights
    if cell.rows == "survey weights" and weights is not None:
        weights = weights / weights.mean()
    scaler = StandardScaler().fit(sample.X, sample_weight=weights)
    peer = LogisticRegression(tol=1e-7).fit(scaler.transform(sample.X), sample.y, weights)
    predicted = peer.predict_proba(scaler.transform(sample.X_new))[:, 1]
    share = float(np.average(sample.y, weights=weights))
    return _expected_loss(sample.risk_new, predicted), _expected_loss(sample.risk_new, share)


def measure(cell: Cell, n_seeds: int) -> dict[str, float]:
    """The default's mean loss over the better peer's, and the largest error of its mean slopes."""
    losses, slopes, leaves = [], [], []
    for seed in range(n_seeds):
        sample = simulate(cell, seed)
        if sample.y.min() == sample.y.max():
            continue
        model = LogisticModelTree().fit(sample.X, sample.y, sample.weights)
        ours = _expected_loss(sample.risk_new, model.predict_proba(sample.X_new)[:, 1])
        losses.append((ours, *_peer_losses(cell, sample)))
        # The best straight line through the model's log-odds, whatever its leaves.
        design = np.column_stack([sample.X_new, np.ones(_NEW_ROWS)])
        line = np.linalg.lstsq(design, model.decision_function(sample.X_new), rcond=None)[0]
        slopes.append(line[: len(EFFECTS)])
        leaves.append(model.get_n_leaves())
    ours, *peers = np.mean(losses, axis=0)
    error = np.abs(np.mean(slopes, axis=0) - EFFECTS).max() if cell.has_known_slopes else np.nan
    return {"loss_ratio": ours / min(peers), "slope_error": error, "leaves": np.mean(leaves)}
