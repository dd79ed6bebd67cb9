"""Add up the tallies of a Dask collection, in memory that does not grow with its rows.

A regressor needs one pass. A classifier's tally has an entry for each distinct score, so its
first pass takes a random sample of the scores. If the sample holds all rows, the result is exact.
Otherwise the sampled scores become the edges of bands, and a later pass counts every row in
those bands. So the bands are narrow wherever scores are frequent.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._data.targets import checked_weights
from .._distributed.partitions import Partitions, TableRows, without_zero_weights
from .._distributed.predicting import check_lazy_columns, for_workers
from .._model.fitted import FittedModel
from .._model.view import View
from .._typing import Floats, Ints
from .metrics import score_sums
from .outcomes import Outcomes, Scored, Weights, encode, read_weights, score_rows
from .rates import RateTables
from .tables import ClassTables, error_lines, error_tally, score_tally
from .tallies import ScoreTally

MAX_SAMPLE_ROWS = 100_000
_MIN_SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 2_000_000  # with many classes or features, this limits the rows


class PartitionedRows:
    """A model, and the labelled Dask collection on which ``validation_table`` measures it."""

    def __init__(self, model: Any, rows: TableRows, true_risk: bool) -> None:
        self._partitions, self._model, self._true_risk = Partitions(rows), model, true_risk
        if isinstance(model, FittedModel):
            self._model = for_workers(model)
            check_lazy_columns(model, rows.X)
        else:
            check_is_fitted(model)

    def error_table(self) -> pd.DataFrame:
        """Return a regressor's table."""
        total = self._sum_partitions("the errors", _tally_errors)
        return error_lines(total.tallies[0], total.nodes, 1.0)

    def class_tables(self, shown: list[int], cutoffs: int | Floats | None) -> list[ClassTables]:
        """Return the tables of the classes at the positions ``shown``.

        The counts at ``cutoffs`` are exact, since the cut-offs become the edges of the bands.
        """
        sample = self._sum_partitions("a draw of scores", _sample_scores)
        scored = sample.scored(self._model)
        if sample.is_whole:
            return [ClassTables.of(scored, k) for k in shown]
        if isinstance(cutoffs, np.ndarray):
            return self._in_bands(scored, {k: _BandEdges(cutoffs[::-1], {}) for k in shown})
        edges = {k: _sampled_edges(scored.outcomes.predicted[:, k], scored.ends) for k in shown}
        tables = self._in_bands(scored, edges)
        if cutoffs is None:
            return tables
        # The cut-offs are chosen on all rows. A leaf's bands end elsewhere, so count once more.
        chosen = [_BandEdges(each.cutoff_values(cutoffs)[::-1], {}) for each in tables]
        return self._in_bands(scored, dict(zip(shown, chosen, strict=True)))

    def rate_tables(self, cutoffs: int | Floats | None) -> RateTables:
        """Return the tables of a log-link model, with bands as in ``class_tables``."""
        if isinstance(cutoffs, np.ndarray):
            return self._sum_partitions("the rates", _tally_rates, _BandEdges(cutoffs[::-1], {}))
        sample = self._sum_partitions("a draw of rates", _sample_scores)
        edges = _sampled_edges(sample.columns["predicted"], sample.columns["ends"])
        tables: RateTables = self._sum_partitions("the rates", _tally_rates, edges)
        return tables if cutoffs is None else self.rate_tables(tables.cutoff_values(cutoffs))

    def _in_bands(self, sample: Scored, edges: dict[int, _BandEdges]) -> list[ClassTables]:
        """Count all rows in the bands of each class. The sample says how to read the weights."""
        kind = sample.weights._replace(values=None)
        total = self._sum_partitions("the scores", _tally_bands, kind, edges)
        return [
            ClassTables(each.leaves, total.nodes, kind.unit, each.overall, each.sums)
            for each in total.tallies
        ]

    def _sum_partitions(self, label: str, function: Any, *shared: Any) -> Any:
        """Add up ``function(rows, index, model, true_risk, *shared)`` over the partitions."""
        return self._partitions.total(label, function, self._model, self._true_risk, *shared)


@dataclass(frozen=True, eq=False)
class _ScoreSample:
    """A random sample of scored rows, which stays small when two samples are added.

    Each row has a random key. The sample keeps the ``size`` rows with the lowest keys, which are
    a simple random sample. So that small leaves get bands too, it also keeps each leaf's lowest
    keys, up to an even share of ``size``.
    """

    size: int
    n_rows: int  # the number that it was drawn from
    classes: list[Any]
    nodes: Ints
    # "key", "ends", "predicted" and "observed"; with weights, "weights" and the encoded "matrix"
    columns: dict[str, np.ndarray]

    def __add__(self, other: _ScoreSample) -> _ScoreSample:
        columns = {k: np.concatenate([own, other.columns[k]]) for k, own in self.columns.items()}
        nodes = np.union1d(self.nodes, other.nodes)
        both = replace(self, n_rows=self.n_rows + other.n_rows, nodes=nodes, columns=columns)
        return both.take(both.rows_to_keep())

    @property
    def is_whole(self) -> bool:
        return len(self.columns["key"]) == self.n_rows

    def rows_to_keep(self) -> Ints:
        """Return the positions of the rows that stay in the sample, from the lowest key up."""
        order = self.columns["key"].argsort()
        ends, share = self.columns["ends"][order], self.size // max(len(self.nodes), 1)
        is_kept = pd.Series(ends).groupby(ends).cumcount().to_numpy() < share
        is_kept[: self.size] = True
        return order[is_kept]

    def take(self, rows: Ints | slice) -> _ScoreSample:
        return replace(self, columns={name: own[rows] for name, own in self.columns.items()})

    def scored(self, model: Any) -> Scored:
        """Return the sampled rows. Only the simple random sample decides the kind of weights."""
        own = self.columns
        simple = own if self.is_whole else self.take(slice(self.size)).columns
        given, n_simple = simple.get("weights"), len(simple["key"])
        weights = read_weights(model, given, n_simple, simple.get("matrix"), simple["observed"])
        values = own.get("weights", np.ones(len(own["key"]))) / weights.unit
        outcomes = Outcomes(self.classes, own["predicted"], own["observed"], values)
        return Scored(outcomes, weights._replace(values=values), own["ends"], self.nodes)


def _sample_scores(
    given: TableRows, index: int, model: Any, true_risk: bool
) -> _ScoreSample | None:
    """Score a partition and sample its rows. Return None if none of them has any weight."""
    if (rows := without_zero_weights(given)) is None:
        return None
    outcomes, _, ends, nodes = score_rows(model, rows.X, rows.y, None, true_risk)
    columns = {
        "key": np.random.default_rng(index).random(len(ends)),
        "ends": ends,
        "predicted": outcomes.predicted,
        "observed": outcomes.observed,
    }
    if (weights := checked_weights(rows.sample_weight, len(ends))) is not None:
        columns["weights"] = weights
    # The features can show that weights are the counts of a frequency table.
    needs_matrix = weights is not None and isinstance(model, FittedModel)
    width = max(len(outcomes.classes), 1) + needs_matrix * rows.X.shape[1]
    size = min(max(_SAMPLE_CELLS // width, _MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS)
    whole = _ScoreSample(size, len(ends), outcomes.classes, nodes, columns)
    kept = whole.rows_to_keep()
    sample = whole.take(kept)
    if needs_matrix:
        sample.columns["matrix"] = encode(View(model), rows.take(kept).X)
    return sample


class _BandEdges(NamedTuple):
    """The ascending lower ends of one class's bands. A leaf without its own uses ``overall``."""

    overall: Floats
    by_leaf: dict[int, Floats]

    def of_leaves(self, leaves: Ints) -> list[Floats]:
        return [self.by_leaf.get(leaf, self.overall) for leaf in leaves.tolist()]


def _sampled_edges(scores: Floats, ends: Ints) -> _BandEdges:
    by_leaf = pd.Series(scores).groupby(ends)
    return _BandEdges(np.unique(scores), {leaf: np.unique(own) for leaf, own in by_leaf})


@dataclass(frozen=True, eq=False)
class _BandedTally:
    """One class's tallies in bands, with the ``score_sums`` of the exact scores."""

    overall: ScoreTally
    leaves: ScoreTally
    sums: pd.DataFrame

    @classmethod
    def of(cls, exact: ScoreTally, edges: _BandEdges) -> _BandedTally:
        by_leaf = edges.of_leaves(exact.leaves)
        overall = exact.overall().rounded_down([edges.overall])
        return cls(overall, exact.rounded_down(by_leaf), score_sums(exact))

    def __add__(self, other: _BandedTally) -> _BandedTally:
        sums = self.sums.add(other.sums, fill_value=0)
        return _BandedTally(self.overall + other.overall, self.leaves + other.leaves, sums)


@dataclass(frozen=True, eq=False)
class _PassTotal:
    """What a pass adds up: a tally for each class or for the regressor, and the leaves to list."""

    tallies: list[Any]
    nodes: Ints

    def __add__(self, other: _PassTotal) -> _PassTotal:
        tallies = [a + b for a, b in zip(self.tallies, other.tallies, strict=True)]
        return _PassTotal(tallies, np.union1d(self.nodes, other.nodes))


def _score_partition(given: TableRows, model: Any, true_risk: bool, kind: Weights) -> Scored | None:
    """Score a partition, and read its weights as ``kind`` says, however they look by themselves.

    Return None if none of its rows has any weight.
    """
    if (rows := without_zero_weights(given)) is None:
        return None
    scored = score_rows(model, rows.X, rows.y, None, true_risk)
    if (weights := checked_weights(rows.sample_weight, len(rows.X))) is None:
        return scored
    outcomes = scored.outcomes._replace(weights=weights / kind.unit)
    return scored._replace(outcomes=outcomes, weights=kind)


def _tally_errors(rows: TableRows, _: int, model: Any, true_risk: bool) -> _PassTotal | None:
    scored = _score_partition(rows, model, true_risk, Weights())
    return None if scored is None else _PassTotal([error_tally(scored)], scored.nodes)


def _tally_rates(
    given: TableRows, _: int, model: Any, true_risk: bool, edges: _BandEdges
) -> RateTables | None:
    if (rows := without_zero_weights(given)) is None:
        return None
    outcomes, _weights, ends, nodes = score_rows(model, rows.X, rows.y, rows.sample_weight)
    exact = RateTables.of(outcomes, ends, nodes)
    return exact.rounded_down(edges.overall, edges.of_leaves(exact.leaves.leaves))


def _tally_bands(
    rows: TableRows,
    _: int,
    model: Any,
    true_risk: bool,
    kind: Weights,
    edges: dict[int, _BandEdges],
) -> _PassTotal | None:
    if (scored := _score_partition(rows, model, true_risk, kind)) is None:
        return None
    return _PassTotal(
        [_BandedTally.of(score_tally(scored, k), edges[k]) for k in edges], scored.nodes
    )
