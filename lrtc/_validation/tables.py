"""Lay the metrics out as tables: first the lines of all rows, and then those of each leaf.

``validation_table``, the report and its pictures all read these tables.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._config.limits import check_limit
from .._typing import Floats, Ints
from .metrics import cutoff_rates, discrimination, regression_errors, score_sums
from .outcomes import Scored
from .tallies import ErrorTally, ScoreTally, ends_of_even_steps

ALL = "all"  # the ``leaf`` of the lines that cover all rows
MAX_CUTOFF_LINES = 5_000_000
_ROOT = np.zeros(1, np.intp)
_COUNTS = "rows", "events", "true_positives", "false_positives", "false_negatives", "true_negatives"


class ClassTables:
    """The tables of one class against the rest.

    ``nodes`` are the leaves to list, and ``unit`` converts the tally's weights to the user's.
    If the tally's scores were rounded down to bands, pass the tally of all rows as ``overall``,
    and the ``score_sums`` of the exact scores as ``sums``.
    """

    def __init__(
        self,
        tally: ScoreTally,
        nodes: Ints,
        unit: float,
        overall: ScoreTally | None = None,
        sums: pd.DataFrame | None = None,
    ) -> None:
        self._tally, self._nodes, self._unit, self._sums = tally, nodes, unit, sums
        self.overall = overall or tally.overall()

    @classmethod
    def of(cls, scored: Scored, k: int) -> ClassTables:
        return cls(score_tally(scored, k), scored.nodes, scored.weights.unit)

    def summary(self, confidence: float) -> pd.DataFrame:
        """Return the table of AUC, Gini, KS and Brier score."""
        sums = score_sums(self._tally) if self._sums is None else self._sums
        overall = discrimination(self.overall, sums.sum().to_frame().T, confidence)
        leaves = discrimination(self._tally, sums, confidence)
        return stacked(overall, _with_empty_leaves(leaves, self._nodes), self._unit)

    def at(self, cutoffs: int | Floats, n_classes: int = 1) -> pd.DataFrame:
        """Return the table of cut-offs. All leaves share them, as they would share a policy.

        ``n_classes`` is the number of such tables that the caller makes, for the size limit.
        """
        values = self.cutoff_values(cutoffs)
        n_lines = n_classes * (1 + len(self._nodes)) * len(values)
        check_limit(n_lines, MAX_CUTOFF_LINES, "cut-offs times leaves and classes")
        overall = self.overall_at(values)
        leaves = cutoff_rates(self._tally, values, self._nodes) if len(self._nodes) else overall[:0]
        return stacked(overall, leaves, self._unit)

    def overall_at(self, cutoffs: int | Floats) -> pd.DataFrame:
        """Return the cut-offs' lines for all rows alone, with counts in the tally's own unit."""
        return cutoff_rates(self.overall, self.cutoff_values(cutoffs), _ROOT)

    def cutoff_values(self, cutoffs: int | Floats) -> Floats:
        """Return descending cut-offs as they are, or choose them for a number n.

        The chosen ones are the highest scores that flag at least 1/n, 2/n, ... of the rows. Tied
        scores make them fewer.
        """
        if not isinstance(cutoffs, int):
            return cutoffs
        return self.overall.score[ends_of_even_steps(self.overall.weights.sum(axis=0), cutoffs)]


def score_tally(scored: Scored, k: int) -> ScoreTally:
    """Tally class ``k`` against the rest."""
    outcomes, are_relative = scored.outcomes, scored.weights.are_relative
    return ScoreTally.of_rows(scored.ends, *outcomes.pair(k), outcomes.weights, are_relative)


def error_tally(scored: Scored) -> ErrorTally:
    return ErrorTally.of_rows(scored.ends, *scored.outcomes.pair(0), scored.outcomes.weights)


def error_table(scored: Scored) -> pd.DataFrame:
    """Return a regressor's table for rows in memory."""
    return error_lines(error_tally(scored), scored.nodes, scored.weights.unit)


def error_lines(tally: ErrorTally, nodes: Ints, unit: float) -> pd.DataFrame:
    """Return a regressor's table. ``nodes`` and ``unit`` are as in ``ClassTables``."""
    leaves = _with_empty_leaves(regression_errors(tally), nodes)
    return stacked(regression_errors(tally.overall()), leaves, unit)


def _with_empty_leaves(lines: pd.DataFrame, nodes: Ints) -> pd.DataFrame:
    return lines.reindex(nodes).fillna({"rows": 0.0, "events": 0.0, "note": "no rows"})


def stacked(overall: pd.DataFrame, leaves: pd.DataFrame, unit: float) -> pd.DataFrame:
    """Join the lines, add the ``leaf`` column, and convert the counts to the user's weights."""
    table = pd.concat([overall, leaves] if len(leaves) else [overall], ignore_index=True)
    table[[name for name in _COUNTS if name in table]] *= unit
    table.insert(0, "leaf", np.array([ALL] * len(overall) + leaves.index.tolist(), dtype=object))
    return table
