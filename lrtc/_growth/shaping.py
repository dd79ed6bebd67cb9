"""Chooses a fit's terms, with a first model where that is needed: for caps and for curves."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._config import method, tuning
from .._config.settings import LeafSettings
from .._solver.node_model import NodeModel
from .._training.dataset import TermTable
from .._training.terms import NO_TERMS, Slope, build_terms, with_slopes
from .._training.training_set import TrainingSet
from .._typing import Bools, Floats, Ints
from .curves import curve_slopes
from .leaf_models import Curves, LeafModels
from .tails import cap_long_tails, lift_needless_caps

_FOR_RESIDUALS = LeafSettings(alpha=None, max_iter=tuning.RESIDUAL_STEPS)


def leaf_models(data: TrainingSet, settings: LeafSettings) -> LeafModels:
    used = data.select(settings.features, "leaf_features")
    if settings.is_constant:
        return LeafModels(data, settings, TermTable(data.cells, NO_TERMS))
    if data.cells.is_sparse:
        settings = replace(settings, n_hinges=settings.n_hinges or 0, selects=False)
    table = build_terms(data, used, settings.is_adaptive, settings.n_hinges or 0)
    plain, has_caps = table.terms, settings.clip and settings.is_adaptive
    capped = cap_long_tails(data, plain) if has_caps and data.targets.n_classes > 1 else plain
    has_curves = settings.n_hinges is None and plain.n_slopes and data.targets.n_classes != 1
    if capped is plain and not has_curves:
        return LeafModels(data, settings, table)
    first = replace(settings, selects=False)
    trial = LeafModels(data, first, table.with_bounds(capped))
    rows = data.sketch(data.rows, method.CURVE_ROWS if has_curves else tuning.SKETCH_ROWS)
    solver = trial.solver(rows, None)
    model = solver.solve()
    if capped is not plain:
        lifted = lift_needless_caps(
            data, plain, trial.table, model, rows, trial.scores(model, rows)
        )
        table = table.with_bounds(lifted)
        if has_curves and (lifted.start != capped.start).any() | (lifted.stop != capped.stop).any():
            solver = LeafModels(data, first, table).solver(rows, None)
            model = solver.solve()
    if not has_curves:
        return LeafModels(data, settings, table, plain)
    slopes = curve_slopes(data, table.terms, solver.residuals())
    if len(slopes) == table.n_slopes:
        return LeafModels(data, settings, table, start=model)
    return _with_curves(LeafModels(data, settings, table), slopes, model, rows)


def _with_curves(
    lines: LeafModels, slopes: list[Slope], straight: NodeModel, rows: Ints
) -> LeafModels:
    """Fit all the ramps once, and keep those that are used."""
    data, settings, terms = lines.data, lines.settings, lines.table.terms
    table = with_slopes(data.cells, terms, slopes)
    is_line = np.ones(table.n_terms, dtype=bool)
    is_line[: len(slopes)] = [slope.detail == 0 for slope in slopes]
    start = straight.on_terms(np.where(is_line, is_line.cumsum() - 1, -1))
    model = LeafModels(data, settings, table).solver(rows, None, start=start).solve()
    kept = np.flatnonzero(is_line | model.coef.reshape(-1, table.n_terms).any(axis=0))
    if len(kept) < table.n_terms:
        slopes = [slopes[j] for j in kept[kept < len(slopes)]]
        table, model = with_slopes(data.cells, terms, slopes), model.on_terms(kept)
    is_whole = len(rows) == data.cells.n_rows
    base = LeafModels(data, settings, table, start=model, whole=model if is_whole else None)
    if method.CHILD_DETAIL:
        changing = [s for s in slopes if s.detail <= method.CHILD_DETAIL]
        mask = np.ones(table.n_terms, bool)
        mask[: len(slopes)] = [s.detail <= method.CHILD_DETAIL for s in slopes]
        return LeafModels(
            data,
            settings,
            with_slopes(data.cells, terms, changing),
            curves=Curves(base, np.flatnonzero(mask)),
        )
    return LeafModels(
        data, settings, lines.table, curves=Curves(base, np.flatnonzero(is_line[kept]))
    )


def root_residuals(data: TrainingSet, used: Bools) -> Floats:
    """Every row's residuals under one plain regression."""
    leaves = LeafModels(data, _FOR_RESIDUALS, build_terms(data, used, finds_codes=True))
    model = leaves.solver(data.sketch(data.rows, tuning.RESIDUAL_ROWS), None).solve()
    scores = leaves.scores(model, data.rows, leaves.bounds(model))
    return data.family.residuals(data.targets.values, scores, data.totals)
