"""Fits the model of one node at a time, for every tree that is not a joint model.

The grower and the split rules call ``LeafModels``. It translates the user's settings for the
compiled ``NodeSolver``, which does the fitting.
"""

from __future__ import annotations

import math
from functools import cached_property

from .._config import method, tuning
from .._config.settings import LeafSettings
from .._leaf import NodeSettings, NodeSolver
from .._model.scorer import Layout, Scorer
from .._nodes.linear_model import NodeDesign, NodeModel, Residuals
from .._training.dataset import TermTable
from .._training.signs import term_signs
from .._training.terms import NO_TERMS, build_terms, without_long_tails
from .._training.training_set import TrainingSet
from .._typing import Bools, Floats, Ints


class LeafModels:
    """Chooses the leaves' terms, and fits and scores a node's model on them.

    ``table`` holds the terms as they are fitted, perhaps without their long tails. ``terms`` are
    the same with their full ranges, as the tree stores them. ``child_ridges`` are the starting
    ridge of a pooled child's slopes, and that of its intercept.
    """

    def __init__(self, data: TrainingSet, settings: LeafSettings) -> None:
        self.data, self.settings = data, settings
        used = data.select(settings.features, "leaf_features")
        if settings.is_constant:
            self.table = TermTable(data.cells, NO_TERMS)
        else:
            self.table = build_terms(data, used, settings.is_adaptive, settings.n_hinges or 0)
        self.terms = self.table.terms
        if settings.clip and settings.is_adaptive and not data.family.stored.scores_in_target_units:
            self.table = without_long_tails(data, self.table)
        self._signs = term_signs(settings.signs or (), data.encoding, self.terms)
        slopes, intercept = method.CHILD_RIDGES
        self.child_ridges = slopes * data.family.ridge_factor, intercept * data.family.ridge_factor
        self.is_single = data.is_large and settings.tol >= tuning.TOL_FOR_FLOATS
        self._for_root = self._for_child = self._solver_settings(*data.family.root_ridges)
        if settings.is_pooled:
            self._for_child = self._solver_settings(*self.child_ridges)

    def _solver_settings(self, ridge: float, intercept_ridge: float) -> NodeSettings:
        """Return the solver's settings. A numeric ``alpha`` takes the place of ``ridge``."""
        own = self.settings
        if own.is_constant:
            return NodeSettings(constant=True, smoothing=own.smoothing)
        if own.alpha is None:
            # At a ratio of 1, about the largest of that many slopes that are pure noise.
            lasso = own.l1_ratio * math.sqrt(2 * math.log(self.table.n_terms + 1))
        else:
            alpha = self.data.penalty(own.alpha)
            ridge = alpha * (1 - own.l1_ratio)
            lasso = alpha * own.l1_ratio / self.data.family.units.unit
        return NodeSettings(
            pooled=own.is_pooled,
            adaptive=own.is_adaptive,
            ridge=ridge,
            intercept_ridge=intercept_ridge if own.is_pooled else 0,
            lasso=lasso,
            signs=self._signs,
            smoothing=own.smoothing,
            tol=own.tol,
            max_iter=own.max_iter,
            is_single=self.is_single,
        )

    def solver(
        self,
        rows: Ints,
        parent: NodeModel | None,
        boost: Floats | None = None,
        start: NodeModel | None = None,
    ) -> NodeSolver:
        """Prepare the fit of a node's rows, which begins at ``start`` or else at ``parent``.

        ``boost`` is each class's factor on the weights of a sample.
        """
        by_deviation = not (self.settings.is_pooled or self.settings.is_adaptive)
        design = NodeDesign(self.table, self.data.targets, rows, by_deviation, boost)
        return NodeSolver(design, self._for_child if parent else self._for_root, parent, start)

    def root(self, rows: Ints) -> NodeModel:
        """Fit and return the model of a node that has no parent."""
        return self.solver(rows, None).fit()

    def residuals(
        self, model: NodeModel, rows: Ints, boost: Floats | None, parent: NodeModel | None
    ) -> Residuals:
        """Return the residuals of a node's model on its rows, or a sample with that ``boost``."""
        source = parent if self.settings.is_pooled else model
        inherited = source.present if parent and source else None
        scores = self.scores(model, rows)
        return Residuals(self.table, self.data.targets, rows, boost, scores, model, inherited)

    def bounds(self, model: NodeModel) -> tuple[Floats, Floats]:
        """Return the low and high bound of each slope's input, as ``predict`` will apply them."""
        terms = self.terms
        return (model.low, model.high) if self.settings.clip else (terms.start, terms.stop)

    def scores(
        self, model: NodeModel, rows: Ints, bounds: tuple[Floats, Floats] | None = None
    ) -> Floats:
        """Return a model's scores on ascending rows, with shape (n_rows, n_outputs).

        Inputs are held to ``bounds``, or else to the range of their terms.
        """
        return self.scorer(model, bounds).score_rows(self.data.cells, rows)

    def scorer(self, model: NodeModel, bounds: tuple[Floats, Floats] | None = None) -> Scorer:
        low, high = bounds or (self.table.terms.start, self.table.terms.stop)
        return Scorer(self._layout, model.intercept, model.coef, model.centre, low, high)

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.terms)


def root_residuals(data: TrainingSet, used: Bools) -> Floats:
    """Return every row's residuals under a quick, plain regression on the ``used`` features.

    The search for dependence between rows tests these.
    """
    settings = LeafSettings(alpha=None, clip=False, max_iter=tuning.RESIDUAL_STEPS, features=used)
    leaves = LeafModels(data, settings)
    model = leaves.root(data.sketch(data.rows, tuning.RESIDUAL_ROWS))
    scores = leaves.scores(model, data.rows, (model.low, model.high))
    return data.family.residuals(data.targets, scores, data.totals)
