"""The steps of ``fit`` and ``refit`` for a Dask collection.

The tree is grown and sized on a sample, by the same ``fit_table`` as a table in memory. Its
coefficients are then fitted to all rows, in a few passes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._config import method
from .._config.params import feature_indices, select_features
from .._config.settings import FitSettings, LeafSettings
from .._data.offsets import OffsetColumns
from .._data.rows import checked_rows
from .._data.spelling import decoded
from .._data.tables import Source
from .._growth.fitting import Fitted, RuleOf, fit_table, warn_of_unconverged_leaves
from .._model.fitted import FittedModel
from .._refit.balance import balanced
from .._refit.leaf_statistics import with_statistics
from .._refit.moves import Moves
from .._refit.new_rows import new_rows
from .._refit.refitting import RefitTable, optimised_tree
from .._training.training_set import TrainingSet, draw_seed
from .._typing import Bools
from .corrections import (
    at_true_rates,
    folds_of_all_rows,
    penalties,
    reader_of_all_rows,
    refuse_unlisted_levels,
    settings_for_sample,
    weighted_to_all,
    with_counters_as_text,
)
from .partitions import Partitions, TableRows, check_table
from .predicting import check_lazy_columns
from .sampling import DrawnSample, check_unchanged, take_sample
from .summing import PartitionedTable


def fit_partitions(settings: FitSettings, classify: bool, rule_of: RuleOf, *table: Any) -> Fitted:
    """Fit a tree to a Dask collection. The arguments and the result are those of ``fit_table``."""
    rows = TableRows(*table)
    check_table(rows.X)
    target, names = settings.target, _column_names(rows.X)
    offsets = OffsetColumns.named(target.exposure, target.offset, names, rows.X.shape[1])
    partitions = Partitions(rows, bool(settings.verbose), _row_selector(offsets, target.power))
    # These checks read no partition, so that a misspelt name does not cost two passes.
    _refuse_row_numbers(settings.size.splits)
    _check_names(settings, rows.X)
    marked = _marked_columns(settings, rows.X)
    _refuse_objects_as_text(rows.X, marked)

    settings = replace(settings, random_state=draw_seed(settings.random_state))
    sample = take_sample(partitions, classify, marked, settings.random_state)
    if sample.is_whole:
        return fit_table(settings, classify, rule_of, *sample.rows)
    sample_settings = settings_for_sample(settings, sample)
    fitted = fit_table(sample_settings, classify, rule_of, *with_counters_as_text(sample))
    refuse_unlisted_levels(sample, fitted.data)
    return _on_all_rows(fitted, partitions, sample, settings.leaves)


def partitions_to_refit(model: FittedModel, rows: TableRows) -> tuple[RefitTable, TrainingSet, Any]:
    """Return the table for ``refit_tree``, a sample that stands for it, and that sample's y."""
    select = _row_selector(model.encoding_.offsets, model.tree_.family.tweedie_power)
    partitions = Partitions(rows, bool(getattr(model, "verbose", 0)), select)
    check_lazy_columns(model, rows.X)
    marked = np.zeros(rows.X.shape[1], dtype=bool)
    sample = take_sample(partitions, hasattr(model, "classes_"), marked, 0)
    data, y = new_rows(model, *sample.rows[:3]), sample.rows.y
    if sample.is_whole:
        return RefitTable(model.tree_, data), data, y
    reader = reader_of_all_rows(data, sample, 1.0)
    weighted_sample = weighted_to_all(data, sample, 1.0)
    return PartitionedTable(partitions, reader, model.tree_, weighted_sample), weighted_sample, y


def _row_selector(
    offsets: OffsetColumns, power: float | None
) -> Callable[[TableRows], TableRows] | None:
    """Return what checks a partition's offsets and counts, or None if the model has neither."""
    return partial(_exposed_rows, offsets, power) if offsets.roles or power else None


def _exposed_rows(offsets: OffsetColumns, power: float | None, rows: TableRows) -> TableRows:
    if rows.sample_weight is not None and not np.any(np.asarray(rows.sample_weight)):
        return rows
    counted = checked_rows(Source(rows.X), offsets, power, rows.y, rows.sample_weight).counted
    return rows if counted is None else rows.take(counted)


def _on_all_rows(
    fitted: Fitted, partitions: Partitions, sample: DrawnSample, settings: LeafSettings
) -> Fitted:
    """Fit the coefficients of a sample's tree to all rows, under the same penalties."""
    data, folds = fitted.data, folds_of_all_rows(fitted.folds, sample.share)
    if settings.is_joint:  # whose weights are divided for copies alone, as in memory
        discount = folds.copies / fitted.folds.copies
    else:
        discount = folds.redundancy / fitted.folds.redundancy
    tree = at_true_rates(fitted.tree, data, sample)
    weighted_sample = weighted_to_all(data, sample, discount)
    reader = reader_of_all_rows(data, sample, discount)
    table = PartitionedTable(partitions, reader, tree, weighted_sample)

    moves = Moves.of(tree, data.family.units.unit)
    statistics = table.statistics_and_start(moves)
    check_unchanged(sample.summary.n_rows, statistics.n_rows)
    moves = moves.on(with_statistics(tree, statistics, data.family, weighted_sample.scale))

    optimiser = table.optimiser(moves, fitted.signs)
    optimiser.gradient_offset, optimiser.ridge = penalties(moves, fitted, settings)
    optimiser.stopping = optimiser.stopping._replace(tol=settings.tol)
    tree = optimised_tree(optimiser)
    if data.targets.exposures:
        tree = balanced(tree, table.rate_sums(tree), data, settings)
    warn_of_unconverged_leaves(tree, f"{method.MOST_PASSES} passes over the partitions")
    counts = None if statistics.counts is None else statistics.counts * weighted_sample.scale
    return fitted._replace(tree=tree, data=weighted_sample, folds=folds, counts=counts)


def _refuse_objects_as_text(X: Any, marked: Bools) -> None:
    """Refuse a column of numbers or dates that ``from_pandas`` has turned into text.

    It does so with every object column, and an amount would then pass for a level or an id.
    """
    if not hasattr(X, "expr"):
        return
    import pandas as pd

    kinds = X.dtypes[~marked].items()
    texts = {name for name, dtype in kinds if isinstance(dtype, pd.StringDtype)}
    for step in (step for step in X.expr.walk() if type(step).__name__ == "FromPandas"):
        original = step.operand("frame").to_frame() if step.ndim == 1 else step.operand("frame")
        for name, column in original.items():
            if name in texts and column.dtype == object:
                kind = pd.api.types.infer_dtype(column, skipna=True)
                if kind not in ("string", "bytes", "empty"):
                    raise TypeError(
                        f"Cannot use column {name!r}: Dask has made text of its {kind} values. "
                        "Convert it before from_pandas, as with astype(float), or list it in "
                        "categorical_features."
                    )


def _refuse_row_numbers(splits: Any) -> None:
    if splits is not None and (not hasattr(splits, "split") or hasattr(splits, "test_fold")):
        raise ValueError(
            "cv lists rows by number, but on a Dask collection the tree is sized on a sample. Pass "
            "a number of folds, or a splitter such as TimeSeriesSplit or GroupKFold."
        )


def _check_names(settings: FitSettings, X: Any) -> None:
    """Refuse a parameter that names a column which X lacks."""
    leaves, growth = settings.leaves, settings.growth
    for parameter, given in ("split_features", growth.features), ("leaf_features", leaves.features):
        select_features(given, _column_names(X), X.shape[1], parameter)
    for parameter, keys in settings.keyed_features.items():
        feature_indices(
            [key for key in keys if isinstance(key, str)], _column_names(X), X.shape[1], parameter
        )


def _marked_columns(settings: FitSettings, X: Any) -> Bools:
    """Return the mask of the columns that ``categorical_features`` lists."""
    chosen = settings.categorical_features
    if chosen is None or isinstance(chosen, str):
        return np.zeros(X.shape[1], dtype=bool)
    return select_features(chosen, _column_names(X), X.shape[1], "categorical_features")


def _column_names(X: Any) -> list[str] | None:
    return list(map(decoded, X.columns)) if hasattr(X, "columns") else None
