"""Evaluates a fitted model's curves on a sample of its rows, for binning.

``draw_binning_sample`` weights each row by what an error in its score would cost. A
``SampledCurve`` then holds one feature's effect in all leaves, at the values in that sample.
``edges`` and ``conversion`` read it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._config import tuning
from ..._config.limits import check_limit
from ..._model.scorer import Output
from ..._model.tree import MISSING, Tree
from ..._native.runtime import Cells
from ..._training.training_set import TrainingSet
from ..._typing import Floats, Ints
from ..segments import imposed_bands
from .partition import extremes_between

# Every leaf gets a coefficient for every bin.
MAX_THRESHOLDS, MAX_THRESHOLDS_BY_LEAVES = 1_000, 10_000_000
# The weight of a number that the sample lacks, so that every bin has a mean.
_TRACE = 1e-12
_KEPT_VALUES = 50_000  # the most values of shapes that are cached for one feature


class BinningSample(NamedTuple):
    """The rows from which bins are chosen."""

    matrix: Floats  # (n_rows, n_features)
    equation: Ints  # (n_rows,)
    weight: Floats  # (n_rows, n_outputs) sums to 1
    variance: float  # of the scores, by that weight and in that unit
    unit: float  # of the scores


def leaves_of(tree: Tree, cells: Cells) -> Ints:
    """Return the index of each row's equation."""
    nodes = np.empty(cells.n_rows, np.int32)
    tree.predictor.run(Output.NODES, cells, nodes)
    return tree.equation[nodes]


def draw_binning_sample(tree: Tree, data: TrainingSet, equation: Ints) -> BinningSample:
    """Return a sample of the rows, weighted by the curvature of the loss at their scores.

    ``equation`` is the result of ``leaves_of`` for all rows.
    """
    rows, counts = _drawn(data, equation) if data.is_large else (slice(None), 1.0)
    matrix, unit = data.cells.matrix[rows], data.family.units.unit
    scores = data.scores_of(tree, Cells(matrix))
    weight = data.family.curvatures(data.targets.take(rows), scores)
    if data.targets.weights is not None:
        counts = counts * data.targets.weights[rows]
    weight *= np.reshape(counts, (-1, 1))
    weight /= weight.sum()
    deviations = scores - np.average(scores, axis=0, weights=weight)
    return BinningSample(
        matrix, equation[rows], weight, float((weight * deviations**2).sum()), unit
    )


def _drawn(data: TrainingSet, equation: Ints) -> tuple[Ints, Floats]:
    """Return some rows, and how many rows each stands for.

    Every leaf gets some, or its bins could be far off.
    """
    rate = len(data.sketch(data.rows, tuning.BINNING_ROWS)) / len(equation)
    by_leaf = tuning.BINNING_ROWS_OF_A_LEAF / np.bincount(equation).clip(1)
    rates = by_leaf.clip(rate, 1)[equation]
    rows = np.flatnonzero(data.draw(data.rows, rates))
    return rows, 1 / rates[rows]


def threshold_neighbours(tree: Tree, data: TrainingSet, segments: Any) -> dict[int, Floats]:
    """Return, by numeric feature, the training values on either side of each threshold.

    The threshold's edge may be rounded between them. A cut that the user imposed gets no such room.
    """
    features = np.unique(tree.feature[(tree.feature >= 0) & (tree.level_start < 0)]).tolist()
    if not features:
        return {}
    thresholds = {j: np.unique(tree.threshold[tree.feature == j]) for j in features}
    _check_size(tree, [len(each) for each in thresholds.values()])
    found = extremes_between(data.cells, thresholds, tree.leaves.terms.special_values)
    for bands in imposed_bands(segments, data.encoding):
        if (j := bands.feature) in found:
            made = np.intersect1d(bands.cuts[bands.cuts < np.finfo(np.float64).max], thresholds[j])
            found[j] = np.concatenate([found[j], made, np.nextafter(made, np.inf)])
    return found


def _check_size(tree: Tree, counts: list[int]) -> None:
    """Refuse a tree with too many thresholds to bin, given their count for each feature."""
    check_limit(max(counts), MAX_THRESHOLDS, "thresholds of one binned feature")
    size = len(tree.leaves.coef) * len(tree.class_offset) * sum(counts)
    check_limit(size, MAX_THRESHOLDS_BY_LEAVES, "thresholds times leaves times classes to bin")


class SampledCurve:
    """One numeric feature's curves in all leaves, evaluated at its sampled values.

    Each leaf's curve is a weighted sum of the same few *shapes*: ramps, then indicators. The
    *points* are the distinct ordinary ``numbers``, then the ``special`` values, then missing if it
    gets a level. ``weight`` has the weight of each point. ``neighbours`` are numbers that must be
    points.
    """

    def __init__(
        self, tree: Tree, data: TrainingSet, feature: int, sample: BinningSample, neighbours: Floats
    ) -> None:
        self.feature, self.tree = feature, tree
        self.sample, terms = sample, tree.leaves.terms
        self.thresholds = tree.threshold[tree.feature == feature]
        self.must_stay = len(self.thresholds) > 0 or feature in data.given_codes
        self.special = terms.special_values.get(feature, np.empty(0))
        self.terms = np.flatnonzero(terms.feature == feature)
        self._slopes = self.terms[self.terms < terms.n_slopes]
        stand_ins = _stand_ins(tree, self._slopes, len(self.thresholds) > 0)
        self.has_missing = bool(data.has_gaps[feature]) or not np.isnan(stand_ins).all()
        self._read_sample(neighbours)
        # Where every number is special, the slopes have no stand-in and no coefficient.
        self._stand_ins = np.where(np.isnan(stand_ins), self.numbers[0], stand_ins)
        self._find_shapes()
        self._shapes: Floats | None = None

    @property
    def n_gaps(self) -> int:
        """The number of points that are no ordinary numbers."""
        return len(self.special) + self.has_missing

    def _read_sample(self, neighbours: Floats) -> None:
        """Find the points, the point of each sampled row, and the points' weights."""
        column = self.sample.matrix[:, self.feature].copy()
        gap = np.where(np.isnan(column), len(self.special), -1)
        for position, value in enumerate(self.special):
            gap[column == value] = position
        is_ordinary = gap < 0
        ordinary = np.append(column[is_ordinary], neighbours)
        self.numbers, place = np.unique(ordinary if len(ordinary) else [0.0], return_inverse=True)
        self.point_of_row = len(self.numbers) + gap
        self.point_of_row[is_ordinary] = place[: np.count_nonzero(is_ordinary)]
        n_points = len(self.numbers) + self.n_gaps
        by_row = self.sample.weight.sum(axis=1)
        self.weight = np.bincount(self.point_of_row, by_row, n_points) + _TRACE

    def _find_shapes(self) -> None:
        """List the distinct shapes. Leaves that hold a slope to the same range share its ramp."""
        leaves, slopes = self.tree.leaves, self._slopes
        n_rows = 1 if self.tree.has_base else len(leaves.low)
        low, high = leaves.low[:n_rows, slopes], leaves.high[:n_rows, slopes]
        places: dict[tuple[float, float], int] = {}
        bounds = zip(low.ravel().tolist(), high.ravel().tolist(), strict=True)
        ramp = np.array([places.setdefault(each, len(places)) for each in bounds], np.intp)
        self.ramps = np.array(list(places)).reshape(-1, 2).T
        indicator = len(places) + np.arange(len(self.terms) - len(slopes))
        self._shape_of_term = np.hstack([ramp.reshape(low.shape), np.tile(indicator, (n_rows, 1))])
        # From a number in the data and in units of their extent, no shift or scale does harm.
        self._origin = np.zeros(len(places) + len(indicator))
        self._origin[: len(places)] = np.clip(self.numbers[len(self.numbers) // 2], *self.ramps)
        self._unit = np.ones_like(self._origin)
        ends = self.numbers[[0, -1], None].clip(*self.ramps) / 2 - self._origin[: len(places)] / 2
        self._unit[: len(places)] = np.where(ends.any(axis=0), np.abs(ends).max(axis=0), 1)

    def shapes(self) -> Floats:
        """Return the shapes' values at the points, with shape (n_shapes, n_points)."""
        shapes = self._evaluate() if self._shapes is None else self._shapes
        self._shapes = shapes if shapes.size <= _KEPT_VALUES else None
        return shapes

    def _evaluate(self) -> Floats:
        terms, n, n_ramps = self.tree.leaves.terms, len(self.numbers), self.ramps.shape[1]
        values = np.zeros((len(self._origin), len(self.weight)))
        if n_ramps:
            values[:n_ramps, :n] = self.numbers
            values[self._shape_of_term[:, : len(self._slopes)], n:] = self._stand_ins[:, None]
            values[:n_ramps].clip(*self.ramps[:, :, None], out=values[:n_ramps])
        for shape, term in enumerate(self.terms[len(self._slopes) :], n_ramps):
            is_missing = terms.level[term] == MISSING
            values[shape, -1 if is_missing else n + self.special.searchsorted(terms.code[term])] = 1
        values -= self._origin[:, None]
        values /= self._unit[:, None]
        return values

    def means(self, starts: Ints) -> Floats:
        """Return the shapes' means over the runs of points that begin at ``starts``.

        The shape is (n_shapes, n_runs). Means are taken about a run's first value, so that a flat
        shape stays exactly flat.
        """
        shapes = self.shapes()
        firsts = shapes[:, starts]
        rises = shapes - firsts.repeat(self.lengths(starts), axis=1)
        sums = np.add.reduceat(rises * self.weight, starts, axis=1)
        return firsts + sums / np.add.reduceat(self.weight, starts)

    def lengths(self, starts: Ints) -> Ints:
        """Return the number of points in each run."""
        return np.concatenate([starts[1:], [len(self.weight)]]) - starts

    def starts(self, edges: Floats) -> Ints:
        """Return the first point of each run of numbers between these edges."""
        return np.concatenate([[0], self.numbers.searchsorted(edges, side="right")])

    def with_gaps(self, starts: Ints) -> Ints:
        """Return the starts of these runs of numbers, and then of a run for each other point."""
        return np.concatenate([starts, np.arange(len(self.numbers), len(self.weight))])

    def on_shapes(self, coef: Floats) -> Floats:
        """Return the coefficients of the shapes, as (n_equations, n_outputs, n_shapes).

        ``coef`` has those of all terms, with shape (n_equations, n_outputs, n_terms).
        """
        moved = np.zeros((len(coef), len(self._origin), coef.shape[1]))
        places = np.arange(len(coef))[:, None], self._shape_of_term
        np.add.at(moved, places, coef[:, :, self.terms].transpose(0, 2, 1))
        return moved.transpose(0, 2, 1) * self._unit

    def at_origin(self, coef: Floats, centre: Floats) -> Floats:
        """Return what the feature adds to each equation's scores where all shapes are 0."""
        deviations = self._origin[self._shape_of_term] - centre[:, self.terms]
        return np.einsum("mkj,mj->mk", coef[:, :, self.terms], deviations)


def _stand_ins(tree: Tree, slopes: Ints, is_split_on: bool) -> Floats:
    """Return what each slope reads for a missing or special number; NaN for the leaf's mean.

    Leaves that share a base share its mean, or each would need its own points for every feature.
    But the mean of a feature that is split on may lie outside a leaf.
    """
    fill = tree.leaves.terms.fill[slopes]
    if tree.has_base and tree.n_nodes > 1 and not is_split_on:
        return np.where(np.isnan(fill), tree.changes.centre[slopes], fill)
    return fill
