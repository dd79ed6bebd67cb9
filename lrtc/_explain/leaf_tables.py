"""Lists the equations of the leaves as a DataFrame, with a row for each coefficient.

An estimator's ``leaf_table`` returns this table.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._model.equations import Equation
from .._model.fitted import FittedModel
from .._model.tree import SLOPE, Terms
from .._typing import Bools, Floats, Ints
from .phrases import Phrases, term_name
from .reader import Reader
from .wording import check_count

if TYPE_CHECKING:
    import pandas as pd

# These stand for the two constants where a term's index is expected. They are negative so that
# they can index a pair of names.
_INTERCEPT = -2
_OFFSET = -1


def leaf_table(
    model: FittedModel, max_terms: int | None = None, target: Any = None
) -> pd.DataFrame:
    """Make the table of all leaves. The estimators' method ``leaf_table`` describes it."""
    import pandas as pd

    check_count(max_terms, "max_terms", 0, optional=True)
    reader = Reader(model, target=target)
    blocks = [_leaf_columns(reader, leaf, max_terms) for leaf in reader.tree.leaf_nodes]
    cells = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    leaf = cells.pop("leaf")
    output = cells.pop("output")
    term = cells.pop("term")
    phrases = Phrases(reader)
    terms = reader.pieces.terms
    shown = output if reader.n_outputs > 1 else np.full_like(output, reader.positive)
    against = np.full_like(output, reader.sign < 0)
    columns = {
        "leaf": leaf,
        "rule": _text_column(phrases.rule, leaf),
        "also_takes": _text_column(phrases.also_takes, leaf),
        "rows": reader.tree.rows[leaf],
        "class": reader.model.classes_[shown] if reader.classes else None,
        "feature": _text_column(lambda t: _feature(reader, terms, t), term),
        "term": _text_column(lambda t: _name(reader, terms, t), term),
        "coefficient": cells["coefficient"],
        "standardised": cells["standardised"],
        "odds_ratio": cells["odds_ratio"] if reader.family.has_classes else None,
        "multiplier": cells["odds_ratio"] if reader.multiplies else None,
        "against_class": reader.model.classes_[against] if reader.classes else None,
        "relative_to": _text_column(lambda t: reference_of(reader, terms, t), term),
        "low": cells["low"],
        "high": cells["high"],
        "if_missing": cells["if_missing"],
        "if_unseen": cells["if_unseen"],
    }
    table = pd.DataFrame({name: each for name, each in columns.items() if each is not None})
    width = (table["high"] - table["low"]).replace(np.inf, np.nan)
    table["low_to_high"] = table["coefficient"] * width
    return table


def _text_column(describe: Callable[[int], str], keys: Ints) -> pd.Series:
    """Make a column of texts. Each distinct key is described once, and its rows share the text."""
    import pandas as pd

    positions, distinct = pd.factorize(keys)
    texts = np.array([describe(int(key)) for key in distinct], dtype=object)
    return pd.Series(texts[positions], dtype=object)


def _leaf_columns(reader: Reader, leaf: int, max_terms: int | None) -> dict[str, np.ndarray]:
    """Compute one leaf's columns. Each output has rows for its constants and then its terms."""
    equation = reader.equation(leaf)
    offset = reader.offset
    outputs = reader.main_outputs(leaf, None)
    shown = np.arange(len(equation)) if max_terms is None else equation.strongest(max_terms)
    constants = [equation.intercept(), offset][: 1 + offset.any()]
    coef = np.column_stack([*constants, equation.coef[:, shown]])
    log_ratio = coef - coef[0] if reader.n_outputs > 1 else coef.copy()
    log_ratio[:, 0] = np.nan
    is_level, is_open_number = _kinds_of_unknown(reader, equation)

    def per_term(values: np.ndarray, first: Any = (np.nan, np.nan)) -> np.ndarray:
        return np.tile(np.concatenate([first[: len(constants)], values[shown]]), len(outputs))

    with np.errstate(over="ignore"):
        odds_ratio = np.exp(log_ratio[outputs]).ravel()
    return {
        "leaf": np.full(len(odds_ratio), leaf),
        "output": outputs.repeat(coef.shape[1]),
        "term": per_term(equation.index, (_INTERCEPT, _OFFSET)),
        "coefficient": coef[outputs].ravel(),
        "standardised": coef[outputs].ravel() * per_term(equation.scale),
        "odds_ratio": odds_ratio,
        "low": per_term(_padded(equation.low, equation)),
        "high": per_term(_padded(equation.high, equation)),
        "if_missing": per_term(np.where(is_open_number, equation.stand_in, np.nan)),
        "if_unseen": per_term(np.where(is_level, equation.stand_in, np.nan)),
    }


def _kinds_of_unknown(reader: Reader, equation: Equation) -> tuple[Bools, Bools]:
    """Mark the terms that have a stand-in: first for unseen levels, then for missing numbers."""
    feature = equation.terms.feature[equation.index]
    level = equation.terms.level[equation.index]
    bins = reader.encoding.bins
    lacks_level = np.isin(feature, [j for j in bins if not bins[j].has_missing])
    return (level >= 0) & ~np.isin(feature, list(bins)), (level == SLOPE) | lacks_level


def _padded(bounds: Floats, equation: Equation) -> Floats:
    """Extend the bounds of an equation's slopes to all its terms, with NaN."""
    return np.concatenate([bounds, np.full(len(equation) - len(bounds), np.nan)])


def _feature(reader: Reader, terms: Terms, term: int) -> str:
    return reader.encoding.labels[terms.feature[term]] if term >= 0 else ""


def _name(reader: Reader, terms: Terms, term: int) -> str:
    return term_name(reader, terms, term) if term >= 0 else ("intercept", "class weights")[term]


def reference_of(reader: Reader, terms: Terms, term: int) -> str:
    """Say what a term's coefficient and odds ratio are relative to."""
    if term < 0:
        return ("", "no class weights")[term]
    feature = terms.feature[term]
    level = terms.level[term]
    if level == SLOPE:
        return "one unit less"
    if level < 0:
        fills = terms.fill[terms.feature[: terms.n_slopes] == feature]
        if not len(fills):
            return "any ordinary number"
        return f"{reader.name(feature)} = {reader.value(feature, fills[0])}"
    if len(reader.levels(feature)) == 2:
        return term_name(reader, terms, term - level)
    whose = "the" if reader.tree.has_base and reader.tree.n_nodes > 1 else "the leaf's"
    return f"{whose} average {'bin' if reader.is_number(feature) else 'level'}"
