"""What a node changes in the base, in a few words for each term."""

from __future__ import annotations

import numpy as np

from .._explain.phrases import bins_text, shared_name, slope_name
from .._explain.reader import Reader
from .._explain.wording import largest
from .._typing import Ints
from .style import figure_text

LISTED_LEVELS = 5


class ChangeList:
    def __init__(self, reader: Reader) -> None:
        tree = reader.tree
        self.reader, self.changes, self.terms = reader, tree.changes, tree.leaves.terms
        self._scale, self._centre = map(tree.node_means, (tree.leaves.scale, tree.leaves.centre))

    def strongest(self, node: int) -> Ints:
        """The first entry of each of a node's coefficients, by how far it moves the scores."""
        entries = np.flatnonzero(self.changes.node == node)
        firsts, group = np.unique(self.reader.tree.first_sharer[entries], return_inverse=True)
        share = np.bincount(group, self._centre[node, self.changes.term[entries]]).clip(0, 1)
        term = self.changes.term[firsts]
        is_slope = term < self.terms.n_slopes
        spread = np.where(is_slope, self._scale[node, term], np.sqrt(share * (1 - share)))
        return firsts[largest(np.abs(self.changes.coef[firsts]) * spread, None)]

    def words(self, entry: int) -> tuple[str, str]:
        """A number, and what it is for. A ramp gives its whole rise, since it may be a step."""
        reader, terms, term = self.reader, self.terms, self.changes.term[entry]
        coef = reader.sign * self.changes.coef[entry]
        if term >= terms.n_slopes:
            sharing = self.changes.term[reader.tree.first_sharer == entry]
            return figure_text(coef), f"if {self._name(sharing)}"
        name, length = slope_name(reader, terms, term), terms.stop[term] - terms.start[term]
        if np.isinf(length):
            return figure_text(coef), f"× {name}"
        return figure_text(coef * length), f"over {name}"

    def _name(self, sharing: Ints) -> str:
        """Bins are named by their ranges, with one for each run of neighbours."""
        reader, feature = self.reader, self.terms.feature[sharing[0]]
        if not (bins := reader.encoding.bins.get(feature)):
            return shared_name(reader, self.terms, sharing, LISTED_LEVELS)
        codes = self.terms.level[sharing]
        starts = 1 + np.flatnonzero((np.diff(codes) > 1) & (codes[1:] < bins.n_intervals))
        runs = np.split(codes, starts)
        return " or ".join(bins_text(reader.name(feature), bins, run) for run in runs)


def curve_pieces(reader: Reader) -> dict[int, Ints]:
    """The features whose curve in a base has several pieces, with their terms in ``pieces``."""
    terms = reader.pieces.terms
    sloped = terms.feature[: terms.n_slopes if reader.tree.has_base else 0]
    features, counts = np.unique(sloped, return_counts=True)
    return {j: np.flatnonzero(sloped == j) for j in features[counts > 1].tolist()}
