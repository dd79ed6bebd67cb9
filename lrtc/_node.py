"""A node of a tree that is still growing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ._dataset import Targets
from ._leaf import Solver
from ._node_model import NodeModel
from ._sorted import SortedColumns
from ._split import Split
from ._typing import Floats, Ints


@dataclass(slots=True, eq=False)
class Node:
    rows: Ints
    totals: Floats  # as Targets.totals gives them
    weight: float
    is_pure: bool
    depth: int = 0
    parent_model: NodeModel | None = None
    ancestry: NodeModel | None = None  # the parent's model, blended with its own ancestry
    model: NodeModel = None  # type: ignore[assignment]  # set before anything reads it
    columns: SortedColumns | None = None  # kept until the node is searched
    solver: Solver | None = None  # likewise
    split: Split = None  # type: ignore[assignment]  # set together with the children
    children: Sequence[Node] = ()
    gain: float = 0.0  # by the criterion
    loss_drop: float = 0.0  # in nats, from this node's model to its children's
    charge: float = 0.0
    attribute_scores: Floats | None = None

    @classmethod
    def of_rows(cls, rows: Ints, targets: Targets, depth: int = 0) -> Node:
        totals = targets.totals(rows)
        values = totals.tolist()
        if targets.n_classes:
            return cls(rows, totals, sum(values), values.count(0) >= len(values) - 1, depth)
        weight, first, second = values
        return cls(rows, totals, weight, second - first * first / weight <= 1e-14 * second, depth)

    def blended(self, share: float) -> NodeModel:
        if self.ancestry is None or not share:
            return self.model
        return self.model.blended(self.ancestry, share)

    def walk(self) -> Iterator[Node]:
        """This node and all below it, breadth first."""
        queue = [self]
        for node in queue:
            yield node
            queue.extend(node.children)
