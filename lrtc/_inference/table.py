"""``leaf_inference``: refits each leaf, and lays the results out as a table."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._config.limits import MAX_DENSIFIED_CELLS, check_limit
from .._config.params import feature_indices
from .._explain.reader import Reader
from .._explain.training_rows import are_training_rows
from .._explain.wording import listing
from .._model.fitted import FittedModel
from .._model.tree import SLOPE, SPECIAL, Terms
from .._typing import Bools, Floats, Ints, Matrix, Table
from .._validation.metrics import check_confidence
from .._validation.outcomes import read_outcomes, read_weights
from .curves import find_points, has_hinges, straightened
from .leaf_rows import LeafRows, standardised
from .lines import Design, Line
from .refit import Estimate, fit_linear, fit_logistic

MAX_LEAF_COEFFICIENTS = 2_000
# With fewer, the normal approximation for a logit says little.
ROWS_PER_COEFFICIENT = 5

_NUMBERS = ("coefficient", "standard_error", "lower", "upper", "p_value")
_RATIOS = {"odds_ratio": "coefficient", "odds_ratio_lower": "lower", "odds_ratio_upper": "upper"}
_COLUMNS = (
    *("leaf", "rows", "class", "against_class", "term"),
    *(*_NUMBERS, *_RATIOS, "relative_to", "note"),
)


class NoEstimate(Exception):
    """Its message is the note that stands in for a leaf's numbers."""


def leaf_inference(
    model: FittedModel, X: Table, y: Any, sample_weight: Any, confidence: float, target: Any
) -> pd.DataFrame:
    check_confidence(confidence)
    reader, ends = Reader(model, target=target), model.apply(X)
    y = read_outcomes(model, X, y).observed
    matrix = reader.encoding.transform(X)
    given, robust, _ = read_weights(model, sample_weight, len(y), matrix, y)
    if given is not None and robust:
        given = given / given[given > 0].mean()
    weights = np.ones(len(y)) if given is None else given
    terms = _fair_terms(reader, matrix, y, given)
    if dependence := reader.dependence():
        warnings.warn(
            "leaf_inference takes rows to be independent, but the training rows were not. "
            f"{dependence} If these rows are like them, the intervals are too narrow.",
            stacklevel=3,
        )
    refits = Refits(reader, terms, matrix, y, weights, robust, confidence)
    order = np.flatnonzero(weights)
    order = order[ends[order].argsort(kind="stable")]
    groups = np.split(order, ends[order].searchsorted(np.arange(1, reader.tree.n_nodes)))
    lines = [
        line for leaf in reader.tree.leaf_nodes.tolist() for line in refits.of(leaf, groups[leaf])
    ]
    table = pd.DataFrame(lines, columns=_COLUMNS).astype(dict.fromkeys(_NUMBERS, float))
    table["relative_to"] = [line.get("relative_to", "") for line in lines]
    if not reader.classes:
        return table.drop(columns=["class", "against_class", *_RATIOS])
    with np.errstate(over="ignore"):
        ratios = np.exp(table[list(_RATIOS.values())].to_numpy())
    ratios[table["relative_to"] == ""] = np.nan  # an intercept compares nothing
    table[list(_RATIOS)] = ratios
    return table


def _used_lasso(reader: Reader) -> bool:
    """An old model has only its parameters."""
    record = reader.summary.record
    return record.lasso if record else bool(reader.model.l1_ratio)


def _fair_terms(reader: Reader, matrix: Matrix, y: np.ndarray, weights: Floats | None) -> Terms:
    """The terms to refit, in whose choice these rows had no say.

    Selection needs no care: a refit also takes the terms that the model held at zero.
    """
    terms, choice = reader.tree.leaves.terms, _chosen_by_rows(reader)
    is_point = _points(reader, matrix)
    has_knots = np.isfinite([terms.start, terms.stop]).any() or is_point.any()
    if not (choice or has_knots) or not are_training_rows(reader, matrix, y, weights):
        return terms
    if choice:
        raise ValueError(
            f"These are the rows that chose the {choice}, so their intervals and p-values "
            "would be too optimistic. Pass rows that were held out of fit."
        )
    features, counts = np.unique(
        terms.feature[(terms.level == SLOPE) | is_point], return_counts=True
    )
    if names := [reader.name(feature) for feature in features[counts > 1]]:
        warnings.warn(
            f"These are the rows that chose the curves of {listing(names[:5], len(names))}, so "
            "each is refitted as a straight line. For its pieces, pass rows held out of fit.",
            stacklevel=4,
        )
    return straightened(terms, is_point)


def _points(reader: Reader, matrix: Matrix) -> Bools:
    """The special values that the target chose. Only a base with changes has any."""
    encoding, given = reader.encoding, getattr(reader.model, "special_values", None) or ()
    named = feature_indices(given, encoding.names, encoding.n_features, "special_values")
    others = np.setdiff1d(np.arange(encoding.n_features), named)
    return find_points(reader.tree.leaves, matrix, others if reader.tree.changes else others[:0])


def _chosen_by_rows(reader: Reader) -> str:
    """What training chose that a refit cannot do without, if anything."""
    if reader.tree.n_nodes > 1:
        return "splits"
    if reader.encoding.bins:
        return "bins"
    if _used_lasso(reader):
        return "terms that the lasso kept"
    return "knots" if has_hinges(reader.tree.leaves.terms) else ""


class Refits:
    def __init__(
        self,
        reader: Reader,
        terms: Terms,
        matrix: Matrix,
        y: np.ndarray,
        weights: Floats,
        robust: bool,
        confidence: float,
    ) -> None:
        self._reader, self._terms, self._matrix, self._weights = reader, terms, matrix, weights
        self._robust, self._confidence = robust, confidence
        self._labels, self._y = reader.classes, y
        if reader.sign < 0:  # the odds are against the first label, so the target goes last
            self._labels, self._y = reader.classes[::-1], 1 - y

    def of(self, leaf: int, rows: Ints) -> list[dict[str, Any]]:
        """The leaf's lines of the table."""
        try:
            return [{"leaf": leaf, **line} for line in self._refit(leaf, rows)]
        except NoEstimate as reason:
            size = self._weights[rows].sum()
            return [{"leaf": leaf, "rows": size, "term": "(all)", "note": str(reason)}]

    def _chosen_terms(self, leaf: int) -> Ints:
        """All of them, or those that a lasso kept in this leaf."""
        tree, terms = self._reader.tree, self._terms
        if not _used_lasso(self._reader):
            return np.arange(len(terms))
        kept = tree.leaves.coef[tree.equation[leaf]].any(axis=0)
        comes_whole = (terms.level >= 0) | (terms.level == SPECIAL)
        return np.flatnonzero(kept | comes_whole & np.isin(terms.feature, terms.feature[kept]))

    def _refit(self, leaf: int, indices: Ints) -> Iterator[dict[str, Any]]:
        chosen = self._chosen_terms(leaf)
        if np.count_nonzero(self._terms.level[chosen] <= 0) > MAX_LEAF_COEFFICIENTS:
            raise NoEstimate("too many terms")
        if not len(indices):
            raise NoEstimate("too few rows")
        n_cells = len(indices) * min(len(chosen), MAX_LEAF_COEFFICIENTS)
        check_limit(n_cells, MAX_DENSIFIED_CELLS, "rows times terms in one leaf")
        rows = LeafRows(
            self._terms, chosen, self._matrix[indices], self._y[indices], self._weights[indices]
        )
        self._check_size(rows, 1)
        if self._reader.classes:
            rows.drop_one_class_rows()
            if not len(rows.y) or not np.ptp(rows.y):
                raise NoEstimate("separable")
        lines, numbers, caution = self._estimate(leaf, rows)
        size = rows.weights.sum()
        for classes, equation in self._equations(rows.y, numbers):
            if equation is None:
                yield {"rows": size, **classes, "term": "(all)", "note": "class absent"}
                continue
            found = iter(equation.tolist())
            for line in lines:
                figures = {} if line.note else dict(zip(_NUMBERS, next(found), strict=True))
                words = {"relative_to": line.relative_to, "note": line.note or caution}
                yield {"rows": size, **classes, "term": line.name, **figures, **words}

    def _check_size(self, rows: LeafRows, n_columns: int) -> None:
        size = len(rows.y) if self._robust else rows.weights.sum()
        if size < (ROWS_PER_COEFFICIENT * n_columns if self._reader.classes else n_columns + 1):
            raise NoEstimate("too few rows")

    def _estimate(self, leaf: int, rows: LeafRows) -> tuple[list[Line], Floats, str]:
        """The lines, ``_NUMBERS`` by equation for those without a note, and a note for these."""
        positions = rows.varying_terms()
        n_equations = len(np.unique(rows.y)) - 1 if self._reader.classes else 1
        if (1 + len(positions)) * n_equations > MAX_LEAF_COEFFICIENTS:
            raise NoEstimate("too many terms")
        design = Design(self._reader, leaf, rows, positions)
        lines, n_columns = design.lines(), design.matrix.shape[1]
        self._check_size(rows, n_columns)
        if not self._reader.classes:
            y, origin, y_unit = standardised(rows.y, rows.weights / rows.weights.sum())
            estimate = fit_linear(design.matrix, y, rows.weights, self._robust)
            estimate.coef[0, 0] += origin / y_unit
            return lines, self._numbers(estimate, lines, y_unit), ""
        codes = np.unique(rows.y, return_inverse=True)[1]
        logits = fit_logistic(design.matrix, codes, rows.weights, self._robust)
        if logits is None:
            raise NoEstimate("separable")
        share = 1 / rows.weights.mean() if self._robust else 1
        is_shaky = share * logits.rows_in_doubt < ROWS_PER_COEFFICIENT * n_columns
        return lines, self._numbers(logits, lines, 1.0), "nearly separable" if is_shaky else ""

    def _numbers(self, estimate: Estimate, lines: list[Line], y_unit: float) -> Floats:
        """In the user's units."""
        contrasts = np.array([line.contrast for line in lines if not line.note])
        unit = np.array([line.unit for line in lines if not line.note]) / y_unit
        variance = (contrasts @ estimate.covariance * contrasts).sum(axis=2)
        coef, error = estimate.coef @ contrasts.T / unit, np.sqrt(variance.clip(0)) / unit
        freedom = estimate.degrees_of_freedom
        margin = error * stats.t.isf((1 - self._confidence) / 2, freedom)
        with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no error
            p_value = 2 * stats.t.sf(np.abs(coef) / error, freedom)
        return np.stack([coef, error, coef - margin, coef + margin, p_value], axis=-1)

    def _equations(
        self, y: np.ndarray, numbers: Floats
    ) -> Iterator[tuple[dict[str, Any], Floats | None]]:
        """Each class against the first that the leaf holds; None for one that it lacks."""
        labels = self._labels
        if not labels:
            yield {}, numbers[0]
            return
        base, *others = np.unique(y).tolist()
        found = dict(zip(others, numbers, strict=True))
        for k, label in enumerate(labels):
            if k != base:
                yield {"class": label, "against_class": labels[base]}, found.get(k)
