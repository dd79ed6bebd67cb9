"""The second pass: a sample, in the table's order, that holds whatever is rare in it.

A row's chance is its class's rate times a boost for its rarest level or farthest number. The boost
depends on X alone, so it leaves the odds as they are, and the rates only shift each class's logit.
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
from .partitions import Partitions, Rows
from .survey import ColumnSurvey, Survey, source_of, strata, survey, weighed


class Sample(NamedTuple):
    rows: Rows
    chance: Floats  # that each row had of being drawn
    survey: Survey
    rates: dict[Any, float]  # by class

    @property
    def is_whole(self) -> bool:
        return len(self.chance) == self.survey.n_rows

    @property
    def share(self) -> float:
        return len(self.chance) / self.survey.n_rows


@dataclass(frozen=True, eq=False)
class _Plan:
    classify: bool
    marked: Bools
    seed: int
    places: dict[int, tuple[int, int]]  # by partition: the rows before it, and in it
    rates: dict[Any, float]
    boosts: dict[int, dict[Any, float]]  # by column, then level
    reaches: dict[int, tuple[float, float]]  # by column: the mean, and the distance that is far
    witnesses: dict[
        int, dict[int, list[Any]]
    ]  # by partition, then column: values that must be drawn


def take_sample(partitions: Partitions, classify: bool, marked: Bools, seed: int) -> Sample:
    found = partitions.total("levels and ranges", survey, classify, marked)
    size = min(
        max(tuning.SAMPLE_CELLS // len(marked), tuning.LEAST_SAMPLE_ROWS), tuning.MOST_SAMPLED
    )
    rates = _class_rates(found, size)
    starts = accumulate(found.sizes.values(), initial=0)
    places = {i: (start, n) for (i, n), start in zip(found.sizes.items(), starts, strict=False)}
    boosts = _boosts(found, rates, size), _reaches(found)
    plan = _Plan(classify, marked, seed, places, rates, *boosts, _witnesses(found))
    parts, chances = zip(*partitions.each("a sample", _draw, plan), strict=True)
    return Sample(
        Rows(*map(_joined, zip(*parts, strict=True))), np.concatenate(chances), found, rates
    )


def _class_rates(found: Survey, size: int) -> dict[Any, float]:
    least = tuning.RARE_CLASSES_SHARE * size / max(len(found.classes) - 1, 1)
    return {k: min(max(size / found.n_rows, least / n), 1.0) for k, n in found.classes.items()}


def _boosts(found: Survey, rates: dict[Any, float], size: int) -> dict[int, dict[Any, float]]:
    """Enough rows of each level to show its effect, short of more than all of the second class."""
    rate, most = min(rates.values()), 1 / sorted(rates.values())[:2][-1]
    with_levels = {j: column.counts for j, column in enumerate(found.columns) if column.counts}
    boosts = {}
    for j, counts in with_levels.items():
        room = tuning.RARE_LEVELS_SHARE * size / len(with_levels) / len(counts)
        wanted = min(tuning.ROWS_OF_A_RARE_LEVEL, room) / rate
        boosts[j] = {level: min(wanted / n, most) for level, n in counts.items() if n < wanted}
    return {j: each for j, each in boosts.items() if each and most > 1}


def _reaches(found: Survey) -> dict[int, tuple[float, float]]:
    """A few far rows can set a slope, so the tree must see them to give them a code or a cap.

    The boost is the squared distance over that of a far row, which bounds what a column adds.
    """
    n_numeric = sum(column.spread.n_rows > 0 for column in found.columns)
    far = max(tuning.FAR_DEVIATIONS, math.sqrt(n_numeric / tuning.RARE_LEVELS_SHARE))
    reaches = {}
    for j, column in enumerate(found.columns):
        _, mean, deviation = column.spread
        if any(0 < far * deviation < abs(value - mean) for value, _ in _ends(column)):
            reaches[j] = mean, far * deviation
    return reaches


def _witnesses(found: Survey) -> dict[int, dict[int, list[Any]]]:
    """A row of each level, but for an identifier's, and each column's ends."""
    wanted: dict[int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for j, column in enumerate(found.columns):
        counts = [n for level, n in column.counts.items() if level is not None]
        is_identifier = identifier_use(counts, column.counts[None]) is not None
        levels = [each for each in column.first.items() if each[0] is None or not is_identifier]
        for value, index in (*levels, *_ends(column)):
            wanted[index][j].append(value)
    return {index: dict(columns) for index, columns in wanted.items()}


def _ends(column: ColumnSurvey) -> list[tuple[float, int]]:
    (low, first), (minus_high, second) = column.low, column.minus_high
    return [(low, first), (-minus_high, second)] if low <= -minus_high else []


def _draw(given: Rows, index: int, plan: _Plan) -> tuple[Rows, Floats] | None:
    rows = weighed(given)
    if rows is None:
        return None
    start, n_rows = plan.places.get(index, (0, 0))
    check_unchanged(n_rows, len(rows.X))
    labels, codes = strata(rows, plan.classify)
    wanted, boost = plan.witnesses.get(index, {}), np.ones(n_rows)
    is_witness = np.zeros(n_rows, dtype=bool)
    is_plain = not (wanted or plan.boosts or plan.reaches)
    for j, column in enumerate(() if is_plain else source_of(rows.X).columns()):
        if j in plan.reaches:
            boost = np.fmax(boost, _far_boosts(column, *plan.reaches[j]))
        if j in wanted or j in plan.boosts:
            slots, values = _slots(column, plan.marked[j], wanted.get(j, []))
            boosts, sought = plan.boosts.get(j, {}), set(wanted.get(j, ()))
            boost = np.maximum(boost, np.array([boosts.get(value, 1.0) for value in values])[slots])
            places = np.flatnonzero(np.array([value in sought for value in values])[slots])
            is_witness[places[np.unique(slots[places], return_index=True)[1]]] = True
    chance = np.minimum(np.array([plan.rates[label] for label in labels])[codes] * boost, 1)
    # A row's luck depends on its place in the table, however that is partitioned.
    # Without the jump, a table that was simulated from the same seed would be drawn by its values.
    luck = np.random.Generator(np.random.PCG64(plan.seed).jumped().advance(start)).random(n_rows)
    drawn = np.flatnonzero((luck < chance) | is_witness)
    return rows.take(drawn), np.where(is_witness, 1.0, chance)[drawn]


def _far_boosts(column: TableColumn, mean: float, reach: float) -> Floats:
    """Powers of two, which the last digits of the mean do not change."""
    if column.holds_levels():  # as it may in one partition, which the fit then refuses
        return np.ones(1)
    return np.ldexp(0.5, np.frexp(((column.numbers() - mean) / reach) ** 2)[1])


def _slots(column: TableColumn, is_marked: bool, wanted: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Each row's position in a list of values. Numbers that are not ``wanted`` share one."""
    if is_marked or column.holds_levels():
        positions, values = column.factorize()
        return positions.astype(np.intp) + 1, [None, *values]
    x, values = column.numbers(), [np.nan, None, *(value for value in wanted if value is not None)]
    slots = np.isnan(x).astype(np.intp)
    for slot, value in enumerate(values[2:], 2):
        slots[x == value] = slot
    return slots, values


def check_unchanged(expected: int, found: int) -> None:
    if found != expected:
        raise ValueError(
            f"X gave {expected:,} rows in one pass and {found:,} in another. A fit reads it "
            "several times, so seed whatever is random in it, or write it to Parquet first."
        )


def _joined(parts: tuple[Any, ...]) -> Any:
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
    names = (
        filled[0]
        .select_dtypes("category")
        .columns.difference(whole.select_dtypes("category").columns)
    )
    return whole.astype(dict.fromkeys(names, "category")) if len(names) else whole
