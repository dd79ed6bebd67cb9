"""Write the report's section on the leaves: each one's rule and equation.

The tables are those of ``leaf_table``, with odds ratios for a round step of each number.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._explain.leaf_tables import table_of
from .._explain.phrases import Phrases
from .._explain.reader import Reader
from .._explain.wording import count
from .._plots.coefficients import CoefficientGrid
from .._plots.style import MOST_CLASSES
from .._typing import Floats, Ints
from .markup import MOST_TABLE_ROWS, element, folded, table
from .pictures import picture_html

_MOST_TERMS = 30  # of one leaf


def leaf_section(reader: Reader, leaves: Ints, target: Any) -> Iterator[str]:
    """Yield the grid of coefficients, and then the rule and the table of each of ``leaves``."""
    if reader.tree.leaves.coef.any() or reader.tree.planes.coef.any():
        description = "The main coefficients, side by side"
        yield picture_html(lambda: CoefficientGrid(reader.model, target=target), description)
    room = MOST_TABLE_ROWS // (len(leaves) * (min(len(reader.tree.leaves.terms), _MOST_TERMS) + 2))
    n_classes = min(max(room, 1), MOST_CLASSES)
    yield element("p", _leaf_key(reader, leaves, n_classes))
    terms = table_of(reader, leaves, _MOST_TERMS, n_classes, joins_levels=True)
    phrases = Phrases(reader)
    if reader.classes or reader.multiplies:
        terms = _per_round_unit(reader, terms)
    if reader.n_outputs > 1:
        terms = terms.rename(columns={"odds_ratio": f"odds ratio against {reader.label(0)}"})
    repeated = ["leaf", "rule", "also_takes", "rows", "feature", "against_class", "log_odds_ratio"]
    repeated += ["class"] * (reader.n_outputs == 1)
    for leaf, rows in terms.groupby("leaf"):
        yield element("h3", f"Leaf {leaf}: {phrases.rule(leaf, most=10)}")
        note = f"{reader.size(leaf)} ({reader.outcome(leaf, MOST_CLASSES)})."
        others = phrases.also_takes(leaf)
        yield element("p", f"{note} Also takes {others}." if others else note)
        equation = table(rows.drop(columns=repeated, errors="ignore"))
        # Leaves that share a base would repeat most of it.
        shares_base = reader.tree.has_base and reader.tree.n_nodes > 1
        yield folded("Its equation", equation) if shares_base else equation


def _leaf_key(reader: Reader, leaves: Ints, n_classes: int) -> str:
    """Return the paragraph that says how to read the tables, and what they leave out."""
    score = "logit of a class" if reader.n_outputs > 1 else reader.score_name()
    text = f"The {score} is the leaf's intercept"
    if len(reader.tree.leaves.terms):
        text += (
            " plus each coefficient times its term's value. A number is first held between low"
            " and high, a statement counts 1 if true, and a missing number or unseen level"
            " takes the value under “if missing” or “if unseen”. “Standardised” is the effect"
            " of one standard deviation in the leaf"
        )
        if reader.classes:
            against = reader.label(int(reader.sign < 0))
            text += (
                f". Odds are against {against}. A coefficient is per unit, and an odds"
                " ratio compares a row with one that has what is under “relative to”"
            )
        if reader.multiplies:
            text += ". A multiplier compares a row with one that has what is under “relative to”"
        if reader.special:
            text += ". A special value, which has a statement of its own, counts as missing does"
    cuts = {
        f"the {len(leaves)} largest leaves": len(leaves) < len(reader.tree.leaf_nodes),
        f"each leaf's {_MOST_TERMS} strongest terms": len(reader.tree.leaves.terms) > _MOST_TERMS,
        f"each leaf's {count(n_classes, 'main class', 'main classes')}": n_classes
        < reader.n_outputs,
    }
    limits = " and ".join(cut for cut, applies in cuts.items() if applies)
    return text + (f". Shown are {limits}; leaf_table() has the rest." if limits else ".")


def _per_round_unit(reader: Reader, terms: pd.DataFrame) -> pd.DataFrame:
    """Restate a leaf table's odds ratios for a round step of each number, such as 10,000.

    The ratio for one unit of a number such as an income would be too close to 1 to read.
    """
    is_number = terms["low"].notna().to_numpy()
    units = dict(zip(reader.encoding.labels, _round_units(reader), strict=True))
    unit = np.where(is_number, terms["feature"].map(units), 1.0)
    # A piece of a curve, such as a step, may be narrower than that.
    length = (terms["high"] - terms["low"]).to_numpy()
    is_short = (length > 0) & (length < unit)
    # The ratio per unit may have overflowed or been rounded to 1, so start from the coefficients.
    with np.errstate(over="ignore"):
        ratio = np.exp(terms["log_odds_ratio"] * np.where(is_short, length, unit))
    steps = pd.Series([f"{_unit_text(each)} less" for each in unit], terms.index)
    relative_to = terms["relative_to"].where(unit == 1, steps).mask(is_short, "low, when at high")
    name = "multiplier" if reader.multiplies else "odds_ratio"
    return terms.assign(**{name: ratio}, relative_to=relative_to)


def _round_units(reader: Reader) -> Floats:
    """Return the power of ten below each feature's spread, but 1 for a flag or a small count."""
    leaves, n = reader.tree.leaves, reader.tree.leaves.terms.n_slopes
    spread = reader.spread
    half_range = np.zeros(len(spread))
    halves = leaves.high.max(axis=0) / 2 - leaves.low.min(axis=0) / 2
    np.add.at(half_range, leaves.terms.feature[:n], halves)
    # Where the range is not kept, a spread this small is too little for a flag.
    spans_one = np.where(np.isinf(half_range), spread > 0.01, half_range >= 0.5)
    return np.where((spread < 1) & spans_one, 1, 10 ** np.floor(np.log10(spread)))


def _unit_text(unit: float) -> str:
    return f"{unit:,.0f}" if 1 <= unit < 1e15 else f"{unit:g}"
