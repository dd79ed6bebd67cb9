"""Express each line of a leaf's table as a contrast of the fitted coefficients.

The regression runs on standardised columns, with reference levels and overlapping ramps. The
table shows what ``leaf_table`` shows: slopes in the user's units, levels against the average
level, and the slope of each straight piece of a curve. Each is a weighted sum of coefficients.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._explain.leaf_tables import reference_of
from .._explain.phrases import term_name
from .._explain.reader import Reader
from .._typing import Bools, Floats, Ints
from .leaf_rows import LeafRows
from .regression import independent_columns

_UNDETERMINED = 1e-6  # the part of a contrast, as a share of its largest entry, that rows may miss


class Contrast(NamedTuple):
    """One line of a leaf's table. Its estimate is ``weights @ coef / unit``.

    A line with a note has no estimate, and the note says why.
    """

    name: str
    note: str
    weights: Floats | None = None  # (n_columns,) over the columns of the design matrix
    unit: float = 1.0
    at_origin: float = 0.0  # the value of its term in the row from which the intercept is found
    relative_to: str = ""
    term: int = -1  # the index of its term, or of the first ramp of its curve


class _AverageLevel(NamedTuple):
    """A feature's average level, among those that the refit can compare."""

    columns: Ints  # of these levels but the first, which the refit holds at zero
    shares: Floats
    is_whole: bool  # whether they are all that training had in the leaf


class LeafDesign:
    """The design matrix of a leaf, and the way from its coefficients back to the user's terms.

    ``positions`` are those of ``rows.varying_terms()``. ``matrix`` has their standardised values,
    after a column of ones, without the columns that depend linearly on earlier ones.
    """

    def __init__(self, reader: Reader, leaf: int, rows: LeafRows, positions: Ints) -> None:
        self._reader, self._rows = reader, rows
        self._all, self._centre, self._unit = rows.design(positions)
        self._kept = independent_columns(self._all, rows.weights)
        self._column = np.full(len(rows.chosen), -1)  # by position; -1 if it does not vary
        self._column[positions] = 1 + np.arange(len(positions))
        self.matrix = self._all[:, self._kept]
        tree = reader.tree  # whose levels are measured as in ``leaf_table``
        self._centres = (
            tree.changes.centre if tree.has_base else tree.leaves.centre[tree.equation[leaf]]
        )
        features = rows.terms.feature[rows.chosen]
        has_many_levels = reader.encoding.n_levels[features] > 2
        self._averages = {
            feature: self._average(feature, np.flatnonzero(features == feature))
            for feature in np.unique(features[has_many_levels]).tolist()
        }

    def _average(self, feature: int, positions: Ints) -> _AverageLevel:
        """Find the average level. As in ``leaf_table``, the leaf's training rows weight it."""
        columns, stored = self._column[positions], self._reader.tree.leaves.terms
        is_fitted = (columns >= 0) & self._kept[columns]
        is_compared = is_fitted | (self._rows.notes[positions] == "reference")
        trained = self._centres[stored.feature == feature]
        shares = trained * is_compared
        is_whole = not trained[~is_compared].any()
        if not shares.any():  # training had none of these levels in the leaf
            shares = 1.0 * is_compared
        return _AverageLevel(columns[is_fitted], shares[is_fitted] / (shares.sum() or 1), is_whole)

    def lines(self) -> list[Contrast]:
        """Return the lines of the table, starting with the intercept.

        The intercept is the score of a row for which every line with an estimate adds zero.
        """
        lines, origin = list(self._terms_and_pieces()), np.zeros(len(self._unit))
        for ramps in self._rows.curves:
            columns = self._column[ramps]
            values = np.clip(self._range(ramps)[0], *self._rows.ends(ramps))
            origin[columns[columns >= 0]] = values[columns >= 0]
        for average in self._averages.values():
            origin[average.columns] = average.shares
        contrast = ((origin - self._centre) / self._unit)[self._kept]
        contrast[0] = 1
        for line in lines:
            if line.weights is not None:
                contrast -= line.at_origin / line.unit * line.weights
        return [Contrast("intercept", "", contrast), *lines]

    def _range(self, ramps: Ints) -> tuple[float, float]:
        """Return the least and the greatest value of a curve's feature."""
        numbers = self._rows.filled(ramps[0])
        return numbers.min(), numbers.max()

    def _terms_and_pieces(self) -> Iterator[Contrast]:
        rows = self._rows
        curves = {int(ramps[0]): ramps for ramps in rows.curves}
        on_curves = {position for ramps in rows.curves for position in ramps.tolist()}
        for position in range(len(rows.chosen)):
            term = int(rows.chosen[position])
            if position in curves:
                yield from (line._replace(term=term) for line in self._pieces(curves[position]))
            elif position not in on_curves:
                yield self._term(position)._replace(term=term)

    def _term(self, position: int) -> Contrast:
        """Return the line of a term that is no part of a curve."""
        rows, column, term = self._rows, self._column[[position]], self._rows.chosen[position]
        name, note = term_name(self._reader, rows.terms, term), rows.notes[position]
        is_fitted = column[0] >= 0 and self._kept[column[0]]
        average = self._averages.get(int(rows.terms.feature[term]))
        relative_to = reference_of(self._reader, rows.terms, term)
        if average is None and is_fitted:
            return self._sum(name, column)._replace(relative_to=relative_to)
        if average is None or not (is_fitted or note == "reference"):
            return Contrast(name, note or "aliased")
        if not len(average.columns):  # no other level is left to compare it with
            return Contrast(name, "aliased")
        values = np.zeros(len(self._unit))
        values[column[column >= 0]] = 1
        values[average.columns] -= average.shares
        if not values.any():  # the only one of these levels that training had in the leaf
            return Contrast(name, "reference")
        relative_to += "" if average.is_whole else ", of those with numbers"
        return Contrast(name, "", (values / self._unit)[self._kept], relative_to=relative_to)

    def _sum(self, name: str, columns: Ints) -> Contrast:
        """Return the line that adds up the slopes of these columns."""
        return Contrast(name, "", self._contrast(columns)[self._kept], self._unit[columns].min())

    def _contrast(self, columns: Ints) -> Floats:
        """Add up these columns' slopes in the smallest of their units, so no square overflows."""
        contrast = np.zeros(len(self._unit))
        contrast[columns] = self._unit[columns].min() / self._unit[columns]
        return contrast

    def _pieces(self, ramps: Ints) -> Iterator[Contrast]:
        """Yield a line for each straight piece of one curve."""
        rows, columns = self._rows, self._column[ramps]
        varying = columns[columns >= 0]
        span = _RampSpan(self._all[:, varying], rows.weights)
        aliased = varying[span.independent & ~self._kept[varying]]  # by other features
        least, most = self._range(ramps)
        relative_to = reference_of(self._reader, rows.terms, rows.chosen[ramps[0]])
        for name, low, high, covering in self._named_pieces(ramps):
            own = columns[covering]
            is_constant = max(low, least) >= min(high, most) or (own < 0).any()
            if is_constant or not span.determines(self._contrast(own)[varying]):
                note = "constant" if is_constant else "too few rows"
                yield Contrast(name, "separable" if rows.has_separated(ramps, low, high) else note)
            elif np.isin(own, aliased).any():
                yield Contrast(name, "aliased")
            else:
                line = self._sum(name, own)
                yield line._replace(at_origin=max(low, least), relative_to=relative_to)

    def _named_pieces(self, ramps: Ints) -> Iterator[tuple[str, float, float, Bools]]:
        """Yield each piece of ``leaf_table``: its name, its ends, and the ramps that cover it."""
        rows, pieces = self._rows, self._reader.pieces.terms
        (start, stop), feature = rows.ends(ramps), rows.terms.feature[rows.chosen[ramps[0]]]
        for piece in np.flatnonzero(pieces.feature[: pieces.n_slopes] == feature).tolist():
            low, high = max(pieces.start[piece], start.min()), min(pieces.stop[piece], stop.max())
            if (covering := (start < high) & (low < stop) & (low < high)).any():
                yield term_name(self._reader, pieces, piece), low, high, covering


class _RampSpan:
    """Tells which contrasts of a curve the rows determine, from its ramps' centred columns."""

    def __init__(self, columns: Floats, weights: Floats) -> None:
        self.independent = independent_columns(columns, weights)
        kept, rest = columns[:, self.independent], columns[:, ~self.independent]
        self._aliases = np.linalg.lstsq(kept, rest, rcond=None)[0]

    def determines(self, contrast: Floats) -> bool:
        """Tell whether a contrast is the same whichever dependent ramps the fit leaves out."""
        missed = contrast[~self.independent] - contrast[self.independent] @ self._aliases
        return bool((np.abs(missed) <= _UNDETERMINED * np.abs(contrast).max()).all())
