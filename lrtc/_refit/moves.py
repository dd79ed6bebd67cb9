"""The coefficients of a finished tree that a refit may change, as one vector.

The solver finds a length for each move, and ``Moves.made`` applies them to the tree. ``refit``, the
passes over Dask partitions and the monotone fit all use this.
"""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._config import method
from .._model.changes import with_intercepts
from .._model.tree import Tree
from .._typing import Bools, Floats, Ints

INTERCEPT = -1

_LEVEL_SPREAD = 0.5
# Of a standardised coefficient: what is left where a constraint holds it at zero.
_ROUNDING = 1e-11


class Moves:
    """Move ``i`` adds ``x[i] * size[i] * (value - origin[i])`` to an ``output`` below a ``node``.

    The value is that of its ``term``, or 1 for an INTERCEPT. So ``x`` is in the units of the
    fitted targets, for each standard deviation among the node's rows. Unless they ``descend``, the
    moves are of their node's own equation alone.

    Levels that share a coefficient share a move, which adds that much for each of them. ``term``
    is then the first, and ``origin`` the mean of their shares of the rows.

    Set ``match_totals`` on moves of intercepts that are to predict their rows' observed totals.
    """

    match_totals = False

    def __init__(
        self, tree: Tree, node: Ints, output: Ints, term: Ints, unit: float, descend: bool = True
    ) -> None:
        order = np.lexsort((term, output, _depth_first(tree)[node]))  # the solver's order
        self.tree, self.unit = tree, unit
        node, output, term = node[order], output[order], term[order]
        first = _first_sharers(tree, node, output, term)
        firsts, move = np.unique(first, return_inverse=True)
        self.node, self.output, self.term = node[firsts], output[firsts], term[firsts]
        self.members = move, term  # each move, with each of its terms
        self.descend = descend
        self.origin, spread = self._measures()
        self.size = unit / spread

    @classmethod
    def of(
        cls, tree: Tree, unit: float, with_terms: bool = True, also: Ints | None = None
    ) -> Moves:
        """Make a move for every node's intercepts and, ``with_terms``, for each non-zero
        coefficient.

        ``also`` lists further terms, which get a move in the base or else in every leaf. ``unit``
        is that of the fitted target.
        """
        is_used = np.zeros((tree.n_nodes, len(tree.class_offset), 1), dtype=bool)
        if with_terms and tree.has_base:
            is_used = tree.changes.table != 0
            is_used[0, :, [] if also is None else also] = True
        elif with_terms:
            is_used = np.zeros((tree.n_nodes, *tree.leaves.coef.shape[1:]), dtype=bool)
            is_used[tree.equation >= 0] = tree.leaves.coef != 0
            is_used[:, :, [] if also is None else also] = (tree.equation >= 0)[:, None, None]
        node, output, slot = np.insert(is_used, 0, True, axis=2).nonzero()
        return cls(tree, node, output, slot - 1, unit)

    def on(self, tree: Tree) -> Moves:
        """Return the same moves for another tree that has the same splits and terms."""
        other = copy.copy(self)
        other.tree = tree
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached arrays, which depend on the tree and are too large to send."""
        cached = [name for name, each in vars(Moves).items() if isinstance(each, cached_property)]
        return {name: value for name, value in vars(self).items() if name not in cached}

    @cached_property
    def pairs(self) -> tuple[Ints, Ints, Ints]:
        """Three parallel arrays: a leaf, a move that reaches it, and one of that move's terms."""
        move, term = self.members
        if not self.descend:
            return self.tree.equation[self.node[move]].astype(np.intp), move, term
        leaf, member = _memberships(self.tree, self.node[move])
        return leaf, move[member], term[member]

    @property
    def leaf(self) -> Ints:
        return self.pairs[0]

    @property
    def move(self) -> Ints:
        return self.pairs[1]

    @property
    def moved_term(self) -> Ints:
        return self.pairs[2]

    def __len__(self) -> int:
        return len(self.node)

    @cached_property
    def is_of_term(self) -> Bools:
        return self.term != INTERCEPT

    @cached_property
    def start(self) -> Floats:
        """The coefficient that each move of a term adds to, in the units of ``x``."""
        tree, own, start = self.tree, self.is_of_term & (self.size > 0), np.zeros(len(self))
        places = _change_rows(tree, self.node[own]), self.output[own], self.term[own]
        start[own] = tree.changes.table[places] / self.size[own]
        return start

    @cached_property
    def ridge(self) -> Floats:
        """The penalty on each move, which differs between the root and other nodes, and between
        terms and intercepts.
        """
        ridges = np.array([method.ROOT_RIDGES, method.CHILD_RIDGES])
        return ridges[np.sign(self.node), (~self.is_of_term).astype(np.intp)]

    def _measures(self) -> tuple[Floats, Floats]:
        """Return each move's origin and spread: its term's mean and standard deviation in its node.

        A term that is constant there gets an infinite spread, so that its move has size 0.
        """
        tree, leaves, own = self.tree, self.tree.leaves, self.is_of_term[self.move]
        leaf, move = self.leaf[own], self.move[own]
        term, origin, reach = self.moved_term[own], np.zeros(len(self)), np.full(len(self), 1e-300)
        share = tree.weight[tree.equation >= 0][leaf] / tree.weight[self.node[move]]
        share = share / np.bincount(self.members[0])[move]
        centre, scale = leaves.centre[leaf, term], leaves.scale[leaf, term]
        origin[move] = centre
        origin += np.bincount(move, share * (centre - origin[move]), len(self))
        deviation = np.hypot(scale, centre - origin[move])
        np.maximum.at(reach, move, deviation)
        spread = reach * np.sqrt(
            np.bincount(move, share * (deviation / reach[move]) ** 2, len(self))
        )
        spread[spread <= 1e3 * np.spacing(np.abs(origin))] = np.inf  # the rounding of a mean
        spread[self.term >= leaves.terms.n_slopes] = _LEVEL_SPREAD
        return origin, np.where(self.is_of_term, spread, 1.0)

    @cached_property
    def to_equations(self) -> sparse.csc_array:
        """What the moves add to the leaves' equations, as ``flat_equations`` lays them out."""
        leaves, leaf, move = self.tree.leaves, self.leaf, self.move
        n_leaves, n_outputs, n_terms = leaves.coef.shape
        first, own = (leaf * n_outputs + self.output[move]) * (n_terms + 1), self.is_of_term[move]
        term, sloped = self.moved_term, move[own]
        at_centre = self.size[sloped] * (leaves.centre[leaf[own], term[own]] - self.origin[sloped])
        values = np.concatenate([self.size[move], at_centre])
        places = np.concatenate([first + 1 + term, first[own]]), np.concatenate([move, sloped])
        return sparse.csc_array((values, places), (n_leaves * n_outputs * (n_terms + 1), len(self)))

    def made(self, x: Floats) -> Tree:
        """Return the tree after these moves, of which move ``i`` has the length ``x[i]``."""
        tree, changes, (move, term) = self.tree, self.tree.changes, self.members
        node, output, own = self.node[move], self.output[move], self.is_of_term[move]
        places = _change_rows(tree, node[own]), output[own], term[own]
        rounding = _ROUNDING * self.size[move[own]]
        if not tree.has_base:
            moved = flat_equations(tree) + self.to_equations @ x
            moved = moved.reshape(*changes.intercept.shape, -1)
            table = moved[:, :, 1:].copy()
            _drop_rounding(table, places, rounding)
            return tree.with_changes(intercept=moved[:, :, 0].copy(), table=table)
        table, intercept = changes.table.copy(), changes.intercept.copy()
        amount = (x * self.size)[move]
        table[places] += amount[own]
        _drop_rounding(table, places, rounding)
        amount[own] *= changes.centre[term[own]] - self.origin[move[own]]
        np.add.at(intercept, (node, output), amount)
        return with_intercepts(tree.with_changes(table=table), intercept)


def _change_rows(tree: Tree, nodes: Ints) -> Ints:
    """Return the rows of ``tree.changes`` that hold the coefficients of these nodes."""
    return nodes if tree.has_base else tree.equation[nodes]


def _depth_first(tree: Tree) -> Ints:
    """Return each node's position in depth-first order."""
    order, stack = [], [0]
    while stack:
        order.append(stack.pop())
        stack += reversed(tree.children(order[-1]))
    return np.argsort(order)


def _drop_rounding(coef: Floats, places: tuple[Ints, ...], rounding: Floats) -> None:
    """Set to 0, in place, the coefficients at ``places`` that are no larger than ``rounding``."""
    coef[places] = np.where(np.abs(coef[places]) > rounding, coef[places], 0)


def _first_sharers(tree: Tree, node: Ints, output: Ints, term: Ints) -> Ints:
    """Return, for each of these coefficients, the position of the first that shares it, or its
    own.
    """
    changes, first = tree.changes, np.arange(len(node))
    shape = tree.n_nodes, *tree.leaves.coef.shape[1:]
    of_terms = np.flatnonzero(term != INTERCEPT)
    if not (tree.has_base and len(of_terms)):
        return first
    wanted = np.ravel_multi_index((node[of_terms], output[of_terms], term[of_terms]), shape)
    stored = np.ravel_multi_index((changes.node, changes.output, changes.term), shape)
    order = wanted.argsort()
    position = of_terms[order[wanted.searchsorted(stored, sorter=order)]]
    first[position] = position[tree.first_sharer]
    return first


def flat_equations(tree: Tree) -> Floats:
    """Flatten the leaves' equations: by leaf and output, the intercept and then the
    coefficients.
    """
    return np.concatenate([tree.leaves.intercept[:, :, None], tree.leaves.coef], axis=2).ravel()


def _memberships(tree: Tree, node: Ints) -> tuple[Ints, Ints]:
    """Return all pairs of a leaf and a position in ``node`` that is on the leaf's path, as two
    arrays.
    """
    above = np.flatnonzero(tree.equation >= 0)
    below, pairs = np.arange(len(above)), []
    while len(above):
        pairs.append((below, above))
        below, above = below[above > 0], tree.parent[above[above > 0]]
    leaf, on_path = map(np.concatenate, zip(*pairs, strict=True))
    paths = sparse.csr_array((np.ones(len(leaf)), (leaf, on_path)), (leaf.max() + 1, tree.n_nodes))
    places = node, np.arange(len(node))
    found = (
        paths @ sparse.csr_array((np.ones(len(node)), places), (tree.n_nodes, len(node)))
    ).tocoo()
    return found.row.astype(np.intp), found.col.astype(np.intp)
