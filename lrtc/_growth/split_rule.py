"""What the grower asks of a split rule, and CART's rule."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from .._config import method
from .._config.settings import FitSettings, GrowthSettings
from .._leaf import NodeSolver
from .._model.tree import Tree
from .._splitter import Impurity, SortedColumns, Split, best_splits
from .._training.terms import NO_TERMS
from .._training.training_set import TrainingSet
from .._typing import Ints
from .leaf_models import LeafModels
from .node import Bud, Node
from .screening import is_noise, promising_features

Space = TypeVar("Space", bound="SplitSpace")


class Proposal(NamedTuple):
    """A split, with any work done on it that the grower can use."""

    split: Split
    branch: Ints | None = None
    parts: Sequence[Ints] = ()
    solvers: Sequence[NodeSolver] = ()


class SplitSpace:
    """Which splits the user allows: their ``features``, and the least weight of a node and leaf.

    With ``screens``, features with many levels of mere noise are left out.
    """

    def __init__(self, data: TrainingSet, growth: GrowthSettings, screens: bool) -> None:
        self.data, self.criterion = data, growth.criterion
        self.min_leaf, self.min_gain = data.minimum_weight(growth.min_leaf), growth.min_gain
        least = max(data.minimum_weight(growth.min_split, trivial=2), 2 * self.min_leaf)
        self.least_to_split = least * (1 - 1e-12)
        self.used = data.select(growth.features, "split_features") & (data.encoding.n_levels != 0)
        if screens:
            # CART's rules would spend their splits on such a column, for pruning to remove.
            for feature in (self.used & (data.encoding.n_levels > 0)).nonzero()[0].tolist():
                self.used[feature] = not is_noise(data, feature)
        self.features: Ints = self.used.nonzero()[0].astype(np.int32)

    def only_on(self: Space, feature: int) -> Space:
        """The same for one feature, whatever ``split_features`` allows."""
        space = copy.copy(self)
        space.used = np.arange(len(self.used)) == feature
        space.features = np.array([feature], np.int32)
        return space

    def sort(self, rows: Ints) -> SortedColumns:
        features = self.features
        if self.data.cells.is_sparse:
            features = promising_features(self.data, rows, features)
        return SortedColumns(self.data.cells, rows, features, self.data.encoding.n_levels)

    def can_inherit(self, columns: SortedColumns) -> bool:
        """Whether children can use these columns, which a wide sparse table chooses by node."""
        return len(columns.features) == len(self.features)


class SplitRule(SplitSpace):
    needs_models = False  # whether it reads the node's model
    multipliers: Sequence[float] = (*method.MULTIPLIERS, 0.0)  # from which held-out rows choose
    rows_can_stop = False
    plane_terms = NO_TERMS

    def __init__(self, leaves: LeafModels, settings: FitSettings) -> None:
        screens = settings.size.prunes and not self.needs_models
        super().__init__(leaves.data, settings.growth, screens)
        self.leaves = leaves

    def propose(self, bud: Bud) -> Proposal | None:
        raise NotImplementedError

    def best_cut(self, rows: Ints, feature: int) -> Split | None:
        """The best cut of these rows on one feature, if there is any."""
        node = Node.of_rows(rows, self.data)
        if self.needs_models:
            node.model = self.leaves.root(rows)
        found = None if node.is_pure else self.only_on(feature).propose(Bud(node))
        return found.split if found else None

    def whole_tree(self, settings: FitSettings, on_level: Callable[[], object]) -> Tree | None:
        """A rule may have a quicker way than the grower's to the same tree."""
        return None

    @property
    def gain_unit(self) -> float:
        """What a gain of 1 is in the user's units."""
        return self.data.family.units.squared

    def judge(self, node: Node, has_models: bool) -> bool:
        """Record what a split gains, and say whether it is worth growing."""
        if has_models:
            after = sum(child.model.loss for child in node.children)
            dof = sum(child.model.dof for child in node.children)
            drop = (node.model.loss - after) / node.model.dispersion
            node.loss_drop = drop - node.split.selection_bias
            node.charge = dof + math.log(node.split.n_cuts)
        return self._gains_enough(node)

    def measure(self, node: Node, has_models: bool) -> None:
        """Record what an imposed split gains, which no search has scored."""
        costs = self.data.targets.class_weights
        before, *after = (
            self.data.family.impurity(
                n.totals if costs is None else n.totals * costs, self.criterion
            )
            for n in (node, *node.children)
        )
        node.gain = before - sum(after)
        self.judge(node, has_models)  # a rule of models has its own gain
        node.gain = max(node.gain, 0.0)

    def _gains_enough(self, node: Node) -> bool:
        least = self.min_gain / self.gain_unit
        return not least or node.gain >= least * self.data.loss_weight

    def ends(self, root: Node) -> list[Node]:
        """The nodes at which a row can end."""
        return [node for node in root.walk() if self.rows_can_stop or not node.children]

    def columns_of(self, bud: Bud) -> SortedColumns:
        """The node's sorted columns. Left on the bud, they pass to its children."""
        columns = bud.columns or self.sort(bud.node.rows)
        if self.can_inherit(columns):
            bud.columns = columns
        return columns


class ImpurityRule(SplitRule):
    """The exact best split by gini, entropy or variance."""

    def propose(self, bud: Bud) -> Proposal | None:
        statistic = Impurity(self.data.targets, bud.node.rows, self.criterion)
        splits = best_splits(self.columns_of(bud), statistic, self.min_leaf)
        return Proposal(splits[0]) if splits else None
