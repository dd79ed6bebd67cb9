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
from .._model.records import Pruning
from .._native.files import atomic_write
from .._plots.calibration import CalibrationChart
from .._plots.effects import EffectGrid
from .._plots.importances import NO_FEATURE
from .._plots.style import MOST_CLASSES, shortened
from .._typing import Table
from .._validation.calibration import calibration_bins
from .._validation.outcomes import read_observed, score_rows, without_class_weights
from .._validation.stability import N_BINS, StabilityTables
from . import validation
from .leaves import leaf_section
from .markup import MOST_TABLE_ROWS, element, folded, page, preformatted, table
from .overview import overview
from .pictures import picture_html, tree_html

_MOST_FEATURES = 9
_MOST_LEAVES = 100
_MOST_TEXT_LINES = 5_000
_ROWS_PER_BIN = 10


class _RowWords(NamedTuple):
    """The words for the rows that are scored."""

    heading: str
    column: str
    note: str


_HELD_OUT = _RowWords(
    "Held-out metrics",
    "held-out rows",
    "On {rows}. They are not the training table, but the figures flatter the model if it was "
    "trained on some of them.",
)
_OUT_OF_FOLD = _HELD_OUT._replace(
    note="Cross-validated on {rows}: each is predicted by a tree fitted without it."
)
_TRAINING = _RowWords(
    "Metrics on the training rows",
    "scored rows",
    "The model was trained on these {rows}, so the metrics and the calibration flatter it. "
    "For a fair review, pass other rows, or out-of-fold predictions.",
)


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
) -> Path:
    """Write one self-contained HTML page: effects, validation, tree, leaves and calibration.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator.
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
        The one of two classes whose odds are shown. None means the second.
    X_then : array-like, DataFrame or sparse matrix of shape (n_then, n_features), default=None
        Earlier rows, such as those of training. The page then shows how far X has moved from them.
    sample_weight_then : array-like of shape (n_then,), default=None
        How much each row of ``X_then`` counts.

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
    review = _Review(model, X, y, sample_weight, predictions, target)
    stability = {}
    if X_then is not None:
        weights = sample_weight_then, sample_weight
        tables = StabilityTables.of(review.reader, (X_then, X), weights, N_BINS, target)
        stability["Stability"] = list(validation.stability(tables))
    elif sample_weight_then is not None:
        raise ValueError("sample_weight_then weighs the rows of X_then, which was not given.")
    with atomic_write(path) as temporary:
        sections = {
            "What matters": list(review.effects()),
            review.rows.heading: list(review.metrics()),
            **review.validation(),
            **stability,
            "Tree": list(review.tree()),
            "Leaves": list(leaf_section(review.reader, review.shown, target)),
            **({} if review.reader.multiplies else {"Calibration": list(review.calibration())}),
            "Convergence": list(review.convergence()),
            "Settings": list(review.settings()),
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
    ) -> None:
        self.model, self.target, self.reader = model, target, Reader(model, target=target)
        self.scored = score_rows(model, X, y, sample_weight)
        outcomes, self.ends = self.scored.outcomes, self.scored.ends
        self.outcomes = outcomes._replace(weights=outcomes.weights * self.scored.weights.unit)
        self.rows = _OUT_OF_FOLD if predictions is not None else self._kind(X, y, sample_weight)
        if predictions is not None:
            self.outcomes = validation.with_predictions(self.outcomes, predictions)
        self.is_shifted = bool(self.reader.tree.class_offset.any())
        self.risk = without_class_weights(self.reader, self.outcomes)
        leaves = self.reader.tree.leaf_nodes
        self.shown = np.sort(leaves[largest(self.reader.tree.weight[leaves], _MOST_LEAVES)])

    def _kind(self, X: Table, y: Any, sample_weight: Any) -> _RowWords:
        """Choose the words for the rows, by whether they are the training table."""
        matrix = self.reader.encoding.transform(X)
        observed = read_observed(y, matrix.shape[0], self.reader.classes)
        weights = checked_weights(sample_weight, len(observed))
        is_training = are_training_rows(self.reader, matrix, observed, weights)
        return _TRAINING if is_training else _HELD_OUT

    def effects(self) -> Iterator[str]:
        reader, features = self.reader, overview(self.reader, _MOST_FEATURES)
        if features.empty:
            yield element("p", NO_FEATURE)
            return
        text = "Each comparison holds the other features fixed."
        if reader.tree.n_nodes > 1:
            whole = "the base" if reader.tree.has_base else "the mean of the leaves"
            text += f" It is true of {whole}, from which a segment of the tree may differ."
        yield element("p", f"{text} It describes the model, not a cause.")
        yield table(features)
        yield picture_html(
            lambda: EffectGrid(self.model, most=_MOST_FEATURES, target=self.target),
            "The effect of each of the strongest features",
        )

    def metrics(self) -> Iterator[str]:
        reader, what = self.reader, "class shares" if self.reader.classes else "mean"
        rows = count(len(self.ends), "row")
        source = self.rows.note.format(rows=rows)
        text = f"{source} The baseline predicts the training {what}."
        yield element("p", text, "warning" if self.rows is _TRAINING else "")
        columns = {"model": validation.scores(self.outcomes)}
        if self.is_shifted:
            columns["without class weights"] = validation.scores(self.risk)
        columns["baseline"] = validation.scores(validation.without_features(reader, self.outcomes))
        yield table(pd.DataFrame(columns).reset_index(names="metric"))
        if 1 < len(reader.classes) <= MOST_CLASSES:
            yield table(validation.confusion(reader, self.outcomes), aligned=True)

    def validation(self) -> dict[str, list[str]]:
        """Return the HTML by heading, since a classifier has two sections here."""
        scored = self.scored
        scored = scored._replace(outcomes=scored.outcomes._replace(predicted=self.risk.predicted))
        rows = np.bincount(self.ends, scored.outcomes.weights, self.reader.tree.n_nodes)
        leaves = scored.nodes[largest(rows[scored.nodes], _MOST_LEAVES)]
        if self.reader.multiplies:
            return {"Actual against expected": list(validation.rates(self.reader, scored, leaves))}
        if not self.reader.classes:
            return {"Errors by leaf": list(validation.errors(self.reader, scored, leaves))}
        tables = validation.Discrimination(self.reader, scored, leaves)
        return {"Discrimination": list(tables.measures()), "Cut-offs": list(tables.cutoffs())}

    def tree(self) -> Iterator[str]:
        yield tree_html(self.model, self.target)
        lines = export_text(self.model, target=self.target).splitlines()
        if (hidden := len(lines) - _MOST_TEXT_LINES) > 0:
            lines[_MOST_TEXT_LINES:] = [f"... and {hidden:,} more lines; export_text gives all"]
        yield folded("The rules and equations as text", preformatted("\n".join(lines)))

    def calibration(self) -> Iterator[str]:
        if self.is_shifted:
            yield element(
                "p", "This is the true risk: the shift of the class weights is taken out."
            )
        n_bins = min(max(len(self.ends) // _ROWS_PER_BIN, 2), 10)
        bins = calibration_bins(self.risk, n_bins, target=self.target)
        chart = CalibrationChart(self.risk, bins, self.reader.summary.target)
        yield picture_html(lambda: chart, "Predicted against observed, by bin")
        if len(self.reader.classes) > 2:
            yield folded("The bins of each class", table(bins.head(MOST_TABLE_ROWS), aligned=True))
        else:
            yield table(bins.drop(columns="class", errors="ignore"), aligned=True)
        yield element("h3", "By leaf")
        leaves = validation.by_leaf(self.reader, self.risk, self.ends, _MOST_LEAVES)
        yield table(leaves.rename(columns={"rows": self.rows.column}), aligned=True)

    def convergence(self) -> Iterator[str]:
        tree = self.reader.tree
        if not len(tree.leaves.terms):
            yield element("p", "The leaves are constants, which are worked out without iteration.")
            return
        failed = np.flatnonzero(~tree.converged)
        if len(failed):
            leaves = listing(map(str, failed[:20]), len(failed))
            text = f"These leaves did not converge: {leaves}. Raise max_iter or alpha."
            yield element("p", text, "warning")
        else:
            yield element("p", "Every leaf converged.")
        history = self.model.convergence_
        summary = history[history["leaf"].isin(self.shown)].groupby("leaf", as_index=False)
        fits = summary.agg(
            iterations=("iteration", "max"),
            first_loss=("loss", "first"),
            last_loss=("loss", "last"),
            last_gradient_norm=("gradient_norm", "last"),
            converged=("converged", lambda flags: "yes" if flags.all() else "no"),
        )
        # Leaves that were fitted together share one history.
        if len(fits) > 1 and len(fits.drop(columns="leaf").drop_duplicates()) == 1:
            fits = fits.head(1).assign(leaf="all")
        yield table(fits)

    def settings(self) -> Iterator[str]:
        if pruning := self.model.pruning_:
            yield element("p", f"Cross-validation chose {self._choice(pruning)}.")
        if dependence := self.reader.dependence():
            yield element("p", dependence)
        if ignored := self.model.ignored_features_:
            yield element("p", f"Left out as identifiers: {listing(ignored[:20], len(ignored))}.")
        values = {
            name: shortened(repr(value), 200) for name, value in self.model.get_params().items()
        }
        frame = pd.DataFrame({"parameter": list(values), "value": list(values.values())})
        yield folded("Parameters", table(frame))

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
