"""The nodes of a tree that is still growing.

The ``grower`` makes them, ``sizing`` prunes them, and ``assembly`` freezes them into a ``Tree``.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._leaf import NodeSolver
from .._nodes.linear_model import NodeModel
from .._splitter import SortedColumns, Split
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints


@dataclass(slots=True, eq=False)
class Node:
    """A node with its rows, its model, and any split with what that gained."""

    rows: Ints
    totals: Floats  # as Targets.totals gives them
    weight: float
    is_pure: bool  # whether all its rows have one target
    depth: int = 0
    parent_model: NodeModel | None = None
    ancestry: NodeModel | None = None  # the parent's model, blended with its own ancestry
    model: NodeModel = None  # type: ignore[assignment]  # set before anything reads it
    split: Split = None  # type: ignore[assignment]  # set together with the children
    children: Sequence[Node] = ()
    gain: float = 0.0  # by the criterion
    loss_drop: float = 0.0  # in nats, from this node's model to its children's
    charge: float = 0.0  # in nats: what chance alone would gain
    attribute_scores: Floats | None = None  # of a multiway node: (n_features, n_criteria)
    is_imposed: bool = False  # whether its split is one of the user's segments
    segment_depth: int = 0  # how many of the splits above it are

    @classmethod
    def of_rows(cls, rows: Ints, data: TrainingSet, depth: int = 0) -> Node:
        """Return a leaf of these rows, which has no model yet."""
        totals = data.targets.totals(rows)
        return cls(rows, totals, *data.family.weigh(totals), depth)

    @property
    def grown_depth(self) -> int:
        """Its depth below the user's segments."""
        return self.depth - self.segment_depth

    def blended(self, share: float) -> NodeModel:
        """Return its model, with ``share`` of it replaced by that of its ancestors."""
        if self.ancestry is None or not share:
            return self.model
        return self.model.blended(self.ancestry, share)

    def walk(self) -> Iterator[Node]:
        """Yield this node and all below it, breadth first."""
        queue = [self]
        for node in queue:
            yield node
            queue.extend(node.children)


@dataclass(slots=True, eq=False)
class OpenNode:
    """A leaf that may yet be split, with working memory that is dropped once that is decided."""

    node: Node
    solver: NodeSolver | None = None  # of its model, if the trial of the split began that fit
    columns: SortedColumns | None = None  # its sorted rows, which its children can inherit
