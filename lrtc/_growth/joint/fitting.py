"""The steps of a joint model's fit, in order: the base, growth, pruning and the last fit.

``_growth.fitting`` calls ``JointFit.run``. By default no rows are held out. With ``prune="cv"``,
all steps are repeated in each fold to choose the pruning multiplier.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._config import method
from ..._config.settings import FitSettings
from ..._joint.solver import Segment, Solver
from ..._model.records import Pruning
from ..._model.tree import Tree
from ..._native.runtime import Cells
from ..._native.team import map_calls
from ..._training.folds import Fold, SizingFolds
from ..._training.training_set import TrainingSet
from ..._typing import Floats
from ..segments import ImposedSplit, lay_out_segments
from ..sizing import simplest_near_best
from .assembly import assemble
from .base import JointModel, first_fit
from .finishing import finish
from .growth import keep_best_splits, prune
from .segments import SegmentedGrowth, optimism, training_loss


@dataclass(frozen=True)
class JointFit:
    """The fit of a joint model to ``data``.

    ``design_effect`` multiplies the prices of curves, changes and splits. ``folds`` is called only
    if held-out rows are to choose the size, and ``on_level`` after each level of growth.
    """

    data: TrainingSet
    design_effect: float
    folds: Callable[[], SizingFolds]
    on_level: Callable[[], object]

    def run(self, settings: FitSettings) -> tuple[Tree, Pruning | None]:
        """Return the finished tree, and the held-out losses if they chose its size."""
        growth = self._fit_base(self.data, settings)
        segments = lay_out_segments(self.data, settings.growth, growth.best_cut)
        solver, pruning = self._grow_and_finish(growth, settings, segments)
        tree = assemble(growth.model, solver, settings.growth.criterion)
        if not segments or not (shared_settings := growth.shared_settings(segments, settings)):
            return tree, pruning

        # The tree that was grown below the user's segments competes with one that they all share.
        loss = training_loss(growth.model) / self.design_effect + optimism(growth.model.root)
        growth = self._fit_base(self.data, shared_settings)
        solver, shared_pruning = self._grow_and_finish(growth, shared_settings, None)
        shared_optimism = growth.repeat_under(segments)
        shared_loss = training_loss(growth.model) / self.design_effect + shared_optimism
        if shared_loss < loss - 1e-9 * abs(loss):
            shared = assemble(growth.model, solver, settings.growth.criterion)
            if shared.n_coefficients <= (settings.leaves.max_coefficients or np.inf):
                return shared, shared_pruning
        return tree, pruning

    def _fit_base(self, data: TrainingSet, settings: FitSettings) -> SegmentedGrowth:
        """Fit a regression, select its terms and curves, and return it ready to grow."""
        model = first_fit(data, settings.leaves, self.design_effect)
        model.fit_base()
        return SegmentedGrowth(model, settings)

    def _grow_and_finish(
        self, growth: SegmentedGrowth, settings: FitSettings, segments: ImposedSplit | None
    ) -> tuple[Solver, Pruning | None]:
        """Grow, prune and finish a tree. Return its last solver, and any held-out losses."""
        growth.grow(growth.impose(segments), self.on_level)
        multiplier, pruning = settings.size.multiplier, None
        if settings.size.by_evidence:
            multiplier = growth.multiplier
        elif settings.size.validates and self.data.cells.n_rows > 1 and settings.growth.max_depth:
            pruning = self._cross_validate(settings, segments)
            multiplier = pruning.multiplier
        return _prune_and_finish(growth.model, settings, multiplier), pruning

    def _cross_validate(self, settings: FitSettings, segments: ImposedSplit | None) -> Pruning:
        """Return the multiplier that held-out rows favour, with the loss of each."""
        folds = self.folds()
        losses = map_calls(
            lambda fold: self._held_out_losses(settings, segments, fold),
            folds.folds,
            lambda fold: 1e4 * len(fold.train),
        )
        weights = [self.data.weights_of(fold.test) for fold in folds.folds]

        def sums(reference: int) -> Floats:
            excess = [own - own[reference] if reference >= 0 else own for own in losses]
            return np.array([(e @ w, e**2 @ w) for e, w in zip(excess, weights, strict=True)])

        sizes = np.array([each.sum() for each in weights])
        choice, curve = simplest_near_best(sums, sizes, folds.fold_errors, n_unsplit=1)
        multipliers = np.array(method.MULTIPLIERS)
        return Pruning(float(multipliers[choice]), 0.0, multipliers, np.zeros(1), curve[:, None])

    def _held_out_losses(
        self, settings: FitSettings, segments: ImposedSplit | None, fold: Fold
    ) -> Floats:
        """Fit everything again in a fold, and return its losses as (n_multipliers, n_held_out)."""
        data = self.data
        growth = self._fit_base(data.subset(fold.train, np.ones(len(fold.train))), settings)
        growth.grow(growth.impose(segments), self.on_level)
        variances = growth.model.priors.variances

        cells, targets = Cells(data.cells.matrix[fold.test]), data.targets.take(fold.test)
        by_size: dict[int, Floats] = {}  # several multipliers may leave the same tree
        losses = []
        for multiplier in method.MULTIPLIERS:
            model = copy.copy(growth.model)
            model.root = _copy_tree(model.root, None)
            model.priors.variances = variances
            _cut_back(model, settings, multiplier)
            if (size := len(model.root.walk())) not in by_size:
                solver = _prune_and_finish(model, settings, None)
                tree = assemble(model, solver, settings.growth.criterion)
                scores = data.scores_of(tree, cells)
                by_size[size] = data.family.held_out_losses(targets, scores, data.totals)
            losses.append(by_size[size])
        return np.array(losses)


def _prune_and_finish(model: JointModel, settings: FitSettings, multiplier: float | None) -> Solver:
    """Prune a grown model, take its last steps, and return the solver of the last fit."""
    n_grown = len(model.root.walk())
    _cut_back(model, settings, multiplier)
    return finish(model, was_pruned=len(model.root.walk()) < n_grown or settings.size.validates)


def _cut_back(model: JointModel, settings: FitSettings, multiplier: float | None) -> None:
    """Undo the splits that ``min_impurity_decrease``, the multiplier or the leaf limit forbids."""
    growth, data, root = settings.growth, model.data, model.root
    for segment in root.walk() if growth.min_gain else ():
        if segment.children and not segment.is_imposed:
            gain = segment.split.gain * data.family.loss_unit
            gain = segment.gain if growth.criterion == "model" else gain
            if gain < growth.min_gain * data.total_weight:
                segment.undo_split()
    if multiplier is not None:
        prune(root, multiplier)
    if growth.max_leaves is not None:
        keep_best_splits(root, growth.max_leaves)


def _copy_tree(segment: Segment, parent: Segment | None) -> Segment:
    """Return a copy of a segment and all below it, which can be pruned and fitted by itself."""
    new = Segment(segment.rows.start, segment.n_rows, parent)
    new.take_totals(segment)
    for name in ("split", "unsplit", "gain", "charge", "is_imposed"):
        setattr(new, name, getattr(segment, name))
    new.coefficients = segment.coefficients.copy()
    new.children = [_copy_tree(child, new) for child in segment.children]
    return new
