"""Draws the rows from which the reading of a large table is decided.

They are a random sample, plus an example of what the sample might miss: each value of a column with
few values, and each way of writing a cell in a column with many. ``pieces`` draws an excerpt of
each piece, and adds them up.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._typing import Bools, Floats, Ints
from ..columns.column import FileColumn
from ..files.batches import RowBatch, joined

MOST_ROWS = 200_000
_MOST_CELLS = 2_000_000
_MOST_EXAMPLES = 1_000  # of one column


@dataclass(frozen=True)
class Excerpt:
    """A sample of rows with examples of rare cells. The sum of two is an excerpt of both."""

    batch: RowBatch
    draws: Floats  # uniform, one for each row; the sample is the rows whose draw is below the rate
    rate: float
    is_typed: bool
    varied: frozenset[int] = frozenset()  # the columns with too many values to keep each

    @classmethod
    def of(cls, batch: RowBatch, is_typed: bool, about_rows: float) -> Excerpt:
        """Draw the excerpt of one batch, in a table of roughly ``about_rows`` rows."""
        draws = np.random.default_rng(batch.rows[0]).random(len(batch.rows))
        rate = 2 * _size(batch) / max(about_rows, 1)  # twice, since the rows are an estimate
        return cls(batch, draws, rate, is_typed)._subsampled()

    @property
    def is_random(self) -> Bools:
        """Which rows belong to the random sample, and are not only examples."""
        return self.draws < self.rate

    def __add__(self, other: Excerpt) -> Excerpt:
        batch, draws = joined([self.batch, other.batch]), np.append(self.draws, other.draws)
        rate, varied = min(self.rate, other.rate), self.varied | other.varied
        return Excerpt(batch, draws, rate, self.is_typed, varied)._subsampled()

    def _subsampled(self) -> Excerpt:
        """Lower the rate until the sample is small enough, and keep only it and the examples."""
        (columns, rows, _), size, rate = self.batch, _size(self.batch), self.rate
        if len(rows) > size:
            rate = min(rate, np.partition(self.draws, size)[size])
        kept, varied = self.draws < rate, set(self.varied)
        if kept.all():
            return self
        for j, cells in enumerate(columns):
            if pa.types.is_nested(cells.type) or "binary" in str(cells.type):
                continue  # which can only be dropped
            column = FileColumn("", cells, rows, frozenset(), self.is_typed)
            if j in varied or _is_varied(column.head(2 * _MOST_EXAMPLES)) or _is_varied(column):
                varied.add(j)
                kept[_forms(column)] = True
            else:
                kept[_firsts(column.codes)] = True
        return Excerpt(
            self.batch.select(kept), self.draws[kept], rate, self.is_typed, frozenset(varied)
        )


def _size(batch: RowBatch) -> int:
    """Return the largest number of random rows for a table of this width."""
    return min(MOST_ROWS, _MOST_CELLS // len(batch.columns))


def _is_varied(column: FileColumn) -> bool:
    return len(column.values) > _MOST_EXAMPLES


def _firsts(codes: Ints) -> Ints:
    """Return where each code first occurs. Codes must be numbered in order of appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _forms(column: FileColumn) -> Ints:
    """Return the position of one row for each way in which the cells are written."""
    x = column.plain_numbers
    if x is None:
        forms = pc.replace_substring_regex(column.values, "[0-9]+", "1")
        codes = forms.dictionary_encode().indices.to_numpy()
        return _firsts(column.codes)[_firsts(codes)[:_MOST_EXAMPLES]]
    gaps = np.isnan(x)
    signs = [gaps, ~gaps & (x != np.floor(x)), x == np.fmin.reduce(x), x == np.fmax.reduce(x)]
    if column.is_text_type and not signs[1].any():
        signs.append(np.asarray(pc.match_substring_regex(column.text, "^0[0-9]").fill_null(False)))
    return np.array([sign.argmax() for sign in signs])
