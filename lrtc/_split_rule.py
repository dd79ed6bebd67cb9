"""What the grower asks of a split rule, and CART's rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._leaf import Solver
from ._node import Node
from ._screening import is_noise, promising_features
from ._sorted import SortedColumns
from ._split import Split
from ._splitter import best_splits
from ._statistics import Impurity
from ._terms import NO_TERMS
from ._training import TrainingSet
from ._typing import Ints


class Proposal(NamedTuple):
    """A split, with any work done on it that the grower can use."""

    split: Split
    branch: Ints | None = None
    solvers: Sequence[Solver] = ()


def luck_of_levels(split: Split) -> float:
    """The nats that the best division of that many levels gains by chance."""
    return max(split.n_levels - 2, 0) / 2


class SplitRule:
    """``params`` is the estimator."""

    needs_models = False  # whether it reads the node's model, and judges a split by its children's
    least_multiplier = 0.0  # of its charge, that a split must gain to be grown at all
    rows_can_stop = False
    plane_terms = NO_TERMS

    def __init__(self, data: TrainingSet, params: Any) -> None:
        self.data, self.criterion = data, params.criterion
        self.min_leaf = data.minimum_weight(params.min_samples_leaf)
        self.used = data.select(params.split_features, "split_features")
        self.used &= data.encoding.n_levels != 0
        if params.prune is not None and not self.needs_models:
            # These rules would spend their splits on such a column, for pruning to remove.
            for feature in (self.used & (data.encoding.n_levels > 0)).nonzero()[0].tolist():
                self.used[feature] = not is_noise(data, feature)
        self.features: Ints = self.used.nonzero()[0].astype(np.int32)

    def propose(self, node: Node) -> Proposal | None:
        raise NotImplementedError

    def sort(self, rows: Ints) -> SortedColumns:
        features = self.features
        if self.data.cells.is_sparse:
            features = promising_features(self.data, rows, features)
        return SortedColumns(self.data.cells, rows, features, self.data.encoding.n_levels)

    def columns_of(self, node: Node) -> SortedColumns:
        """The node's sorted columns. Left on the node, they pass to its children."""
        columns = node.columns or self.sort(node.rows)
        is_screened = self.data.cells.is_sparse and len(columns.features) < len(self.features)
        if not is_screened:
            node.columns = columns
        return columns


class ImpurityRule(SplitRule):
    """The exact best split by gini, entropy or variance."""

    def propose(self, node: Node) -> Proposal | None:
        statistic = Impurity(self.data.targets, node.rows, self.criterion)
        splits = best_splits(self.columns_of(node), statistic, self.min_leaf)
        return Proposal(splits[0]) if splits else None
