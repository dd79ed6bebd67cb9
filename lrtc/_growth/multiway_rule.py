"""The textbook split: the best attribute, with one branch per value."""

from __future__ import annotations

import numpy as np

from .._model.tree import CRITERIA, STOP
from .._search.attributes import score_branches
from .._search.sorted import SortedColumns
from .._search.split import Split
from .._search.statistics import Impurity
from .._splitter import best_splits
from .._typing import Floats
from .node import Bud, Node
from .split_rule import Proposal, SplitRule

_INFORMATION_GAIN, _GINI = 1, 3
# The impurity that places a numeric attribute's cut, and the criteria that use that cut.
_CUT_BY = {"accuracy": [0], "log_loss": [1, 2], "gini": [3]}
_TOLERANCE = 1e-9
_MOST_ATTRIBUTES_KEPT = 1_000  # the scores of more would outweigh the data

# A split, and its score by each criterion.
_Scored = tuple[Split, tuple[float, ...]]


class MultiwayRule(SplitRule):
    rows_can_stop = True

    def propose(self, bud: Bud) -> Proposal | None:
        node, criterion = bud.node, CRITERIA.index(self.criterion)
        table = np.full((len(self.used), len(CRITERIA)), np.nan)
        candidates = self._numeric(bud, table, criterion) + self._categorical(node, table)
        if len(table) <= _MOST_ATTRIBUTES_KEPT:
            node.attribute_scores = table
        best = None
        for candidate in sorted(candidates, key=lambda candidate: candidate[0].feature):
            if best is None or _is_better(candidate[1], best[1], criterion):
                best = candidate
        if best is None:
            return None
        split, scores = best
        weights = self.data.targets.class_weights
        weight = node.weight if weights is None else float(node.totals @ weights)
        split.gain = weight * scores[_GINI if criterion == _GINI else _INFORMATION_GAIN]
        return Proposal(split)

    def sort(self, rows: np.ndarray) -> SortedColumns:
        if self.data.cells.is_sparse:
            return super().sort(rows)
        n_levels = self.data.encoding.n_levels
        return SortedColumns(
            self.data.cells, rows, self.features[n_levels[self.features] < 0], n_levels
        )

    def _numeric(self, bud: Bud, table: Floats, criterion: int) -> list[_Scored]:
        """Each criterion places its own cut. Returns the cuts of the one that decides."""
        node, columns = bud.node, self.columns_of(bud)
        candidates: list[_Scored] = []
        for impurity, criteria in _CUT_BY.items() if len(columns.features) else ():
            statistic = Impurity(self.data.targets, node.rows, impurity)
            for split in best_splits(columns, statistic, self.min_leaf, len(columns.features)):
                branch = split.route(self.data.cells, node.rows)
                scores, _ = score_branches(self.data.targets, node.rows, branch, 2)
                for each in criteria:
                    table[split.feature, each] = scores[each]
                if criterion in criteria:
                    candidates.append((split, scores))
        return candidates

    def _categorical(self, node: Node, table: Floats) -> list[_Scored]:
        candidates: list[_Scored] = []
        n_levels = self.data.encoding.n_levels
        for feature in self.features[n_levels[self.features] > 1].tolist():
            codes = self.data.cells.matrix[node.rows, feature].astype(np.intp)
            present = np.bincount(codes, minlength=n_levels[feature]).nonzero()[0]
            if len(present) < 2:
                continue
            level_branch = np.full(n_levels[feature], STOP, dtype=np.int32)
            level_branch[present] = np.arange(len(present))
            scores, least = score_branches(
                self.data.targets, node.rows, level_branch[codes], len(present)
            )
            table[feature] = scores
            if least >= self.min_leaf * (1 - 1e-12):
                candidates.append((Split(feature, 0.0, STOP, level_branch, len(present)), scores))
        return candidates


def _is_better(scores: tuple[float, ...], best: tuple[float, ...], criterion: int) -> bool:
    """Logistic ties go to the lower log loss, which is the higher information gain."""
    for each in (criterion, _INFORMATION_GAIN) if criterion == 0 else (criterion,):
        if abs(scores[each] - best[each]) > _TOLERANCE:
            return scores[each] > best[each]
    return False
