"""What a node changes in the base, in a few words for each term."""

from __future__ import annotations

import numpy as np

from .._explain.equations import term_name
from .._explain.reader import Reader
from .._explain.wording import largest
from .._typing import Ints
from .style import figure_text


class ChangeList:
    def __init__(self, reader: Reader) -> None:
        tree = reader.tree
        self.reader, self.changes, self.terms = reader, tree.changes, tree.leaves.terms
        self._scale, self._centre = map(tree.node_means, (tree.leaves.scale, tree.leaves.centre))

    def strongest(self, node: int) -> Ints:
        """The node's entries, by how far each moves the scores of its rows."""
        entries = np.flatnonzero(self.changes.node == node)
        term = self.changes.term[entries]
        share = self._centre[node, term].clip(0, 1)
        is_slope = term < self.terms.n_slopes
        spread = np.where(is_slope, self._scale[node, term], np.sqrt(share * (1 - share)))
        return entries[largest(np.abs(self.changes.coef[entries]) * spread, None)]

    def words(self, entry: int) -> tuple[str, str]:
        """A number, and what it is for. A ramp gives its whole rise, since it may be a step."""
        reader, terms, term = self.reader, self.terms, self.changes.term[entry]
        coef, name = reader.sign * self.changes.coef[entry], term_name(reader, terms, term)
        if term >= terms.n_slopes:
            return figure_text(coef), f"if {name}"
        length = terms.stop[term] - terms.start[term]
        if np.isinf(length):
            return figure_text(coef), f"× {name}"
        return figure_text(coef * length), f"over {name}"


def curve_pieces(reader: Reader) -> dict[int, Ints]:
    """The features whose curve in a base has several pieces, with their terms in ``pieces``."""
    terms = reader.pieces.terms
    sloped = terms.feature[: terms.n_slopes if reader.tree.changes else 0]
    features, counts = np.unique(sloped, return_counts=True)
    return {j: np.flatnonzero(sloped == j) for j in features[counts > 1].tolist()}
