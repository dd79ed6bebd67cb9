"""A draw of scored rows that stays small as the draws of more partitions are added to it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._data.targets import checked_weights
from .._distributed.partitions import Rows
from .._distributed.survey import weighed
from .._model.fitted import FittedModel
from .._model.view import View
from .._typing import Ints
from .outcomes import Outcomes, Scored, encode, read_weights, score_rows

MOST_DRAWN, _FEWEST_DRAWN, _CELLS_DRAWN = 100_000, 10_000, 2_000_000


@dataclass(frozen=True, eq=False)
class Draw:
    """The ``size`` rows of lowest luck, and in each leaf those of lowest luck up to its share."""

    size: int
    n_rows: int  # that it was drawn from
    classes: list[Any]
    nodes: Ints
    # "luck", "ends", "predicted" and "observed"; with weights, "weights" and the encoded "matrix"
    columns: dict[str, np.ndarray]

    def __add__(self, other: Draw) -> Draw:
        columns = {k: np.concatenate([own, other.columns[k]]) for k, own in self.columns.items()}
        nodes = np.union1d(self.nodes, other.nodes)
        both = replace(self, n_rows=self.n_rows + other.n_rows, nodes=nodes, columns=columns)
        return both.take(both.luckiest())

    @property
    def is_whole(self) -> bool:
        return len(self.columns["luck"]) == self.n_rows

    def luckiest(self) -> Ints:
        """From the lowest luck up."""
        order = self.columns["luck"].argsort()
        ends, share = self.columns["ends"][order], self.size // max(len(self.nodes), 1)
        is_kept = pd.Series(ends).groupby(ends).cumcount().to_numpy() < share
        is_kept[: self.size] = True
        return order[is_kept]

    def take(self, places: Ints | slice) -> Draw:
        return replace(self, columns={name: own[places] for name, own in self.columns.items()})

    def scored(self, model: Any) -> Scored:
        own = self.columns
        fair = own if self.is_whole else self.take(slice(self.size)).columns
        given, n_fair = fair.get("weights"), len(fair["luck"])
        weights = read_weights(model, given, n_fair, fair.get("matrix"), fair["observed"])
        values = own.get("weights", np.ones(len(own["luck"]))) / weights.unit
        outcomes = Outcomes(self.classes, own["predicted"], own["observed"], values)
        return Scored(outcomes, weights._replace(values=values), own["ends"], self.nodes)


def draw(given: Rows, index: int, model: Any, true_risk: bool) -> Draw | None:
    if (rows := weighed(given)) is None:
        return None
    outcomes, _, ends, nodes = score_rows(model, rows.X, rows.y, None, true_risk)
    columns = {
        "luck": np.random.default_rng(index).random(len(ends)),
        "ends": ends,
        "predicted": outcomes.predicted,
        "observed": outcomes.observed,
    }
    if (weights := checked_weights(rows.sample_weight, len(ends))) is not None:
        columns["weights"] = weights
    # The features can show that weights are the counts of a frequency table.
    needs_matrix = weights is not None and isinstance(model, FittedModel)
    width = len(outcomes.classes) + needs_matrix * rows.X.shape[1]
    size = min(max(_CELLS_DRAWN // width, _FEWEST_DRAWN), MOST_DRAWN)
    everything = Draw(size, len(ends), outcomes.classes, nodes, columns)
    drawn = everything.take(places := everything.luckiest())
    if needs_matrix:
        drawn.columns["matrix"] = encode(View(model), rows.take(places).X)
    return drawn
