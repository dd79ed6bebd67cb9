"""Writes the steps that give each row its strongest reasons, as ``top_reasons`` does.

A feature that only adds to the score has the effect of its own terms, less their mean. A feature
that routes rows is replaced: each row is repeated with each of a few values, called draws, and
scored again. So the query holds the model three times at most, however many features and leaves
there are.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._explain.implied import implied_distributions
from .._model.ranking import ROUNDING, TIE, usual_size
from .._model.tree import SLOPE
from .._model.view import View
from .._typing import Floats, Ints
from .sql_dialects import SqlDialect
from .sql_scoring import SqlScores, SqlScoring, bounded_exp
from .sql_syntax import SqlSteps, choose, greatest, total

# Numbers stay apart if rounding their mean could move it by this share of their range.
_COARSE = 1e-12


class SqlReasons:
    """Adds ``count`` reasons to a query.

    ``target`` is the position of the class that they are for, or None for each row's prediction.
    """

    def __init__(self, view: View, dialect: SqlDialect, count: int, target: int | None) -> None:
        self._view, self._dialect, self._target = view, dialect, target
        self._count, self._draws = min(count, view.encoding.n_features), ReplacementValues(view)
        self._zero, self._features = dialect.double(0.0), view.used_features
        self.names = [
            f"{title}_{rank + 1}"
            for rank in range(self._count)
            for title in ("reason", view.family.effect_name)
        ]

    def add_to(
        self,
        steps: SqlSteps,
        scoring: SqlScoring,
        kept: list[str],
        results: list[str],
        shares: list[str],
    ) -> list[str]:
        """Add the steps for the reasons, and return an expression for each of ``names``.

        The last step so far must hold the ``kept`` columns, the numbers in ``results``, the columns
        of ``scoring`` and those that the probabilities, ``shares``, are made of.
        """
        if not self._features:
            engine = self._dialect.engine
            return [engine.text.format("NULL"), engine.number.format("NULL")] * self._count
        inputs = [*scoring.features, *scoring.position]
        compared = self._add_target_and_rival(
            steps, [*kept, *results, *inputs, *scoring.outputs], shares
        )
        own = {"own_score": self._contrast(scoring.outputs)}
        own |= {f"own_{name}": name for name in scoring.position}
        if self._draws.routing:
            own["row_key"] = self._dialect.engine.row_key
        steps.add("own", [*kept, *results, *inputs, *compared], own)
        if self._draws.routing:
            self._add_draws(steps, scoring, kept, [*results, *compared])
        self._add_effects(steps, scoring.scores, [*kept, *results])
        return self._add_ranks(steps, [*kept, *results])

    def _add_target_and_rival(
        self, steps: SqlSteps, carried: list[str], shares: list[str]
    ) -> list[str]:
        """Add the class that is explained, and the most probable other one.

        Returns the names of their columns.
        """
        if len(shares) < 2:
            return []
        target = self._first_greatest(shares) if self._target is None else str(self._target)
        steps.add("target", carried, {"target_class": target})
        others = [
            f"CASE WHEN target_class = {k} THEN -1 ELSE {share} END"
            for k, share in enumerate(shares)
        ]
        rival = "1 - target_class" if len(shares) == 2 else self._first_greatest(others)
        steps.add("rival", [*carried, "target_class"], {"rival_class": rival})
        return ["target_class", "rival_class"]

    def _first_greatest(self, values: Sequence[str]) -> str:
        whens = "".join(f"\n    WHEN {value} THEN {k}" for k, value in enumerate(values))
        return f"CASE {greatest(values, self._dialect)}{whens} END"

    def _contrast(self, by_output: Sequence[str | None]) -> str:
        """Write the target's value less the rival's, from a value for each output.

        None stands for 0.
        """
        n_classes = len(self._view.classes)
        if n_classes < 2:
            return by_output[0] or self._zero
        if n_classes == 2:
            return f"(target_class - rival_class) * {by_output[0] or self._zero}"
        signed = [
            f"CASE WHEN {k} IN (target_class, rival_class) THEN "
            f"CASE target_class WHEN {k} THEN 1 ELSE -1 END * {value} ELSE {self._zero} END"
            for k, value in enumerate(by_output)
            if value
        ]
        return total(signed or [self._zero])

    def _add_draws(
        self, steps: SqlSteps, scoring: SqlScoring, kept: list[str], numbers: list[str]
    ) -> None:
        """Add the effects of the routing features.

        Each row is repeated for every draw, scored, and grouped into one row again.
        """
        routing, position = self._draws.routing, scoring.position
        drawn = {f"x{j}": f"CASE drawn WHEN {j} THEN draw ELSE x{j} END" for j in routing}
        others = [name for name in scoring.features if name not in drawn]
        carried = ["row_key", *kept, *numbers, "own_score", *(f"own_{name}" for name in position)]
        carried += ["drawn", "draw_share"]
        steps.repeat_rows("draws", ["drawn", "draw", "draw_share"], self._listed_draws())
        steps.add("drawn", [*carried, *others], drawn)
        scores = scoring.add_routes(steps, carried, "drawn_")
        drop = f"draw_share * (own_score - {self._contrast(scores)})"
        steps.add("drops", [*carried, *others], {"score_drop": drop})
        sums = {name: f"MIN({name})" for name in [*numbers, "own_score", *others]}
        sums |= {name: f"MIN(own_{name})" for name in position}
        sums |= {f"e{j}": f"SUM(CASE drawn WHEN {j} THEN score_drop END)" for j in routing}
        steps.add("redrawn", ["row_key", *kept], sums, by_group=True)

    def _listed_draws(self) -> list[tuple[str, str, str]]:
        """Write the feature, the value and the share of every draw as literals."""
        double = self._dialect.double
        missing = f"NULL + {self._zero}"  # a NULL that has a type
        return [
            (str(j), missing if math.isnan(value) else double(value, exact=True), double(share))
            for j in self._draws.routing
            for value, share in zip(*(x.tolist() for x in self._draws.fewest(j)), strict=True)
        ]

    def _add_effects(self, steps: SqlSteps, scores: SqlScores, carried: list[str]) -> None:
        """Add the effects of the features that route no rows, and the size of a rounding error."""
        routing, double = set(self._draws.routing), self._dialect.double
        outputs = range(self._view.n_outputs)
        added = {
            f"e{j}": self._contrast([scores.above_mean(j, k, *self._draws.of(j)) for k in outputs])
            for j in self._features
            if j not in routing
        }
        size = greatest(["ABS(own_score)", double(usual_size(self._view.tree))], self._dialect)
        added["rounding"] = f"{double(ROUNDING)} * {size}"
        steps.add("effects", [*carried, *(f"e{j}" for j in self._draws.routing)], added)

    def _add_ranks(self, steps: SqlSteps, carried: list[str]) -> list[str]:
        """Add the steps that pick the strongest effect that is left, once for each rank.

        This is the rule of ``_model/ranking.py``.
        """
        dialect, effects = self._dialect, {j: f"e{j}" for j in self._features}
        carried, values = [*carried, "rounding"], []
        labels = [(j, dialect.value(self._view.encoding.labels[j])) for j in effects]
        # A quantity has no side to be for, so size alone counts, and a rise goes first in a tie.
        signs = [""] if self._view.classes else ["", "-"]
        sizes = [(j, sign + name) for sign in signs for j, name in effects.items()]
        top = greatest([size for _, size in sizes], dialect)
        bar = greatest([f"{top} * {dialect.double(1 - TIE)} - rounding", "rounding"], dialect)
        first = "".join(f"\n    WHEN {size} > bar THEN {j}" for j, size in sizes)
        for rank in range(self._count):
            pick, effect = f"pick{rank}", f"effect{rank}"
            steps.add(f"bar{rank}", [*carried, *effects.values()], {"bar": bar})
            steps.add(pick, [*carried, *effects.values()], {pick: f"CASE{first} END"})
            left = {
                e: f"CASE {pick} WHEN {j} THEN {self._zero} ELSE {e} END"
                for j, e in effects.items()
            }
            taken = {effect: choose(pick, list(effects.items()))}
            steps.add(effect, [*carried, pick], taken | left if rank + 1 < self._count else taken)
            carried += [pick, effect]
            multiplies = self._view.family.link == "log"
            values += [choose(pick, labels), bounded_exp(effect, dialect) if multiplies else effect]
        return values


class ReplacementValues:
    """The training distribution of each feature, which a reason compares a row's value with.

    ``routing`` lists the features whose values can send a row to another node.
    """

    def __init__(self, view: View) -> None:
        tree, record = view.tree, view.summary.record
        self._tree, self._regions, self._special = tree, view.regions, view.special
        self._all = record.distributions if record else implied_distributions(view)
        self._in_planes = set(tree.planes.terms.feature[tree.planes.coef.any(axis=(0, 1))].tolist())
        self.routing = sorted(self._in_planes.union(tree.feature[tree.feature >= 0].tolist()))

    def of(self, feature: int) -> tuple[Floats, Floats]:
        """Return a feature's training values and their shares."""
        own = slice(*self._all.start[feature : feature + 2])
        return self._all.value[own], self._all.share[own]

    def fewest(self, feature: int) -> tuple[Floats, Floats]:
        """Return as few values as possible, with shares, that give every row the same mean score as
        the whole distribution.
        """
        value, share = self.of(feature)
        value, share = value[share > 0], share[share > 0]
        if feature in self._in_planes:  # which can cut anywhere
            return value, share
        if self._regions.n_levels[feature] < 0:
            return _means(value, share, self._linear_pieces(feature, value))
        kinds = self._alike_levels(feature, value)
        _, first, kind = np.unique(kinds, return_index=True, return_inverse=True)
        return value[first], np.bincount(kind, share).astype(float)

    def _linear_pieces(self, feature: int, value: Floats) -> Ints:
        """Number the intervals within which the score is linear in the feature, whatever the rest
        of the row.

        Returns the interval of each value, or -1 for NaN.
        """
        tree, leaves = self._tree, self._tree.leaves
        slopes = np.flatnonzero((leaves.terms.feature == feature) & (leaves.terms.level == SLOPE))
        is_used = leaves.coef[:, :, slopes].any(axis=1)
        codes = np.array(self._special.get(feature, []))
        knots = [bounds[:, slopes][is_used] for bounds in (leaves.low, leaves.high)]
        knots += [tree.threshold[tree.feature == feature], codes, np.nextafter(codes, -np.inf)]
        return np.where(np.isnan(value), -1, np.unique(np.concatenate(knots)).searchsorted(value))

    def _alike_levels(self, feature: int, code: Floats) -> Ints:
        """Return a number for each code, which is equal for levels that no split and no equation
        tells apart.
        """
        tree = self._tree
        nodes = np.flatnonzero(tree.feature == feature).tolist()
        traits = list(map(self._regions.level_branches, nodes))
        coef = tree.leaves.coef[:, :, tree.leaves.terms.feature == feature]
        traits += list(np.concatenate(coef)) if coef.size else []
        kinds = np.unique(np.column_stack(traits), axis=0, return_inverse=True)[1]
        return np.append(kinds, -1)[np.fmax(code, -1).astype(int)]


def _means(value: Floats, share: Floats, pieces: Ints) -> tuple[Floats, Floats]:
    """Replace the values in each piece with their mean, unless rounding that mean would lose too
    much.
    """
    piece = np.unique(pieces, return_inverse=True)[1]
    total = np.bincount(piece, share)
    low, high = np.full((2, len(total)), np.nan)
    np.fmin.at(low, piece, value)
    np.fmax.at(high, piece, value)
    mean = np.bincount(piece, share / total[piece] * value).clip(low, high)
    merged = np.spacing(np.abs(mean)) < _COARSE * high - _COARSE * low
    apart = ~merged[piece]
    return np.append(mean[merged], value[apart]), np.append(total[merged], share[apart])
