"""Turns the leaf settings into solvers for a node's rows."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from .._config import method, tuning
from .._config.params import feature_indices
from .._config.settings import LeafSettings
from .._leaf import Settings, Solver
from .._model.scorer import Layout, Scorer
from .._model.tree import SLOPE, Terms
from .._solver.design import Design
from .._solver.node_model import NodeModel
from .._training.dataset import TermTable
from .._training.terms import NO_TERMS, build_terms
from .._training.training_set import TrainingSet
from .._typing import Bools, Floats, Ints
from .tails import cap_long_tails, lift_needless_caps

_FOR_RESIDUALS = LeafSettings(
    False, True, None, 0.0, 0, True, 1.0, None, None, tuning.RESIDUAL_STEPS, method.ROUGH_TOL
)


def leaf_models(data: TrainingSet, settings: LeafSettings) -> LeafModels:
    """Choose the terms. Long tails are capped, and a first model then says which caps to keep."""
    used = data.select(settings.features, "leaf_features")
    if settings.is_constant:
        return LeafModels(data, settings, TermTable(data.cells, NO_TERMS))
    table = build_terms(data, used, settings.is_adaptive, settings.n_hinges)
    plain, has_caps = table.terms, settings.clip and settings.is_adaptive
    capped = cap_long_tails(data, plain) if has_caps and data.targets.n_classes > 1 else plain
    if capped is not plain:
        trial, rows = LeafModels(data, settings, table.with_bounds(capped)), data.sketch(data.rows)
        model = trial.solver(rows, None).solve()
        scores = trial.scores(model, rows)
        table = table.with_bounds(lift_needless_caps(data, plain, trial.table, model, rows, scores))
    return LeafModels(data, settings, table, plain)


def root_residuals(data: TrainingSet, used: Bools) -> Floats:
    """Every row's residuals under one plain regression."""
    leaves = LeafModels(data, _FOR_RESIDUALS, build_terms(data, used, finds_codes=True))
    model = leaves.solver(data.sketch(data.rows, tuning.RESIDUAL_ROWS), None).solve()
    scores = leaves.scores(model, data.rows, leaves.bounds(model))
    return data.family.residuals(data.targets.values, scores, data.totals)


class LeafModels:
    """``terms`` are those of ``table`` without their caps, which end up in each leaf's range."""

    def __init__(
        self,
        data: TrainingSet,
        settings: LeafSettings,
        table: TermTable,
        terms: Terms | None = None,
    ) -> None:
        self.data, self.settings, self.table = data, settings, table
        self.terms = table.terms if terms is None else terms
        self._signs = _term_signs(settings.signs, data, table)
        self._root = self._for_solver(*method.ROOT_RIDGES)
        self.child_ridges = [ridge * data.family.ridge_factor for ridge in method.CHILD_RIDGES]
        self._child = self._for_solver(*self.child_ridges) if settings.is_pooled else self._root

    @property
    def is_wide(self) -> bool:
        """Whether the slopes are so many that the evidence leaves even the root overconfident."""
        n_slopes = self.terms.n_slopes
        return (
            self.settings.is_pooled
            and self.settings.is_adaptive
            and n_slopes > method.MANY_TERMS
            and self.data.total_weight < method.ROWS_PER_SLOPE * n_slopes
        )

    def flat_model(self, rows: Ints) -> NodeModel:
        design = Design(self.table, self.data.targets, rows, False)
        return Solver(design, Settings(constant=True, smoothing=self.settings.smoothing)).solve()

    def head_start(self, rows: Ints) -> NodeModel | None:
        """For very many rows, the model of a sample, from which few steps are left."""
        is_tall = len(rows) >= 5 * tuning.SKETCH_ROWS and self.table.n_terms <= 1_000
        if not (is_tall and self.settings.is_pooled):
            return None
        return self.solver(self.data.sketch(rows), None).solve()

    def _for_solver(self, ridge: float, intercept_ridge: float) -> Settings:
        own = self.settings
        if own.is_constant:
            return Settings(constant=True, smoothing=own.smoothing)
        if own.alpha is None:
            # At a ratio of 1, about the largest of that many slopes that are pure noise.
            lasso = own.l1_ratio * math.sqrt(2 * math.log(self.table.n_terms + 1))
        else:
            alpha = self.data.penalty(own.alpha)
            ridge = alpha * (1 - own.l1_ratio)
            lasso = alpha * own.l1_ratio / self.data.family.units.unit
        return Settings(
            pooled=own.is_pooled,
            adaptive=own.is_adaptive,
            ridge=ridge,
            intercept_ridge=intercept_ridge if own.is_pooled else 0,
            lasso=lasso,
            signs=self._signs,
            smoothing=own.smoothing,
            tol=own.tol,
            max_iter=own.max_iter,
        )

    def solver(
        self,
        rows: Ints,
        parent: NodeModel | None,
        boost: Floats | None = None,
        start: NodeModel | None = None,
    ) -> Solver:
        by_deviation = not (self.settings.is_pooled or self.settings.is_adaptive)
        design = Design(self.table, self.data.targets, rows, by_deviation, boost)
        return Solver(design, self._root if parent is None else self._child, parent, start)

    def bounds(self, model: NodeModel) -> tuple[Floats, Floats]:
        """The range that each slope's input is held to."""
        terms = self.terms
        return (model.low, model.high) if self.settings.clip else (terms.start, terms.stop)

    def scores(
        self, model: NodeModel, rows: Ints, bounds: tuple[Floats, Floats] | None = None
    ) -> Floats:
        """Of ascending rows, whose values are held to ``bounds`` or else to the terms' own."""
        low, high = bounds or (self.table.terms.start, self.table.terms.stop)
        scorer = Scorer(self._layout, model.intercept, model.coef, model.centre, low, high)
        return scorer.score_rows(self.data.cells, rows)

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.table.terms)


def _term_signs(coef_signs: Any, data: TrainingSet, table: TermTable) -> Floats | None:
    if coef_signs is None:
        return None
    encoding = data.encoding
    is_keyed = hasattr(coef_signs, "items")
    pairs = dict(coef_signs.items() if is_keyed else enumerate(coef_signs))
    if not is_keyed and len(pairs) != encoding.n_features:
        raise ValueError(
            f"coef_signs has {len(pairs)} signs, but X has {encoding.n_features} features."
        )
    signs = np.zeros(encoding.n_features)
    features = feature_indices(pairs, encoding.names, encoding.n_features, "coef_signs")
    for feature, sign in zip(features, pairs.values(), strict=True):
        name = encoding.labels[feature]
        if sign not in (-1, 0, 1):
            raise ValueError(f"coef_signs gives {name!r} the sign {sign!r}; use -1, 0 or 1.")
        if sign and encoding.levels[feature] is not None:
            raise ValueError(f"coef_signs names {name!r}, which is categorical and has no slope.")
        signs[feature] = sign
    if not signs.any():
        return None
    if data.targets.n_classes > 2:
        raise ValueError(
            f"coef_signs needs two classes or a numeric target, but y has "
            f"{data.targets.n_classes} classes, each with its own coefficients."
        )
    return signs[table.terms.feature] * (table.terms.level == SLOPE)
