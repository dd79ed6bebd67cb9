"""Grows and sizes a tree on a sample, and then fits all its equations to all rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._config import method
from .._config.settings import FitSettings, LeafSettings
from .._growth.fitting import Fitted, RuleOf, fit_table, warn_of_unconverged_leaves
from .._model.fitted import FittedModel
from .._refit.census import described
from .._refit.intake import new_rows
from .._refit.moves import Moves
from .._refit.refitting import Summable, solved
from .._training.training_set import TrainingSet, drawn_seed
from .parameters import check_early, marked_columns
from .partitions import Partitions, Rows
from .penalties import penalties
from .predicting import check_lazy_columns
from .sampling import Sample, check_unchanged, take_sample
from .summing import Partitioned
from .thinning import (
    at_true_rates,
    folds_of_all_rows,
    reading_of_all_rows,
    refuse_unlisted_levels,
    settings_for_sample,
    weighted_to_all,
    with_counters_as_text,
)


def fit_partitions(settings: FitSettings, classify: bool, rule_of: RuleOf, *table: Any) -> Fitted:
    """``table`` is X, y, the weights and the groups."""
    partitions = Partitions(rows := Rows(*table), bool(settings.verbose))
    check_early(settings, rows.X)
    settings = replace(settings, random_state=drawn_seed(settings.random_state))
    sample = take_sample(
        partitions, classify, marked_columns(settings, rows.X), settings.random_state
    )
    if sample.is_whole:
        return fit_table(settings, classify, rule_of, *sample.rows)
    thinned = settings_for_sample(settings, sample)
    fitted = fit_table(thinned, classify, rule_of, *with_counters_as_text(sample))
    refuse_unlisted_levels(sample, fitted.data)
    return _on_all_rows(fitted, partitions, sample, settings.leaves)


def partitions_to_refit(model: FittedModel, rows: Rows) -> tuple[Summable, TrainingSet, Any]:
    """With a sample that stands for them, and its target."""
    partitions = Partitions(rows, bool(getattr(model, "verbose", 0)))
    check_lazy_columns(model, rows.X)
    marked = np.zeros(rows.X.shape[1], dtype=bool)
    sample = take_sample(partitions, hasattr(model, "classes_"), marked, 0)
    data, y = new_rows(model, *sample.rows[:3]), sample.rows.y
    if sample.is_whole:
        return Summable(model.tree_, data), data, y
    reading, likeness = reading_of_all_rows(data, sample, 1.0), weighted_to_all(data, sample, 1.0)
    return Partitioned(partitions, reading, model.tree_, likeness), likeness, y


def _on_all_rows(
    fitted: Fitted, partitions: Partitions, sample: Sample, settings: LeafSettings
) -> Fitted:
    data, folds = fitted.data, folds_of_all_rows(fitted.folds, sample.share)
    if settings.is_joint:  # whose weights are divided for copies alone, as in memory
        discount = folds.copies / fitted.folds.copies
    else:
        discount = folds.redundancy / fitted.folds.redundancy
    tree = at_true_rates(fitted.tree, data, sample)
    likeness = weighted_to_all(data, sample, discount)
    table = Partitioned(partitions, reading_of_all_rows(data, sample, discount), tree, likeness)
    moves = Moves.of(tree, data.family.units.unit)
    census = table.census_and_start(moves)
    check_unchanged(sample.survey.n_rows, census.n_rows)
    moves = moves.on(described(tree, census, data.family, likeness.scale))
    tilt, ridge = penalties(moves, fitted, settings)
    guide = table.guide(moves, fitted.orders)
    guide.tilt, guide.ridge = tilt, ridge
    guide.limits = guide.limits._replace(tol=settings.tol)
    tree = solved(guide)
    warn_of_unconverged_leaves(tree, f"{method.MOST_PASSES} passes over the partitions")
    counts = None if census.counts is None else census.counts * likeness.scale
    return fitted._replace(tree=tree, data=likeness, folds=folds, counts=counts)
