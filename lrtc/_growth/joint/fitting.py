"""The steps of a joint model's fit, and the choice of its size on held-out rows."""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np

from ..._config import method
from ..._config.settings import FitSettings
from ..._joint.solver import Segment, Solver
from ..._model.records import Pruning
from ..._model.scorer import Output
from ..._model.tree import Tree
from ..._native.runtime import Cells
from ..._native.team import map_calls
from ..._training.folds import Fold, Folds
from ..._training.training_set import TrainingSet
from ..._typing import Floats
from ..segments import Imposed, lay_out_segments
from ..sizing import simplest_near_best
from .assembly import assemble
from .base import JointModel, first_fit
from .finishing import finish
from .growth import keep_best_splits, prune
from .segments import SegmentedGrowth, optimism, training_loss


def fit_joint_model(
    data: TrainingSet,
    settings: FitSettings,
    design_effect: float,
    folds: Callable[[], Folds],
    on_level: Callable[[], object],
) -> tuple[Tree, Pruning | None]:
    """Fit the base, grow the tree, prune it, and fit what is left as a whole.

    ``folds`` is called only if held-out rows are to choose the size; that choice is returned too.
    With the user's segments, a tree grown below them competes with one that they all share.
    """

    def grown_tree(
        growth: SegmentedGrowth, settings: FitSettings, top: Imposed | None
    ) -> tuple[Solver, Pruning | None]:
        growth.grow(growth.impose(top), on_level)
        multiplier, pruning = settings.size.multiplier, None
        if settings.size.by_evidence:
            multiplier = growth.multiplier
        elif settings.size.validates and data.cells.n_rows > 1 and settings.growth.max_depth:
            pruning = _cross_validate(data, settings, design_effect, top, folds(), on_level)
            multiplier = pruning.multiplier
        return _finish(growth.model, settings, multiplier), pruning

    growth = _with_base(data, settings, design_effect)
    segments = lay_out_segments(data, settings.growth, growth.best_cut)
    solver, pruning = grown_tree(growth, settings, segments)
    tree = assemble(growth.model, solver, settings.growth.criterion)
    if not segments or not (shared_settings := growth.shared_settings(segments, settings)):
        return tree, pruning
    loss = training_loss(growth.model) / design_effect + optimism(growth.model.root)

    growth = _with_base(data, shared_settings, design_effect)
    solver, shared_pruning = grown_tree(growth, shared_settings, None)
    shared_optimism = growth.repeat_under(segments)
    if training_loss(growth.model) / design_effect + shared_optimism < loss - 1e-9 * abs(loss):
        shared = assemble(growth.model, solver, settings.growth.criterion)
        if shared.n_coefficients <= (settings.leaves.max_coefficients or np.inf):
            return shared, shared_pruning
    return tree, pruning


def _with_base(data: TrainingSet, settings: FitSettings, design_effect: float) -> SegmentedGrowth:
    model = first_fit(data, settings.leaves, design_effect)
    model.fit_base()
    return SegmentedGrowth(model, settings)


def _finish(model: JointModel, settings: FitSettings, multiplier: float | None) -> Solver:
    n_grown = len(model.root.walk())
    _cut_back(model, model.root, settings, multiplier)
    return finish(model, was_pruned=len(model.root.walk()) < n_grown or settings.size.validates)


def _cut_back(
    model: JointModel, root: Segment, settings: FitSettings, multiplier: float | None
) -> None:
    growth, data = settings.growth, model.data
    for segment in root.walk() if growth.min_gain else ():
        if segment.children and not segment.is_imposed:
            gain = segment.split.gain * data.family.units.squared
            gain = segment.gain if growth.criterion == "model" else gain
            if gain < growth.min_gain * data.total_weight:
                segment.undo_split()
    if multiplier is not None:
        prune(root, multiplier)
    if growth.max_leaves is not None:
        keep_best_splits(root, growth.max_leaves)


def _cross_validate(
    data: TrainingSet,
    settings: FitSettings,
    design_effect: float,
    segments: Imposed | None,
    folds: Folds,
    on_level: Callable[[], object],
) -> Pruning:
    """Fit everything again in each fold, and finish its tree under each multiplier."""

    def held_out_losses(fold: Fold) -> Floats:
        train = data.parts_of(fold.train, np.ones(len(fold.train)))
        growth = _with_base(train, settings, design_effect)
        growth.grow(growth.impose(segments), on_level)
        cells, y = Cells(data.cells.matrix[fold.test]), data.targets.values[fold.test]
        scores = np.empty((len(y), data.targets.n_outputs))
        by_size: dict[int, Floats] = {}
        losses, variances = [], growth.model.priors.variances
        for multiplier in method.MULTIPLIERS:
            model = copy.copy(growth.model)
            model.root, model.priors.variances = _copied(model.root, None), variances
            _cut_back(model, model.root, settings, multiplier)
            if (size := len(model.root.walk())) not in by_size:
                solver = _finish(model, settings, None)
                tree = assemble(model, solver, settings.growth.criterion)
                tree.predictor.run(Output.SCORES, cells, scores)
                by_size[size] = data.family.held_out_losses(
                    y, scores - tree.class_offset, data.totals
                )
            losses.append(by_size[size])
        return np.array(losses)

    losses = map_calls(held_out_losses, folds.folds, lambda fold: 1e4 * len(fold.train))
    of_row = data.targets.weights
    weights = [np.ones(len(f.test)) if of_row is None else of_row[f.test] for f in folds.folds]

    def sums(reference: int) -> Floats:
        excess = [own - own[reference] if reference >= 0 else own for own in losses]
        return np.array([(e @ w, e**2 @ w) for e, w in zip(excess, weights, strict=True)])

    sizes = np.array([each.sum() for each in weights])
    choice, curve = simplest_near_best(sums, sizes, folds.caution, 1)
    multipliers = np.array(method.MULTIPLIERS)
    return Pruning(float(multipliers[choice]), 0.0, multipliers, np.zeros(1), curve[:, None])


def _copied(segment: Segment, parent: Segment | None) -> Segment:
    new = Segment(segment.rows.start, segment.n_rows, parent)
    for name in ("split", "unsplit", "weight", "loss", "gain", "charge", "is_imposed"):
        setattr(new, name, getattr(segment, name))
    new.coefficients = segment.coefficients.copy()
    new.children = [_copied(child, new) for child in segment.children]
    return new
