"""What a fit needs to know of the kind of target: its loss, residuals and constant fits.

A training set holds one ``TrainingFamily``. The fitted model keeps only its ``stored`` family
(``_model/family.py``), which has the link.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse
from scipy.special import entr, expit, softmax

from .._config import method, tuning
from .._data.targets import Units
from .._model.family import Family, Gaussian, family_of_classes
from .._typing import Floats, Ints


class TrainingFamily(ABC):
    """The parts of a fit that differ between classes and numbers.

    In the methods, ``y`` holds the values of ``Targets``, and ``totals`` is what ``Targets.totals``
    gives for some rows: the weight of each class, or the weight, sum and sum of squares of a
    number.
    """

    stored: Family  # what the fitted model keeps
    classes: np.ndarray | None = None
    offset: Floats  # what class weights add to the scores of pooled leaves
    units = Units()
    loss: str  # the name of its kernel
    has_dispersion = False  # whether the noise has a variance of its own, to be estimated
    variance_unit = 1.0  # of the priors of coefficients
    ridge_factor: float  # on the ridges below the root
    least_multiplier: float  # of its charge, that a split must gain to be grown

    @abstractmethod
    def link(self, totals: Floats) -> Floats:
        """Return the scores of the best constant model, one for each output."""

    @abstractmethod
    def held_out_losses(self, y: Floats, scores: Floats, totals: Floats) -> Floats:
        """Return each row's loss, in a form that one confident mistake cannot dominate."""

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
    def strata(self, y: Floats) -> Ints:
        """Return each row's stratum, which folds and samples share out evenly."""

    @abstractmethod
    def shares(self, totals: Floats) -> Floats:
        """Return each stratum's share of the weight."""

    @abstractmethod
    def residuals(self, y: Floats, scores: Floats, totals: Floats) -> Floats:
        """Return observed less predicted values, of shape (n_rows, n_outputs).

        Of many classes, only the commonest get a column.
        """

    @abstractmethod
    def responses(self, y: Floats, weights: Floats) -> sparse.csr_array:
        """Return the weighted target, with a column for each class or one for a number."""

    @abstractmethod
    def floors(self, totals: Floats) -> Floats | None:
        """Return what the held-out log loss adds to each class's probability, or None for
        numbers.
        """

    @abstractmethod
    def chi_square(self, sums: sparse.coo_array, sizes: np.ndarray, totals: Floats) -> float:
        """Return the chi-square statistic for a difference between groups that have these sizes and
        summed responses.
        """


class Classes(TrainingFamily):
    """Class labels, which are fitted by log loss. ``y`` holds their positions in ``classes``."""

    classes: np.ndarray
    ridge_factor, least_multiplier = 1.0, method.LEAST_MULTIPLIERS[0]

    def __init__(self, classes: np.ndarray, offset: Floats) -> None:
        self.classes, self.offset = classes, offset
        self.stored = family_of_classes(len(classes))
        self.loss = "softmax" if len(classes) > 2 else "logistic"

    def link(self, totals: Floats) -> Floats:
        logs = np.log(np.maximum(totals, 1e-6 * totals.sum()))
        return logs - logs.mean() if len(logs) > 2 else logs[1:] - logs[0]

    def held_out_losses(self, y: Floats, scores: Floats, totals: Floats) -> Floats:
        labels = y.astype(np.intp)
        chances = self.stored.mean(scores)[np.arange(len(y)), labels]
        return -np.log(chances + self.floors(totals)[labels])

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

    def residuals(self, y: Floats, scores: Floats, totals: Floats) -> Floats:
        if scores.shape[1] == 1:
            return y[:, None] - expit(scores)
        commonest = np.argsort(-totals, kind="stable")[: tuning.RESIDUAL_CLASSES]
        return (y[:, None] == commonest) - softmax(scores, axis=1)[:, commonest]

    def responses(self, y: Floats, weights: Floats) -> sparse.csr_array:
        places = np.arange(len(y)), y.astype(np.intp)
        return sparse.csr_array((weights, places), (len(y), len(self.classes)))

    def floors(self, totals: Floats) -> Floats:
        return np.minimum(method.FLOOR, method.FLOOR_PER_SHARE * totals / totals.sum())

    def chi_square(self, sums: sparse.coo_array, sizes: np.ndarray, totals: Floats) -> float:
        expected = sizes[sums.row] * totals[sums.col] / sizes.sum()
        return float((sums.data**2 / expected).sum() - sizes.sum())


class Numbers(TrainingFamily):
    """A numeric target, which is fitted by squared error after scaling to mean 0 and variance 1."""

    stored, offset = Gaussian(), np.zeros(1)
    loss, has_dispersion, variance_unit = "squared", True, method.REGRESSION_UNIT
    ridge_factor, least_multiplier = method.REGRESSION_FACTOR, method.LEAST_MULTIPLIERS[1]

    def __init__(self, units: Units) -> None:
        self.units = units

    def link(self, totals: Floats) -> Floats:
        return totals[1:2] / totals[0]

    def held_out_losses(self, y: Floats, scores: Floats, totals: Floats) -> Floats:
        errors = y - (scores[:, 0] - self.units.origin) / self.units.unit
        return errors**2 * self.units.squared

    def weigh(self, totals: Floats) -> tuple[float, bool]:
        weight, first, second = totals.tolist()
        return weight, second - first * first / weight <= 1e-14 * second

    def constant_fits(self, totals: Floats) -> Floats:
        return self.units.origin + self.units.unit * (totals[:, 1:2] / totals[:, :1])

    def impurity(self, totals: Floats, criterion: str) -> float:
        weight, first, second = totals.tolist()
        return second - first * first / weight

    def strata(self, y: Floats) -> Ints:
        return np.zeros(len(y), np.int16)

    def shares(self, totals: Floats) -> Floats:
        return np.ones(1)

    def residuals(self, y: Floats, scores: Floats, totals: Floats) -> Floats:
        return y[:, None] - scores

    def responses(self, y: Floats, weights: Floats) -> sparse.csr_array:
        return sparse.csr_array((weights * y)[:, None])

    def floors(self, totals: Floats) -> Floats | None:
        return None

    def chi_square(self, sums: sparse.coo_array, sizes: np.ndarray, totals: Floats) -> float:
        return float((sums.data**2 / sizes[sums.row]).sum())
