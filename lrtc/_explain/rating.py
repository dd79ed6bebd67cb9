"""Lists a log-link model as a base rate and its multipliers, for ``rating_table``.

It takes the same ``Block`` for each node as the text does, so the two show the same numbers.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .._model.fitted import FittedModel, check_estimator_type
from .._model.pipelines import takes_pipelines
from .._model.tree import SLOPE
from .._typing import Floats, Ints
from .blocks import Block, change_block, leaf_block
from .phrases import Phrases
from .reader import Reader

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["node", "segment", "feature", "kind", "value", "multiplier", "per_unit"]
# A line's kind, value, logarithm of its multiplier, and slope of that logarithm.
_Line = tuple[str, Any, float, float]


@takes_pipelines
def rating_table(model: FittedModel) -> pd.DataFrame:
    """List a Poisson, gamma or Tweedie model as a base rate and its multipliers.

    A row's rate starts at the base rate. For each segment that holds the row, multiply it by the
    segment's own line, and by one multiplier for each feature that the segment lists. Then multiply
    by the exposure. A level that a segment does not list has the multiplier 1 there.

    For a number, take the last knot at or below it, and multiply by ``per_unit`` for each unit
    past that knot. A number below the first knot counts as that knot, unless ``clip=False``. With
    ``binned=True``, numbers have bins instead, and the table needs no arithmetic.

    Values that training never had are not listed. ``export_text`` and ``to_sql`` cover them.

    Parameters
    ----------
    model : LinearModelTree
        A fitted model whose ``loss`` is "poisson", "gamma" or "tweedie".

    Returns
    -------
    DataFrame of shape (n_lines, 7)
        The first line is the base rate, for one unit of exposure.

        - ``node`` and ``segment`` give the rows to which a line applies.
        - ``kind`` is "base rate", "segment", "level", "bin", "knot", "special" or "missing".
        - ``feature`` and ``value`` give the level, bin, knot or special value.
        - ``multiplier`` is the factor on the rate, or the base rate itself.
        - ``per_unit`` is the further factor for each unit past a knot.

    Raises
    ------
    ValueError
        If the model has no log link.

    See Also
    --------
    export_text : The same numbers as a page of text.
    to_sql : The whole model as a query.

    Examples
    --------
    >>> import lrtc
    >>> policies = lrtc.datasets.make_policies(20_000)
    >>> X, claims = policies[["use", "years insured"]], policies["claims"]
    >>> model = lrtc.LinearModelTree(loss="poisson", exposure="years insured").fit(X, claims)
    >>> lrtc.rating_table(model)[["kind", "value", "multiplier"]].round(2).values.tolist()
    [['base rate', None, 0.16], ['level', 'business', 1.0], ['level', 'private', 0.68]]
    """
    import pandas as pd

    check_estimator_type(model, "rating_table")
    reader = Reader(model)
    if not reader.multiplies:
        raise ValueError(
            "rating_table needs a model whose effects multiply. Fit LinearModelTree with "
            "loss='poisson', 'gamma' or 'tweedie'."
        )
    table = pd.DataFrame(_lines(reader), columns=_COLUMNS, dtype=object)
    table = table.astype({"node": int, "multiplier": float, "per_unit": float})
    table[["multiplier", "per_unit"]] = np.exp(table[["multiplier", "per_unit"]])
    return table


def _lines(reader: Reader) -> Iterator[tuple[Any, ...]]:
    """Yield the table's lines, with logarithms in place of the two factors."""
    tree, phrases, outputs = reader.tree, Phrases(reader), np.zeros(1, np.intp)
    base = 0.0
    if not tree.has_base and tree.n_nodes > 1:  # whose leaves each have a whole equation
        base = float(reader.baseline[0])
        yield 0, phrases.rule(0), "", "base rate", None, base, np.nan
    for node in range(tree.n_nodes) if tree.has_base else tree.leaf_nodes.tolist():
        block = (change_block if tree.has_base else leaf_block)(reader, node, outputs, None)
        rule = phrases.rule(node, most=None)
        constant = float(block.equation.intercept(block.origin)[0]) - base
        if not node or constant or block.items:
            yield node, rule, "", "segment" if node else "base rate", None, constant, np.nan
        for feature in dict.fromkeys(item.feature for item in block.items):
            own = np.flatnonzero(block.features == feature)
            if reader.encoding.levels[feature] is None:
                lines = _number_lines(block, feature, own)
            else:
                lines = _level_lines(block, feature, own, lists_all=not (node and tree.has_base))
            yield from ((node, rule, reader.encoding.labels[feature], *line) for line in lines)


def _level_lines(block: Block, feature: int, own: Ints, lists_all: bool) -> Iterator[_Line]:
    """Yield a line for each level or bin; unless it ``lists_all``, only for those that move."""
    reader, equation = block.reader, block.equation
    effects = np.zeros(len(reader.levels(feature)))
    effects[equation.terms.level[equation.index[own]]] = equation.coef[0, own]
    kind = "bin" if reader.is_number(feature) else "level"
    for level, effect in zip(reader.levels(feature), effects.tolist(), strict=True):
        if effect or lists_all:
            yield "missing" if level is None else kind, level, effect, np.nan


def _number_lines(block: Block, feature: int, own: Ints) -> Iterator[_Line]:
    """Yield a line for each knot and special value, and for a gap if training had gaps."""
    equation, terms = block.equation, block.equation.terms
    is_slope = terms.level[equation.index[own]] == SLOPE
    slopes, flags = own[is_slope], own[~is_slope]
    coef, low, high = equation.coef[0], equation.low[slopes], equation.high[slopes]

    def effects_at(x: Floats) -> Floats:
        return x[:, None].clip(low, high) @ coef[slopes] - block.origin[own] @ coef[own]

    ends = (
        [low, high]
        if feature in block.curves
        else [low, high, block.origin[slopes].clip(low, high)]
    )
    knots = np.unique(ends)
    knots = knots[np.isfinite(knots)]
    knots = knots if len(knots) else np.zeros(1)
    rises = ((low <= knots[:, None]) & (knots[:, None] < high)) @ coef[slopes]
    for line in zip(knots.tolist(), effects_at(knots).tolist(), rises.tolist(), strict=True):
        yield "knot", *line

    fills = terms.fill[terms.feature[: terms.n_slopes] == feature]
    at_fill = float(effects_at(fills[:1] if len(fills) else np.zeros(1))[0])
    codes = terms.code[equation.index[flags]]
    for value in terms.special_values.get(feature, np.empty(0)).tolist():
        yield "special", value, at_fill + coef[flags] @ (codes == value), np.nan
    if block.reader.had_gaps[feature]:
        yield "missing", None, at_fill + coef[flags] @ np.isnan(codes), np.nan
