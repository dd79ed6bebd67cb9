"""Refit each leaf without a penalty, and lay out the table of ``leaf_inference``.

The estimators' method of that name calls this module, and documents the arguments.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from .._config.limits import MAX_DENSIFIED_CELLS, check_limit
from .._config.warning import warn_caller
from .._data.tables import as_array
from .._data.targets import as_numbers
from .._explain.reader import Reader
from .._model.fitted import FittedModel
from .._model.tree import SPECIAL
from .._typing import Bools, Floats, Ints, Matrix, Table
from .._validation.metrics import check_confidence
from .._validation.outcomes import (
    encode,
    predict_with_leaves,
    read_observed,
    read_rates,
    read_weights,
)
from .contrasts import Contrast, LeafDesign
from .leaf_rows import LeafRows, standardised
from .regression import Estimate, fit_linear, fit_logistic, fit_rates
from .terms import terms_chosen_by, used_lasso

MAX_LEAF_COEFFICIENTS = 2_000
# With fewer, the normal approximation for a logit says little.
ROWS_PER_COEFFICIENT = 5

_NUMBERS = ("coefficient", "standard_error", "lower", "upper", "p_value")
_RATIOS = {"odds_ratio": "coefficient", "odds_ratio_lower": "lower", "odds_ratio_upper": "upper"}
_COLUMNS = (
    *("leaf", "rows", "class", "against_class", "term"),
    *(*_NUMBERS, *_RATIOS, "relative_to", "robust", "note"),
)


class NoEstimate(Exception):
    """Raised if a leaf cannot be refitted. The message becomes the leaf's note."""


def leaf_inference(
    model: FittedModel, X: Table, y: Any, sample_weight: Any, confidence: float, target: Any
) -> pd.DataFrame:
    """Return the coefficients of every leaf, with their intervals and p-values."""
    check_confidence(confidence)
    reader = Reader(model, target=target)
    matrix = encode(reader, X)
    _, ends = predict_with_leaves(reader, matrix)
    data = _read_rows(reader, matrix, y, sample_weight)
    weights = data.weights
    chosen = terms_chosen_by(reader, matrix, data.observed, data.given)
    if dependence := reader.dependence():
        warn_caller(
            "leaf_inference takes rows to be independent, but the training rows were not. "
            f"{dependence} If these rows are like them, the intervals are too narrow.",
        )

    refits = _LeafRegressions(reader, matrix, data, chosen, confidence)
    order = np.flatnonzero(weights)
    order = order[ends[order].argsort(kind="stable")]
    groups = np.split(order, ends[order].searchsorted(np.arange(1, reader.tree.n_nodes)))
    lines = [
        line for leaf in reader.tree.leaf_nodes.tolist() for line in refits.of(leaf, groups[leaf])
    ]

    table = pd.DataFrame(lines, columns=_COLUMNS).astype(dict.fromkeys(_NUMBERS, float))
    table["relative_to"] = [line.get("relative_to", "") for line in lines]
    table["robust"] = [line.get("robust", False) for line in lines]
    with np.errstate(over="ignore"):
        ratios = np.exp(table[list(_RATIOS.values())].to_numpy())
    if reader.classes:
        ratios[table["relative_to"] == ""] = np.nan  # an intercept compares nothing
    table[list(_RATIOS)] = ratios
    if reader.only is not None:
        is_shown = table["class"].isna() | (table["class"] == reader.classes[reader.only])
        return table[is_shown].reset_index(drop=True)
    if reader.classes:
        return table
    table = table.drop(columns=["class", "against_class", *(() if reader.multiplies else _RATIOS)])
    return table.rename(columns=lambda name: name.replace("odds_ratio", "multiplier"))


class _RegressionRows(NamedTuple):
    """The target and the weights of all rows, as the regressions take them."""

    observed: np.ndarray  # class codes, or the numbers as they were given
    y: np.ndarray  # class codes, numbers less their offset, or rates
    weights: Floats
    given: Floats | None  # the weights, or None if the user gave none
    are_relative: bool  # if so, the weights need sandwich standard errors
    known: Floats | None  # each row's offset to its logit, or the precision of its rate


def _read_rows(reader: Reader, matrix: Matrix, y: Any, sample_weight: Any) -> _RegressionRows:
    if reader.multiplies:
        _, _, rates, weights, rated = read_rates(reader, matrix, y, sample_weight)
        assert rated is not None
        given = None if sample_weight is None else weights
        return _RegressionRows(
            as_numbers(as_array(y).ravel()), rates, weights, given, False, rated.precision
        )
    y = read_observed(y, matrix.shape[0], reader.classes)
    given, are_relative, _ = read_weights(reader.model, sample_weight, len(y), matrix, y)
    if given is not None and are_relative:
        given = given / given[given > 0].mean()
    weights = np.ones(len(y)) if given is None else given
    offset = reader.encoding.offsets.of_matrix(matrix, reader.encoding.labels).offset
    if offset is not None and not reader.classes:
        return _RegressionRows(y, y - offset, weights, given, are_relative, None)
    return _RegressionRows(y, y, weights, given, are_relative, offset)


class _LeafRegressions:
    """Refits the leaves of one model, one at a time.

    ``matrix`` and ``data`` hold all the encoded rows. ``chosen`` marks the terms that these rows
    helped to choose.
    """

    def __init__(
        self,
        reader: Reader,
        matrix: Matrix,
        data: _RegressionRows,
        chosen: Bools,
        confidence: float,
    ) -> None:
        self._reader, self._terms, self._matrix = reader, reader.tree.terms, matrix
        self._weights, self._robust, self._known = data.weights, data.are_relative, data.known
        self._is_chosen, self._confidence = chosen, confidence
        self._labels, self._y = reader.classes, data.y
        if reader.sign < 0:  # the odds are against the first label, so the target goes last
            self._labels, self._y = reader.classes[::-1], 1 - data.y
            self._known = None if data.known is None else -data.known

    def of(self, leaf: int, rows: Ints) -> list[dict[str, Any]]:
        """Return a leaf's lines of the table. ``rows`` are the indices of the rows in it."""
        try:
            return [{"leaf": leaf, **line} for line in self._refit(leaf, rows)]
        except NoEstimate as reason:
            size = self._weights[rows].sum()
            return [{"leaf": leaf, "rows": size, "term": "(all)", "note": str(reason)}]

    def _chosen_terms(self, leaf: int) -> Ints:
        """Return the indices of all terms or, after a lasso, of those that it kept in this leaf."""
        tree, terms = self._reader.tree, self._terms
        if not used_lasso(self._reader):
            return np.arange(len(terms))
        kept = tree.leaves.coef[tree.equation[leaf]].any(axis=0)
        is_level_or_code = (terms.level >= 0) | (terms.level == SPECIAL)
        return np.flatnonzero(kept | is_level_or_code & np.isin(terms.feature, terms.feature[kept]))

    def _refit(self, leaf: int, indices: Ints) -> Iterator[dict[str, Any]]:
        """Yield a line for each class and term, or raise ``NoEstimate``."""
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
        are_rates = self._reader.multiplies
        if self._reader.classes or are_rates:
            rows.drop_separated_rows(are_rates)
            if not len(rows.y) or not (rows.y.any() if are_rates else np.ptp(rows.y)):
                raise NoEstimate("separable")
        known = None if self._known is None else self._known[indices[rows.kept]]
        lines, numbers, is_robust, caution = self._estimate(leaf, rows, known)
        size = rows.weights.sum()
        for classes, equation in self._equations(rows.y, numbers):
            if equation is None:
                yield {"rows": size, **classes, "term": "(all)", "note": "class absent"}
                continue
            found = iter(equation.tolist())
            for line in lines:
                figures = {} if line.note else dict(zip(_NUMBERS, next(found), strict=True))
                is_chosen = line.term >= 0 and self._is_chosen[line.term]
                note = line.note or ("chosen by these rows" if is_chosen else caution)
                words = {"relative_to": line.relative_to, "robust": is_robust, "note": note}
                yield {"rows": size, **classes, "term": line.name, **figures, **words}

    def _check_size(self, rows: LeafRows, n_columns: int) -> None:
        size = len(rows.y) if self._robust else rows.weights.sum()
        if size < (ROWS_PER_COEFFICIENT * n_columns if self._reader.classes else n_columns + 1):
            raise NoEstimate("too few rows")

    def _estimate(
        self, leaf: int, rows: LeafRows, known: Floats | None
    ) -> tuple[list[Contrast], Floats, bool, str]:
        """Fit the leaf. Return its contrasts, their numbers, whether the errors are the sandwich's,
        and a caution about them all.

        Only the contrasts without a note have numbers. The caution may be "".
        """
        positions = rows.varying_terms()
        n_equations = len(np.unique(rows.y)) - 1 if self._reader.classes else 1
        if (1 + len(positions)) * n_equations > MAX_LEAF_COEFFICIENTS:
            raise NoEstimate("too many terms")
        design = LeafDesign(self._reader, leaf, rows, positions)
        lines, n_columns = design.lines(), design.matrix.shape[1]
        self._check_size(rows, n_columns)
        if (power := self._reader.family.tweedie_power) and known is not None:
            rates = fit_rates(design.matrix, rows.y, rows.weights, known, power)
            if rates is None:
                raise NoEstimate("separable")
            return lines, self._numbers(rates, lines, 1.0), rates.is_uneven, ""
        if not self._reader.classes:
            y, origin, y_unit = standardised(rows.y, rows.weights / rows.weights.sum())
            estimate = fit_linear(design.matrix, y, rows.weights, self._robust)
            estimate.coef[0, 0] += origin / y_unit
            is_robust = self._robust or estimate.is_uneven
            return lines, self._numbers(estimate, lines, y_unit), is_robust, ""
        codes = np.unique(rows.y, return_inverse=True)[1]
        logits = fit_logistic(design.matrix, codes, rows.weights, self._robust, known)
        if logits is None:
            raise NoEstimate("separable")
        share = 1 / rows.weights.mean() if self._robust else 1
        is_unreliable = share * logits.effective_rows < ROWS_PER_COEFFICIENT * n_columns
        caution = "nearly separable" if is_unreliable else ""
        return lines, self._numbers(logits, lines, 1.0), self._robust, caution

    def _numbers(self, estimate: Estimate, lines: list[Contrast], y_unit: float) -> Floats:
        """Return ``_NUMBERS`` in the user's units, of shape (n_equations, n_estimates, 5)."""
        contrasts = np.array([line.weights for line in lines if not line.note])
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
        """Yield each class with its numbers, against the first class that the leaf holds.

        The numbers are None for a class that the leaf lacks. A regressor has one equation.
        """
        labels = self._labels
        if not labels:
            yield {}, numbers[0]
            return
        base, *others = np.unique(y).tolist()
        found = dict(zip(others, numbers, strict=True))
        for k, label in enumerate(labels):
            if k != base:
                yield {"class": label, "against_class": labels[base]}, found.get(k)
