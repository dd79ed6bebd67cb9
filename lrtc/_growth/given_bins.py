"""Reads the ``bins`` parameter, and holds a fit to the user's own knots, edges and groups.

The fit sees a table in which all values of a bin, or all levels of a group, are replaced by one of
them. So no term and no split can tell them apart. ``ungrouped`` then gives every level of a group
what its first level got.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._config.params import as_items, as_number, feature_indices, is_collection
from .._config.warning import warn_caller
from .._data.bins import Bins
from .._data.encoding import Encoding
from .._model.records import Order
from .._model.tree import Tree
from .._native.runtime import Cells
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints
from .binning.curve import leaves_of
from .segments import imposed_bands, read_level_groups


@dataclass(frozen=True)
class GivenBins:
    """The user's knots or edges, and groups, by feature.

    ``edges`` is empty unless the model is binned. It then has the user's edges, with any cuts of
    ``segments`` on the same features. ``leaders`` gives each level the first level of its group.
    """

    knots: Mapping[int, Floats]
    edges: Mapping[int, Floats]
    leaders: Mapping[int, Ints]

    @classmethod
    def read(cls, bins: Any, encoding: Encoding, binned: bool, segments: Any) -> GivenBins:
        """Check the parameter against the columns."""
        knots, leaders = {}, {}
        features = feature_indices(bins, encoding.names, encoding.n_features, "bins")
        for feature, given in zip(features, bins.values(), strict=True):
            name, n_levels = encoding.labels[feature], encoding.n_levels[feature]
            if not n_levels:
                raise ValueError(f"bins names {name!r}, which is left out as an identifier.")
            if n_levels < 0:
                knots[feature] = _read_knots(as_items(given), name)
            else:
                leaders[feature] = _read_leaders(as_items(given), feature, encoding)
        edges = dict(knots) if binned else {}
        for bands in imposed_bands(segments, encoding):
            if bands.feature in edges:
                cuts = bands.cuts[np.isfinite(bands.cuts)]
                edges[bands.feature] = np.union1d(edges[bands.feature], cuts)
        return cls(knots, edges, leaders)

    @property
    def features(self) -> list[int]:
        return [*self.knots, *self.leaders]

    def stand_ins(self, feature: int, data: TrainingSet) -> Floats:
        """Return the number that stands for each bin of a feature: mostly its upper edge."""
        edges, special = self.edges[feature], data.given_codes.get(feature, np.empty(0))
        last = edges[-1:] + np.maximum(np.abs(edges[-1:]), 1) if len(edges) else np.zeros(1)
        return Bins(np.append(edges, last), special).examples[: len(edges) + 1]

    def pieces(self, feature: int, data: TrainingSet, low: float, high: float) -> list[Any]:
        """Return the two ends of each of a number's ramps, within its range in ``data``.

        Knots give a ramp between each two. An edge gives a step from one bin to the next.
        """
        knots = self.knots[feature]
        if feature not in self.edges:
            return list(pairwise([low, *knots[(low < knots) & (knots < high)].tolist(), high]))
        numbers, below = self.stand_ins(feature, data), self.edges[feature].searchsorted(knots)
        steps = zip(numbers[below].tolist(), numbers[below + 1].tolist(), strict=True)
        return [(start, stop) for start, stop in steps if low <= start and stop <= high]

    def merged(self, data: TrainingSet) -> TrainingSet:
        """Return the rows with one value for each bin and each group."""
        if not self.edges and not self.leaders:
            return data
        matrix, not_codes = data.cells.matrix.copy(), set(data.not_codes)
        for feature, edges in self.edges.items():
            column, numbers = matrix[:, feature], self.stand_ins(feature, data)
            is_ordinary = ~np.isnan(column) & ~np.isin(column, data.given_codes.get(feature, []))
            column[is_ordinary] = numbers[edges.searchsorted(column[is_ordinary])]
            not_codes |= {(feature, number) for number in numbers.tolist()}
        for feature, leaders in self.leaders.items():
            matrix[:, feature] = leaders[matrix[:, feature].astype(np.intp)]
        return replace(data, cells=Cells(matrix), not_codes=frozenset(not_codes))

    def signs_of_groups(self, signs: tuple[Order, ...], encoding: Encoding) -> tuple[Order, ...]:
        """Return the signs with an order of the groups in place of one of their levels."""

        def of_groups(order: Order) -> Order:
            leaders = self.leaders[order.feature][list(order.levels)].tolist()
            runs = [leader for i, leader in enumerate(leaders) if leaders[i - 1 : i] != [leader]]
            if len(set(runs)) < len(runs):
                raise ValueError(
                    f"bins groups levels of {encoding.labels[order.feature]!r} that are not "
                    "neighbours in their order, so coef_signs cannot hold."
                )
            return order._replace(levels=tuple(runs))

        has_groups = (len(self.leaders.get(order.feature, ())) > 2 for order in signs)
        return tuple(of_groups(x) if own else x for x, own in zip(signs, has_groups, strict=True))

    def ungrouped(
        self, tree: Tree, data: TrainingSet, own: TrainingSet
    ) -> tuple[Tree, TrainingSet]:
        """Return the tree and its rows with all levels again. ``own`` has the rows as they were."""
        if not self.leaders:
            return tree, data
        equation, matrix = leaves_of(tree, data.cells), data.cells.matrix.copy()
        table, base_centre = tree.changes.table.copy(), tree.changes.centre.copy()
        centre, scale = tree.statistics.centre.copy(), tree.statistics.scale.copy()
        branches = tree.level_branch.copy()
        leaf_shares = tree.weight[tree.leaf_nodes] / tree.weight[0]
        for feature, leaders in self.leaders.items():
            codes = matrix[:, feature] = own.cells.matrix[:, feature]
            for start in tree.level_start[tree.feature == feature].tolist():
                branches[start : start + len(leaders)] = branches[start + leaders]
            if len(terms := np.flatnonzero(tree.terms.feature == feature)):
                weights = np.zeros((len(centre), len(leaders)))
                np.add.at(weights, (equation, codes.astype(np.intp)), data.weights_of(data.rows))
                shares = weights / weights.sum(axis=1, keepdims=True)
                table[:, :, terms] = table[:, :, terms[leaders]]
                centre[:, terms], scale[:, terms] = shares, np.sqrt(shares * (1 - shares))
                base_centre[terms] = leaf_shares @ shares
        statistics = replace(tree.statistics, centre=centre, scale=scale)
        tree = replace(tree, level_branch=branches, statistics=statistics)
        return tree.with_changes(table=table, centre=base_centre), replace(
            data, cells=Cells(matrix)
        )


NO_BINS = GivenBins({}, {}, {})


def _read_knots(given: list[Any], name: str) -> Floats:
    numbers = [as_number(each) for each in given]
    if None in numbers:
        raise ValueError(
            f"bins gives {name!r} the value {given[numbers.index(None)]!r}, which is not a finite "
            "number. If the column holds levels, list it in categorical_features."
        )
    return np.unique(np.array(numbers, np.float64))


def _read_leaders(given: list[Any], feature: int, encoding: Encoding) -> Ints:
    """Return the first level of each level's group. A level in no group stands alone."""
    leaders = np.arange(encoding.n_levels[feature])
    if not given:
        return leaders
    if not all(map(is_collection, given)):
        raise ValueError(
            f"{encoding.labels[feature]!r} has levels, so bins must give it a list of groups, "
            f"such as {[given[:2]]!r}."
        )
    groups = read_level_groups(given, feature, encoding, "bins")
    if groups.unknown:
        warn_caller(
            f"bins makes no use of {list(groups.unknown)!r}, which {encoding.labels[feature]!r} "
            "lacks in the training rows."
        )
    is_grouped = groups.of_level != groups.rest
    _, first, group = np.unique(groups.of_level, return_index=True, return_inverse=True)
    return np.where(is_grouped, first[group], leaders)
