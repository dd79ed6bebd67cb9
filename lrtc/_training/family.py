"""What a fit needs to know of the kind of target: its loss, residuals and constant fits.

A training set holds one ``TrainingFamily``. The fitted model keeps only its ``stored`` family
(``_model/family.py``), which has the link.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse
from scipy.special import entr, expit, softmax, xlogy

from .._config import method, tuning
from .._data.offsets import RowOffsets
from .._data.rates import Exposures, as_rates, scatter
from .._data.targets import Units, as_numbers, encode_labels, standardise_target
from .._model.family import Family, Gaussian, Tweedie, family_of_classes
from .._typing import Floats, Ints
from .dataset import Targets

LEAST_DISPERSION = 1e-8  # as a share of a constant model's


class TrainingFamily(ABC):
    """The parts of a fit that differ between classes, numbers and rates.

    In the methods, ``totals`` is what ``Targets.totals`` gives for some rows. ``scores`` have the
    shape (n_rows, n_outputs), and are in the fit's own ``units``.
    """

    stored: Family  # what the fitted model keeps
    classes: np.ndarray | None = None
    class_offset = np.zeros(1)  # what class weights add to the scores of pooled leaves
    units = Units()
    loss_unit = 1.0  # what a loss of 1 is in the user's units
    penalty_unit = 1.0  # the user's ``alpha`` for a ridge of 1
    has_dispersion = False  # whether the noise has a variance of its own, to be estimated
    variance_unit = 1.0  # of the priors of coefficients
    root_ridges = method.ROOT_RIDGES
    ridge_factor: float  # on the ridges below the root
    least_multiplier: float  # of its charge, that a split must gain to be grown

    @abstractmethod
    def targets(self, y: np.ndarray, weights: Floats | None, offsets: RowOffsets) -> Targets:
        """Return the user's target in the form in which this family fits it."""

    @abstractmethod
    def constant_scores(self, totals: Floats) -> Floats:
        """Return the scores of the best constant model, one for each output."""

    @abstractmethod
    def held_out_losses(self, targets: Targets, scores: Floats, totals: Floats) -> Floats:
        """Return each row's loss, in a form that one confident mistake cannot dominate."""

    @abstractmethod
    def nats(self, loss: float, weight: float) -> float:
        """Return minus the log-likelihood of rows with this loss and weight, up to a constant."""

    @abstractmethod
    def weigh(self, totals: Floats) -> tuple[float, bool]:
        """Return the rows' total weight, and whether they all have the same target."""

    @abstractmethod
    def constant_fits(self, totals: Floats) -> Floats:
        """Return, for each row of ``totals``, the class shares or the mean in the user's units."""

    @abstractmethod
    def impurity(self, totals: Floats, criterion: str) -> float:
        """Return the rows' weight times their Gini impurity, entropy in bits, or variance."""

    @abstractmethod
    def residuals(self, targets: Targets, scores: Floats, totals: Floats) -> Floats:
        """Return minus the slope of each row's loss, of shape (n_rows, n_outputs).

        Of many classes, only the commonest get a column.
        """

    @abstractmethod
    def curvatures(self, targets: Targets, scores: Floats) -> Floats:
        """Return what a small error in each score costs, up to a factor and before weights."""

    @abstractmethod
    def responses(self, targets: Targets) -> sparse.csr_array:
        """Return the weighted target, with a column for each class, or one that is standardised."""

    def chi_square(self, sums: sparse.coo_array, sizes: np.ndarray, totals: Floats) -> float:
        """Return the chi-square statistic for a difference between groups that have these sizes and
        summed responses.
        """
        return float((sums.data**2 / sizes[sums.row]).sum())

    def strata(self, y: Floats) -> Ints:
        """Return each row's stratum, which folds and samples share out evenly."""
        return np.zeros(len(y), np.int16)

    def shares(self, totals: Floats) -> Floats:
        """Return each class's share of the weight. A numeric target has one share."""
        return np.ones(1)

    def sampled_shares(self, totals: Floats) -> Floats:
        """Return the share of each stratum by which a sample for the split search is drawn."""
        return self.shares(totals)

    def floors(self, totals: Floats) -> Floats | None:
        """Return what the held-out log loss adds to each class's probability, or None."""
        return None

    def indicator_limits(self, targets: Targets, totals: Floats) -> tuple[float, float]:
        """Return how far an indicator of n rows may raise and lower a score, beyond log(n + 1)."""
        return math.inf, math.inf

    def separability(self, loss: float, totals: Floats) -> float:
        """Return the factor on the prices of a model with this loss, for separable classes."""
        return 1.0


class Classes(TrainingFamily):
    """Class labels, which are fitted by log loss. Targets hold their positions in ``classes``."""

    classes: np.ndarray
    ridge_factor, least_multiplier = 1.0, method.LEAST_MULTIPLIERS[0]

    def __init__(self, classes: np.ndarray, class_offset: Floats, mean_offset: float = 0.0) -> None:
        self.classes, self.class_offset = classes, class_offset
        self.stored = family_of_classes(len(classes))
        self.units = Units(0.0 - mean_offset)  # so that the class shares still give a good start

    def targets(self, y: np.ndarray, weights: Floats | None, offsets: RowOffsets) -> Targets:
        found, codes = encode_labels(y)
        position = {label: code for code, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in found.tolist() if label not in position]:
            raise ValueError(
                f"y holds the class {unknown[0]!r}, but the model's classes are {list(position)}. "
                "Fit a new model to add one."
            )
        recoded = np.array([position[label] for label in found.tolist()], np.float64)
        if (recoded != np.arange(len(found))).any():
            codes = recoded[codes.astype(np.intp)]
        return self.targets_of_codes(codes, weights, offsets)

    def targets_of_codes(
        self, codes: Floats, weights: Floats | None, offsets: RowOffsets
    ) -> Targets:
        """Return the targets of rows whose labels are positions in ``classes`` already."""
        offset = None if offsets.offset is None else offsets.offset + self.units.origin
        return Targets(codes, len(self.classes), weights, offset=offset)

    def constant_scores(self, totals: Floats) -> Floats:
        logs = np.log(np.maximum(totals, 1e-6 * totals.sum()))
        return logs - logs.mean() if len(logs) > 2 else logs[1:] - logs[0]

    def held_out_losses(self, targets: Targets, scores: Floats, totals: Floats) -> Floats:
        labels = targets.values.astype(np.intp)
        chances = self.stored.mean(_with_offset(targets, scores))[np.arange(len(labels)), labels]
        return -np.log(chances + self.floors(totals)[labels])

    def nats(self, loss: float, weight: float) -> float:
        return loss

    def weigh(self, totals: Floats) -> tuple[float, bool]:
        values = totals.tolist()
        return sum(values), values.count(0) >= len(values) - 1

    def constant_fits(self, totals: Floats) -> Floats:
        return totals / totals.sum(axis=1, keepdims=True)

    def impurity(self, totals: Floats, criterion: str) -> float:
        shares = totals / (totals.sum() or 1)
        each = entr(shares) / np.log(2) if criterion == "log_loss" else shares * (1 - shares)
        return float(totals.sum() * each.sum())

    def strata(self, y: Floats) -> Ints:
        return y.astype(np.int16)

    def shares(self, totals: Floats) -> Floats:
        return totals / sum(totals.tolist())

    def residuals(self, targets: Targets, scores: Floats, totals: Floats) -> Floats:
        y = targets.values[:, None]
        if scores.shape[1] == 1:
            return y - expit(_with_offset(targets, scores))
        commonest = np.argsort(-totals, kind="stable")[: tuning.RESIDUAL_CLASSES]
        return (y == commonest) - softmax(scores, axis=1)[:, commonest]

    def curvatures(self, targets: Targets, scores: Floats) -> Floats:
        logits = _with_offset(targets, scores)
        chances = expit(logits) if scores.shape[1] == 1 else softmax(logits, axis=1)
        return chances * (1 - chances) + method.LEAST_BIN_CURVATURE

    def responses(self, targets: Targets) -> sparse.csr_array:
        n_rows = len(targets.values)
        places = np.arange(n_rows), targets.values.astype(np.intp)
        return sparse.csr_array((_weights(targets), places), (n_rows, len(self.classes)))

    def floors(self, totals: Floats) -> Floats:
        return np.minimum(method.FLOOR, method.FLOOR_PER_SHARE * totals / totals.sum())

    def chi_square(self, sums: sparse.coo_array, sizes: np.ndarray, totals: Floats) -> float:
        expected = sizes[sums.row] * totals[sums.col] / sizes.sum()
        return float((sums.data**2 / expected).sum() - sizes.sum())

    def indicator_limits(self, targets: Targets, totals: Floats) -> tuple[float, float]:
        if len(totals) != 2:
            return math.inf, math.inf
        log_odds = float(self.constant_scores(totals)[0])
        return -log_odds, log_odds

    def separability(self, loss: float, totals: Floats) -> float:
        null_loss = -xlogy(totals, totals / totals.sum()).sum()
        return math.sqrt(min(loss / max(null_loss, 1e-300), 1))


class Numbers(TrainingFamily):
    """A numeric target, which is fitted by squared error after scaling to mean 0 and variance 1.

    Any offset is subtracted from it first.
    """

    stored, has_dispersion, variance_unit = Gaussian(), True, method.REGRESSION_UNIT
    ridge_factor, least_multiplier = method.REGRESSION_FACTOR, method.LEAST_MULTIPLIERS[1]

    def __init__(self, units: Units) -> None:
        self.units, self.loss_unit = units, units.squared

    @classmethod
    def learn(
        cls, y: np.ndarray, weights: Floats | None, offsets: RowOffsets
    ) -> tuple[Targets, Numbers]:
        """Return the targets of a table, and the family that has their units."""
        values, units = standardise_target(_less_offset(y, offsets), weights)
        return Targets(values, 0, weights), cls(units)

    def targets(self, y: np.ndarray, weights: Floats | None, offsets: RowOffsets) -> Targets:
        return Targets(self.units.fitted(_less_offset(y, offsets)), 0, weights)

    def constant_scores(self, totals: Floats) -> Floats:
        return totals[1:2] / totals[0]

    def held_out_losses(self, targets: Targets, scores: Floats, totals: Floats) -> Floats:
        return (targets.values - scores[:, 0]) ** 2 * self.loss_unit

    def nats(self, loss: float, weight: float) -> float:
        return weight / 2 * math.log(max(loss, 1e-300))

    def weigh(self, totals: Floats) -> tuple[float, bool]:
        weight, first, second = totals.tolist()
        return weight, second - first * first / weight <= 1e-14 * second

    def constant_fits(self, totals: Floats) -> Floats:
        return self.units.origin + self.units.unit * (totals[:, 1:2] / totals[:, :1])

    def impurity(self, totals: Floats, criterion: str) -> float:
        weight, first, second = totals.tolist()
        return second - first * first / weight

    def residuals(self, targets: Targets, scores: Floats, totals: Floats) -> Floats:
        return targets.values[:, None] - scores

    def curvatures(self, targets: Targets, scores: Floats) -> Floats:
        return np.ones_like(scores)

    def responses(self, targets: Targets) -> sparse.csr_array:
        return sparse.csr_array((_weights(targets) * targets.values)[:, None])


class Rates(TrainingFamily):
    """Counts or amounts, which are fitted as rates by a Tweedie loss with a log link.

    The rates are divided by ``mean_rate``, and the precisions are multiplied by ``factor``, which
    brings a constant model's dispersion to 1. If the sample weights ``are_exposures``, they go into
    the precisions, and every row counts as one.
    """

    stored: Tweedie
    has_dispersion = True
    root_ridges = method.ROOT_RIDGES[0], 0.0
    ridge_factor, least_multiplier = method.REGRESSION_FACTOR, method.LEAST_MULTIPLIERS[1]
    mean_precision = 1.0  # of the training rows, with the factor
    zero = 0.0  # the rate that the loss takes in place of 0
    _null_loss = 0.5  # of a constant model, for each row

    def __init__(self, power: float, mean_rate: float, factor: float, are_exposures: bool) -> None:
        self.stored, self.units = Tweedie(power), Units(math.log(mean_rate))
        self.mean_rate, self.factor, self.are_exposures = mean_rate, factor, are_exposures
        self.loss_unit = self.penalty_unit = mean_rate ** (2 - power) / factor

    def sampled_shares(self, totals: Floats) -> Floats:
        # Rare events hold most of the evidence, as a rare class does. Rare zeros do not.
        share = totals[4] / totals[0]
        return np.array([1 - share, share]) if share < 0.5 else np.ones(1)

    @classmethod
    def learn(
        cls,
        y: np.ndarray,
        weights: Floats | None,
        offsets: RowOffsets,
        power: float,
        are_exposures: bool,
        smooths: bool,
    ) -> tuple[Targets, Rates]:
        """Return the targets of a table, and the family that has their units.

        Rows without an event have no finite best score. So a fit that ``smooths`` gives them the
        rate of half a typical event in the whole table.
        """
        rates, exposure, precision = as_rates(y, offsets, weights if are_exposures else None, power)
        weights = None if are_exposures else weights
        sizes = precision if weights is None else precision * weights
        if not (mean_rate := float(rates @ (sizes / sizes.sum()))):
            raise ValueError("The target is 0 in every row, so there is no rate to model.")
        rates /= mean_rate
        mean_precision = float(np.average(precision, weights=weights))
        exposures = Exposures(exposure, precision / mean_precision, power, 1.0)
        squares, n_rows = scatter(rates, 1.0, exposures, weights)
        dispersion = max(squares / n_rows, LEAST_DISPERSION)

        family = cls(power, mean_rate, 1 / (mean_precision * dispersion), are_exposures)
        family.mean_precision = 1 / dispersion
        if smooths and not rates.all():
            total = float(exposure.sum() if weights is None else exposure @ weights)
            family.zero = float(np.median((rates * exposure)[rates > 0])) / 2 / total
        exposures = family._exposures(exposure, precision)
        deviances = exposures.precision * family.stored.deviances(rates, 1.0)
        family._null_loss = float(np.average(deviances, weights=weights)) / 2
        return Targets(rates, 0, weights, exposures=exposures), family

    @classmethod
    def of_model(cls, stored: Tweedie, mean_rate: float, are_exposures: bool) -> Rates:
        """Return the family for a refit, which keeps the model's dispersion.

        A few new rows could not estimate one: with no events, they would seem to have no noise.
        """
        factor = mean_rate ** (2 - stored.power) / stored.dispersion
        family = cls(stored.power, mean_rate, factor, are_exposures)
        family.has_dispersion = False
        return family

    def targets(self, y: np.ndarray, weights: Floats | None, offsets: RowOffsets) -> Targets:
        power, factor = self.stored.power, weights if self.are_exposures else None
        rates, exposure, precision = as_rates(y, offsets, factor, power)
        exposures = self._exposures(exposure, precision)
        weights = None if self.are_exposures else weights
        return Targets(rates / self.mean_rate, 0, weights, exposures=exposures)

    def _exposures(self, exposure: Floats, precision: Floats) -> Exposures:
        power = self.stored.power
        return Exposures(exposure, precision * self.factor, power, self.mean_precision, self.zero)

    def constant_scores(self, totals: Floats) -> Floats:
        return np.log(np.maximum(totals[1:2] / totals[3], 1e-6))

    def held_out_losses(self, targets: Targets, scores: Floats, totals: Floats) -> Floats:
        deviances = self.stored.deviances(targets.values, self.stored.mean(scores[:, 0]))
        return _precisions(targets) * deviances * self.loss_unit

    def nats(self, loss: float, weight: float) -> float:
        # As for squared error, the dispersion is taken to fall in proportion to the loss.
        return weight * self._null_loss * math.log(max(loss, 1e-300))

    def weigh(self, totals: Floats) -> tuple[float, bool]:
        weight, first, second, exposure, _ = totals.tolist()
        return weight, second - first * (first / exposure) <= 1e-14 * second

    def constant_fits(self, totals: Floats) -> Floats:
        return self.mean_rate * (totals[:, 1:2] / totals[:, 3:4])

    def impurity(self, totals: Floats, criterion: str) -> float:
        _, first, second, exposure, _ = totals.tolist()
        return self.factor * (second - first * (first / exposure))

    def residuals(self, targets: Targets, scores: Floats, totals: Floats) -> Floats:
        errors = targets.values[:, None] / self.stored.mean(scores) - 1
        return self.curvatures(targets, scores) * errors

    def curvatures(self, targets: Targets, scores: Floats) -> Floats:
        return _precisions(targets)[:, None] * self.stored.mean(scores) ** (2 - self.stored.power)

    def responses(self, targets: Targets) -> sparse.csr_array:
        errors = _precisions(targets) * (targets.values - 1) / math.sqrt(self.mean_precision)
        return sparse.csr_array((_weights(targets) * errors)[:, None])

    def indicator_limits(self, targets: Targets, totals: Floats) -> tuple[float, float]:
        # Rows without events are taken to have had one, of the least size that any row has.
        assert targets.exposures is not None
        amounts = targets.values * targets.exposures.exposure
        least = amounts.min(where=amounts > 0, initial=math.inf)
        return math.inf, math.log(max(totals[1] / totals[0] / least, 1e-300))


def _weights(targets: Targets) -> Floats:
    return np.ones(len(targets.values)) if targets.weights is None else targets.weights


def _precisions(targets: Targets) -> Floats:
    assert targets.exposures is not None
    return targets.exposures.precision


def _with_offset(targets: Targets, scores: Floats) -> Floats:
    return scores if targets.offset is None else scores + targets.offset[:, None]


def _less_offset(y: np.ndarray, offsets: RowOffsets) -> np.ndarray:
    return y if offsets.offset is None else as_numbers(y) - offsets.offset
