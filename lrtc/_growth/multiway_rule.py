"""The split rule of ``MultiwayLogisticTree``: the best attribute, with one branch for each value.

The compiled ``AttributeSearch`` scores the attributes. An unpruned tree of a dense table skips the
grower, and is grown in the arrays of ``MultiwayNodes``.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._config.settings import FitSettings
from .._model.tree import CRITERIA, Tree
from .._splitter import AttributeSearch, MultiwayNodes, SortedColumns
from .multiway_assembly import assemble_nodes
from .node import OpenNode
from .split_rule import Proposal, SplitRule

_MOST_ATTRIBUTES_KEPT = 1_000  # the scores of more would outweigh the data


class MultiwayRule(SplitRule):
    """Takes the best attribute, and keeps the scores of all attributes for the user to read."""

    rows_can_stop = True

    def propose(self, opened: OpenNode) -> Proposal | None:
        if self._keeps_scores:
            opened.node.attribute_scores = np.full((len(self.used), len(CRITERIA)), np.nan)
        split = self._search(self.columns_of(opened)).best_split(opened.node.attribute_scores)
        return None if split is None else Proposal(split)

    def whole_tree(self, settings: FitSettings, on_level: Callable[[], object]) -> Tree | None:
        """Return the tree that the grower would give, far sooner.

        Returns None if the tree must be pruned, has a limit on its leaves, or has sparse input.
        """
        data, growth = self.data, settings.growth
        if settings.size.prunes or growth.max_leaves is not None or data.cells.is_sparse:
            return None
        nodes = MultiwayNodes(
            self._search(self.sort(data.rows)),
            growth.max_depth,
            self.least_to_split,
            self.min_leaf * (1 - 1e-9),
            growth.min_gain * data.loss_weight,
        )
        totals, scores, has_searched = [], [], False
        shape = (len(self.used), len(CRITERIA)) if self._keeps_scores else (0, 0)
        while nodes.n_waiting:
            totals.append(np.zeros((nodes.n_waiting, data.targets.n_classes)))
            scores.append(np.empty((nodes.n_waiting, *shape)))
            has_searched |= nodes.deepen(totals[-1], scores[-1] if self._keeps_scores else None)
            on_level()
        table = np.concatenate(scores) if has_searched else np.empty((1, 0, 0))
        return assemble_nodes(nodes, np.concatenate(totals), table, data, settings.leaves.smoothing)

    @property
    def _keeps_scores(self) -> bool:
        return len(self.used) <= _MOST_ATTRIBUTES_KEPT

    def _search(self, columns: SortedColumns) -> AttributeSearch:
        criterion = CRITERIA.index(self.criterion)
        return AttributeSearch(columns, self.data.targets, criterion, self.min_leaf)
