"""The second pass over partitions: draws a sample that holds whatever is rare in the table.

A row's chance is its class's *rate* times a *boost* for its rarest level or farthest number. The
boost depends on X alone, so it leaves the odds as they are. The rates only shift each class's
logit, which ``corrections`` undoes. The sample keeps the table's order.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from .._config import tuning
from .._data.identifiers import identifier_use
from .._data.table_columns import TableColumn
from .._typing import Bools, Floats
from .partitions import Partitions, TableRows, without_zero_weights
from .summary import ColumnSummary, TableSummary, source_of, strata, summarise_partition


class DrawnSample(NamedTuple):
    """A sample in memory, with what is needed to weight it back to the whole table."""

    rows: TableRows
    chance: Floats  # that each row had of being drawn
    summary: TableSummary
    rates: dict[Any, float]  # by class

    @property
    def is_whole(self) -> bool:
        return len(self.chance) == self.summary.n_rows

    @property
    def share(self) -> float:
        return len(self.chance) / self.summary.n_rows


@dataclass(frozen=True, eq=False)
class _SamplingPlan:
    """What each partition needs to know to draw its part of the sample."""

    classify: bool
    marked: Bools
    seed: int
    places: dict[int, tuple[int, int]]  # by partition: the rows before it, and in it
    rates: dict[Any, float]
    boosts: dict[int, dict[Any, float]]  # by column, then level
    far_distances: dict[int, tuple[float, float]]  # by column: its mean, and what is far
    required: dict[int, dict[int, list[Any]]]  # by partition, then column: values to be drawn


def take_sample(partitions: Partitions, classify: bool, marked: Bools, seed: int) -> DrawnSample:
    """Summarise the table in one pass, and draw its sample in a second.

    ``marked`` is the mask of the columns that ``categorical_features`` lists.
    """
    found = partitions.total("levels and ranges", summarise_partition, classify, marked)
    size = max(tuning.SAMPLE_CELLS // len(marked), tuning.LEAST_SAMPLE_ROWS)
    size = min(size, tuning.MOST_SAMPLED)
    rates = _class_rates(found, size)
    starts = accumulate(found.sizes.values(), initial=0)
    places = {i: (start, n) for (i, n), start in zip(found.sizes.items(), starts, strict=False)}
    boosts = _boosts(found, rates, size)
    plan = _SamplingPlan(
        classify,
        marked,
        seed,
        places,
        rates,
        boosts,
        _far_distances(found),
        _required_values(found),
    )
    parts, chances = zip(*partitions.each("a sample", _draw, plan), strict=True)
    rows = TableRows(*map(_joined, zip(*parts, strict=True)))
    return DrawnSample(rows, np.concatenate(chances), found, rates)


def _class_rates(found: TableSummary, size: int) -> dict[Any, float]:
    """Return the rate of each class, for a sample of about ``size`` rows."""
    least = tuning.RARE_CLASSES_SHARE * size / max(len(found.classes) - 1, 1)
    return {k: min(max(size / found.n_rows, least / n), 1.0) for k, n in found.classes.items()}


def _boosts(found: TableSummary, rates: dict[Any, float], size: int) -> dict[int, dict[Any, float]]:
    """Return the boosts of rare levels, by column and level.

    A level gets enough rows to show its effect. But no boost is more than would draw every row of
    the class with the second lowest rate.
    """
    rate, most = min(rates.values()), 1 / sorted(rates.values())[:2][-1]
    with_levels = {j: column.counts for j, column in enumerate(found.columns) if column.counts}
    boosts = {}
    for j, counts in with_levels.items():
        room = tuning.RARE_LEVELS_SHARE * size / len(with_levels) / len(counts)
        wanted = min(tuning.ROWS_OF_A_RARE_LEVEL, room) / rate
        boosts[j] = {level: min(wanted / n, most) for level, n in counts.items() if n < wanted}
    return {j: each for j, each in boosts.items() if each and most > 1}


def _far_distances(found: TableSummary) -> dict[int, tuple[float, float]]:
    """Return the mean, and the distance that counts as far, of each column that has far rows.

    A few far rows can set a slope, so the tree must see them to give them a code or a cap. The
    boost is the squared distance over the square of this one, which bounds what a column adds.
    """
    n_numeric = sum(column.spread.n_rows > 0 for column in found.columns)
    far = max(tuning.FAR_DEVIATIONS, math.sqrt(n_numeric / tuning.RARE_LEVELS_SHARE))
    far_distances = {}
    for j, column in enumerate(found.columns):
        _, mean, deviation = column.spread
        if any(0 < far * deviation < abs(value - mean) for value, _ in _ends(column)):
            far_distances[j] = mean, far * deviation
    return far_distances


def _required_values(found: TableSummary) -> dict[int, dict[int, list[Any]]]:
    """Return the values that the sample must hold, by the first partition with each, and column.

    They are each column's two ends, and each level of a column that is no identifier.
    """
    wanted: dict[int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for j, column in enumerate(found.columns):
        counts = [n for level, n in column.counts.items() if level is not None]
        is_identifier = identifier_use(counts, column.counts[None]) is not None
        levels = [each for each in column.first.items() if each[0] is None or not is_identifier]
        for value, index in (*levels, *_ends(column)):
            wanted[index][j].append(value)
    return {index: dict(columns) for index, columns in wanted.items()}


def _ends(column: ColumnSummary) -> list[tuple[float, int]]:
    """Return a column's least and greatest number, each with its first partition."""
    (low, first), (minus_high, second) = column.low, column.minus_high
    return [(low, first), (-minus_high, second)] if low <= -minus_high else []


def _draw(given: TableRows, index: int, plan: _SamplingPlan) -> tuple[TableRows, Floats] | None:
    """Return the sampled rows of one partition, and the chance that each had."""
    rows = without_zero_weights(given)
    if rows is None:
        return None
    start, n_rows = plan.places.get(index, (0, 0))
    check_unchanged(n_rows, len(rows.X))
    labels, codes = strata(rows, plan.classify)
    wanted, boost = plan.required.get(index, {}), np.ones(n_rows)
    is_required = np.zeros(n_rows, dtype=bool)
    is_plain = not (wanted or plan.boosts or plan.far_distances)
    for j, column in enumerate(() if is_plain else source_of(rows.X).columns()):
        if j in plan.far_distances:
            boost = np.fmax(boost, _far_boosts(column, *plan.far_distances[j]))
        if j in wanted or j in plan.boosts:
            slots, values = _slots(column, plan.marked[j], wanted.get(j, []))
            boosts, sought = plan.boosts.get(j, {}), set(wanted.get(j, ()))
            boost = np.maximum(boost, np.array([boosts.get(value, 1.0) for value in values])[slots])
            places = np.flatnonzero(np.array([value in sought for value in values])[slots])
            is_required[places[np.unique(slots[places], return_index=True)[1]]] = True
    chance = np.minimum(np.array([plan.rates[label] for label in labels])[codes] * boost, 1)
    # A row's random number depends on its place in the table, however that is partitioned.
    # Without the jump, a table that was simulated from the same seed would be drawn by its values.
    uniform = np.random.Generator(np.random.PCG64(plan.seed).jumped().advance(start)).random(n_rows)
    drawn = np.flatnonzero((uniform < chance) | is_required)
    return rows.take(drawn), np.where(is_required, 1.0, chance)[drawn]


def _far_boosts(column: TableColumn, mean: float, reach: float) -> Floats:
    """Return each row's boost for its distance from the mean.

    It is rounded to a power of two, so that the last digits of the mean do not change it.
    """
    if column.holds_levels():  # as it may in one partition, which the fit then refuses
        return np.ones(1)
    return np.ldexp(0.5, np.frexp(((column.numbers() - mean) / reach) ** 2)[1])


def _slots(column: TableColumn, is_marked: bool, wanted: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Return each row's position in a list of values, and that list.

    The numbers that are not ``wanted`` share one position.
    """
    if is_marked or column.holds_levels():
        positions, values = column.factorize()
        return positions.astype(np.intp) + 1, [None, *values]
    x, values = column.numbers(), [np.nan, None, *(value for value in wanted if value is not None)]
    slots = np.isnan(x).astype(np.intp)
    for slot, value in enumerate(values[2:], 2):
        slots[x == value] = slot
    return slots, values


def check_unchanged(expected: int, found: int) -> None:
    """Refuse a collection whose number of rows differs between two passes."""
    if found != expected:
        raise ValueError(
            f"X gave {expected:,} rows in one pass and {found:,} in another. A fit reads it "
            "several times, so seed whatever is random in it, or write it to Parquet first."
        )


def _joined(parts: tuple[Any, ...]) -> Any:
    """Join the sampled parts of one argument into one array, Series or DataFrame."""
    import pandas as pd

    if parts[0] is None:
        return None
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    filled = [part for part in parts if len(part)]
    whole = pd.concat(filled, ignore_index=True)
    if whole.ndim == 1:
        return whole
    # Categories that differ between partitions would come out as their plain values.
    categorical = filled[0].select_dtypes("category").columns
    names = categorical.difference(whole.select_dtypes("category").columns)
    return whole.astype(dict.fromkeys(names, "category")) if len(names) else whole
