"""What a model keeps of its fit, beside its tree and its encoding.

Scoring needs none of this. The reasons, pictures, scorecard and refit read it, and
``_storage/records.py`` stores it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .._typing import Floats, Ints

KINDS = ("shuffled", "adjacent", "key", "groups", "given", "none")
_WORTH_SAYING = 1.1


@dataclass(frozen=True)
class FoldRecord:
    """How the training rows depend on each other.

    An estimator's ``folds_`` is one. See :doc:`/data`.

    Attributes
    ----------
    kind : {"shuffled", "adjacent", "key", "groups", "given", "none"}
        How the rows hang together: not at all, as neighbours, by ``key``, or by your ``groups``.
        With ``"given"`` your ``cv`` said so, and with ``"none"`` only copies were sought. Any folds
        were cut to match.
    key : tuple of str
        The columns on which the rows of one unit agree.
    copies : float
        How many rows repeat one observation, on average.
    redundancy : float
        How many rows hold one row's worth of evidence, copies included.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> thrice = X.index.repeat(3)
    >>> round(lrtc.LogisticModelTree().fit(X.loc[thrice], y[thrice]).folds_.copies)
    3
    """

    kind: str  # how the rows hang together: one of KINDS
    key: tuple[str, ...] = ()  # the columns on which the rows of one unit agree
    copies: float = 1.0  # how many rows repeat one observation, on average
    redundancy: float = 1.0  # how many rows hold one row's worth of evidence, copies included

    def describe(self) -> str:
        """Say in words what was found.

        Returns
        -------
        str
            A sentence or two; empty for independent rows.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> thrice = X.index.repeat(3)
        >>> lrtc.LogisticModelTree().fit(X.loc[thrice], y[thrice]).folds_.describe()
        'On average, 3.0 copies of a row count as one.'
        """
        found = []
        if self.kind == "adjacent":
            found.append("Neighbouring rows are alike, so they were not taken as independent.")
        if self.key:
            names = ", ".join(map(repr, self.key[:5])) + ", ..." * (len(self.key) > 5)
            found.append(f"Rows that agree on {names} were taken for one unit's.")
        if self.redundancy >= _WORTH_SAYING:
            what = "copies of a row" if self.copies > 0.95 * self.redundancy else "rows"
            found.append(f"On average, {self.redundancy:,.1f} {what} count as one.")
        return " ".join(found)


@dataclass(frozen=True, eq=False)
class Pruning:
    """What cross-validation chose, and the mean held-out loss of every choice."""

    multiplier: float
    share: float
    multipliers: Floats
    shares: Floats
    loss: Floats  # (n_multipliers, n_shares)


class Distributions(NamedTuple):
    """Feature ``j`` takes the values ``value[start[j]:start[j + 1]]``, each with its ``share``.

    A value is a level's code, NaN for missing numbers, or the mean of the numbers in an interval.
    The intervals end wherever the model bends or jumps, so the mean score over these values is
    that over the rows. A plane can cut anywhere, so its features are also parted at quantiles.
    A base's are also parted evenly, for a histogram.
    """

    start: Ints  # (n_features + 1,)
    value: Floats
    share: Floats


class Order(NamedTuple):
    """A feature in which ``coef_signs`` holds the score monotone, or whose levels have an order."""

    feature: int
    sign: int  # 1 or -1
    levels: tuple[int, ...]  # level codes from lowest to highest; empty for a number


class Record(NamedTuple):
    """Facts about the training rows and the settings of the fit, which ``set_params`` cannot
    change.
    """

    distributions: Distributions
    gaps: Ints  # the numeric features that had missing values
    fingerprint: tuple[float, ...]  # recognises the training table as a whole
    class_weights: Floats  # those that weighted the loss; empty if none did
    weight_kind: str
    lasso: bool
    orders: tuple[Order, ...] = ()
    # (n_equations, n_terms, 2) the rows of each class, counted as in ``Tree.weight``, that end at
    # an equation and for which an indicator holds. Only a model with bins of points has them.
    counts: Floats | None = None
    level_orders: tuple[Order, ...] = ()  # of the ordered categories, each with the sign 1


@dataclass(frozen=True, eq=False)
class Summary:
    """The target's name, and the ``Record`` of the fit if the model has one."""

    target: str | None  # its name
    record: Record | None = None  # format version 1 kept none
