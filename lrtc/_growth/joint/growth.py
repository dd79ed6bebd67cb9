"""Chooses the splits of a joint model, a level at a time, and prunes them. No rows are held out.

Fitting two children for every cut would be far too slow. So a leaf's cuts are narrowed down:

1. Search (``_search_cuts``). A score test on the leaf's residuals rates every cut, and up to three
   go on.
2. Trial (``_try_cut``). Each side of such a cut is offered its best changes, which are selected on
   the quadratic model of the loss. The cut with the highest net gain wins (``_choose_split``).
3. Fit (``_make_splits``). The winners of all leaves are made and fitted. Each records its *gain*,
   the drop in training loss, and its *charge*, what chance alone would gain.

``prune`` then keeps the subtrees whose gains beat a multiple of their charges. With
``criterion="gini"`` or ``"log_loss"``, CART's best cut takes the place of step 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._config import method
from ..._config.settings import FitSettings, GrowthSettings
from ..._joint.score_tests import CutTest, TermSums, crossing_costs, noise_of, noise_of_move
from ..._joint.solver import Role, Segment, Solver, TermKind
from ..._native.team import map_calls
from ..._splitter import Impurity, SortedColumns, Split, best_splits
from ..._typing import Ints
from ..split_search import SplitSpace, sample_rows, sampled_leaf_minimum
from .base import JointModel


class SplitTrial(NamedTuple):
    """A cut that has been tried, but not yet made."""

    split: Split
    branch: Ints  # the child of each of the leaf's rows
    children: tuple[Segment, Segment]  # with their candidates
    net_gain: float  # the expected gain in nats, less half the charge for its coefficients
    sums: TermSums  # of the segment that is split


class Growth:
    """Grows the tree of a ``model`` whose base is fitted. The model is changed in place."""

    def __init__(self, model: JointModel, settings: FitSettings) -> None:
        self.model, self.data, self.matrix = model, model.data, model.matrix
        self._by_model = settings.growth.criterion == "model"
        screens = settings.size.prunes and not self._by_model
        self._space = SplitSpace(
            model.data, _with_default_features(model, settings.growth), screens
        )
        self._max_depth = min(settings.growth.max_depth, (settings.growth.max_leaves or 10**9) - 1)
        self._never_gives_up = not (self._by_model or settings.size.prunes)
        self._terms = model.changeable_terms()
        # One of many terms pays for its choice in its own price.
        plain = self.matrix.terms[: self.matrix.n_plain]
        is_counted = (plain["is_one_of_many"] == 0) & model.may_change[plain["feature"]]
        self._n_choices = int(np.count_nonzero(is_counted)) * self.matrix.n_outputs
        self._sorted: dict[Segment, SortedColumns] = {}  # that leaves have inherited
        self._n_paying = 0  # splits that have paid the first multiplier
        model.keeps_plain_terms = self.matrix.n_outputs == 1

    @property
    def multiplier(self) -> float:
        """The share of its charge that a split must pay. It falls as several prove real."""
        first, lowest = method.FIRST_MULTIPLIER, method.LOWEST_MULTIPLIER
        return lowest + (first - lowest) / (1 + max(self._n_paying - 1, 0) / method.SURE_SPLITS)

    def grow(self, frontier: list[Segment], on_level: Callable[[], object]) -> None:
        """Split the leaves of ``frontier``, and go on until splits stop paying their charges."""
        model, n_levels = self.model, 0
        while frontier := [leaf for leaf in frontier if self._can_split(leaf)]:
            is_joint = n_levels < method.JOINT_LEVELS
            self._terms = model.changeable_terms()
            trials = map_calls(self._choose_split, frontier, self._work_of)
            parents = self._make_splits(frontier, trials, is_joint)
            if self._by_model and is_joint:
                self._move_thresholds(parents)
            self._count_failures(parents)

            frontier = [child for parent in parents for child in parent.children]
            self._sorted = {leaf: self._sorted[leaf] for leaf in frontier if leaf in self._sorted}
            n_levels += 1
            # A split that pays can reveal a curve that it had hidden.
            if n_levels < method.JOINT_LEVELS and any(not leaf.n_failures for leaf in frontier):
                model.offer_curves()
            on_level()
        self._sorted.clear()

    def _count_failures(self, parents: Sequence[Segment]) -> None:
        """Update the multiplier, and count the unpaid splits in a row above each child."""
        self._n_paying += sum(each.gain > method.FIRST_MULTIPLIER * each.charge for each in parents)
        if self._n_paying:
            self.model.lower_prices()
        for parent in parents:
            pays = parent.gain > self.multiplier * parent.charge
            for child in parent.children:
                child.n_failures = 0 if pays or self._never_gives_up else parent.n_failures + 1

    def _move_thresholds(self, parents: Sequence[Segment]) -> None:
        """Refine the thresholds of the new splits that pay, and fit again if any row moved."""
        paying = [parent for parent in parents if parent.gain > parent.charge]
        moved = [_move_threshold(self.model, parent, self._space.min_leaf) for parent in paying]
        if any(moved):
            self.model.solve(n_updates=0)

    def _can_split(self, leaf: Segment) -> bool:
        """Return whether a leaf's depth, failures, weight and loss allow another split."""
        return (
            leaf.depth < self._max_depth
            and leaf.n_failures < method.PATIENCE
            and leaf.weight >= self._space.least_to_split
            and leaf.loss > method.LEAST_LOSS * self.model.priors.dispersion
        )

    def _work_of(self, leaf: Segment) -> float:
        """Return a rough count of the operations for a leaf, by which threads share the work."""
        return 64.0 * leaf.n_rows * (8 + self.data.cells.n_columns)

    def _term_sums(self, segment: Segment) -> TermSums:
        """Return the sums, over a segment's rows, of the terms that a child may change."""
        return TermSums(self.matrix, segment, self._terms, with_residuals=True)

    def _choose_split(self, leaf: Segment) -> SplitTrial | None:
        """Return the trial of a leaf's best cut, or None if no cut is worth growing.

        A large leaf is searched on a sample, but the trials always read all its rows.
        """
        rows, min_leaf = self.matrix.order[leaf.rows].copy(), self._space.min_leaf
        sampled, boost = sample_rows(self.data, rows) if self._by_model else (rows, None)
        if sampled is rows:
            sample, columns = leaf, self._sorted.pop(leaf, None) or self._space.sort(rows)
        elif len(sampled):
            positions = (leaf.rows.start + rows.searchsorted(sampled)).astype(np.int32)
            sample, columns = Segment(0, len(sampled), None, positions), self._space.sort(sampled)
        else:
            return None

        best, sums = None, self._term_sums(leaf)
        for margin in 1, 1.25, 2:  # a cut at a sample's leaf minimum may fall short on all rows
            cuts = self._search_cuts(leaf, sums, sample, columns, margin * min_leaf, boost)
            trials = [
                self._try_cut(leaf, sums, cut, cut.route(self.data.cells, rows)) for cut in cuts
            ]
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
        if best is None:
            return None
        # The bar is low, because a weak split can lead to a strong one, and pruning follows.
        bar = method.GROWTH_SHARE * math.log(best.split.n_cuts)
        if self._by_model and not best.net_gain > bar:
            return None
        if sample is leaf and self._space.can_inherit(columns):
            parts = rows[best.branch == 0], rows[best.branch == 1]
            halves = columns.partition(best.branch, *parts)
            self._sorted.update(zip(best.children, halves, strict=True))
        return best

    def _search_cuts(
        self,
        leaf: Segment,
        sums: TermSums,
        sample: Segment,
        columns: SortedColumns,
        min_leaf: float,
        boost: np.ndarray | None = None,
        is_optional: bool = True,
    ) -> list[Split]:
        """Return the cuts worth a trial: the two best with slopes, and the best by intercepts.

        ``sample`` is the leaf itself, or a sample of it whose classes are weighted by ``boost``.
        ``columns`` holds its sorted rows. If the split ``is_optional`` and even the best cut is
        weak, none is returned.
        """
        if not self._by_model:
            impurity = Impurity(self.data.targets, columns.rows, self._space.criterion)
            return best_splits(columns, impurity, min_leaf)
        priors = self.model.priors
        noise = noise_of(leaf, self.matrix, priors)
        test = CutTest(self.matrix, leaf, sample, sums, priors, noise, boost)
        if sample is not leaf:
            min_leaf = sampled_leaf_minimum(min_leaf, test.total_count / leaf.weight)
        cuts = best_splits(columns, test, min_leaf, n_best=2)
        # Chance alone gives a score of about twice this, so no trial is worth making under it.
        if cuts and is_optional and cuts[0].gain < math.log(cuts[0].n_cuts) * priors.price_factor:
            return []
        plain = best_splits(columns, test.without_slopes(), min_leaf)
        return cuts + [cut for cut in plain if not any(map(cut.is_like, cuts))]

    def _try_cut(self, leaf: Segment, sums: TermSums, split: Split, branch: Ints) -> SplitTrial:
        """Estimate what a cut would gain, without a Newton step on the rows.

        Both sides are offered their best changes, which are selected on the quadratic model of the
        loss.
        """
        matrix, priors, n_outputs = self.matrix, self.model.priors, self.matrix.n_outputs
        noise = noise_of(leaf, matrix, priors)
        count = method.N_OFFERED * min(n_outputs, 2)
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
        return SplitTrial(split, branch, children, gain - split.selection_bias - charge / 2, sums)

    def _coefficient_charge(self, children: Sequence[Segment]) -> float:
        """Return the nats that the children's coefficients would gain by chance.

        That is an amount for each, and a share of the log of the number of ways to choose them.
        """
        count = sum(child.n_used for child in children)
        choices = max(2 * self._n_choices, 2 * count)
        ways = math.lgamma(choices + 1) - math.lgamma(count + 1) - math.lgamma(choices - count + 1)
        return method.COEFFICIENT_CHARGE * count + method.CHOICE_CHARGE * ways

    def _make_splits(
        self, leaves: Sequence[Segment], trials: Sequence[SplitTrial | None], is_joint: bool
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
            for_coefficients = self._coefficient_charge(parent.children)
            parent.charge = math.log(parent.split.n_cuts) + for_coefficients
        return parents


def _with_default_features(model: JointModel, growth: GrowthSettings) -> GrowthSettings:
    """Keep the splits off two kinds of feature, unless ``split_features`` is given.

    A split on a number with the user's own knots would add a jump elsewhere. Below a split on one
    of the ``change_features`` that has levels or only two values, each side's intercepts would let
    the other features act differently.
    """
    bins, is_listed = model.settings.bins, model.may_change[:-1]
    lists_all = (
        model.settings.change_features is None or is_listed[model.data.select(None, "")].all()
    )
    if growth.features is not None or (lists_all and not bins):
        return growth
    terms, is_discrete = model.matrix.terms, model.data.encoding.n_levels > 0
    is_discrete[terms["feature"][terms["kind"] == TermKind.FLAG]] = True
    may_split = lists_all | ~(is_listed & is_discrete)
    may_split[[j for j in bins.knots if j not in bins.edges] if bins else []] = False
    return replace(growth, features=may_split)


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


def _move_threshold(model: JointModel, parent: Segment, min_leaf: float) -> bool:
    """Move a fitted split's threshold to where its children's equations fit the rows best.

    The search places a cut by the residuals of the unsplit model, whose curves blur a jump. So the
    threshold moves across nearby rows if that gains more than the charge for choosing a cut.

    The children must be leaves. They keep their coefficients, and the matrix's scores follow.
    Returns whether the threshold moved.
    """
    matrix, split, first = model.matrix, parent.split, parent.rows.start
    if split.level_branch is not None:
        return False
    rows = matrix.order[parent.rows].copy()
    x = model.data.column(split.feature, rows).astype(float)
    noise = model.priors.dispersion * noise_of(parent, matrix, model.priors)
    best_gain, best = math.log(split.n_cuts) * noise * model.priors.price_factor, None
    # On each side, add up what the rows nearest to the threshold would gain by crossing it.
    for child, sign in zip(parent.children, (-1, 1), strict=True):
        distance = sign * x[child.rows.start - first : child.rows.stop - first]
        count = min(max(parent.n_rows // method.SEARCH_CUTS, method.FEWEST_NEARBY), child.n_rows)
        near = np.argpartition(distance, count - 1)[:count]
        near = near[np.argsort(distance[near])]
        places = (child.rows.start + near).astype(np.int32)
        costs, moves = crossing_costs(matrix, child, places)
        moved = np.cumsum(model.data.weights_of(rows[places - first]))
        is_allowed = distance[near[:-1]] < distance[near[1:]]
        is_allowed &= child.weight - moved[:-1] >= min_leaf * (1 - 1e-9)
        gains = np.where(is_allowed, -np.cumsum(costs)[:-1], -np.inf)
        if len(gains) and gains.max() > best_gain:
            end = int(gains.argmax()) + 1
            best_gain, best = gains.max(), (places[: end + 1], moves[:, :end])
    if best is None:
        return False

    places, moves = best
    matrix.scores[:, places[:-1]] += moves
    below, above = np.sort(x[places[-2:] - first])
    middle = below / 2 + above / 2
    split.threshold = middle if below <= middle < above else below
    children = matrix.sides(parent, split.route(model.data.cells, rows))
    for new, old in zip(children, parent.children, strict=True):
        new.coefficients = old.coefficients
        assert new.positions is not None  # its rows have yet to move
        own = new.positions[new.rows]
        own[:] = own[np.argsort(rows[own - first])]  # a segment's rows stay in the table's order
    if not np.isnan(x).any():
        split.fallback = int(children[1].weight > children[0].weight * (1 + 1e-9))
    parent.children = children
    matrix.partition(parent)
    return True
