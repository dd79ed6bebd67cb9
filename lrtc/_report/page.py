"""Define ``report``, which writes the page for a model review.

It scores the rows once, writes the short sections, and puts all sections in order.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._config import __version__
from .._data.targets import checked_weights
from .._explain import export_text
from .._explain.reader import Reader
from .._explain.text import headline
from .._explain.training_rows import are_training_rows
from .._explain.wording import count, largest, listing, number
from .._model.fitted import FittedModel
from .._model.pipelines import takes_pipelines
from .._model.records import Pruning
from .._native.files import atomic_write
from .._plots.calibration import CalibrationChart
from .._plots.effects import EffectGrid
from .._plots.importances import NO_FEATURE
from .._plots.style import MOST_CLASSES, shortened
from .._typing import Table
from .._uncertainty.resamples import Resamples, refits_of
from .._validation.calibration import calibration_bins
from .._validation.outcomes import read_observed, score_rows, without_class_weights
from .._validation.stability import N_BINS, StabilityTables
from . import validation
from .markup import element, folded, page, preformatted, table
from .pictures import picture_html, tree_html
from .summary import PlainSummary

_MOST_FEATURES = 9
_MOST_LEAVES = 30
_OPEN_TEXT_LINES = 200
_MOST_TEXT_LINES = 5_000
_ROWS_PER_BIN = 10


class _RowWords(NamedTuple):
    """The words for the rows that are scored."""

    heading: str
    note: str


_HELD_OUT = _RowWords(
    "Held-out metrics",
    "The figures are from {rows}. They are not the training table, but the figures flatter the "
    "model if it was trained on some of them.",
)
_OUT_OF_FOLD = _HELD_OUT._replace(
    note="The figures are from {rows}, each predicted by a tree that was fitted without it."
)
_TRAINING = _RowWords(
    "Metrics on the training rows",
    "The model was trained on these {rows}, so the figures flatter it. For a fair review, pass "
    "other rows, out-of-fold predictions, or resamples.",
)


@takes_pipelines
def report(
    model: FittedModel,
    X: Table,
    y: Any,
    path: str | os.PathLike[str] = "report.html",
    *,
    sample_weight: Any = None,
    predictions: Any = None,
    title: str = "Model review",
    target: Any = None,
    X_then: Table | None = None,
    sample_weight_then: Any = None,
    resamples: Resamples | None = None,
) -> Path:
    """Write one self-contained HTML page: a plain summary, and then all that a validator needs.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator, or a Pipeline or search that ends in one.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        Rows that the model was not trained on. If they are the training table, the page says so.
    y : array-like of shape (n_samples,)
        Their true classes or numbers.
    path : str or path-like, default="report.html"
        The file to write. A failed write leaves an old file whole.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row of X counts.
    predictions : array-like of shape (n_samples, n_classes) or (n_samples,), default=None
        For a model that was trained on X: out-of-fold probabilities or predictions, as
        ``cross_val_predict`` gives them. They are scored in place of the model's own.
    title : str, default="Model review"
        The page's heading.
    target : class label, default=None
        The class that is shown. None means the second of two, or all of more.
    X_then : array-like, DataFrame or sparse matrix of shape (n_then, n_features), default=None
        Earlier rows, such as those of training. The page then shows how far X has moved from them.
    sample_weight_then : array-like of shape (n_then,), default=None
        How much each row of ``X_then`` counts.
    resamples : Resamples, default=None
        The result of ``resample`` for this model. The effects then have bands, the splits say how
        often they recur, and a section gives the performance of the refits.

    Returns
    -------
    pathlib.Path
        The path of the page.

    See Also
    --------
    validation_table : Its measures of ranking, as a table.
    stability_table : Its measures of drift, as a table.

    Examples
    --------
    >>> import lrtc, tempfile
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> model = lrtc.LogisticModelTree(max_depth=0, leaf_features=["age"]).fit(X[:500], y[:500])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = lrtc.report(model, X[500:], y[500:], f"{folder}/loans.html", title="Loans")
    ...     "<title>Loans</title>" in page.read_text(encoding="utf-8")
    True
    """
    review = _Review(model, X, y, sample_weight, predictions, target, resamples)
    stability = {}
    if X_then is not None:
        weights = sample_weight_then, sample_weight
        tables = StabilityTables.of(review.reader, (X_then, X), weights, N_BINS, target)
        stability["Stability"] = list(validation.stability(tables))
    elif sample_weight_then is not None:
        raise ValueError("sample_weight_then weighs the rows of X_then, which was not given.")
    with atomic_write(path) as temporary:
        sections = {
            "Summary": list(review.summary()),
            "Effects": list(review.effects()),
            "Tree and equations": list(review.tree()),
            review.rows.heading: list(review.metrics()),
            **review.validation(),
            **({"Refits": list(validation.refits(resamples))} if resamples else {}),
            **stability,
            "The fit": list(review.fit()),
        }
        subtitle = f"{headline(review.reader)}. Made with lrtc {__version__}."
        temporary.write_text(page(title, subtitle, sections), encoding="utf-8")
    return Path(path)


class _Review:
    """Holds the model and the scored rows. Each public method gives the HTML of a section."""

    def __init__(
        self,
        model: FittedModel,
        X: Table,
        y: Any,
        sample_weight: Any,
        predictions: Any,
        target: Any,
        resamples: Resamples | None,
    ) -> None:
        self.model, self.target, self.reader = model, target, Reader(model, target=target)
        self.refits, self.X = refits_of(model, resamples), X
        self.scored = score_rows(model, X, y, sample_weight)
        outcomes, self.ends = self.scored.outcomes, self.scored.ends
        self.outcomes = outcomes._replace(weights=outcomes.weights * self.scored.weights.unit)
        self.rows = _OUT_OF_FOLD if predictions is not None else self._kind(X, y, sample_weight)
        if predictions is not None:
            self.outcomes = validation.with_predictions(self.outcomes, predictions)
        self.is_shifted = bool(self.reader.tree.class_offset.any())
        self.risk = without_class_weights(self.reader, self.outcomes)

    def _kind(self, X: Table, y: Any, sample_weight: Any) -> _RowWords:
        """Choose the words for the rows, by whether they are the training table."""
        matrix = self.reader.encoding.transform(X)
        observed = read_observed(y, matrix.shape[0], self.reader.classes)
        weights = checked_weights(sample_weight, len(observed))
        is_training = are_training_rows(self.reader, matrix, observed, weights)
        return _TRAINING if is_training else _HELD_OUT

    def summary(self) -> Iterator[str]:
        matrix = self.reader.encoding.read(self.X)
        summary = PlainSummary(self.reader, self.risk, matrix, self.ends)
        yield element("p", summary.quality(), "lead")
        source = self.rows.note.format(rows=count(len(self.ends), "row"))
        yield element("p", source, "warning" if self.rows is _TRAINING else "")
        yield from summary.features()
        yield from summary.segments()

    def effects(self) -> Iterator[str]:
        if not self.model.feature_importances_.any():
            yield element("p", NO_FEATURE)
            return
        yield element("p", "Each panel changes one feature and holds the others fixed.")
        yield picture_html(
            lambda: EffectGrid(self.model, None, _MOST_FEATURES, self.target, refits=self.refits),
            "The effect of each of the strongest features",
        )

    def tree(self) -> Iterator[str]:
        if self.reader.tree.n_nodes > 1:
            yield tree_html(self.model, self.target, self.refits)
        lines = export_text(self.model, target=self.target).splitlines()[1:]
        if (hidden := len(lines) - _MOST_TEXT_LINES) > 0:
            lines[_MOST_TEXT_LINES:] = [f"... and {hidden:,} more lines; export_text gives all"]
        text = preformatted("\n".join(lines).strip())
        yield text if len(lines) <= _OPEN_TEXT_LINES else folded("The equations", text)

    def metrics(self) -> Iterator[str]:
        reader, what = self.reader, "class shares" if self.reader.classes else "mean"
        yield element("p", f"The baseline predicts the training {what}.")
        columns = {"model": validation.scores(self.outcomes)}
        if self.is_shifted:
            columns["without class weights"] = validation.scores(self.risk)
        columns["baseline"] = validation.scores(validation.without_features(reader, self.outcomes))
        yield table(pd.DataFrame(columns).reset_index(names="metric"))
        if 1 < len(reader.classes) <= MOST_CLASSES:
            yield table(validation.confusion(reader, self.outcomes), aligned=True)

    def validation(self) -> dict[str, list[str]]:
        """Return the sections that suit the kind of target, as HTML by heading."""
        reader, scored = self.reader, self.scored
        scored = scored._replace(outcomes=scored.outcomes._replace(predicted=self.risk.predicted))
        rows = np.bincount(self.ends, scored.outcomes.weights, reader.tree.n_nodes)
        leaves = scored.nodes[largest(rows[scored.nodes], _MOST_LEAVES)]
        if reader.multiplies:
            return {"Actual against expected": list(validation.rates(reader, scored, leaves))}
        calibration = list(self._calibration())
        if not reader.classes:
            return {"Calibration": [*calibration, *validation.errors(reader, scored, leaves)]}
        tables = validation.Discrimination(reader, scored, leaves)
        return {
            "Discrimination": list(tables.measures()),
            "Cut-offs": list(tables.cutoffs()),
            "Calibration": calibration,
        }

    def _calibration(self) -> Iterator[str]:
        if self.is_shifted:
            yield element("p", "This is the true risk, without the shift of the class weights.")
        n_bins = min(max(len(self.ends) // _ROWS_PER_BIN, 2), 10)
        bins = calibration_bins(self.risk, n_bins, target=self.target)
        chart = CalibrationChart(self.risk, bins, self.reader.summary.target)
        yield picture_html(lambda: chart, "Predicted against observed, by bin")

    def fit(self) -> Iterator[str]:
        """Yield whether the fit converged, what cross-validation chose, and the parameters."""
        tree = self.reader.tree
        if len(failed := np.flatnonzero(~tree.converged)):
            leaves = listing(map(str, failed[:20]), len(failed))
            text = f"These leaves did not converge: {leaves}. Raise max_iter or alpha."
            yield element("p", text, "warning")
        elif len(tree.leaves.terms):
            yield element("p", "Every leaf converged.")
        if pruning := self.model.pruning_:
            yield element("p", f"Cross-validation chose {self._choice(pruning)}.")
        settings = (
            f"{name}={shortened(repr(x), 200)}" for name, x in self.model.get_params().items()
        )
        yield element("p", f"Parameters: {', '.join(settings)}.", "small")

    def _choice(self, pruning: Pruning) -> str:
        """Describe the pruning that cross-validation chose."""
        tree, share = self.reader.tree, number(pruning.share, 3)
        if tree.n_nodes == 1:
            return "a single leaf"
        multiplier = f"a pruning multiplier of {number(pruning.multiplier, 3)}"
        if not pruning.share:
            return multiplier
        if tree.has_base:  # in a model that an earlier release stored
            return f"{multiplier}, and shrank each leaf's changes by a share of {share}"
        return f"{multiplier}, and blended a share of {share} of its parent into each leaf"
