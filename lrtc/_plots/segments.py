"""A feature's effect in the base, and in each segment where it acts otherwise."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from .._explain.reader import Reader
from .._explain.wording import largest
from .._model.effects import CurveEffect, Effect, LevelEffects
from .._model.regions import Condition, Interval, LevelSet
from .._typing import Bools, Floats
from .density import Density

_MOST_SEGMENTS = 30  # of one feature


@dataclass(frozen=True, eq=False)
class Line:
    """A feature's effect among a node's rows.

    ``shift`` is the sum of the jumps at the splits on that feature, and ``limit`` what they allow.
    """

    node: int
    effect: Effect | None
    shift: Floats  # (n_outputs,)
    limit: Condition | None = None

    def at(self, x: np.ndarray) -> Floats:
        """For ordinary numbers or level codes, as (n_outputs, len(x)); NaN outside the node."""
        values = np.zeros(len(x))
        if isinstance(self.effect, CurveEffect):
            values = self.effect.at(x)
        elif isinstance(self.effect, LevelEffects):
            values = self.effect.values[:, x.astype(int)]
        return np.where(self._holds(x), values + self.shift[:, None], np.nan)

    def at_code(self, code: float) -> Floats:
        """For a special value or NaN, as (n_outputs,)."""
        value: Floats | None = None
        if isinstance(self.effect, CurveEffect):
            value = self.effect.missing if np.isnan(code) else self.effect.special.get(code)
        total = self.shift if value is None else self.shift + value
        return np.where(self._holds(np.array([code])), total, np.nan)

    @property
    def knots(self) -> Floats:
        """Where the line bends, starts or ends."""
        knots, effect = np.empty(0), self.effect
        if isinstance(effect, CurveEffect) and (len(effect.knots) > 1 or effect.tails.any()):
            knots = effect.knots
        if isinstance(self.limit, Interval):
            ends = np.array([self.limit.low, self.limit.high])
            ends = ends[np.isfinite(ends)]
            knots = np.concatenate([knots, ends, np.nextafter(ends, np.inf)])
        return knots

    def _holds(self, x: Floats) -> Bools:
        if isinstance(self.limit, LevelSet):
            return self.limit.allowed[x.astype(int)]
        return self.limit.holds(x) if self.limit else np.ones(len(x), dtype=bool)


@dataclass(frozen=True, eq=False)
class Profile:
    """All that is drawn of one feature. ``segments`` are the largest of ``n_segments``."""

    feature: int
    base: Line
    segments: list[Line]
    n_segments: int
    density: Density

    @property
    def lines(self) -> list[Line]:
        return [self.base, *self.segments]

    def difference(self, line: Line, output: int) -> float:
        """How far a segment lies from the base, on average over the values that it allows."""
        values, shares = self.density.values, self.density.shares
        gaps = np.abs(line.at(values) - self.base.at(values))[output]
        known = ~np.isnan(gaps)
        return float(np.average(gaps[known], weights=shares[known])) if known.any() else 1.0


class Profiles:
    def __init__(self, reader: Reader) -> None:
        self.reader, self.tree = reader, reader.tree
        self._total = cache(reader.effects.total)
        # A node's own intercept may be that of one child, so a jump is between means over leaves.
        leaves = self.tree.leaves
        moves = np.einsum("mkj,mj->mk", leaves.coef, reader.effects.centre - leaves.centre)
        self._intercept = reader.sign * self.tree.node_means(leaves.intercept + moves)

    def of(self, feature: int, output: int | None) -> Profile:
        """With the segments of one output; None gives the base alone."""
        base = Line(0, self._total(0).effects.get(feature), np.zeros(self.reader.n_outputs))
        rows = np.zeros(0) if output is None else self._rows_by_segment(feature, output)
        nodes = np.flatnonzero(rows)
        shown = np.sort(nodes[largest(rows[nodes], _MOST_SEGMENTS)]).tolist()
        lines = [self._line(node, feature) for node in shown]
        return Profile(feature, base, lines, len(nodes), Density(self.reader, feature))

    def _rows_by_segment(self, feature: int, output: int) -> Floats:
        """A leaf's rows count for the last node on its path that alters the feature's effect."""
        tree = self.tree
        alters = tree.feature[tree.parent] == feature
        own = tree.leaves.terms.feature == feature
        if tree.has_base:
            changes = tree.changes
            alters[changes.node[own[changes.term] & (changes.output == output)]] = True
        elif tree.leaves.coef[:, output, own].any():
            alters[tree.leaf_nodes] = True
        last = np.zeros(tree.n_nodes, dtype=int)
        for node in range(1, tree.n_nodes):
            last[node] = node if alters[node] else last[tree.parent[node]]
        rows = np.bincount(last[tree.leaf_nodes], tree.weight[tree.leaf_nodes]).astype(float)
        rows[0] = 0
        return rows

    def _line(self, node: int, feature: int) -> Line:
        tree, shift = self.tree, np.zeros(self.reader.n_outputs)
        for child in tree.path(node)[1:]:
            if tree.feature[parent := int(tree.parent[child])] == feature:
                shift += self._intercept[child] - self._intercept[parent]
        limit = self.reader.regions.of(node).get(feature)
        return Line(node, self._total(node).effects.get(feature), shift, limit)
