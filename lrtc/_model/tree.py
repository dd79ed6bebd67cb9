"""The fitted model: a few read-only arrays in the user's own units.

A fit ends by building a ``Tree``, and everything after it reads that tree. The coefficients are
held once, in ``Changes``; the equations of the leaves are derived from them. The fields of these
classes are also the stored form, so a change to them needs a new format version (see
``_storage/migrations.py``).
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._typing import Bools, Floats, Ints
from .family import Family
from .scorer import Predictor

# Values of ``Terms.level`` that are no level code.
SPECIAL = -3
SLOPE = -2
MISSING = -1

# Values of ``Tree.feature`` that are no feature index.
LEAF = -1
PLANE = -2

# In place of a child: the row goes no further and is scored at this node.
STOP = -1

# The share of the weight that a refit gives a node without rows, since readers divide by it.
NEXT_TO_NOTHING = 1e-15

# If the changes on a path cancel to within this share of their sizes, the rest is rounding error.
_CANCELLED = 1e-11

# The last axis of ``Tree.attribute_scores``.
CRITERIA = ("logistic", "information_gain", "gain_ratio", "gini")


class _FrozenArrays:
    """A base for dataclasses that makes their arrays read-only and pickles no caches."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __reduce__(self: Any) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


@dataclass(frozen=True, eq=False)
class Terms(_FrozenArrays):
    """The inputs of a linear equation, each made from one feature.

    Slopes come first, then indicators of missing numbers, of special values (codes such as -999)
    and of levels. Each group is ordered by feature, a feature's special values ascend, and a
    categorical feature has one term per level, in code order.
    With hinges a feature has several slopes, one for each interval from ``start`` to ``stop``.
    """

    feature: Ints  # (n_terms,)
    level: Ints  # (n_terms,) SLOPE, MISSING, SPECIAL or a level code
    start: Floats  # (n_slopes,) may be -inf
    stop: Floats  # (n_slopes,) may be +inf
    fill: Floats  # (n_slopes,) stands in for a missing or special number; NaN if training had none
    special: Floats  # (n_special,) the value that each SPECIAL term indicates

    @property
    def n_slopes(self) -> int:
        return len(self.start)

    @cached_property
    def code(self) -> Floats:
        """The level's code or the special value that each term indicates; NaN for the others."""
        code = np.where(self.level >= 0, self.level, np.nan)
        code[self.level == SPECIAL] = self.special
        return code

    @cached_property
    def special_values(self) -> dict[int, Floats]:
        """The ascending special values of each feature that has some."""
        features = self.feature[self.level == SPECIAL]
        return {j: self.special[features == j] for j in features.tolist()}

    def __len__(self) -> int:
        return len(self.feature)


@dataclass(frozen=True, eq=False)
class Equations(_FrozenArrays):
    """Linear equations over shared terms: ``intercept + coef @ (value - centre)``.

    The value of a slope is ``clip(x, low, high)``, with ``fill`` for an ``x`` that is missing
    or one of the feature's special values; that of an indicator is 0 or 1. A value that training
    gives no meaning to is the centre, so it adds nothing: a missing number whose ``fill`` is NaN,
    and all indicators of an unseen level.
    Of a feature with two levels, one is the reference, with a coefficient of 0.
    """

    terms: Terms
    intercept: Floats  # (n_equations, n_outputs)
    coef: Floats  # (n_equations, n_outputs, n_terms)
    centre: Floats  # (n_equations, n_terms) the term's mean over the node's training rows
    scale: Floats  # (n_equations, n_terms) its standard deviation there; 0 if it was not fitted
    low: Floats  # (n_equations, n_slopes) may be -inf
    high: Floats  # (n_equations, n_slopes) may be +inf


@dataclass(frozen=True, eq=False)
class Changes(_FrozenArrays):
    """The coefficients of the model: a base, and what each node changes in it.

    With a base, the arrays have a row for each node, and the root's row is the base. The scores of
    a table row are the sum of ``intercept + table @ (value - centre)`` over the nodes on its path.
    Any node may change any term, or none. Of two children, one may have an intercept of 0.

    Leaves that were fitted independently have an empty base, so each makes its whole equation as
    its own change. The arrays then have a row only for each node at which rows can end, as
    ``Tree.equation`` numbers them, and values are measured from that node's own means.
    """

    has_base: bool
    centre: Floats  # (n_terms,) each term's mean over all training rows; empty without a base
    intercept: Floats  # (n_rows, n_outputs)
    table: Floats  # (n_rows, n_outputs, n_terms)

    @classmethod
    def at_leaves(cls, intercept: Floats, table: Floats) -> Changes:
        """Make the changes of independent leaves from their equations."""
        return cls(False, np.empty(0), intercept, table)

    def __bool__(self) -> bool:
        raise TypeError("Every tree has changes. Ask tree.has_base.")

    # The entries of a model with a base are its non-zero coefficients, in the order of ``table``.

    @cached_property
    def _entries(self) -> tuple[Ints, ...]:
        return self.table.nonzero()

    @property
    def node(self) -> Ints:
        return self._entries[0]

    @property
    def output(self) -> Ints:
        return self._entries[1]

    @property
    def term(self) -> Ints:
        return self._entries[2]

    @cached_property
    def coef(self) -> Floats:
        return self.table[self._entries]


@dataclass(frozen=True, eq=False)
class TermStatistics(_FrozenArrays):
    """What training recorded of each term, for each node at which rows can end.

    Scoring needs them too: a slope is clipped to its range, and a value that training never had
    is scored as the mean. Leaves that share a base all have the same ranges.
    """

    centre: Floats  # (n_equations, n_terms) the term's mean over the node's training rows
    scale: Floats  # (n_equations, n_terms) its standard deviation there; 0 if it was not fitted
    low: Floats  # (n_equations, n_slopes) may be -inf
    high: Floats  # (n_equations, n_slopes) may be +inf


@dataclass(frozen=True, eq=False)
class Tree(_FrozenArrays):
    """Nodes in breadth-first order, with the equations that route and score rows.

    A node's children are ``first_child + branch``, where the branch is

    - for a numeric feature, 0 if ``x <= threshold`` and else 1 (a threshold of +inf parts
      numbers from missing values), or ``fallback`` if ``x`` is missing;
    - for a categorical feature, ``level_branch[level_start + code]``, or ``fallback`` if the
      level is unseen;
    - for a plane, 0 if equation ``plane`` of ``planes`` is ``<= threshold``, and else 1.

    A row ends at a leaf, or at a node whose branch for it is STOP. Its scores are equation
    ``equation`` of ``leaves`` plus ``class_offset``: one prediction for regression, one logit
    (of the second class) for two classes, and a logit per class for more.
    """

    first_child: Ints  # (n_nodes,) -1 at a leaf
    n_children: Ints  # (n_nodes,)
    feature: Ints  # (n_nodes,) a feature index, LEAF or PLANE
    threshold: Floats  # (n_nodes,) 0 where unused
    fallback: Ints  # (n_nodes,) a branch or STOP
    level_start: Ints  # (n_nodes,) -1 unless the feature is categorical
    level_branch: Ints  # a branch or STOP for every level of every categorical split
    plane: Ints  # (n_nodes,) -1 unless the node is a plane
    equation: Ints  # (n_nodes,) -1 where no row can end
    family: Family
    terms: Terms
    changes: Changes
    statistics: TermStatistics
    planes: Equations  # one output
    class_offset: Floats  # (n_outputs,) what class weights add to pooled leaves; else 0
    weight: Floats  # (n_nodes,) training rows, counted by sample weight
    value: Floats  # (n_nodes, n_classes) their class shares; (n_nodes, 1) mean for regression
    gain: Floats  # (n_nodes,) what the split gained by its criterion
    is_imposed: Bools  # (n_nodes,) whether the split is one of the user's ``segments``
    converged: Bools  # (n_nodes,)
    history: Floats  # (n, 3) node, penalised loss and gradient norm per solver iteration
    attribute_scores: Floats  # (n_nodes, n_features, n_scores) in a multiway tree; else empty

    @property
    def n_nodes(self) -> int:
        return len(self.feature)

    @property
    def has_base(self) -> bool:
        """Whether the leaves share a base equation, as those of a joint model do."""
        return self.changes.has_base

    @cached_property
    def leaves(self) -> Equations:
        """Derive the full equation of each node at which rows can end, about its own means."""
        changes, statistics = self.changes, self.statistics
        intercept, coef = changes.intercept, changes.table
        if self.has_base:
            coef = self.path_sums(changes.table)
            coef[np.abs(coef) <= _CANCELLED * self.path_sums(np.abs(changes.table))] = 0
            offsets = statistics.centre - changes.centre
            intercept = self.path_sums(intercept) + (coef * offsets[:, None]).sum(axis=2)
        return Equations(
            self.terms,
            intercept,
            coef,
            statistics.centre,
            statistics.scale,
            statistics.low,
            statistics.high,
        )

    def with_changes(self, **arrays: Floats) -> Tree:
        """Return a copy of the tree in which these fields of ``changes`` are replaced."""
        return replace(self, changes=replace(self.changes, **arrays))  # type: ignore[arg-type]

    def with_ranges(self, low: Floats, high: Floats) -> Tree:
        """Return a copy of the tree whose slopes are clipped to these ranges, one row per leaf."""
        return replace(self, statistics=replace(self.statistics, low=low, high=high))

    def path_sums(self, by_node: Floats) -> Floats:
        """Add up an array of shape (n_nodes, ...) along the path from the root to each leaf."""
        sums = by_node.copy()
        for node, parent in enumerate(self.parent[1:].tolist(), start=1):
            sums[node] += sums[parent]
        return sums[self.leaf_nodes]

    @property
    def leaf_nodes(self) -> Ints:
        """The numbers of the nodes that have no children, in order."""
        return np.flatnonzero(self.feature == LEAF)

    @cached_property
    def rows(self) -> Floats:
        """The training rows of each node: ``weight``, but 0 for a node that a refit left empty."""
        return self.weight * (self.weight > 2 * NEXT_TO_NOTHING * self.weight[0])

    @property
    def n_coefficients(self) -> int:
        """The number of non-zero coefficients that predictions need, intercepts included.

        In a model with a base, a coefficient that several levels share is counted once.
        """
        if not self.has_base:
            return self.n_written_coefficients
        is_repeat = self.first_sharer != np.arange(len(self.first_sharer))
        return self.n_written_coefficients - int(np.count_nonzero(is_repeat))

    @property
    def n_written_coefficients(self) -> int:
        """The number of coefficients as the exports write them, with one for each level."""
        changes, planes = self.changes, self.planes
        arrays = changes.intercept, changes.table, planes.intercept, planes.coef
        return sum(int(np.count_nonzero(each)) for each in arrays)

    @cached_property
    def first_sharer(self) -> Ints:
        """For each entry of ``changes``, the first entry that shares its coefficient, or itself.

        Levels of one feature share a coefficient if theirs are equal in one node and output.
        """
        changes, terms = self.changes, self.terms
        first = np.arange(len(changes.coef))
        levels = np.flatnonzero(terms.level[changes.term] >= 0)
        keys = np.column_stack(
            [changes.node, changes.output, terms.feature[changes.term], changes.coef]
        )
        _, firsts, group = np.unique(keys[levels], axis=0, return_index=True, return_inverse=True)
        first[levels] = levels[firsts[group.ravel()]]
        return first

    def children(self, node: int) -> range:
        """Return the numbers of a node's children, in the order of their branches."""
        first = int(self.first_child[node])
        return range(first, first + int(self.n_children[node]))

    @cached_property
    def parent(self) -> Ints:
        """Each node's parent; -1 for the root."""
        return np.concatenate([[-1], np.repeat(np.arange(self.n_nodes), self.n_children)])

    @cached_property
    def depth(self) -> Ints:
        """The number of splits above each node."""
        depth = np.zeros(self.n_nodes, dtype=np.intp)
        for node in range(1, self.n_nodes):
            depth[node] = depth[self.parent[node]] + 1
        return depth

    def path(self, node: int) -> list[int]:
        """List the nodes from the root down to ``node``."""
        nodes = [int(node)]
        while nodes[-1]:
            nodes.append(int(self.parent[nodes[-1]]))
        return nodes[::-1]

    @cached_property
    def mean_score(self) -> Floats:
        """Each node's mean training score, shape (n_nodes, n_outputs), without the offset."""
        return self.node_means(self.leaves.intercept)

    def node_means(self, scores: Floats) -> Floats:
        """Spread scores of shape (n_equations, n_outputs) over all nodes.

        A node without an equation gets the weighted mean of its children.
        """
        means = scores[self.equation]
        for node in np.flatnonzero(self.equation < 0)[::-1].tolist():
            children = self.children(node)
            means[node] = np.average(means[children], axis=0, weights=self.weight[children])
        return means

    @cached_property
    def predictor(self) -> Predictor:
        """The compiled scorer of this tree, which is built on first use."""
        return Predictor(self)
