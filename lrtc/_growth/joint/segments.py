"""Adds the user's ``segments`` to the growth of a joint model.

A tree that is grown below them must find each split again in every segment, from a part of the
rows. So ``fitting`` also fits a *shared* tree without them, repeats it under each segment, and
keeps the better of the two.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..._config import method
from ..._config.settings import FitSettings
from ..._joint.solver import Role, Segment
from ..._splitter import SortedColumns, Split
from ..._typing import Ints
from ..segments import ImposedSplit
from .base import JointModel
from .growth import Growth, SplitTrial


class SegmentedGrowth(Growth):
    """Growth that can start from splits that the user imposes."""

    def best_cut(self, rows: Ints, feature: int) -> Split | None:
        """Return the best cut of some rows on one feature, if any. Call this before any split."""
        space, root = self._space.only_on(feature), self.model.root
        part = Segment(0, len(rows), root, rows)
        part.take_totals(root)
        columns = SortedColumns(self.data.cells, rows, space.features, self.data.encoding.n_levels)
        cuts = self._search_cuts(
            part, self._term_sums(part), part, columns, space.min_leaf, is_optional=False
        )
        return cuts[0] if cuts else None

    def impose(self, segments: ImposedSplit | None) -> list[Segment]:
        """Make the user's splits, and return their leaves."""
        level, leaves = [(self.model.root, segments)], []
        while level:
            trials: list[SplitTrial | None] = []
            below: list[tuple[Segment, ImposedSplit | None]] = []
            for leaf, imposed in level:
                while imposed:
                    branch = imposed.split.route(self.data.cells, self.matrix.order[leaf.rows])
                    if 0 < np.count_nonzero(branch) < len(branch):
                        break
                    imposed = imposed.below[branch[0]]  # a fold lacks the other side
                if imposed:
                    trial = self._try_cut(leaf, self._term_sums(leaf), imposed.split, branch)
                    trials.append(trial)
                    leaf.is_imposed = True
                    below += zip(trial.children, imposed.below, strict=True)
                else:
                    trials.append(None)
                    leaves.append(leaf)
            self._make_splits([leaf for leaf, _ in level], trials, level[0][0].depth == 0)
            level = below
        return leaves

    def shared_settings(self, segments: ImposedSplit, settings: FitSettings) -> FitSettings | None:
        """Return the settings of a tree that fits under every segment, or None for no such tree.

        There is none without pruning or selection, where each segment is to get all of its own
        splits or changes. There is none with a least gain either, which a repeated split need not
        reach.
        """
        growth = settings.growth
        max_depth = growth.max_depth - segments.depth
        max_leaves = growth.max_leaves and growth.max_leaves // (segments.n_splits + 1)
        can_split = max_depth > 0 and max_leaves != 1 and len(self._space.features) > 0
        if not (can_split and settings.size.prunes and settings.leaves.selects) or growth.min_gain:
            return None
        return replace(settings, growth=replace(growth, max_depth=max_depth, max_leaves=max_leaves))

    def repeat_under(self, segments: ImposedSplit) -> float:
        """Put the user's splits above the finished tree, which is repeated in each segment.

        Its coefficients keep the values that all rows gave them, and the segments take changes for
        what it leaves unexplained. Returns the ``optimism`` of it all, counting repeats once.
        """
        model, shared = self.model, self.model.root
        self._terms = model.changeable_terms()
        # The scores stay as they are, so the shared tree is an offset to the new root's fit.
        model.root = root = Segment(0, shared.n_rows)
        root.take_totals(shared)
        root.coefficients = shared.coefficients[shared.coefficients["role"] == Role.FIXED]
        root.coefficients["value"] = 0
        leaves = self.impose(segments)
        _drop_chance_changes(root)
        total = optimism(shared) + optimism(root) - method.OPTIMISM * root.n_used

        root.coefficients = np.concatenate([shared.coefficients, root.coefficients])
        for leaf in leaves:
            self._repeat(shared, leaf)
        model.rescore()  # splits that were left out have changed the loss
        return total

    def _repeat(self, original: Segment, leaf: Segment) -> None:
        """Give a leaf the splits and changes that lie below ``original``.

        Where a side would be too light, the split is left out, and the other side takes all rows.
        """
        if not original.children:
            return
        branch = original.split.route(self.data.cells, self.matrix.order[leaf.rows])
        left, right = children = self.matrix.sides(leaf, branch)
        gain = original.gain * leaf.weight / original.weight
        has_room = min(left.weight, right.weight) >= self._space.min_leaf * (1 - 1e-9)
        if has_room and leaf.weight >= self._space.least_to_split:
            leaf.split, leaf.children, leaf.gain = original.split, children, gain
            self.matrix.partition(leaf)
            pairs = list(zip(original.children, children, strict=True))
        else:
            pairs = [(original.children[right.weight > left.weight * (1 + 1e-9)], leaf)]
            _credit_above(leaf, original.split.feature, gain)
        for source, target in pairs:
            target.coefficients = np.concatenate([target.coefficients, source.coefficients])
            self._repeat(source, target)


def _drop_chance_changes(root: Segment) -> None:
    """Remove the changes below each of the user's splits that pruning would have undone."""
    worth: dict[Segment, float] = {}
    for segment in reversed(root.walk()):
        below = sum(worth[child] for child in segment.children)
        worth[segment] = max(segment.gain - segment.charge + below, 0)
        if segment.children and not worth[segment] > 0:
            for each in segment.walk():
                each.coefficients, each.gain = each.coefficients[:0], 0
            segment.coefficients = segment.unsplit


def _credit_above(leaf: Segment, feature: int, gain: float) -> None:
    """Add the gain of a split that is left out to the nearest split above on its feature."""
    above = leaf.parent
    while above and above.split.feature != feature:
        above = above.parent
    if above:
        above.gain += gain


def optimism(root: Segment) -> float:
    """Return about how many nats better a tree fits its own rows than it would new ones."""
    segments = root.walk()
    grown = [each.split for each in segments if each.children and not each.is_imposed]
    n_choices = sum(each.n_used for each in segments)
    n_choices += sum(math.log(split.n_cuts) + split.selection_bias for split in grown)
    return method.OPTIMISM * n_choices


def training_loss(model: JointModel) -> float:
    """Return the negative log-likelihood at the model's last pass, up to a constant."""
    return model.data.family.nats(model.root.loss, model.root.weight)
