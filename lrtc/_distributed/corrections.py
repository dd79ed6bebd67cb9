"""Corrects for the difference between a table and its sample, in both directions.

On the way to the sample, the settings that count rows or weigh classes are rescaled. On the way
back, the intercepts, the weights, the design effect and the penalties of the sample's fit become
those of all rows. ``fitting`` calls these in that order.
"""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._config import method
from .._config.limits import MAX_LEVELS, check_limit
from .._config.params import is_whole
from .._config.settings import FitSettings, LeafSettings
from .._data.identifiers import are_all_distinct, are_row_labels, may_label_rows
from .._data.targets import checked_weights, read_class_weights
from .._growth.fitting import Fitted
from .._model.changes import shifted
from .._model.family import Tweedie
from .._model.records import FoldRecord
from .._model.tree import Tree
from .._refit.moves import Moves
from .._refit.new_rows import RowReader
from .._refit.tree_rows import Sums, TreeRows
from .._training.family import Rates
from .._training.training_set import TrainingSet
from .._typing import Floats
from .partitions import TableRows
from .sampling import DrawnSample

_LEAST_RIDGE = 1e-6
_LEAST_NOISE = 1e-8  # of a target of variance 1


def settings_for_sample(settings: FitSettings, sample: DrawnSample) -> FitSettings:
    """Return the settings under which the sample is fitted as the whole table would be.

    The user's minimums count the table's rows, and "balanced" refers to the table's classes.
    """

    def scaled(least: float) -> float:
        floor = min(least, method.FEWEST_SAMPLED_IN_A_LEAF)
        return max(math.ceil(least * sample.share), floor) if is_whole(least) else least

    growth, size = settings.growth, settings.size
    growth = replace(growth, min_leaf=scaled(growth.min_leaf), min_split=scaled(growth.min_split))
    size = replace(size, splits=_scaled_splitter(size.splits, sample.share))
    weights, costs = sample.summary.class_weights, settings.class_weight
    if costs is not None:
        classes = np.array(list(weights), dtype=object)
        by_class = read_class_weights(costs, classes, np.array(list(weights.values())))
        if not settings.leaves.is_pooled:  # they weigh the loss, of rows that are drawn by class
            by_class = by_class / _enrichment(sample, classes)
        costs = dict(zip(weights, by_class.tolist(), strict=True))
    return replace(settings, growth=growth, size=size, class_weight=costs)


def _scaled_splitter(splitter: Any, share: float) -> Any:
    """Return a copy of a splitter, with any sizes in rows scaled to the sample's ``share``."""
    if splitter is None or "Group" in type(splitter).__name__:  # whose sizes count groups
        return splitter
    scaled = copy.copy(splitter)
    for name in "test_size", "train_size", "max_train_size", "gap":
        if is_whole(n_rows := getattr(splitter, name, 0.0)):
            setattr(scaled, name, max(int(n_rows * share), min(n_rows, 1)))
    return scaled


def _enrichment(sample: DrawnSample, classes: np.ndarray) -> Floats:
    """Return how many times commoner each class is in the sample than in the table."""
    return np.array([sample.rates[label] for label in classes.tolist()]) / sample.share


def with_counters_as_text(sample: DrawnSample) -> TableRows:
    """Return the sampled rows, with columns of row numbers as text, so that they count as ids.

    Row numbers are known by how densely they lie, and a sample hides that.
    """
    X = sample.rows.X
    counters = [
        name
        for name in getattr(X, "columns", ())
        if isinstance(name, str)
        and may_label_rows(name)
        and are_all_distinct(numbers := X[name].to_numpy())
        and not are_row_labels(name, numbers)
        and are_row_labels(name, numbers * sample.share)
    ]
    if not counters:
        return sample.rows
    return sample.rows._replace(X=X.astype(dict.fromkeys(counters, str)))


def refuse_unlisted_levels(sample: DrawnSample, data: TrainingSet) -> None:
    """Refuse a column with too many levels in the table, even if the sample has few enough."""
    for j, column in enumerate(sample.summary.columns):
        if column.has_too_many and data.encoding.n_levels[j] > 2:
            check_limit(MAX_LEVELS + 1, MAX_LEVELS, f"levels in column {data.encoding.labels[j]!r}")


def folds_of_all_rows(folds: FoldRecord, share: float) -> FoldRecord:
    """Return the copies and the design effect of all rows, given those of a ``share`` of them."""
    copies, redundancy = (_unit_size(each, share) for each in (folds.copies, folds.redundancy))
    return replace(folds, copies=copies, redundancy=redundancy)


def _unit_size(seen: float, share: float) -> float:
    """Return the rows of a unit, if the units that a sample meets have ``seen`` rows in it."""
    from scipy.optimize import brentq

    def excess(size: float) -> float:
        return float(size * share / (1 - (1 - share) ** size) - seen)

    return float(brentq(excess, 1, 1 + seen / share)) if excess(1) < -1e-9 else 1.0


def at_true_rates(tree: Tree, data: TrainingSet, sample: DrawnSample) -> Tree:
    """Return the sample's tree, with its intercepts shifted to the table's class shares."""
    if data.family.classes is None or data.targets.class_weights is not None:
        return tree  # the sample's class weights have undone the rates
    logs = np.log(_enrichment(sample, data.family.classes))
    shift = logs - logs.mean() if len(logs) > 2 else logs[-1:] - logs[0]
    return shifted(tree, -shift)


def weighted_to_all(data: TrainingSet, sample: DrawnSample, discount: float) -> TrainingSet:
    """Return the sample with weights that make it stand for all rows, divided by ``discount``."""
    weights = data.weights_of(data.rows) / (sample.chance * discount)
    targets = data.targets.reweighted(weights, _true_costs(data, sample))
    return replace(data, targets=targets, scale=data.scale * discount)


def reader_of_all_rows(data: TrainingSet, sample: DrawnSample, discount: float) -> RowReader:
    """Return a reader of the partitions, which scales each weight as the sample's were scaled."""
    given = checked_weights(sample.rows.sample_weight, len(sample.chance))
    if isinstance(data.family, Rates) and data.family.are_exposures:
        given = None
    read = data.targets.weights
    factor = (1.0 if read is None else read[0]) / (1.0 if given is None else given[0])
    return RowReader(
        data.encoding, data.family, _true_costs(data, sample), float(factor / discount)
    )


def _true_costs(data: TrainingSet, sample: DrawnSample) -> Floats | None:
    """Return the class weights of the table, given those that the sample was fitted with."""
    costs, classes = data.targets.class_weights, data.family.classes
    return None if costs is None or classes is None else costs * _enrichment(sample, classes)


def penalties(moves: Moves, fitted: Fitted, settings: LeafSettings) -> tuple[Floats, Floats]:
    """Return the gradient offset and the ridges that stand for the sample's penalties.

    Both have shape (n_moves,), for a ``RefitOptimiser``. ``moves`` are those of the tree with the
    statistics of all rows. At the sample's optimum, the gradient of its loss is minus that of its
    penalties, whatever their kind. So the first tells the second.
    """
    own = moves.on(fitted.tree)
    start = TreeRows(fitted.tree, fitted.data).sums(own)
    factors = _restandardising(moves)
    gradient_offset = start.gradient * factors
    if fitted.tree.has_base:  # a child's intercept was shrunk or left out on the sample's evidence
        gradient_offset[~moves.is_of_term] = 0
    return gradient_offset, _ridges(own, start, fitted.data, settings) * factors


def _ridges(moves: Moves, start: Sums, data: TrainingSet, settings: LeafSettings) -> Floats:
    """Return the ridge of each move, in the sample's fit.

    A ridge toward zero is minus the gradient of the loss, over the coefficient's value.
    """
    tree, is_of_term = moves.tree, moves.is_of_term
    if settings.is_pooled and not tree.has_base and tree.n_nodes > 1:  # ridges draw to a parent
        if settings.alpha is None:
            return moves.ridge
        return np.where(is_of_term, data.penalty(settings.alpha), moves.ridge)
    noise = 1.0
    if isinstance(tree.family, Tweedie):
        noise = tree.family.dispersion / data.family.loss_unit
    elif data.family.has_dispersion:
        noise = max(2 * start.loss / data.total_weight, _LEAST_NOISE)
    pull = -start.gradient / noise
    found = np.divide(pull, moves.start, out=np.zeros(len(moves)), where=moves.start != 0)
    return np.maximum(found, moves.ridge if settings.is_adaptive else _LEAST_RIDGE)


def _restandardising(moves: Moves) -> Floats:
    """Return the factor on each penalty for a term that is now standardised in all rows."""
    sizes = Moves.of(moves.tree, moves.unit).size
    return np.divide(moves.size, sizes, out=np.ones(len(moves)), where=sizes > 0) ** 2
