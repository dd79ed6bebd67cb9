"""The tallies of a Dask collection, whose size does not grow with its rows.

A first pass draws some rows. If those are not all, their scores are the edges of bands, in which
a later pass counts every row. So the bands are narrow wherever the scores lie thick.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._data.targets import checked_weights
from .._distributed.partitions import Partitions, Rows
from .._distributed.predicting import check_lazy_columns, for_workers
from .._distributed.survey import weighed
from .._model.fitted import FittedModel
from .._typing import Floats, Ints
from .draws import draw
from .metrics import score_sums
from .outcomes import Scored, Weights, score_rows
from .tables import ClassTables, error_lines, score_tally
from .tallies import ErrorTally, ScoreTally


class _Edges(NamedTuple):
    """Ascending scores. A leaf that has none of its own takes those of all rows."""

    overall: Floats
    by_leaf: dict[int, Floats]


@dataclass(frozen=True, eq=False)
class _Banded:
    """One class. ``sums`` are by leaf, and from the scores as they were."""

    overall: ScoreTally
    leaves: ScoreTally
    sums: pd.DataFrame

    def __add__(self, other: _Banded) -> _Banded:
        sums = self.sums.add(other.sums, fill_value=0)
        return _Banded(self.overall + other.overall, self.leaves + other.leaves, sums)


@dataclass(frozen=True, eq=False)
class _Tallies:
    each: list[Any]
    nodes: Ints

    def __add__(self, other: _Tallies) -> _Tallies:
        each = [a + b for a, b in zip(self.each, other.each, strict=True)]
        return _Tallies(each, np.union1d(self.nodes, other.nodes))


class PartitionedRows:
    """A model, and the labelled rows that it is judged on."""

    def __init__(self, model: Any, rows: Rows, true_risk: bool) -> None:
        self._partitions, self._model, self._true_risk = Partitions(rows), model, true_risk
        if isinstance(model, FittedModel):
            self._model = for_workers(model)
            check_lazy_columns(model, rows.X)
        else:
            check_is_fitted(model)

    def error_table(self) -> pd.DataFrame:
        found = self._total("the errors", _errors)
        return error_lines(found.each[0], found.nodes, 1.0)

    def class_tables(self, shown: list[int], cutoffs: int | Floats | None) -> list[ClassTables]:
        drawn = self._total("a draw of scores", draw)
        scored = drawn.scored(self._model)
        if drawn.is_whole:
            return [ClassTables.of(scored, k) for k in shown]
        if isinstance(cutoffs, np.ndarray):
            return self._in_bands(scored, {k: _Edges(cutoffs[::-1], {}) for k in shown})
        tables = self._in_bands(scored, {k: _drawn_edges(scored, k) for k in shown})
        if cutoffs is None:
            return tables
        # The leaves' bands do not end at the cut-offs that those of all rows give.
        chosen = [_Edges(each.cutoff_values(cutoffs)[::-1], {}) for each in tables]
        return self._in_bands(scored, dict(zip(shown, chosen, strict=True)))

    def _in_bands(self, scored: Scored, edges: dict[int, _Edges]) -> list[ClassTables]:
        reading = scored.weights._replace(values=None)
        found = self._total("the scores", _bands, reading, edges)
        return [
            ClassTables(each.leaves, found.nodes, reading.unit, each.overall, each.sums)
            for each in found.each
        ]

    def _total(self, label: str, function: Any, *shared: Any) -> Any:
        return self._partitions.total(label, function, self._model, self._true_risk, *shared)


def _drawn_edges(scored: Scored, k: int) -> _Edges:
    scores = scored.outcomes.predicted[:, k]
    by_leaf = pd.Series(scores).groupby(scored.ends)
    return _Edges(np.unique(scores), {leaf: np.unique(own) for leaf, own in by_leaf})


def _scored(given: Rows, model: Any, true_risk: bool, reading: Weights) -> Scored | None:
    """The weights are read as those of the whole table, whatever this partition's look like."""
    if (rows := weighed(given)) is None:
        return None
    scored = score_rows(model, rows.X, rows.y, None, true_risk)
    if (weights := checked_weights(rows.sample_weight, len(rows.X))) is None:
        return scored
    outcomes = scored.outcomes._replace(weights=weights / reading.unit)
    return scored._replace(outcomes=outcomes, weights=reading)


def _errors(rows: Rows, _: int, model: Any, true_risk: bool) -> _Tallies | None:
    if (scored := _scored(rows, model, true_risk, Weights())) is None:
        return None
    tally = ErrorTally.of_rows(scored.ends, *scored.outcomes.pair(0), scored.outcomes.weights)
    return _Tallies([tally], scored.nodes)


def _bands(
    rows: Rows, _: int, model: Any, true_risk: bool, reading: Weights, edges: dict[int, _Edges]
) -> _Tallies | None:
    if (scored := _scored(rows, model, true_risk, reading)) is None:
        return None
    return _Tallies([_banded(score_tally(scored, k), edges[k]) for k in edges], scored.nodes)


def _banded(tally: ScoreTally, edges: _Edges) -> _Banded:
    own = [edges.by_leaf.get(leaf, edges.overall) for leaf in tally.leaf[tally.starts].tolist()]
    overall = tally.overall().rounded_down([edges.overall])
    return _Banded(overall, tally.rounded_down(own), score_sums(tally))
