"""Sum labelled rows by leaf, into the tallies from which ``metrics`` computes its figures.

The tallies of two sets of rows add up to the tally of both. So the same code measures a table in
memory and the partitions of a Dask collection.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._typing import Bools, Floats, Ints

SHARE_ROUNDING = 1e-10  # a share that is this close below a step has reached it


@dataclass(frozen=True, eq=False)
class ScoreTally:
    """The weight of the events and of the other rows, at each distinct score in each leaf.

    The n entries are sorted by leaf, and then from the highest score down.
    """

    leaf: Ints  # (n,)
    score: Floats  # (n,)
    # (2, n) the weight of the events and of the other rows. Relative weights add two more lines,
    # with the sums of their squares. ``rates`` has lines of its own.
    sums: Floats

    @classmethod
    def of_rows(
        cls, leaf: Ints, score: Floats, is_event: np.ndarray, weights: Floats, are_relative: bool
    ) -> ScoreTally:
        """Tally rows. Each array has shape (n_samples,). Rows of weight zero are left out."""
        kept = slice(None) if weights.all() else weights > 0
        events = weights * is_event
        sums = np.stack([events, weights - events])[:, kept]
        return sorted_tally(leaf[kept], score[kept], np.r_[sums, sums**2] if are_relative else sums)

    def __add__(self, other: ScoreTally) -> ScoreTally:
        leaf, score = np.r_[self.leaf, other.leaf], np.r_[self.score, other.score]
        return sorted_tally(leaf, score, np.hstack([self.sums, other.sums]))

    def overall(self) -> ScoreTally:
        """Return the tally that these rows would have if they were all in leaf 0."""
        leaf = np.zeros_like(self.leaf)
        if len(self.starts) == 1:
            return ScoreTally(leaf, self.score, self.sums)
        return sorted_tally(leaf, self.score, self.sums)

    def rounded_down(self, edges: Sequence[Floats]) -> ScoreTally:
        """Round each score down to an edge, or to 0 if it is below them all.

        ``edges`` has an ascending array for each of ``leaves``.
        """
        scores = np.split(self.score, self.starts[1:])
        rounded = [
            np.r_[0.0, own][own.searchsorted(score, "right")]
            for own, score in zip(edges, scores, strict=True)
        ]
        return _merge(self.leaf, np.concatenate(rounded), self.sums)

    def in_bands(self, cutoffs: Floats, leaves: Ints) -> Floats:
        """Add up ``sums`` by leaf and band, into the shape (n_lines, n_leaves, n_cutoffs + 1).

        ``cutoffs`` descend. ``leaves`` ascend, and include those of the tally. An entry's band is
        that of the first cut-off that its score reaches. The last band is below them all.
        """
        n_bands = len(cutoffs) + 1
        band = self.by_entry(leaves.searchsorted(self.leaves) * n_bands)
        band += (-cutoffs).searchsorted(-self.score)
        bands = np.stack([np.bincount(band, each, len(leaves) * n_bands) for each in self.sums])
        return bands.reshape(len(bands), len(leaves), n_bands).astype(np.float64, copy=False)

    @property
    def weights(self) -> Floats:
        """The weight of the events and of the other rows, of shape (2, n)."""
        return self.sums[:2]

    @property
    def squares(self) -> Floats:
        """The sums of the squared weights. A count is that many rows of weight 1."""
        return self.sums[-2:]

    @cached_property
    def starts(self) -> Ints:
        """The first entry of each leaf that has rows."""
        return np.flatnonzero(_begins_run(self.leaf))

    @property
    def leaves(self) -> Ints:
        """The leaves that have rows, ascending."""
        return self.leaf[self.starts]

    @cached_property
    def totals(self) -> Floats:
        """The weight of the events and of the other rows, of shape (2, n_leaves)."""
        return self.by_leaf(self.weights)

    def by_leaf(self, values: np.ndarray) -> np.ndarray:
        """Sum along the last axis, from entries to leaves."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def by_entry(self, values: np.ndarray) -> np.ndarray:
        """Repeat along the last axis, from leaves to entries."""
        return values.repeat(np.diff(self.starts, append=len(self.leaf)), axis=-1)


def ends_of_even_steps(weights: np.ndarray, n: int) -> Bools:
    """Mark where the running total of the weights first reaches 1/n, 2/n, ... of their sum."""
    total = weights.cumsum()
    steps = np.floor(total / total[-1] * (1 + SHARE_ROUNDING) * float(n))
    return steps > np.concatenate([[0], steps[:-1]])


def _begins_run(values: np.ndarray) -> Bools:
    """Mark the first of each run of equal values."""
    return np.r_[True, values[1:] != values[:-1]][: len(values)]


def sorted_tally(leaf: Ints, score: Floats, sums: Floats) -> ScoreTally:
    """Sort entries by leaf and by descending score, and merge the equal ones."""
    order = score.argsort()[::-1]
    if leaf.any():
        short_leaf = leaf.astype(np.min_scalar_type(leaf.max()))  # NumPy sorts these by radix
        order = order[short_leaf[order].argsort(kind="stable")]
        leaf = short_leaf[order].astype(leaf.dtype)
    return _merge(leaf, score[order], sums.take(order, axis=1))


def _merge(leaf: Ints, score: Floats, sums: Floats) -> ScoreTally:
    """Add up the entries that have the same leaf and score. They must be sorted."""
    is_first = _begins_run(score) | _begins_run(leaf)
    if is_first.all():
        return ScoreTally(leaf, score, sums)
    entry = is_first.cumsum() - 1
    sums = np.stack([np.bincount(entry, line) for line in sums])
    return ScoreTally(leaf[is_first], score[is_first], sums)


@dataclass(frozen=True, eq=False)
class ErrorTally:
    """A regressor's sums, with an entry for each leaf that has rows.

    An error is the observed value minus the predicted one.
    """

    leaf: Ints  # (n,)
    weight: Floats  # (n,)
    mean: Floats  # (n,) of the observed values
    scatter: Floats  # (n,) their sum of squares about that mean, which is precise at any shift
    errors: Floats  # (3, n) the sums of the errors, of their absolute values and of their squares

    @classmethod
    def of_rows(
        cls, leaf: Ints, predicted: Floats, observed: Floats, weights: Floats
    ) -> ErrorTally:
        """Tally rows. Each array has shape (n_samples,)."""
        error = observed - predicted
        errors = weights * np.stack([error, np.abs(error), error**2])
        return _pool(leaf, weights, observed, np.zeros(len(leaf)), errors)

    def __add__(self, other: ErrorTally) -> ErrorTally:
        return _pool(*map(np.hstack, zip(vars(self).values(), vars(other).values(), strict=True)))

    def overall(self) -> ErrorTally:
        """Return the tally that these rows would have if they were all in leaf 0."""
        return _pool(np.zeros_like(self.leaf), self.weight, self.mean, self.scatter, self.errors)


def _pool(leaf: Ints, weight: Floats, mean: Floats, scatter: Floats, errors: Floats) -> ErrorTally:
    """Combine the entries of each leaf into one. The arguments are the fields of a tally."""
    total: np.ndarray = np.bincount(leaf, weight)
    share, centre = weight / np.where(total > 0, total, 1)[leaf], np.zeros(len(total))
    for _ in range(2):  # the second pass removes the rounding, so equal values have no scatter
        centre += np.bincount(leaf, share * (mean - centre[leaf]))
    pooled: np.ndarray = np.bincount(leaf, scatter + weight * (mean - centre[leaf]) ** 2)
    errors = np.stack([np.bincount(leaf, line) for line in errors])
    kept = np.flatnonzero(total)
    return ErrorTally(kept, total[kept], centre[kept], pooled[kept], errors[:, kept])
