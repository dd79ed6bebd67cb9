"""Writes a tree's splits, its table of effects and its inverse link in SQL.

The expressions read feature j from the column ``xj``, which ``sql_inputs`` computes. ``sql_query``
and ``sql_reasons`` put them into steps.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, zip_longest

import numpy as np

from .._model.effect_table import ClippedNumber, EffectTable, LevelIs, NumberIs, TermInput
from .._model.family import LARGEST_LOG, Family
from .._model.regions import Regions
from .._model.tree import LEAF, PLANE, STOP, Tree
from .._model.view import View
from .._typing import Floats
from .shared import LEAST_EXPONENT, NO_EXPOSURE, unknown_link
from .sql_dialects import SqlDialect
from .sql_syntax import SqlSteps, by_range, choose, greatest, grouped, total

SPLITS_PER_STEP = 4
# Past this, the last bit of a centre or bound could show in a score.
_LARGE_PRODUCT = 1e3


class SqlFormulas:
    """Writes the parts of an ``EffectTable`` as expressions."""

    def __init__(self, parts: EffectTable, dialect: SqlDialect) -> None:
        self._parts, self._double, self._engine = parts, dialect.double, dialect.engine
        self._zero = dialect.double(0.0)

    def alone(self, equation: int) -> str:
        """Write the score of an equation that has one part and one output, as a plane has."""
        unknown = [
            self.if_unknown(feature, self._double(float(effects[equation, 0])))
            for feature, effects in self._parts.unknown.items()
            if effects[equation, 0]
        ]
        return total([self.part(self._parts.own[equation], 0), *unknown])

    def unknown(self, nodes: list[int], output: int) -> Iterator[str]:
        """Yield what each feature adds if training never had its value.

        ``nodes`` gives each equation's node.
        """
        for feature in self._parts.unknown:
            if effect := self.unknown_effect(nodes, feature, output):
                yield self.if_unknown(feature, effect)

    def unknown_effect(self, nodes: list[int], feature: int, output: int) -> str | None:
        """Write what one feature's unknown value adds at the row's node, or return None if that is
        always 0.
        """
        if feature not in self._parts.unknown:
            return None
        each = zip(nodes, self._parts.unknown[feature][:, output].tolist(), strict=True)
        choices = [(node, self._double(effect)) for node, effect in each if effect]
        return choose("node", choices, self._zero) if choices else None

    def if_unknown(self, feature: int, effect: str) -> str:
        """Write ``effect`` for the rows whose value of the feature training never had, and 0 for
        the others.
        """
        return self._if(self._parts.unknown_input(feature), effect)

    def part(self, part: int, output: int) -> str:
        """Write what one part adds to one output."""
        return self.weighted_sum(
            self._parts.entries(part, output), self._parts.constant[part, output]
        )

    def weighted_sum(self, entries: Iterable[tuple[float, TermInput]], constant: float) -> str:
        """Write a constant plus each coefficient times its input. A feature's levels share a
        CASE.
        """
        summands, levels = [self._double(float(constant))], defaultdict(list)
        for coef, source in entries:
            weight = self._double(coef)
            if isinstance(source, ClippedNumber):
                summands.append(f"{weight} * ({self._slope(source, coef)})")
            elif isinstance(source, NumberIs):
                summands.append(self._if(source, weight))
            else:
                levels[source.feature].append((source.code, weight))
        summands += [choose(f"x{feature}", each, self._zero) for feature, each in levels.items()]
        return total(summands)

    def _slope(self, source: ClippedNumber, coef: float) -> str:
        def number(value: float) -> str:
            return self._double(value, exact=abs(coef * value) > _LARGE_PRODUCT)

        value = f"x{source.feature}"
        if codes := [self._double(code, exact=True) for code in source.special]:
            value = f"CASE WHEN {value} NOT IN ({', '.join(codes)}) THEN {value} END"
        value = f"COALESCE({value}, {number(source.stand_in)})"
        for function, bound in (
            (self._engine.greatest, source.low),
            (self._engine.least, source.high),
        ):
            if math.isfinite(bound):
                value = f"{function}({value}, {number(bound)})"
        return f"{value} - {number(source.centre)}"

    def _if(self, source: NumberIs | LevelIs, effect: str) -> str:
        """Write ``effect`` for the rows in which an indicator holds, and 0 for the others."""
        if isinstance(source, LevelIs):
            test = f"= {source.code}"
        else:
            test = (
                "IS NULL" if source.value is None else f"= {self._double(source.value, exact=True)}"
            )
        return f"CASE WHEN x{source.feature} {test} THEN {effect} ELSE {self._zero} END"


class SqlScores:
    """Writes the scores of a row that has ended at the node in the column ``node``.

    The column ``place`` numbers the leaves from left to right, so those below any node are one
    range. That lets the query hold each node's changes only once.
    """

    def __init__(self, tree: Tree, dialect: SqlDialect) -> None:
        self._parts = parts = EffectTable.for_export(tree)
        self._double = dialect.double
        self._formulas, self._zero = SqlFormulas(parts, dialect), dialect.double(0.0)
        self._nodes, self._own = np.flatnonzero(tree.equation >= 0).tolist(), parts.own.tolist()
        placed = sorted(zip(parts.lineages(), self._nodes, strict=True))
        self._places = sorted((node, str(place)) for place, (_, node) in enumerate(placed))
        # For each depth, the part that each place inherits from it, if any.
        self._layers = list(zip_longest(*(lineage[:-1] for lineage, _ in placed)))

    def place(self) -> str | None:
        """Write the column ``place``, or return None if no score reads it."""
        return choose("node", self._places) if len(self._layers) > 1 else None

    def of(self, output: int) -> str:
        """Write the score of one output."""
        formulas = self._formulas
        own = [(n, formulas.part(p, output)) for n, p in zip(self._nodes, self._own, strict=True)]
        write = partial(formulas.part, output=output)
        inherited = [self._inherited(layer, write) for layer in self._layers]
        return total([*inherited, choose("node", own), *formulas.unknown(self._nodes, output)])

    def above_mean(self, feature: int, output: int, value: Floats, share: Floats) -> str | None:
        """Write what a feature's terms add, less their mean if it takes each ``value`` with that
        ``share``.

        Returns None if the feature has no terms.
        """
        parts, written = self._parts, {}
        terms = np.flatnonzero(parts.terms.feature == feature)
        coef = parts.coef[:, output, terms]
        for part in np.flatnonzero(coef.any(axis=1)).tolist():
            mean = parts.mean_effect(part, output, terms, value, share)
            written[part] = self._formulas.weighted_sum(parts.entries(part, output, terms), -mean)
        layers = ([part if part in written else None for part in each] for each in self._layers)
        summands = [
            self._inherited(layer, written.__getitem__) for layer in layers if set(layer) != {None}
        ]
        own = [(n, written[p]) for n, p in zip(self._nodes, self._own, strict=True) if p in written]
        summands += [choose("node", own, self._zero)] if own else []
        if effect := self._formulas.unknown_effect(self._nodes, feature, output):
            summands.append(self._formulas.if_unknown(feature, effect))
            is_level = isinstance(parts.unknown_input(feature), LevelIs)
            if unknown_share := float(share[value < 0 if is_level else np.isnan(value)].sum()):
                summands.append(f"{self._double(-unknown_share)} * {effect}")
        return total(summands) if summands else None

    def _inherited(self, layer: Sequence[int | None], write: Callable[[int], str]) -> str:
        """Write the part that a row inherits from one depth of the tree.

        ``layer`` gives that part for each place.
        """
        choices, last = [], -1
        for part, run in groupby(layer):
            last += len(list(run))
            choices.append((last, self._zero if part is None else write(part)))
        return by_range("place", choices)


class SqlRoutes:
    """Writes the splits as expressions for the node at which a row ends."""

    def __init__(self, regions: Regions, dialect: SqlDialect) -> None:
        self._tree, self._regions, self._double = regions.tree, regions, dialect.double
        self._planes = SqlFormulas(EffectTable.of_equations(regions.tree.planes), dialect)

    def steps(self) -> list[str]:
        """Return a list of expressions, each of which moves a row from ``node`` a few splits
        down.
        """
        tree, steps = self._tree, [self._descend(0, SPLITS_PER_STEP)]
        for depth in range(SPLITS_PER_STEP, int(tree.depth.max()), SPLITS_PER_STEP):
            nodes = np.flatnonzero((tree.depth == depth) & (tree.feature != LEAF)).tolist()
            choices = [(node, self._descend(node, SPLITS_PER_STEP)) for node in nodes]
            steps.append(choose("node", choices, "node"))
        return steps

    def _descend(self, node: int, n_splits: int) -> str:
        """Write the node that a row reaches from ``node`` after at most ``n_splits`` splits."""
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
        """Return the test of each branch of a threshold. NULL passes neither."""
        tree = self._tree
        value = self._planes.alone(tree.plane[node]) if feature == PLANE else f"x{feature}"
        if tree.threshold[node] == np.inf:
            return {0: f"{value} IS NOT NULL"}
        threshold = self._double(float(tree.threshold[node]), exact=True)
        return {0: f"{value} <= {threshold}", 1: f"{value} > {threshold}"}


class SqlScoring:
    """Holds the expressions that route and score a row, and adds them to a query.

    ``features``, ``position`` and ``outputs`` list the names of columns. ``points`` is the tree of
    a scorecard, if the query gives points too.
    """

    def __init__(self, view: View, dialect: SqlDialect, points: Tree | None) -> None:
        self.scores = SqlScores(view.tree, dialect)
        self.points = None if points is None else SqlScores(points, dialect)
        self._routes = SqlRoutes(view.regions, dialect).steps()
        # A card has its model's nodes, so the two number their places alike.
        self._place = self.scores.place() or (self.points and self.points.place())
        self._formulas = [self.scores.of(output) for output in range(view.n_outputs)]
        self.features = [f"x{feature}" for feature in view.used_features]
        self.position = ["node", "place"] if self._place else ["node"]
        self.outputs = [f"score{output}" for output in range(view.n_outputs)]

    def add_routes(self, steps: SqlSteps, carried: list[str], prefix: str = "") -> list[str]:
        """Add the steps that compute the columns of ``position``.

        Returns an expression for each output.
        """
        carried = [*carried, *self.features]
        for count, route in enumerate(self._routes):
            steps.add(f"{prefix}route{count}", carried, {"node": route})
        if self._place:
            steps.add(f"{prefix}places", [*carried, "node"], {"place": self._place})
        return self._formulas


def bounded_exp(value: str, dialect: SqlDialect) -> str:
    """Write the exponential of a value, clipped so that it is finite and positive. NULL stays."""
    most, least = dialect.double(LARGEST_LOG), dialect.double(-LARGEST_LOG)
    clipped = f"CASE WHEN {value} > {most} THEN {most} WHEN {value} < {least} THEN {least}"
    return f"EXP({clipped} ELSE {value} END)"


def add_inverse_link(
    steps: SqlSteps, dialect: SqlDialect, family: Family, carried: list[str], scores: list[str]
) -> tuple[list[str], list[str]]:
    """Add the steps that turn the columns ``scores`` into a predicted number or probabilities.

    Returns the columns that the result needs, and in terms of them an expression for the number or
    for each class's probability. The steps pass on the ``carried`` columns.
    """
    if family.link == "identity":
        return scores, scores
    if family.link == "log":
        has_none = f"{scores[0]} < {dialect.double(NO_EXPOSURE / 2)}"
        mean = bounded_exp(scores[0], dialect)
        return scores, [f"CASE WHEN {has_none} THEN {dialect.double(0.0)} ELSE {mean} END"]
    if family.link not in ("logit", "softmax"):
        raise unknown_link(family)
    # The first of two classes scores 0. Measured from the top score, no odds can overflow.
    logits = [dialect.double(0.0), *scores] if family.link == "logit" else scores
    floor = dialect.double(LEAST_EXPONENT)
    steps.add("top", [*carried, *scores], {"top_score": greatest(logits, dialect)})
    odds = {
        f"odds{position}": (
            f"CASE WHEN {logit} < top_score "
            f"THEN EXP({greatest([f'{logit} - top_score', floor], dialect)}) "
            f"ELSE {dialect.double(1.0)} END"
        )
        for position, logit in enumerate(logits)
    }
    steps.add("odds", carried, odds)
    all_odds = grouped(list(odds), lambda group: f"({' + '.join(group)})")
    steps.add("total", [*carried, *odds], {"top_share": f"1 / {all_odds}"})
    return [*odds, "top_share"], [f"{name} * top_share" for name in odds]
