"""Grows the tree of a joint model a level at a time, and prunes it. No rows are held out."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._config import method
from ..._config.settings import FitSettings
from ..._joint.score_tests import CutTest, TermSums, noise_of, noise_of_move
from ..._joint.solver import Role, Segment, Solver
from ..._native.team import map_calls
from ..._splitter import Impurity, SortedColumns, Split, best_splits
from ..._typing import Ints
from ..sampling import sample_rows, sampled_leaf_minimum
from ..split_rule import SplitSpace
from .base import JointModel
from .thresholds import move_threshold


class Trial(NamedTuple):
    """A split, with its children and their candidates, and what it is expected to gain in nats."""

    split: Split
    branch: Ints
    children: tuple[Segment, Segment]
    net_gain: float
    sums: TermSums  # of the segment that is split


class Growth:
    """Splits the segments of a model whose base is fitted.

    Each split records its ``gain`` in nats, and the ``charge`` that stands for what chance would
    gain.
    """

    def __init__(self, model: JointModel, settings: FitSettings) -> None:
        self.model, self.data, self.matrix = model, model.data, model.matrix
        self._by_model = settings.growth.criterion == "model"
        self._space = SplitSpace(
            model.data, settings.growth, settings.size.prunes and not self._by_model
        )
        self._max_depth = min(settings.growth.max_depth, (settings.growth.max_leaves or 10**9) - 1)
        self._is_patient = not (self._by_model or settings.size.prunes)
        self._terms = model.matrix.changeable_terms(model.root)
        # One of many terms pays for its choice in its own price.
        is_counted = self.matrix.terms["is_one_of_many"][: self.matrix.n_plain] == 0
        self._n_choices = int(np.count_nonzero(is_counted)) * self.matrix.n_outputs
        self._sorted: dict[Segment, SortedColumns] = {}
        self._n_sure = 0  # splits that have paid the first multiplier
        model.keeps_plain_terms = self.matrix.n_outputs == 1

    @property
    def multiplier(self) -> float:
        """The share of its charge that a split must pay. It falls as several prove real."""
        first, lowest = method.FIRST_MULTIPLIER, method.LOWEST_MULTIPLIER
        return lowest + (first - lowest) / (1 + max(self._n_sure - 1, 0) / method.SURE_SPLITS)

    def grow(self, frontier: list[Segment], on_level: Callable[[], object]) -> None:
        """Split the leaves of ``frontier``, and go on until splits stop paying their charges."""
        model, n_levels = self.model, 0
        while frontier := [leaf for leaf in frontier if self._can_split(leaf)]:
            self._terms = model.matrix.changeable_terms(model.root)
            trials = map_calls(self._best_trial, frontier, self._work_of)
            parents = self._make_splits(frontier, trials, n_levels < method.JOINT_LEVELS)
            if self._by_model and n_levels < method.JOINT_LEVELS:
                self._move_thresholds(parents)
            self._sorted = {
                c: self._sorted[c] for p in parents for c in p.children if c in self._sorted
            }
            self._n_sure += sum(
                parent.gain > method.FIRST_MULTIPLIER * parent.charge for parent in parents
            )
            if self._n_sure:
                model.lower_prices()
            frontier, n_levels = [child for p in parents for child in p.children], n_levels + 1
            for parent in parents:
                pays = parent.gain > self.multiplier * parent.charge
                for child in parent.children:
                    child.n_failures = 0 if pays or self._is_patient else parent.n_failures + 1
            if n_levels < method.JOINT_LEVELS and any(not leaf.n_failures for leaf in frontier):
                model.offer_curves()
            on_level()
        self._sorted.clear()

    def _move_thresholds(self, parents: Sequence[Segment]) -> None:
        """Of those that pay their charges. Moved rows call for another fit."""
        paying = [parent for parent in parents if parent.gain > parent.charge]
        moved = [move_threshold(self.model, parent, self._space.min_leaf) for parent in paying]
        if any(moved):
            self.model.solve(n_updates=0)

    def _can_split(self, leaf: Segment) -> bool:
        return (
            leaf.depth < self._max_depth
            and leaf.n_failures < method.PATIENCE
            and leaf.weight >= self._space.least_to_split
            and leaf.loss > method.LEAST_LOSS * self.model.priors.dispersion
        )

    def _work_of(self, leaf: Segment) -> float:
        return 64.0 * leaf.n_rows * (8 + self.data.cells.n_columns)

    def _sums(self, segment: Segment) -> TermSums:
        return TermSums(self.matrix, segment, self._terms, with_residuals=True)

    def _cuts(
        self,
        leaf: Segment,
        sums: TermSums,
        sample: Segment,
        columns: SortedColumns,
        min_leaf: float,
        boost: np.ndarray | None = None,
        is_optional: bool = True,
    ) -> list[Split]:
        """The cuts worth a trial: the two best with slopes, and the best by intercepts alone."""
        if not self._by_model:
            impurity = Impurity(self.data.targets, columns.rows, self._space.criterion)
            return best_splits(columns, impurity, min_leaf)
        priors = self.model.priors
        test = CutTest(
            self.matrix, leaf, sample, sums, priors, noise_of(leaf, self.matrix, priors), boost
        )
        if sample is not leaf:
            min_leaf = sampled_leaf_minimum(min_leaf, test.total_count / leaf.weight)
        cuts = best_splits(columns, test, min_leaf, n_best=2)
        # Chance alone gives a score of about twice this, so no trial is worth making under it.
        if cuts and is_optional and cuts[0].gain < math.log(cuts[0].n_cuts) * priors.price_factor:
            return []
        plain = best_splits(columns, test.without_slopes(), min_leaf)
        return cuts + [cut for cut in plain if not any(map(cut.is_like, cuts))]

    def _best_trial(self, leaf: Segment) -> Trial | None:
        """Search a leaf, or a sample of a large one, and try the best cuts on all its rows."""
        rows, min_leaf = self.matrix.order[leaf.rows].copy(), self._space.min_leaf
        sampled, boost = sample_rows(self.data, rows) if self._by_model else (rows, None)
        if sampled is rows:
            sample, columns = leaf, self._sorted.pop(leaf, None) or self._space.sort(rows)
        elif len(sampled):
            positions = (leaf.rows.start + rows.searchsorted(sampled)).astype(np.int32)
            sample, columns = Segment(0, len(sampled), None, positions), self._space.sort(sampled)
        else:
            return None
        best, sums = None, self._sums(leaf)
        for margin in 1, 1.25, 2:  # a cut at a sample's leaf minimum may fall short on all rows
            cuts = self._cuts(leaf, sums, sample, columns, margin * min_leaf, boost)
            trials = [self._try(leaf, sums, cut, cut.route(self.data.cells, rows)) for cut in cuts]
            allowed = [
                trial
                for trial in trials
                if min(child.weight for child in trial.children) >= min_leaf * (1 - 1e-9)
            ]
            for trial in allowed:
                if best is None or trial.net_gain > best.net_gain + 1e-9 * abs(best.net_gain):
                    best = trial
            if len(allowed) == len(trials):
                break
        if best is None or not self._is_worth_growing(best):
            return None
        if sample is leaf and self._space.can_inherit(columns):
            parts = rows[best.branch == 0], rows[best.branch == 1]
            halves = columns.partition(best.branch, *parts)
            self._sorted.update(zip(best.children, halves, strict=True))
        return best

    def _is_worth_growing(self, trial: Trial) -> bool:
        """The bar is low, because a weak split can lead to a strong one, and pruning follows."""
        if self._by_model:
            return trial.net_gain > method.GROWTH_SHARE * math.log(trial.split.n_cuts)
        return True

    def _try(self, leaf: Segment, sums: TermSums, split: Split, branch: Ints) -> Trial:
        """Offer both sides their best changes, and select among them on the quadratic model."""
        matrix, priors, n_outputs = self.matrix, self.model.priors, self.matrix.n_outputs
        noise, count = noise_of(leaf, matrix, priors), method.N_OFFERED * min(n_outputs, 2)
        children = matrix.sides(leaf, branch)
        is_right_lighter = children[1].weight < children[0].weight * (1 - 1e-9)
        lighter, heavier = children[::-1] if is_right_lighter else children
        of_lighter, of_heavier = sums.parted(lighter, heavier)
        of_lighter.offer_changes(lighter, priors, count, noise, with_intercept=True)
        of_heavier.offer_changes(heavier, priors, count, noise)

        # The leaf's own intercepts may move too.
        top = Segment(leaf.rows.start, leaf.n_rows, leaf)
        top.add_intercepts(n_outputs, Role.SHIFT, 0)
        top.children = children
        gain = Solver(matrix, [top], priors).predicted_gain() / noise / priors.price_factor
        charge = self._coefficient_charge(children)
        for child in children:
            child.reset_candidates()
        return Trial(split, branch, children, gain - split.selection_bias - charge / 2, sums)

    def _coefficient_charge(self, children: Sequence[Segment]) -> float:
        """A price for each coefficient, and a share of the log of the ways to choose them."""
        count = sum(child.n_used for child in children)
        choices = max(2 * self._n_choices, 2 * count)
        ways = math.lgamma(choices + 1) - math.lgamma(count + 1) - math.lgamma(choices - count + 1)
        return method.COEFFICIENT_CHARGE * count + method.CHOICE_CHARGE * ways

    def _make_splits(
        self, leaves: Sequence[Segment], trials: Sequence[Trial | None], is_joint: bool
    ) -> list[Segment]:
        """Make the splits, fit them, and record their gains. Return the segments that were split.

        Unless ``is_joint``, only those segments and their children move.
        """
        model, parents = self.model, []
        for leaf, trial in zip(leaves, trials, strict=True):
            if trial:
                leaf.split, leaf.children = trial.split, trial.children
                leaf.unsplit = leaf.coefficients.copy()
                if leaf.depth:  # more candidates, for what its children would share
                    offer_changes(model, leaf, trial.sums)
                parents.append(leaf)
        if not parents:
            return parents
        map_calls(self.matrix.partition, parents, self._work_of)
        before = [parent.loss for parent in parents]
        scores = self.matrix.scores.copy() if self.matrix.has_dispersion else None
        model.solve(n_updates=1, tops=() if is_joint else parents)
        for parent, loss in zip(parents, before, strict=True):
            noise = model.priors.dispersion * noise_of(parent, self.matrix, model.priors)
            if scores is not None:
                noise = max(noise, noise_of_move(parent, self.matrix, scores))
            drop = (loss - parent.loss) / noise / model.priors.price_factor
            parent.gain = drop - parent.split.selection_bias
            parent.charge = math.log(parent.split.n_cuts) + self._coefficient_charge(
                parent.children
            )
        return parents


def offer_changes(model: JointModel, segment: Segment, sums: TermSums) -> None:
    """Give a segment a few more candidates, from its own ``sums``."""
    noise = noise_of(segment, model.matrix, model.priors)
    sums.offer_changes(segment, model.priors, method.N_OFFERED // 2, noise)


def prune(root: Segment, multiplier: float) -> None:
    """Keep imposed splits, and subtrees that gain more than ``multiplier`` times their charges."""
    worth: dict[Segment, float] = {}
    for segment in reversed(root.walk()):
        worth[segment] = 0.0
        if segment.children and not segment.is_imposed:
            own = segment.gain - multiplier * segment.charge
            worth[segment] = max(own + sum(worth[child] for child in segment.children), 0)
            if not worth[segment] > 0:
                segment.undo_split()


def keep_best_splits(root: Segment, max_leaves: int) -> None:
    """From the top, keep the splits that gain most until there are ``max_leaves`` leaves."""
    leaves = [root]
    while len(leaves) < max_leaves and (splits := [leaf for leaf in leaves if leaf.children]):
        best = max(splits, key=lambda segment: (segment.is_imposed, segment.gain))
        leaves.remove(best)
        leaves += best.children
    for leaf in leaves:
        leaf.undo_split()
