"""What a model keeps of its training table and of its fit, for its readers. It holds no row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._tally import Tally, fingerprint
from ._training import TrainingSet
from ._tree import SPECIAL, Equations, Terms, Tree
from ._typing import Floats, Ints

# A larger table is sampled: this many rows, and a share of the rest, up to a limit.
_ALL_ROWS, _SHARE_OF_REST, _MOST_ROWS = 4_000, 0.02, 50_000
# Closer in the tails, where a few rows may be all that cross a plane.
_PLANE_SHARES = (1 - np.cos(np.linspace(0, np.pi, 41)[1:-1])) / 2
_EITHER_SIDE_OF_ZERO = np.array([np.nextafter(0, -1), 0])


class Distributions(NamedTuple):
    """Feature ``j`` takes the values ``value[start[j]:start[j + 1]]``, each with its ``share``.

    A value is a level's code, NaN for missing numbers, or the mean of the numbers in an interval.
    The intervals end wherever the model bends or jumps, so the mean score over these values is
    that over the rows. A plane can cut anywhere, so its features are also parted at quantiles.
    """

    start: Ints  # (n_features + 1,)
    value: Floats
    share: Floats


class Record(NamedTuple):
    """The facts of a fit, which ``set_params`` cannot change."""

    distributions: Distributions
    gaps: Ints  # the numeric features that had missing values
    fingerprint: tuple[float, ...]  # recognises the training table as a whole
    class_weights: Floats  # those that weighted the loss; empty if none did
    weight_kind: str
    lasso: bool


@dataclass(frozen=True, eq=False)
class Summary:
    target: str | None  # its name
    record: Record | None = None  # format version 1 kept none


def summarise(data: TrainingSet, y: Any, tree: Tree, params: Any) -> Summary:
    """``y`` is as the user passed it, and ``params`` is the estimator."""
    record = Record(
        _distributions(data, tree),
        data.has_gaps.nonzero()[0],
        fingerprint(data.cells, data.targets.values, data.targets.weights),
        np.empty(0) if data.targets.class_weights is None else data.targets.class_weights,
        str(params.weight_kind),
        bool(params.l1_ratio),
    )
    return Summary(target_name(y), record)


def target_name(y: Any) -> str | None:
    """That of a Series, or of a table's one column."""
    is_table = len(getattr(y, "shape", ())) == 2 and hasattr(y, "columns")
    name = y.columns[0] if is_table else getattr(y, "name", None)
    return str(name) if isinstance(name, str) and name else None


def _distributions(data: TrainingSet, tree: Tree) -> Distributions:
    n_rows = data.cells.n_rows
    n_sampled = min(n_rows, _ALL_ROWS + int(_SHARE_OF_REST * (n_rows - _ALL_ROWS)), _MOST_ROWS)
    features, knots = zip(*_knots(data, tree), strict=True)
    tally = Tally(
        data.encoding.n_levels, np.concatenate(features, dtype=np.int32), np.concatenate(knots)
    )
    tally.add(data.cells, data.targets.weights, n_sampled)
    return Distributions(*tally.result())


def _knots(data: TrainingSet, tree: Tree) -> Iterator[tuple[Ints, Floats]]:
    """Features, and the values at which their intervals end."""
    splits = tree.feature >= 0
    yield tree.feature[splits], tree.threshold[splits]
    yield from _bends(tree.leaves)
    if len(tree.planes.intercept):
        yield from _bends(tree.planes)
        yield _crossings(data, tree.planes.terms)


def _bends(equations: Equations) -> Iterator[tuple[Ints, Floats]]:
    terms = equations.terms
    features = terms.feature[: terms.n_slopes].repeat(len(equations.low))
    yield features, equations.low.T.ravel()
    yield features, equations.high.T.ravel()
    if len(terms.special):
        features = terms.feature[terms.level == SPECIAL]
        yield features, terms.special
        yield features, np.nextafter(terms.special, -np.inf)


def _crossings(data: TrainingSet, terms: Terms) -> tuple[Ints, Floats]:
    """A value that is two of the quantiles is heavy, and gets an interval to itself."""
    features = np.unique(terms.feature[: terms.n_slopes])
    if data.cells.is_sparse or not len(features):
        return features.repeat(2), np.tile(_EITHER_SIDE_OF_ZERO, len(features))
    knots = data.sampled_quantiles(features, _PLANE_SHARES, terms.special_values)
    knots[:-1] = np.where(knots[:-1] == knots[1:], np.nextafter(knots[1:], -np.inf), knots[:-1])
    return features.repeat(len(knots)), knots.T.ravel()
