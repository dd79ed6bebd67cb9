"""The user's segments in a joint model."""

from __future__ import annotations

import numpy as np

from ..._joint.matrix import Segment
from ..._search.sorted import SortedColumns
from ..._search.split import Split
from ..._typing import Ints
from ..segments import Imposed
from .growth import Growth


class SegmentedGrowth(Growth):
    """Growth that can start from splits that the user imposes."""

    def best_cut(self, rows: Ints, feature: int) -> Split | None:
        """The best cut on one feature of some rows, under the base. No split may be made yet."""
        space, root = self._space.only_on(feature), self.model.root
        part = Segment(0, len(rows), root, rows)
        part.weight, part.loss = root.weight, root.loss
        columns = SortedColumns(self.data.cells, rows, space.features, self.data.encoding.n_levels)
        cuts = self._cuts(part, self._sums(part), part, columns, space.min_leaf)
        return cuts[0] if cuts else None

    def impose(self, segments: Imposed | None) -> list[Segment]:
        """Make the user's splits, and return their leaves."""
        level, leaves = [(self.model.root, segments)], []
        while level:
            trials, below = [], []
            for leaf, imposed in level:
                while imposed:
                    branch = imposed.split.route(self.data.cells, self.matrix.order[leaf.rows])
                    if 0 < np.count_nonzero(branch) < len(branch):
                        break
                    imposed = imposed.below[branch[0]]  # a fold lacks the other side
                trials.append(imposed and self._try(leaf, self._sums(leaf), imposed.split, branch))
                if imposed:
                    leaf.is_imposed = True
                    below += zip(trials[-1].children, imposed.below, strict=True)
                else:
                    leaves.append(leaf)
            self._make_splits([leaf for leaf, _ in level], trials, level[0][0].depth == 0)
            level = below
        return leaves
