"""Holds the refits of a model, and turns their spread into the margin of an interval.

A fit to a random half of the rows differs from the fit to all rows about as much as that differs
from the truth. So the root mean square of those differences is a standard error. It covers the
choice of terms and splits, since each refit makes its own. ``docs/method.md`` has the details.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, stdtrit

from .._config import tuning
from .._data.encoding import Encoding
from .._model.scorer import Output
from .._model.tree import Tree
from .._native.runtime import Cells
from .._typing import Floats, Ints, Matrix
from .._validation.metrics import check_confidence


class Refit(NamedTuple):
    """A fitted tree, with the encoding that holds any bins of its own.

    Its methods take encoded rows whose numbers are not yet binned, as all refits read them alike.
    """

    tree: Tree
    encoding: Encoding

    def scores(self, matrix: Matrix) -> Floats:
        """Return the scores, of shape (n_rows, n_outputs), without any exposure or offset."""
        shape = matrix.shape[0], len(self.tree.class_offset)
        return self._run(Output.SCORES, matrix, np.empty(shape))

    def score_of(self, matrix: Matrix, output: int) -> Floats:
        """Return the one score, or with more than two classes the log-odds of class ``output``."""
        return against_the_rest(self.scores(matrix), output)

    def ends(self, matrix: Matrix) -> Ints:
        """Return the node at which each row ends."""
        return self._run(Output.NODES, matrix, np.empty(matrix.shape[0], np.int32))

    def _run(self, output: Output, matrix: Matrix, result: np.ndarray) -> np.ndarray:
        cells = Cells(self.encoding.cut(matrix) if self.encoding.bins else matrix)
        self.tree.predictor.run(output, cells, result)
        return result


def against_the_rest(scores: Floats, output: int) -> Floats:
    """Return the only score, or the log-odds of one of several classes against all the others."""
    if scores.shape[1] == 1:
        return scores[:, 0]
    return scores[:, output] - logsumexp(np.delete(scores, output, axis=1), axis=1)


class RowSample(NamedTuple):
    """A few training rows from each leaf of the model, over which effects are averaged."""

    matrix: Floats
    ends: Ints  # the model's node for each row
    weights: Floats  # what each row stands for

    @classmethod
    def of(cls, model: Refit, matrix: Matrix, weights: Floats) -> RowSample:
        """Draw the rows. Every leaf gets some, so that a small segment has its bands too."""
        ends = model.ends(matrix)
        sizes = np.bincount(ends)
        budget = min(tuning.BAND_ROWS, tuning.BAND_CELLS // matrix.shape[1])
        quota = np.maximum(budget * sizes // len(ends), tuning.BAND_ROWS_OF_A_LEAF)
        order = np.random.default_rng(0).permutation(len(ends))
        order = order[ends[order].argsort(kind="stable")]
        place = np.arange(len(order)) - (sizes.cumsum() - sizes)[ends[order]]
        rows = order[place < quota[ends[order]]]
        whole, drawn = np.bincount(ends, weights), np.bincount(ends[rows], weights[rows])
        scaled = weights[rows] * whole[ends[rows]] / drawn[ends[rows]]
        cells = matrix[rows]
        return cls(cells.toarray() if sparse.issparse(cells) else cells, ends[rows], scaled)


@dataclass(frozen=True, eq=False)
class Refits:
    """The fit to all rows, and those to halves. Halves 0 and 1 make up the table, and so on.

    ``n_units`` is the number of independent parts that were dealt to the halves.
    """

    model: Refit
    halves: list[Refit]
    sample: RowSample
    n_units: int

    def margin(self, statistic: Callable[[Refit], Floats], confidence: float) -> Floats:
        """Return half the width of the interval for each entry of a statistic of the model."""
        centre = statistic(self.model)
        total = sum((statistic(half) - centre) ** 2 for half in self.halves)
        return self.quantile(confidence) * np.sqrt(total / len(self.halves))

    def numbers_of(self, feature: int, x: Floats) -> Floats:
        """Replace the codes of the model's bins by a typical number of each, for other bins."""
        if not (bins := self.model.encoding.bins.get(feature)):
            return x
        column = self.sample.matrix[:, feature]
        last = np.nextafter(bins.edges[-1], np.inf) if len(bins.edges) else 0
        numbers, codes = np.r_[bins.edges, last, bins.special, np.nan], bins.cut(column)
        for code in np.unique(codes[(codes >= 0) & (codes < bins.n_intervals)]).astype(int):
            numbers[code] = np.quantile(column[codes == code], 0.5, method="lower")
        return numbers[x.astype(int)]

    def with_numbers_for_bins(self, rows: Floats) -> Floats:
        """Return rows in the model's own encoding as the refits take them."""
        return np.column_stack([self.numbers_of(j, column) for j, column in enumerate(rows.T)])

    def quantile(self, confidence: float) -> float:
        """Return Student's quantile. Few pairs, or few groups, leave a standard error unsure."""
        check_confidence(confidence)
        freedom = 1 / (1 / (len(self.halves) // 2) + 1 / max(self.n_units - 1, 1))
        return float(stdtrit(freedom, (1 + confidence) / 2))
