"""Routing and scoring as SQL expressions, which read feature j as ``xj``.

Engines limit how deeply expressions nest, and SQLite's parser holds only about 14 open CASEs, so
long sums and choices are grouped into shallow trees.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._model.regions import Regions
from .._model.terms import level_effects
from .._model.tree import LEAF, PLANE, SPECIAL, STOP, Equations
from .._typing import Floats
from .sql_dialects import Dialect

SPLITS_PER_STEP = 4
_GROUP = 32
# Past this, the last bit of a centre or bound could show in a score.
_LARGE_PRODUCT = 1e3


def grouped(items: Sequence[Any], join: Callable[[Sequence[Any]], Any]) -> Any:
    """Join the items, in groups of groups if they are many."""
    while len(items) > 1:
        groups = (items[first : first + _GROUP] for first in range(0, len(items), _GROUP))
        items = [join(group) if len(group) > 1 else group[0] for group in groups]
    return items[0]


def choose(key: str, choices: Sequence[tuple[int, str]], otherwise: str | None = None) -> str:
    """The choice whose number is ``key``. The numbers ascend, so a row tests few of them."""
    rest = "" if otherwise is None else f" ELSE {otherwise}"
    cases = []
    for first in range(0, len(choices), _GROUP):
        group = choices[first : first + _GROUP]
        whens = "".join(f"\n    WHEN {number} THEN {choice}" for number, choice in group)
        cases.append((group[-1][0], f"CASE {key}{whens}{rest} END"))

    def by_range(group: Sequence[tuple[int, str]]) -> tuple[int, str]:
        whens = "".join(f"WHEN {key} <= {last} THEN {case} " for last, case in group[:-1])
        return group[-1][0], f"CASE {whens}ELSE {group[-1][1]} END"

    return grouped(cases, by_range)[1]


class Formulas:
    def __init__(self, equations: Equations, offset: Floats | float, dialect: Dialect) -> None:
        self._equations, self._double = equations, dialect.double
        self._engine = dialect.engine
        self._intercept = equations.intercept + offset
        self._effects = level_effects(equations)

    def score(self, equation: int, output: int = 0) -> str:
        terms, coef = self._equations.terms, self._equations.coef[equation, output]
        parts = [self._double(float(self._intercept[equation, output]))]
        for term in np.flatnonzero((coef != 0) & (terms.level < 0)).tolist():
            deviation = self._slope if term < terms.n_slopes else self._indicator
            weight = float(coef[term])
            parts.append(f"{self._double(weight)} * ({deviation(equation, term, weight)})")
        for feature, effects in self._effects.items():
            if effects[equation, output].any():
                choices = list(enumerate(map(self._double, effects[equation, output].tolist())))
                parts.append(choose(f"x{feature}", choices, self._double(0.0)))
        return grouped(parts, lambda group: "(" + "\n      + ".join(group) + ")")

    def _slope(self, equation: int, term: int, weight: float) -> str:
        def number(value: Any) -> str:
            return self._double(float(value), exact=abs(weight * float(value)) > _LARGE_PRODUCT)

        equations = self._equations
        centre, fill = equations.centre[equation, term], equations.terms.fill[term]
        feature = equations.terms.feature[term]
        value = f"x{feature}"
        special = equations.terms.special_values.get(int(feature), ())
        if codes := [self._double(float(code), exact=True) for code in special]:
            value = f"CASE WHEN {value} NOT IN ({', '.join(codes)}) THEN {value} END"
        value = f"COALESCE({value}, {number(centre if math.isnan(fill) else fill)})"
        for function, bound in (
            (self._engine.greatest, equations.low[equation, term]),
            (self._engine.least, equations.high[equation, term]),
        ):
            if math.isfinite(bound):
                value = f"{function}({value}, {number(bound)})"
        return f"{value} - {number(centre)}"

    def _indicator(self, equation: int, term: int, weight: float) -> str:
        terms, test = self._equations.terms, "IS NULL"
        if terms.level[term] == SPECIAL:
            test = f"= {self._double(float(terms.code[term]), exact=True)}"
        centre = self._double(float(self._equations.centre[equation, term]))
        return f"CASE WHEN x{terms.feature[term]} {test} THEN 1 ELSE 0 END - {centre}"


class Routes:
    def __init__(self, regions: Regions, dialect: Dialect) -> None:
        self._tree, self._regions, self._double = regions.tree, regions, dialect.double
        self._planes = Formulas(regions.tree.planes, 0.0, dialect)

    def steps(self) -> list[str]:
        """Each moves a row from ``node`` a few splits down the tree."""
        tree, steps = self._tree, [self._descend(0, SPLITS_PER_STEP)]
        for depth in range(SPLITS_PER_STEP, int(tree.depth.max()), SPLITS_PER_STEP):
            nodes = np.flatnonzero((tree.depth == depth) & (tree.feature != LEAF)).tolist()
            choices = [(node, self._descend(node, SPLITS_PER_STEP)) for node in nodes]
            steps.append(choose("node", choices, "node"))
        return steps

    def _descend(self, node: int, n_splits: int) -> str:
        tree = self._tree
        feature, fallback = int(tree.feature[node]), int(tree.fallback[node])
        if feature == LEAF or not n_splits:
            return str(node)
        ends = {
            k: self._descend(child, n_splits - 1) for k, child in enumerate(tree.children(node))
        }
        ends[STOP] = str(node)
        if tree.level_start[node] >= 0:
            tests = self._level_tests(node, feature)
        else:
            tests = self._cut_tests(node, feature)
        line = "\n  " + "  " * (SPLITS_PER_STEP - n_splits + 1)
        whens = "".join(
            f"{line}WHEN {test} THEN {ends[branch]}"
            for branch, test in tests.items()
            if branch != fallback
        )
        return f"CASE{whens}{line}ELSE {ends[fallback]} END" if whens else ends[fallback]

    def _level_tests(self, node: int, feature: int) -> dict[int, str]:
        codes = defaultdict(list)
        for code, branch in enumerate(self._regions.level_branches(node).tolist()):
            codes[branch].append(str(code))
        return {branch: f"x{feature} IN ({', '.join(each)})" for branch, each in codes.items()}

    def _cut_tests(self, node: int, feature: int) -> dict[int, str]:
        """NULL passes neither test."""
        tree = self._tree
        value = self._planes.score(tree.plane[node]) if feature == PLANE else f"x{feature}"
        if tree.threshold[node] == np.inf:
            return {0: f"{value} IS NOT NULL"}
        threshold = self._double(float(tree.threshold[node]), exact=True)
        return {0: f"{value} <= {threshold}", 1: f"{value} > {threshold}"}
