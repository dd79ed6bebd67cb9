"""Rewrites a tree's score as a sum of summands, for the compiled Shapley values.

A summand is a function of one feature within one box. A box is a node's region, or the part of it
in which rows stop at the node. A coefficient that all the leaves below a node share becomes one
summand at that node. Summands are taken from the leaves and not from the changes, so that nothing
cancels and no digits are lost.

A ``Plan`` lays the summands out for ``shapley_values.pyx``, where each box keeps a record for each
pattern of its conditions that a row fails.
"""

from __future__ import annotations

import numpy as np

from .._model.terms import term_values
from .._model.tree import LEAF, Tree
from .._typing import Bools, Floats, Ints
from .reader import scored_as_mean

# Limits on memory, in doubles.
BACKGROUND_ROOM = 1 << 25  # a background that needs more is taken in parts
_WEIGHTS_ROOM = 1 << 22  # a thread that needs more overwrites the weights that it has kept


def tested_features(tree: Tree) -> Ints | None:
    """Return the feature that each node tests, or LEAF. Return None if a plane weighs several."""
    tested = tree.feature.copy()
    terms = tree.planes.terms
    for node in np.flatnonzero(tree.plane >= 0).tolist():
        weighed = np.unique(terms.feature[tree.planes.coef[tree.plane[node], 0] != 0])
        if len(weighed) > 1:
            return None
        tested[node] = weighed.max(initial=0)
    return tested


class Boxes:
    """The boxes of a tree: its nodes, and then one below each inner node at which rows can stop.

    A box's path lists the features that bound it, as positions in ``split_features``.
    """

    def __init__(self, tree: Tree, tested: Ints) -> None:
        self.tested = tested
        self.split_features = np.unique(tested[tested != LEAF])
        stops = np.flatnonzero((tested != LEAF) & (tree.equation >= 0))
        self.stop = np.full(tree.n_nodes, -1)
        self.stop[stops] = tree.n_nodes + np.arange(len(stops))
        self.parent = np.append(tree.parent, stops)
        self.equation = np.append(np.where(tested == LEAF, tree.equation, -1), tree.equation[stops])
        self._trace_paths(self.split_features.searchsorted(tested).tolist())

    def _trace_paths(self, tested: list[int]) -> None:
        """List the distinct features that are tested above each box, in one flat array."""
        paths: list[list[int]] = [[]]
        bits = [0]
        for parent in self.parent[1:].tolist():
            path = paths[parent]
            feature = tested[parent]
            paths.append(path if feature in path else [*path, feature])
            bits.append(paths[-1].index(feature))
        self.bit = np.array(bits)  # the place in the path of the feature that the parent tests
        self.length = np.array([len(path) for path in paths])
        self.path = np.array([feature for path in paths for feature in path], dtype=np.int32)
        self.path_start = np.cumsum(self.length) - self.length

    def places(self, box: Ints, feature: Ints) -> Ints:
        """Find each feature's place in its box's path. An absent feature gets the path's length."""
        places = self.length[box]
        for place in range(places.max(initial=0)):
            within = np.flatnonzero(place < self.length[box])
            bound = self.split_features[self.path[self.path_start[box[within]] + place]]
            places[within[bound == feature[within]]] = place
        return places


class Summands:
    """Within its ``box``, a summand adds ``coef`` times a ``basis`` function to an ``output``.

    The basis is the terms, and then for each feature the indicator of a value that training never
    had. A slope is measured from its ``origin``, and then held to the summand's ``bounds``.
    Each box in which rows end also adds its ``constant``.

    Only the features that ``may_be_unknown`` get summands of the last kind. ``from_zero``
    measures slopes from an empty cell, so that columns that are empty throughout get exactly 0.
    """

    def __init__(self, tree: Tree, boxes: Boxes, may_be_unknown: Bools, from_zero: bool) -> None:
        self._leaves = tree.leaves
        self._boxes = boxes
        self.terms = tree.terms
        shared, sample = self._shared()
        is_top = shared & ~shared[boxes.parent]
        is_top[0] = shared[0]
        box, output, term = np.nonzero(is_top & (tree.leaves.coef != 0)[sample])
        equation = sample[box]
        is_slope = term < self.terms.n_slopes
        self._measure_slopes(from_zero)
        bounds = np.tile([-np.inf, np.inf], (len(box), 1))
        slopes = equation[is_slope], term[is_slope]
        for side, bound in enumerate((tree.leaves.low, tree.leaves.high)):
            bounds[is_slope, side] = bound[slopes] - self.origin[slopes[1]]
        coef = tree.leaves.coef[equation, output, term]
        columns = zip(
            (box, output, self.terms.feature[term], term, coef, bounds),
            self._move_to_origins(may_be_unknown),
            strict=True,
        )
        self.box, self.output, self.feature, self.basis, self.coef, self.bounds = map(
            np.concatenate, columns
        )

    def _shared(self) -> tuple[Bools, Ints]:
        """Mark the coefficients that are equal, with equal bounds, throughout each box.

        Returns that mask, of shape (n_boxes, n_outputs, n_terms), and one equation from each box.
        """
        leaves = self._leaves
        parent = self._boxes.parent
        sample = self._boxes.equation.copy()
        shared = np.ones((len(parent), *leaves.coef.shape[1:]), dtype=bool)
        if not shared.size:
            return shared, sample
        for box in range(len(parent) - 1, 0, -1):
            above = parent[box]
            if sample[above] < 0:
                sample[above] = sample[box]
            one, other = sample[box], sample[above]
            shared[above] &= shared[box] & (leaves.coef[one] == leaves.coef[other])
            for bounds in (leaves.low, leaves.high):
                shared[above, :, : self.terms.n_slopes] &= bounds[one] == bounds[other]
        return shared, sample

    def _measure_slopes(self, from_zero: bool) -> None:
        """Set each slope's widest bounds and its origin.

        The origin is the leaf mean that is nearest to 0, so that subtracting it loses no digits in
        any leaf. With ``from_zero`` it is the slope's value in an empty cell.
        """
        leaves = self._leaves
        slopes = np.arange(self.terms.n_slopes)
        self.low, self.high = leaves.low.min(axis=0), leaves.high.max(axis=0)
        self.origin = leaves.centre[np.abs(leaves.centre[:, slopes]).argmin(axis=0), slopes]
        if from_zero:
            empty = term_values(self.terms, slopes, np.zeros((1, len(slopes))), self.low, self.high)
            self.origin = np.nan_to_num(empty[0])

    def _move_to_origins(self, may_be_unknown: Bools) -> tuple[np.ndarray, ...]:
        """Set each box's constant, for terms measured from their origins instead of their means.

        An unknown value is scored as the mean, so it needs a summand that undoes this move. Returns
        the box, output, feature, basis, coefficient and bounds of those summands.
        """
        leaves = self._leaves
        terms = self.terms
        ends = np.flatnonzero(self._boxes.equation >= 0)
        equation = self._boxes.equation[ends]
        origin = np.pad(self.origin, (0, len(terms) - terms.n_slopes))
        moved = leaves.coef[equation] * (leaves.centre[equation, None] - origin)
        self.constant = np.zeros((len(self._boxes.parent), moved.shape[1]))
        self.constant[ends] = leaves.intercept[equation] - moved.sum(axis=2)
        lacking = np.flatnonzero(scored_as_mean(terms) & may_be_unknown[terms.feature])
        features, column = np.unique(terms.feature[lacking], return_inverse=True)
        effects = np.zeros((*moved.shape[:2], len(features)))
        np.add.at(effects.T, column, moved.T[lacking])
        end, output, place = found = np.nonzero(effects)
        feature = features[place]
        bounds = np.tile([-np.inf, np.inf], (len(end), 1))
        return ends[end], output, feature, len(terms) + feature, effects[found], bounds


class Plan:
    """The summands in the orders in which the compiled code reads them.

    A *part* is all that one feature adds to one output in one box. A *run* is the summands of one
    basis function and output.
    """

    def __init__(self, boxes: Boxes, summands: Summands) -> None:
        self.boxes = boxes
        self.summands = summands
        n_boxes, self.n_outputs = summands.constant.shape
        shape = n_boxes, int(summands.feature.max(initial=0)) + 1, self.n_outputs
        keys = np.ravel_multi_index((summands.box, summands.feature, summands.output), shape)
        keys, part = np.unique(keys, return_inverse=True)
        box, feature, output = np.unravel_index(keys, shape)
        place = boxes.places(box, feature)
        self.parts = _records(feature, output, place)
        self.first_part = box.searchsorted(np.arange(n_boxes + 1))

        order = np.lexsort((summands.output, summands.basis))
        box, basis, part = summands.box[order], summands.basis[order], part[order]
        self.summand_places = _records(box, part - self.first_part[box], place[part])
        self.factors = np.column_stack([summands.coef, summands.bounds])[order]
        first = np.flatnonzero(np.diff(basis * self.n_outputs + output[part], prepend=-1))
        end = np.append(first, len(order))[1:]
        # Only a run of several summands is worth adding up once for all rows that are alike.
        memo = np.where(end - first > 1, np.cumsum(end - first > 1) - 1, -1)
        self.runs = _records(first, end, feature[part[first]], output[part[first]], memo)
        self.run_basis = basis[first]
        self.n_words = int(boxes.length.max()) // 64 + 1

    def background_rows(self, n_rows: int) -> int:
        """Return how many background rows fit in memory, even if all their patterns differ."""
        return self._most_records(n_rows, np.diff(self.first_part), BACKGROUND_ROOM)

    def weight_caches(self, n_groups: int) -> Ints:
        """Lay out the table in which each box keeps ``2 ** bits`` records of weights.

        Returns a row of start, ``bits`` and record width for each box, and a last row whose start
        is the table's size. A record holds a state, a pattern, and the result of ``Game._weigh``.
        """
        length = self.boxes.length
        n_parts = np.diff(self.first_part)
        adds = (n_parts > 0) | (self.boxes.equation >= 0)
        payload = adds * self.n_outputs * length + n_parts + (n_parts > 0) * (length + 1) ** 2
        most = self._most_records(n_groups, payload, _WEIGHTS_ROOM)
        bits = np.append(np.minimum(length, (most - 1).bit_length()), 0).astype(np.int64)
        width = np.append(1 + self.n_words + payload, 0)
        sizes = width << bits
        return np.column_stack([np.cumsum(sizes) - sizes, bits, width])

    def _most_records(self, n: int, payload: Ints, room: int) -> int:
        """Halve ``n`` until that many records for each box fit in ``room`` doubles, or it is 1."""
        n_patterns = 2.0**self.boxes.length
        width = 1 + self.n_words + payload
        while n > 1 and np.minimum(n_patterns, n) @ width > room:
            n = (n + 1) // 2
        return n

    def shares(self) -> Floats:
        """Tabulate the Shapley weights.

        Entry [a, b] is the chance that a given one of ``a`` players is the last of them to join,
        and that none of ``b`` other players has joined by then.
        """
        size = int(self.boxes.length.max()) + 2
        a, b = np.ogrid[1:size, 1:size]
        factors = np.hstack([1 / a, b / (a + b)])
        return np.vstack([np.zeros(size), factors.cumprod(axis=1)])


def _records(*fields: Ints) -> Ints:
    return np.column_stack(fields).astype(np.int32)
