"""Places a tree's boxes so that none overlap."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(eq=False)
class Slot:
    """The room that a node takes across its level, and where its middle is."""

    breadth: float
    children: list[Slot] = field(default_factory=list)
    position: float = 0.0

    def walk(self) -> Iterator[Slot]:
        yield self
        for child in self.children:
            yield from child.walk()


def arrange(slot: Slot, gap: float) -> list[tuple[float, float]]:
    """Pack the subtrees side by side, with the parent at 0 between its outer children.

    Returns where each level of the subtree starts and ends.
    """
    outline: list[tuple[float, float]] = []
    for child in slot.children:
        own = arrange(child, gap)
        pairs = list(zip(outline, own, strict=False))
        shift = max((end + gap - start for (_, end), (start, _) in pairs), default=0.0)
        _move(child, shift)
        shared = [(start, end + shift) for (start, _), (_, end) in pairs]
        deeper = [(start + shift, end + shift) for start, end in own[len(shared) :]]
        outline = shared + outline[len(shared) :] + deeper
    middle = (slot.children[0].position + slot.children[-1].position) / 2 if outline else 0.0
    for child in slot.children:
        _move(child, -middle)
    return [(-slot.breadth / 2, slot.breadth / 2), *((a - middle, b - middle) for a, b in outline)]


def _move(slot: Slot, shift: float) -> None:
    for each in slot.walk():
        each.position += shift
