"""The family of a model: what kind of target it has, and how a score becomes a prediction.

A ``Tree`` adds up a score for each row, and ``Tree.family`` says what that score means. Readers
ask the family, and each export writes its ``link``. What only a fit needs, such as the loss, is in
``_training/family.py``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import softmax, xlogy

from .._typing import Floats

LARGEST_LOG = 700.0  # of a predicted mean, so that it is a finite and positive float


@dataclass(frozen=True)
class Family(ABC):
    """A distribution of the target, with the link between its mean and the score.

    A subclass may have fields that are floats, which are stored with the model.
    """

    name: ClassVar[str]  # as the model file has it
    link: ClassVar[str]
    score_name: ClassVar[str]  # what text and pictures call the score
    has_classes: ClassVar[bool] = False
    effect_name: ClassVar[str] = "effect"  # what a reason's size is called

    @property
    def scores_in_target_units(self) -> bool:
        """Whether a score is the prediction itself. If not, it is a logarithm and has no unit."""
        return self.link == "identity"

    @property
    def tweedie_power(self) -> float | None:
        """The power of a Tweedie family, and None for any other."""
        return None

    @abstractmethod
    def mean(self, scores: Floats) -> Floats:
        """Apply the inverse link to scores of shape (..., n_outputs).

        Returns the predicted numbers in the same shape, or probabilities of shape (..., n_classes).
        """


class Gaussian(Family):
    """A numeric target that is fitted by squared error. The score is the prediction."""

    name, link, score_name = "gaussian", "identity", "prediction"

    def mean(self, scores: Floats) -> Floats:
        return scores


class Multinomial(Family):
    """Classes that have one logit each: three or more, or a single class of probability 1."""

    name, link, score_name, has_classes = "multinomial", "softmax", "logit", True

    def mean(self, scores: Floats) -> Floats:
        return softmax(scores, axis=-1)


class Binomial(Family):
    """Two classes. The one score is the log-odds of the second."""

    name, link, score_name, has_classes = "binomial", "logit", "log-odds", True

    def mean(self, scores: Floats) -> Floats:
        return softmax(np.concatenate([np.zeros_like(scores), scores], axis=-1), axis=-1)


@dataclass(frozen=True)
class Tweedie(Family):
    """Counts or amounts, whose variance is ``dispersion * mean**power`` for a unit of exposure.

    The score is the logarithm of the mean. A power of 1 is Poisson's, and 2 is the gamma family's.
    """

    power: float
    dispersion: float = 1.0
    name, link, score_name = "tweedie", "log", "log of the rate"
    effect_name = "multiplier"

    @property
    def tweedie_power(self) -> float:
        return self.power

    @property
    def loss(self) -> str:
        """The value of the parameter ``loss`` that stands for this power."""
        return {1.0: "poisson", 2.0: "gamma"}.get(self.power, "tweedie")

    def mean(self, scores: Floats) -> Floats:
        # Only an exposure of 0 gives a mean of 0.
        return np.exp(np.clip(scores, -LARGEST_LOG, LARGEST_LOG)) * (scores > -np.inf)

    def deviances(self, y: Floats, means: Floats | float) -> Floats:
        """Return each row's unit deviance, which is 0 where the mean equals the target."""
        power, ratio = self.power, y / means
        if power == 1:
            halves = xlogy(ratio, ratio) - ratio + 1
        elif power == 2:
            halves = ratio - 1 - np.log(ratio)
        else:
            halves = (ratio - 1 - (ratio ** (2 - power) - 1) / (2 - power)) / (power - 1)
        return 2 * means ** (2 - power) * halves


FAMILIES: dict[str, type[Family]] = {
    each.name: each for each in (Gaussian, Binomial, Multinomial, Tweedie)
}


def family_of_classes(n_classes: int) -> Family:
    """Return the family of a classifier that has this many classes."""
    return Binomial() if n_classes == 2 else Multinomial()
