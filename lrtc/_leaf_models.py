"""Turns the leaf parameters into solvers for a node's rows."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from ._dataset import TermTable
from ._design import Design
from ._leaf import Settings, Solver
from ._node_model import NodeModel
from ._params import feature_indices
from ._scorer import Layout
from ._tails import cap_long_tails, lift_needless_caps
from ._terms import NO_TERMS, build_terms
from ._training import ROWS_FOR_A_SKETCH, TrainingSet
from ._tree import SLOPE
from ._typing import Floats, Ints

# The starting ridge of slopes and the ridge of the intercept, at the root and below it.
ROOT_RIDGES = (1.0, 0.01)
CHILD_RIDGES = (2.0, 0.25)
# A row tells this much more about a mean, in units of its noise, than about a logit.
REGRESSION_FACTOR = 4.0

_MANY_SLOPES = 200
_ROWS_PER_SLOPE = 20

ROUGH_TOL = 0.02
TIGHT_TOL = 1e-10


class LeafModels:
    """``params`` is the estimator."""

    def __init__(self, data: TrainingSet, params: Any) -> None:
        self.data, self.clip = data, bool(params.clip)
        self.constant = params.leaf_model == "constant"
        self.pooled = params.leaf_model == "pooled"
        self.adaptive = isinstance(params.alpha, str)
        self.has_lasso = params.l1_ratio > 0
        self._params = params
        used = data.select(params.leaf_features, "leaf_features")
        if self.constant:
            _refuse_slope_options(params)
            self.table = TermTable(data.cells, NO_TERMS)
        else:
            self.table = build_terms(data, used, self.adaptive, params.n_hinges)
        self.terms = self.table.terms  # without caps, which end up in each leaf's range
        self._signs = _term_signs(params.coef_signs, data, self.table)
        self._root = self._settings(*ROOT_RIDGES)
        factor = 1 if data.targets.n_classes else REGRESSION_FACTOR
        self.child_ridges = CHILD_RIDGES[0] * factor, CHILD_RIDGES[1] * factor
        self._child = self._settings(*self.child_ridges) if self.pooled else self._root
        if self.clip and self.adaptive and data.targets.n_classes > 1:
            self._cap_tails()

    def _cap_tails(self) -> None:
        plain = self.terms
        capped = cap_long_tails(self.data, plain)
        if capped is plain:
            return
        self.table.set_bounds(capped)
        rows = self.data.sketch(self.data.rows)
        model = self.solver(rows, None).solve()
        self.table.set_bounds(lift_needless_caps(self.data, plain, self.table, model, rows))

    @property
    def is_wide(self) -> bool:
        """Whether the slopes are so many that the evidence leaves even the root overconfident."""
        n_slopes = self.terms.n_slopes
        return (
            self.pooled
            and self.adaptive
            and n_slopes > _MANY_SLOPES
            and self.data.total_weight < _ROWS_PER_SLOPE * n_slopes
        )

    def flat_model(self, rows: Ints) -> NodeModel:
        design = Design(self.table, self.data.targets, rows, False)
        return Solver(design, Settings(constant=True, smoothing=self._params.smoothing)).solve()

    def head_start(self, rows: Ints) -> NodeModel | None:
        """For very many rows, the model of a sample, from which few steps are left."""
        if not self.pooled or len(rows) < 5 * ROWS_FOR_A_SKETCH or self.table.n_terms > 1_000:
            return None
        return self.solver(self.data.sketch(rows), None).solve()

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.table.terms)

    def _settings(self, ridge: float, intercept_ridge: float) -> Settings:
        params = self._params
        if self.constant:
            return Settings(constant=True, smoothing=params.smoothing)
        if self.adaptive:
            # At a ratio of 1, about the largest of that many slopes that are pure noise.
            lasso = params.l1_ratio * math.sqrt(2 * math.log(self.table.n_terms + 1))
        else:
            alpha = self.data.penalty(params.alpha)
            ridge = alpha * (1 - params.l1_ratio)
            lasso = alpha * params.l1_ratio / self.data.units.unit
        auto_tol = ROUGH_TOL if self.adaptive else TIGHT_TOL
        return Settings(
            pooled=self.pooled,
            adaptive=self.adaptive,
            ridge=ridge,
            intercept_ridge=intercept_ridge if self.pooled else 0,
            lasso=lasso,
            signs=self._signs,
            smoothing=params.smoothing,
            tol=auto_tol if isinstance(params.tol, str) else params.tol,
            max_iter=params.max_iter,
        )

    def solver(
        self,
        rows: Ints,
        parent: NodeModel | None,
        boost: Floats | None = None,
        start: NodeModel | None = None,
    ) -> Solver:
        by_deviation = not (self.pooled or self.adaptive)
        design = Design(self.table, self.data.targets, rows, by_deviation, boost)
        return Solver(design, self._root if parent is None else self._child, parent, start)

    def bounds(self, model: NodeModel) -> tuple[Floats, Floats]:
        """The range that each slope's input is held to."""
        return (model.low, model.high) if self.clip else (self.terms.start, self.terms.stop)


def _refuse_slope_options(params: Any) -> None:
    chosen = {
        "l1_ratio": params.l1_ratio > 0,
        "n_hinges": params.n_hinges > 0,
        "coef_signs": params.coef_signs is not None,
    }
    for name, is_set in chosen.items():
        if is_set:
            raise ValueError(
                f"{name} shapes the leaves' slopes, but leaf_model='constant' has none."
            )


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
