"""Write the report's first table: the strongest features, and how each acts.

The sentences are made from the same profiles as the picture of effects below the table.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._explain.profiles import Density, Profile, Profiles
from .._explain.reader import Reader
from .._explain.wording import count, largest, number, percent
from .._model.effects import CurveEffect, LevelEffects
from .._plots.importances import ranked_features
from .._typing import Floats, Ints

_COMMON = 0.01  # a rarer level is no fair example
_LARGEST_RATIO = 1000
_SLIGHT = 0.1  # of a curve's range: a smaller turn does not count against its trend


def overview(reader: Reader, most: int) -> pd.DataFrame:
    """Return a line for each of the ``most`` strongest features."""
    profiles, importances = Profiles(reader), reader.model.feature_importances_
    rows = []
    for feature in ranked_features(reader.model)[:most].tolist():
        profile = profiles.of(feature, 0 if reader.n_outputs == 1 else None)
        share, action = percent(importances[feature]), _action(reader, profile)
        segments = count(profile.n_segments, "segment") if profile.n_segments else ""
        rows.append([reader.name(feature), share, action, segments])
    return pd.DataFrame(rows, columns=["feature", "importance", "how it acts", "differs in"])


def _action(reader: Reader, profile: Profile) -> str:
    """Describe a feature by comparing the two typical values whose effects lie furthest apart."""
    effect, feature = profile.base.effect, profile.feature
    if effect is None:
        return "Only through the tree and its segments."
    x = _typical(effect, profile.density)
    values = profile.base.at(x)
    apart: list[float] = []
    if isinstance(effect, CurveEffect):
        x, values, apart = _with_inner_codes(profile, effect, x.astype(np.float64))
    output = int(np.ptp(values, axis=1).argmax())
    own = values[output]
    if not np.ptp(own):
        return "Only through rare, missing or special values."
    ends = x[[own.argmax(), own.argmin()]]
    if isinstance(effect, LevelEffects):
        high, low = (f"for “{reader.level(feature, code)}”" for code in ends)
        return _comparison(reader, output, np.ptp(own), high, low)
    high, low = (f"at {reader.value(feature, value)}" for value in ends)
    trend = _trend(effect, profile.density, output)
    if apart:
        trend += f", apart from {count(len(apart), 'special value')}"
    return f"{trend}. {_comparison(reader, output, np.ptp(own), high, low)}"


def _typical(effect: CurveEffect | LevelEffects, density: Density) -> Floats | Ints:
    """Return the common levels, commonest first, or round numbers that are spread over the rows."""
    if isinstance(effect, CurveEffect):
        return density.typical(effect.knots)
    if not len(density.values):
        return np.arange(len(effect.other))
    n_common = max(int(np.count_nonzero(density.shares >= _COMMON)), 2)
    return density.values[largest(density.shares, n_common)].astype(int)


def _with_inner_codes(
    profile: Profile, curve: CurveEffect, x: Floats
) -> tuple[Floats, Floats, list[float]]:
    """Add to ``x`` the common special values that lie among the ordinary numbers.

    Returns the new ``x``, its effects, and every special value among the ordinary numbers whose
    effect differs from the curve's.
    """
    density = profile.density
    codes = density.inner_codes.tolist()
    x = np.append(x, [code for code in codes if density.share_of(code) >= _COMMON])
    values = curve.at(x)
    for code in codes:
        values[:, x == code] = curve.special[code][:, None]
    on_curve = curve.at(density.inner_codes).T
    pairs = zip(codes, on_curve, strict=True)
    return x, values, [code for code, own in pairs if (curve.special[code] != own).any()]


def _trend(curve: CurveEffect, density: Density, output: int) -> str:
    """Say whether a curve rises or falls, over the range that its picture shows."""
    x = np.unique(np.concatenate([curve.knots, density.values, density.typical(curve.knots)]))
    values = curve.at(x.clip(*density.without_long_tails(x[0], x[-1])))[output]
    steps, slight = np.diff(values), _SLIGHT * np.ptp(values)
    if not steps.any():
        return "Flat"
    if -steps[steps < 0].sum() < slight:
        return "Rises"
    return "Falls" if steps[steps > 0].sum() < slight else "Rises and falls"


def _comparison(reader: Reader, output: int, gap: float, high: str, low: str) -> str:
    """Word a gap between two scores, as a ratio if they are log-odds or logarithms of rates."""
    if reader.family.link in ("logit", "log"):
        ratio = f"over {_LARGEST_RATIO:,}"
        if gap < np.log(_LARGEST_RATIO):
            ratio = number(np.exp(gap), 2, np.expm1(gap))
        if reader.multiplies:
            return f"The rate is {ratio} times as high {high} as {low}."
        label = reader.label(reader.positive)
        return f"The odds of {label} are {ratio} times as high {high} as {low}."
    return f"The {reader.score_name(output)} is {number(gap, 3)} higher {high} than {low}."
