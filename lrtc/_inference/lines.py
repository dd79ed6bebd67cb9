"""What each line of a leaf's table estimates: a term, or a piece of a curve."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._explain.equations import term_name
from .._explain.reader import Reader
from .._typing import Bools, Floats, Ints
from .curves import Span
from .leaf_rows import LeafRows
from .refit import independent_columns


class Line(NamedTuple):
    """Without a note, its number is ``contrast @ coef / unit``, over the design's columns."""

    name: str
    note: str
    contrast: Floats | None = None
    unit: float = 1.0
    at_origin: float = 0.0  # the value of its term in the row from which the intercept is found


class Design:
    """A leaf's standardised regression, and the way back to the user's terms and units."""

    def __init__(self, reader: Reader, rows: LeafRows, positions: Ints) -> None:
        self._reader, self._rows = reader, rows
        self._all, self._centre, self._unit = rows.design(positions)
        self._kept = independent_columns(self._all, rows.weights)
        self._column = np.full(len(rows.chosen), -1)  # by position; -1 if it does not vary
        self._column[positions] = 1 + np.arange(len(positions))
        self.matrix = self._all[:, self._kept]

    def lines(self) -> list[Line]:
        """The intercept is the score where every term and piece that has a number is zero."""
        lines, origin = list(self._terms_and_pieces()), np.zeros(len(self._unit))
        for ramps in self._rows.curves:
            columns, values = (
                self._column[ramps],
                np.clip(self._range(ramps)[0], *self._rows.ends(ramps)),
            )
            origin[columns[columns >= 0]] = values[columns >= 0]
        contrast = ((origin - self._centre) / self._unit)[self._kept]
        contrast[0] = 1
        for line in lines:
            if line.contrast is not None:
                contrast -= line.at_origin / line.unit * line.contrast
        return [Line("intercept", "", contrast), *lines]

    def _range(self, ramps: Ints) -> tuple[float, float]:
        """The least and the greatest value of a curve's feature."""
        numbers = self._rows.filled(ramps[0])
        return numbers.min(), numbers.max()

    def _terms_and_pieces(self) -> Iterator[Line]:
        rows = self._rows
        curves = {int(ramps[0]): ramps for ramps in rows.curves}
        on_curves = {position for ramps in rows.curves for position in ramps.tolist()}
        for position in range(len(rows.chosen)):
            if position in curves:
                yield from self._pieces(curves[position])
            elif position not in on_curves:
                yield self._term(position)

    def _term(self, position: int) -> Line:
        rows, column = self._rows, self._column[[position]]
        name = term_name(self._reader, rows.terms, rows.chosen[position])
        if column[0] < 0 or not self._kept[column[0]]:
            return Line(name, rows.notes[position] or "aliased")
        return self._sum(name, column)

    def _sum(self, name: str, columns: Ints) -> Line:
        return Line(name, "", self._contrast(columns)[self._kept], self._unit[columns].min())

    def _contrast(self, columns: Ints) -> Floats:
        """In the smallest of their units, so that no square overflows."""
        contrast = np.zeros(len(self._unit))
        contrast[columns] = self._unit[columns].min() / self._unit[columns]
        return contrast

    def _pieces(self, ramps: Ints) -> Iterator[Line]:
        rows, columns = self._rows, self._column[ramps]
        varying = columns[columns >= 0]
        span = Span(self._all[:, varying], rows.weights)
        aliased = varying[span.independent & ~self._kept[varying]]  # by other features
        least, most = self._range(ramps)
        for name, low, high, covering in self._named_pieces(ramps):
            own = columns[covering]
            is_constant = max(low, least) >= min(high, most) or (own < 0).any()
            if is_constant or not span.determines(self._contrast(own)[varying]):
                note = "constant" if is_constant else "too few rows"
                yield Line(name, "separable" if rows.has_lost(ramps, low, high) else note)
            elif np.isin(own, aliased).any():
                yield Line(name, "aliased")
            else:
                yield self._sum(name, own)._replace(at_origin=max(low, least))

    def _named_pieces(self, ramps: Ints) -> Iterator[tuple[str, float, float, Bools]]:
        """Those of ``leaf_table``: a name, two ends, and the ramps whose slopes add up there."""
        rows, pieces = self._rows, self._reader.pieces.terms
        (start, stop), feature = rows.ends(ramps), rows.terms.feature[rows.chosen[ramps[0]]]
        for piece in np.flatnonzero(pieces.feature[: pieces.n_slopes] == feature).tolist():
            low, high = max(pieces.start[piece], start.min()), min(pieces.stop[piece], stop.max())
            if (covering := (start < high) & (low < stop) & (low < high)).any():
                yield term_name(self._reader, pieces, piece), low, high, covering
