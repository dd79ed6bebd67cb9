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
from scipy.special import softmax

from .._typing import Floats


@dataclass(frozen=True)
class Family(ABC):
    """A distribution of the target, with the link between its mean and the score.

    A subclass may have fields that are floats, which are stored with the model.
    """

    name: ClassVar[str]  # as the model file has it
    link: ClassVar[str]
    score_name: ClassVar[str]  # what text and pictures call the score
    has_classes: ClassVar[bool] = False

    @property
    def scores_in_target_units(self) -> bool:
        """Whether a score is the prediction itself. If not, it is a logarithm and has no unit."""
        return self.link == "identity"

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


FAMILIES: dict[str, type[Family]] = {each.name: each for each in (Gaussian, Binomial, Multinomial)}


def family_of_classes(n_classes: int) -> Family:
    """Return the family of a classifier that has this many classes."""
    return Binomial() if n_classes == 2 else Multinomial()
