"""Gives intervals for a feature's effect in each segment, and for how the segments differ.

A refit has other splits than the model, so its coefficients cannot be compared with the model's.
Its *partial dependence* can: the mean score of a segment's rows, with the feature set to one value
after another. For the model itself, that is the segment's curve.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._config import tuning
from .._explain.phrases import Phrases
from .._explain.profiles import EffectLine, Profile, Profiles
from .._explain.reader import Reader
from .._explain.wording import largest
from .._typing import Floats, Ints
from .refits import Refit, Refits

_REFERENCE_VALUES = 32
_DIFFERENCE = ["difference", "difference_lower", "difference_upper"]


class EffectBands:
    """The partial dependence of every refit on one feature, at the values ``x``.

    ``x`` holds numbers or level codes, as the model's encoding has them. With more than two
    classes, the score is the log-odds of class ``output``.
    """

    def __init__(
        self, refits: Refits, reader: Reader, feature: int, x: Floats, output: int
    ) -> None:
        self._refits, self._feature, self._output = refits, feature, output
        self._sign, self._n_nodes = reader.sign, reader.tree.n_nodes
        reference, self._shares = self._reference(reader)
        self._values = np.append(refits.numbers_of(feature, x), reference)
        self._sums = {id(each): self._by_leaf(each) for each in (refits.model, *refits.halves)}

    def effect(self, leaves: Ints, refit: Refit | None = None) -> Floats:
        """Return the mean effect at each ``x`` among the rows of some leaves of the model."""
        sample = self._refits.sample
        weight = sample.weights[np.isin(sample.ends, leaves)].sum()
        return self._sums[id(refit or self._refits.model)][:, leaves].sum(axis=1) / (weight or 1)

    def margin(self, leaves: Ints, confidence: float, against: Ints | None = None) -> Floats:
        """Return the margin of that effect, or of its difference from that in other leaves."""

        def statistic(refit: Refit) -> Floats:
            own = self.effect(leaves, refit)
            return own if against is None else own - self.effect(against, refit)

        return self._refits.margin(statistic, confidence)

    def _reference(self, reader: Reader) -> tuple[Floats, Floats]:
        """Return the values over which the effect averages 0, and their shares."""
        feature, sample = self._feature, self._refits.sample
        if (value := reader.effects.references.get(feature)) is not None:
            return self._refits.numbers_of(feature, np.array([value])), np.ones(1)
        values, place = np.unique(sample.matrix[:, feature], return_inverse=True)
        shares = np.bincount(place, sample.weights) / sample.weights.sum()
        if len(values) <= _REFERENCE_VALUES:
            return values, shares
        steps = (np.arange(_REFERENCE_VALUES) + 0.5) / _REFERENCE_VALUES
        return values[shares.cumsum().searchsorted(steps)], np.full(len(steps), 1 / len(steps))

    def _by_leaf(self, refit: Refit) -> Floats:
        """Return the weighted sum of the effects in each node, of shape (len(x), n_nodes)."""
        sample = self._refits.sample
        step, sums = max(tuning.BAND_CELLS // sample.matrix.size, 1), []
        starts = np.flatnonzero(np.diff(sample.ends, prepend=-1))
        for start in range(0, len(self._values), step):
            values = self._values[start : start + step]
            rows = np.tile(sample.matrix, (len(values), 1))
            rows[:, self._feature] = values.repeat(len(sample.ends))
            scores = refit.score_of(rows, self._output).reshape(len(values), -1)
            sums.append(np.add.reduceat(scores * sample.weights, starts, axis=1))
        at_x, at_reference = np.split(np.concatenate(sums), [-len(self._shares)])
        by_node = np.zeros((len(at_x), self._n_nodes))
        by_node[:, sample.ends[starts]] = self._sign * (at_x - self._shares @ at_reference)
        return by_node


def effect_table(
    refits: Refits, reader: Reader, feature: int, output: int, confidence: float
) -> pd.DataFrame:
    """Return the table of ``Resamples.effect``."""
    profile = Profiles(reader).of(feature, output, by_leaf=True)
    x = _values_to_list(reader, profile)
    bands, phrases, parts = EffectBands(refits, reader, feature, x, output), Phrases(reader), []
    for line in profile.segments or [profile.base]:
        effect = line.at_any(x, profile.special)[output]
        if reader.n_outputs > 1:
            effect = np.where(np.isnan(effect), np.nan, bands.effect(line.leaves))
        columns: dict[str, Any] = {
            "node": line.node,
            "segment": phrases.rule(line.node),
            "rows": reader.tree.weight[line.leaves].sum(),
            "value": _as_the_user_has_them(reader, feature, x),
        }
        columns |= _with_ends(
            ["effect", "lower", "upper"], effect, bands.margin(line.leaves, confidence)
        )
        columns |= dict(_difference(bands, reader, line, confidence))
        parts.append(pd.DataFrame(columns)[~np.isnan(effect)])
    table = pd.concat(parts, ignore_index=True)
    if not reader.family.scores_in_target_units:
        name = "multiplier" if reader.multiplies else "odds_ratio"
        with np.errstate(over="ignore"):
            ratios = np.exp(table[["effect", "lower", "upper"]].to_numpy())
        table[[name, f"{name}_lower", f"{name}_upper"]] = ratios
    return table


def _with_ends(names: list[str], centre: Floats, margin: Floats) -> dict[str, Floats]:
    return dict(zip(names, (centre, centre - margin, centre + margin), strict=True))


def _difference(
    bands: EffectBands, reader: Reader, line: EffectLine, confidence: float
) -> Iterator[tuple[str, Floats | float]]:
    """Yield the columns that compare a segment's effect with that in all other rows."""
    others = np.setdiff1d(reader.tree.leaf_nodes, line.leaves)
    if not len(others):
        yield from dict.fromkeys(_DIFFERENCE, np.nan).items()
        return
    difference = bands.effect(line.leaves) - bands.effect(others)
    margin = bands.margin(line.leaves, confidence, against=others)
    yield from _with_ends(_DIFFERENCE, difference, margin).items()


def _values_to_list(reader: Reader, profile: Profile) -> Floats:
    """Return the levels, or the typical numbers, knots, special values and any missing value."""
    feature, density = profile.feature, profile.density
    if n_levels := len(reader.levels(feature)):
        shares = np.array([density.share_of(code) for code in range(n_levels)])
        return np.sort(largest(shares, tuning.BAND_LEVELS)).astype(np.float64)
    knots = np.concatenate([line.bends for line in profile.lines])
    numbers = np.setdiff1d(np.append(density.typical(knots), knots), profile.special)
    return np.concatenate([numbers, profile.special, [np.nan] * bool(reader.had_gaps[feature])])


def _as_the_user_has_them(reader: Reader, feature: int, x: Floats) -> Any:
    levels = reader.levels(feature)
    return pd.Series([levels[int(code)] for code in x], dtype=object) if levels else x
