"""The state of a joint model, and its first step: the base, with its lines, levels and curves.

``first_fit`` makes a ``JointModel``, and ``fit_base`` selects its terms. ``growth`` and
``finishing`` then change the same object, and fit it through ``solve``. This module also tests
which far values are codes, for every kind of tree.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._config import method, tuning
from ..._config.settings import LeafSettings
from ..._joint.score_tests import Curves, TermSums, departure, straighten_tails
from ..._joint.solver import COEFFICIENT, Priors, Role, Segment, Solver, TermKind
from ..._training.signs import is_spelled_like_a_code
from ..._training.training_set import TrainingSet
from ..._typing import Bools, Ints
from .terms import PlainTerms

_FREE_VARIANCE = 1e4  # of the base's intercepts


class JointModel:
    """A joint model while it is fitted.

    ``root`` is the tree of segments, each with its coefficients. ``matrix`` holds the terms and the
    current scores of all rows, and ``priors`` the learnt variances.

    A new model is a fitted regression on the plain terms, before curves and prices.
    ``design_effect`` multiplies the prices of curves, changes and splits. A ``similar`` model of
    the same rows gives starting values, which saves steps.
    """

    def __init__(
        self,
        data: TrainingSet,
        settings: LeafSettings,
        design_effect: float = 1,
        similar: JointModel | None = None,
    ) -> None:
        self.data, self.settings = data, settings
        self.terms = PlainTerms(data, settings)
        self.matrix = self.terms.matrix
        limits = data.family.indicator_limits(data.targets, data.totals)
        self.matrix.rise_limit, self.matrix.fall_limit = limits
        unit = data.family.variance_unit
        self.priors = Priors(unit, data.total_weight, self.terms.n_groups, design_effect)
        self.root = Segment(0, data.cells.n_rows)
        self.root.weight, self.root.coefficients = data.total_weight, self._first_coefficients()
        self._curves: Curves | None = None
        # These masks of the features have a last entry for the intercept.
        self.has_given_bins = np.zeros(data.cells.n_columns + 1, dtype=bool)
        self.has_given_bins[settings.bins.features if settings.bins else []] = True
        self.may_change = np.append(data.select(settings.change_features, "change_features"), True)
        # While this holds, plain terms that the base leaves out remain its candidates.
        self.keeps_plain_terms = True

        self.matrix.reset_scores()
        if similar:
            self._start_from(similar)
        elif (
            data.cells.n_rows >= tuning.SKETCH_ROWS
            and not data.family.stored.scores_in_target_units
        ):
            self._start_from_a_sample()
        self.solver = Solver(self.matrix, [self.root], self.priors, unscored=True)
        self.solver.fit(2, self.growth_tol, settings.max_iter, share=tuning.STARTING_SHARE)

        # Where the classes are nearly separable, score tests understate the evidence.
        self._discount = data.family.separability(self.root.loss, data.totals)
        self._is_discounted = False

    def _first_coefficients(self) -> np.ndarray:
        """Return a coefficient record for each term and output.

        Terms that share a variance with many others start left out, until that variance is known.
        """
        terms, n_outputs, unit = self.matrix.terms, self.matrix.n_outputs, self.priors.unit
        every = np.arange(len(terms), dtype=np.int32)
        centre, deviation = TermSums(self.matrix, self.root, every).moments()
        own = np.zeros(len(terms), COEFFICIENT)
        own["term"], own["centre"], own["leader"] = every, centre, -1
        is_line = terms["kind"] == TermKind.LINE
        own["scale"] = np.where(is_line, np.maximum(deviation, method.LEAST_SCALE), 0.5)
        own["variance"] = method.START_VARIANCES[Role.BASE] * unit * (1 - terms["is_one_of_many"])
        # The intercept is nearly free, and is never selected away.
        own[0] = (0, 0, 1, _FREE_VARIANCE, _FREE_VARIANCE, 0, 0, 0, 0, 0, 0, Role.FIXED, -1)
        own = own.repeat(n_outputs)
        own["output"] = np.arange(len(own)) % n_outputs
        own["value"][:n_outputs] = self.data.family.constant_scores(self.data.totals)
        return own

    def _start_from_a_sample(self) -> None:
        """Take the first Newton steps, which are far from the optimum, on evenly spaced rows."""
        positions = np.arange(0, self.root.n_rows, tuning.ROWS_PER_STARTING_ROW, dtype=np.int32)
        sample = Segment(0, len(positions), None, positions)
        sample.coefficients = self.root.coefficients.copy()
        solver = Solver(self.matrix, [sample], self.priors, unscored=True)
        solver.fit(
            0, self.growth_tol, self.settings.max_iter, selects=False, share=tuning.STARTING_SHARE
        )
        self.root.coefficients["value"] = sample.coefficients["value"]

    def _start_from(self, similar: JointModel) -> None:
        """Start from the values of the terms that a similar model has too."""
        fields, n_outputs = ["feature", "kind", "low", "high"], self.matrix.n_outputs
        place_of = {term: i for i, term in enumerate(similar.matrix.terms[fields].tolist())}
        places = np.array([place_of.get(term, -1) for term in self.matrix.terms[fields].tolist()])
        theirs = similar.root.coefficients.reshape(-1, n_outputs)[places[places >= 0]]
        own = self.root.coefficients.reshape(-1, n_outputs)
        own["value"][places >= 0] = theirs["value"]

    def fit_base(self) -> None:
        """Select the base's terms, and give each feature the curve that the evidence supports."""
        own, terms = self.root.coefficients, self.terms
        own["price"] = method.BASE_PRICE * self.settings.selects * (own["role"] == Role.BASE)
        self.priors.scale_to_base()
        own["price"] *= self._discount * ~self.is_required(own)
        # At a ratio of 1, this is about the highest score of that many terms of noise.
        self.priors.least_price = self.settings.l1_ratio**2 * 2 * math.log(self.matrix.n_plain + 1)
        if len(terms.lines):
            finest = TermKind.POINT if self.settings.n_hinges is None else TermKind.TAIL
            sample = terms.sample
            self._curves = Curves(
                self.matrix, terms.lines, sample.values, sample.weights, terms.knots, finest
            )
        # Tails come first, or bends would be taken to make up for them.
        if terms.has_tails and self._curves and self._curves.offer(self.root, self.priors, np.inf):
            self._fit_tails()
        for round_number in range(2):
            if self.offer_curves() or not round_number:
                self.solve(n_updates=1)
            if self.matrix.n_curved(self.root):
                self.lower_prices()

    def _fit_tails(self) -> None:
        """Fit a ramp to every long tail, to see whether its line goes on, and then select.

        This comes before selection, since a line's evidence may lie mostly in its tail.
        """
        own = self.root.coefficients
        own["variance"][own["role"] == Role.CURVE] = self.priors.variances[Role.CURVE]
        solver = Solver(self.matrix, [self.root], self.priors)
        solver.fit(
            0, self.growth_tol, self.settings.max_iter, selects=False, share=tuning.STARTING_SHARE
        )
        solver.describe()
        self.straighten_tails()
        self.solve(n_updates=0, share=tuning.STARTING_SHARE)

    def straighten_tails(self) -> bool:
        """Keep only the tails' ramps that are worth a first bend. Return whether any is to go."""
        price = math.inf if self.settings.n_hinges == 0 else self.first_bend_price
        return straighten_tails(self.root, self.matrix, price)

    @property
    def growth_tol(self) -> float:
        """The Newton decrement at which a fit is close enough for the steps that follow it."""
        return method.GROWTH_TOL + method.GROWTH_TOL_EACH * self.priors.n_used

    @property
    def first_bend_price(self) -> float:
        """What a feature's first bend must gain beyond its own price.

        It allows for how many curves could be found by chance, and falls as some prove real.
        """
        n_curves = max(len(self.terms.lines), 1) * self.matrix.n_outputs
        n_curved = self.matrix.n_curved(self.root)
        return (method.FIRST_BEND_PRICE + 2 * math.log(n_curves)) / (1 + n_curved)

    def lower_prices(self) -> None:
        """Discount further curves, changes and splits, once the table has proved non-linear."""
        if not self._is_discounted:
            self.priors.price_factor *= self._discount
            self._is_discounted = True

    def is_required(self, coefficients: np.ndarray) -> Bools:
        """Mark the coefficients that the user has asked for, which stay however weak they are.

        These are the terms of given ``bins``, and the lines and levels of ``change_features``. A
        treatment that was left out would seem to have exactly no effect, with a narrow interval.
        """
        terms = self.matrix.terms[coefficients["term"]]
        is_required = self.has_given_bins[terms["feature"]]
        if self.settings.change_features is not None:
            is_plain = (coefficients["term"] < self.matrix.n_plain) & (terms["is_one_of_many"] == 0)
            is_required |= self.may_change[terms["feature"]] & is_plain
        return is_required

    def changeable_terms(self, terms: Ints | None = None) -> Ints:
        """Return those of these terms, or of all that suit a change, that a segment may change."""
        terms = self.matrix.changeable_terms(self.root) if terms is None else terms
        return terms[self.may_change[self.matrix.terms["feature"][terms]]]

    def offer_curves(self) -> int:
        """Give the base more ramps as candidates, where the residuals ask. Return how many."""
        if not self._curves:
            return 0
        return self._curves.offer(self.root, self.priors, self.first_bend_price)

    def solve(
        self,
        n_updates: int,
        tops: Sequence[Segment] = (),
        unscored: bool = False,
        selects: bool = True,
        tol: float | None = None,
        share: float = 0,
    ) -> Solver:
        """Fit and select the coefficients of ``tops`` and all below them, or of the whole tree.

        The priors are learnt ``n_updates`` times. Pass ``unscored`` if the matrix's scores are out
        of date. The steps end at a Newton decrement of ``tol`` plus ``share`` of the loss.
        Candidates that are not selected are then forgotten. Returns the solver, which has the
        history.
        """
        tops = tops or [self.root]
        if unscored:
            self.matrix.reset_scores()
        solver = Solver(self.matrix, tops, self.priors, unscored)
        tol = self.growth_tol if tol is None else tol
        solver.fit(n_updates, tol, self.settings.max_iter, selects, share)
        for segment in (each for top in tops for each in top.walk()):
            keeps = self.keeps_plain_terms and segment is self.root
            segment.forget_unused(self.matrix.n_plain if keeps else 0)
        return solver

    def rescore(self) -> None:
        """Compute the scores and losses anew, after coefficients or splits have been removed."""
        self.matrix.reset_scores()
        Solver(self.matrix, [self.root], self.priors, unscored=True).rescore()


def first_fit(data: TrainingSet, settings: LeafSettings, design_effect: float) -> JointModel:
    """Return a new model, in which a far value is a code only if its rows leave the line."""
    if settings.n_hinges or not data.far_codes:
        return JointModel(with_confirmed_codes(data, settings), settings, design_effect)
    model = JointModel(data, settings, design_effect)
    confirmed = _confirmed_by(model)
    return model if confirmed is data else JointModel(confirmed, settings, design_effect, model)


def with_confirmed_codes(data: TrainingSet, settings: LeafSettings) -> TrainingSet:
    """Return the same rows, with far values that lie on their feature's line no longer as codes."""
    if not data.far_codes or data.targets.n_classes == 1:
        return data
    return _confirmed_by(JointModel(data, replace(settings, n_hinges=0)))


def _confirmed_by(model: JointModel) -> TrainingSet:
    """Return the model's rows, with the far values that its lines explain marked as amounts.

    If there are none, the result is ``model.data`` itself.
    """
    data = model.data
    model.solver.describe()
    terms = model.matrix.terms
    root = model.root
    places = np.arange(root.n_coefficients).reshape(len(terms), -1).tolist()  # by term and output
    is_slope = np.isin(terms["kind"], (TermKind.LINE, TermKind.FLAG))
    quantities = set(data.not_codes)
    for feature, values in data.far_codes.items():
        is_own = terms["feature"] == feature
        for line in (is_own & is_slope).nonzero()[0]:
            low, high, fill = (terms[name][line] / 2 for name in ("low", "high", "fill"))
            has_slope = departure(root, places[line], places[line], 0) > method.SIGNIFICANT
            for code in (is_own & ~is_slope & np.isin(terms["low"], values)).nonzero()[0]:
                value = float(terms["low"][code])
                reach = (value / 2 - fill) / (high - low)
                # A line that may be flat cannot vouch for a value such as -999.
                is_plausible = abs(reach) < method.FARTHEST_QUANTITY
                is_plausible &= has_slope or not is_spelled_like_a_code(value)
                squared_z = departure(root, places[code], places[line], reach)
                if is_plausible and squared_z < method.SIGNIFICANT:
                    quantities.add((feature, value))
    if quantities == data.not_codes:
        return data
    return replace(data, not_codes=frozenset(quantities))
