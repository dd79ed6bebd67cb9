"""Measure a model of counts or amounts: its deviance, its Lorenz curve, actual against expected.

The Lorenz curve ranks the rows by their predicted rate, and shows what share of the actual total
lies in each share of the exposure. So it is the ROC curve of the totals against the exposure, and
a ``ScoreTally`` holds it. All sums here add up over the partitions of a Dask collection.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._config.limits import check_limit
from .._model.family import Tweedie
from .._typing import Floats, Ints
from .metrics import area_under_curve, overall_metrics
from .outcomes import Outcomes
from .tables import MAX_CUTOFF_LINES, stacked
from .tallies import ScoreTally, ends_of_even_steps, sorted_tally

_ROOT = np.zeros(1, np.intp)


@dataclass(frozen=True, eq=False)
class RateTables:
    """The sums of some rows, and the tables that follow from them.

    The tallies' three lines are the actual total, the exposure and the expected total. ``sums``
    has the sums for the deviance, by leaf. One of them is the deviance about a ``reference`` rate,
    from which that about any constant follows.
    """

    overall: ScoreTally
    leaves: ScoreTally
    sums: pd.DataFrame
    nodes: Ints  # the leaves to list
    family: Tweedie
    reference: float

    @classmethod
    def of(cls, outcomes: Outcomes, ends: Ints | None = None, nodes: Ints = _ROOT) -> RateTables:
        """Sum the outcomes of a log-link model, whose rows end at the nodes ``ends``."""
        assert outcomes.rated is not None
        exposure, precision, _, family, reference = outcomes.rated
        kept = outcomes.weights > 0
        ends = (np.zeros(len(kept), np.intp) if ends is None else ends)[kept]
        rate, y, weights = (x[kept] for x in (*outcomes.pair(0), outcomes.weights))
        exposure, precision = weights * exposure[kept], weights * precision[kept]
        tally = sorted_tally(ends, rate, np.stack([y * exposure, exposure, rate * exposure]))
        columns = {
            "rows": weights,
            "precision": precision,
            "total": precision * y,
            "deviance": precision * family.deviances(y, rate),
            "about_reference": precision * family.deviances(y, reference),
        }
        sums = {name: np.bincount(ends, each)[tally.leaves] for name, each in columns.items()}
        by_leaf = pd.DataFrame(sums, tally.leaves)
        return cls(tally.overall(), tally, by_leaf, nodes, family, reference)

    def __add__(self, other: RateTables) -> RateTables:
        return replace(
            self,
            overall=self.overall + other.overall,
            leaves=self.leaves + other.leaves,
            sums=self.sums.add(other.sums, fill_value=0),
            nodes=np.union1d(self.nodes, other.nodes),
        )

    def rounded_down(self, overall: Floats, by_leaf: list[Floats]) -> RateTables:
        """Return the same sums in bands of the rate, as ``ScoreTally.rounded_down`` makes them."""
        tallies = self.overall.rounded_down([overall]), self.leaves.rounded_down(by_leaf)
        return replace(self, overall=tallies[0], leaves=tallies[1])

    def summary(self) -> pd.DataFrame:
        """Return a line for all rows, and one for each leaf."""
        overall = self._lines(self.overall, self.sums.sum().to_frame().T)
        leaves = self._lines(self.leaves, self.sums).reindex(self.nodes)
        empty = dict.fromkeys(("rows", "exposure", "actual", "expected"), 0.0)
        return stacked(overall, leaves.fillna(empty | {"note": "no rows"}), 1.0)

    def _lines(self, tally: ScoreTally, sums: pd.DataFrame) -> pd.DataFrame:
        actual, exposure, expected = tally.by_leaf(tally.sums)
        rows, precision, total, deviance, about_reference = sums.to_numpy().T
        gain = precision * self.family.deviances(total / precision, self.reference)
        null = about_reference - gain
        varies = null > 1e-9 * about_reference
        columns = {
            "rows": rows,
            "exposure": exposure,
            "actual": actual,
            "expected": expected,
            "actual_over_expected": actual / expected,
            "predicted": expected / exposure,
            "observed": actual / exposure,
            "deviance": deviance / precision,
            "deviance_explained": 1 - deviance / np.where(varies, null, np.nan),
            "gini": np.where(actual > 0, 2 * area_under_curve(tally) - 1, np.nan),
            "note": np.select([actual == 0, ~varies], ["no events", "one value"], ""),
        }
        return pd.DataFrame(columns, tally.leaves)

    def cutoff_values(self, cutoffs: int | Floats) -> Floats:
        """Return descending cut-offs, or choose n of them that part the exposure evenly."""
        if not isinstance(cutoffs, int):
            return cutoffs
        return self.overall.score[ends_of_even_steps(self.overall.sums[1], cutoffs)]

    def at(self, cutoffs: int | Floats) -> pd.DataFrame:
        """Return a line for each leaf and cut-off, with the band of rates just above it."""
        values = self.cutoff_values(cutoffs)
        n_lines = (1 + len(self.nodes)) * len(values)
        check_limit(n_lines, MAX_CUTOFF_LINES, "cut-offs times leaves")
        return stacked(self.overall_at(values), _bands(self.leaves, values, self.nodes), 1.0)

    def overall_at(self, cutoffs: int | Floats) -> pd.DataFrame:
        """Return the cut-offs' lines for all rows alone."""
        return _bands(self.overall, self.cutoff_values(cutoffs), _ROOT)


def rate_metrics(outcomes: Outcomes) -> dict[str, float]:
    """Measure all rows of a log-link model together, as ``overall_metrics`` does for others."""
    names = ["deviance", "deviance_explained", "gini", "actual_over_expected"]
    return RateTables.of(outcomes).summary()[names].iloc[0].to_dict()


def metrics_of(outcomes: Outcomes) -> dict[str, float]:
    """Measure all rows together, by the metrics that suit their classes, numbers or rates."""
    return rate_metrics(outcomes) if outcomes.rated else overall_metrics(outcomes)


def _bands(tally: ScoreTally, cutoffs: Floats, leaves: Ints) -> pd.DataFrame:
    bands = tally.in_bands(cutoffs, leaves)
    with np.errstate(divide="ignore", invalid="ignore"):  # a share of nothing is NaN
        shares = bands.cumsum(axis=2)[..., :-1] / bands.sum(axis=2, keepdims=True)
        actual, exposure, expected = bands[..., :-1].reshape(3, -1)
        columns = {
            "cutoff": np.tile(cutoffs, len(leaves)),
            "exposure": exposure,
            "actual": actual,
            "expected": expected,
            "actual_over_expected": actual / expected,
            "share_of_exposure": shares[1].ravel(),
            "share_of_actual": shares[0].ravel(),
        }
    return pd.DataFrame(columns, leaves.repeat(len(cutoffs)))
