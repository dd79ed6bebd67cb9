"""Odds ratios for a step of each number that a reader can picture."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._explain.reader import Reader
from .._typing import Floats


def per_round_unit(reader: Reader, terms: pd.DataFrame) -> pd.DataFrame:
    """A leaf table in which a number's odds ratio is relative to, say, 10,000 less."""
    is_number = terms["low"].notna().to_numpy()
    units = dict(zip(reader.encoding.labels, _round_units(reader), strict=True))
    unit = np.where(is_number, terms["feature"].map(units), 1.0)
    # A piece of a curve, such as a step, may be narrower than that.
    length = (terms["high"] - terms["low"]).to_numpy()
    is_short = (length > 0) & (length < unit)
    # The ratio per unit may have overflowed or been rounded to 1, so start from the coefficients.
    with np.errstate(over="ignore"):
        ratio = np.exp(terms["log_odds_ratio"] * np.where(is_short, length, unit))
    steps = pd.Series([f"{_text(each)} less" for each in unit], terms.index)
    relative_to = terms["relative_to"].where(unit == 1, steps).mask(is_short, "low, when at high")
    return terms.assign(odds_ratio=ratio, relative_to=relative_to)


def _round_units(reader: Reader) -> Floats:
    """The power of ten below each feature's spread, but 1 for a flag or a small count."""
    leaves, n = reader.tree.leaves, reader.tree.leaves.terms.n_slopes
    spread = reader.spread
    half_range = np.zeros(len(spread))
    halves = leaves.high.max(axis=0) / 2 - leaves.low.min(axis=0) / 2
    np.add.at(half_range, leaves.terms.feature[:n], halves)
    # Where the range is not kept, a spread this small is too little for a flag.
    spans_one = np.where(np.isinf(half_range), spread > 0.01, half_range >= 0.5)
    return np.where((spread < 1) & spans_one, 1, 10 ** np.floor(np.log10(spread)))


def _text(unit: float) -> str:
    return f"{unit:,.0f}" if 1 <= unit < 1e15 else f"{unit:g}"
