"""Defines the intervals into which a binned model cuts a numeric feature.

The fit chooses them, and the model's ``Encoding`` holds and applies them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .._typing import Floats, Level
from .columns import Cutter
from .levels import UNSEEN


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins of one feature, which the tree sees as levels.

    The levels are the intervals ``edges[i - 1] < x <= edges[i]``, then each special value, then
    missing if ``has_missing``. Otherwise a missing number is UNSEEN, which gets the leaf's mean.
    """

    edges: Floats  # finite and ascending, as are the special values
    special: Floats
    has_missing: bool = True

    def __post_init__(self) -> None:
        for name in ("edges", "special"):
            numbers = np.array(getattr(self, name), np.float64)
            numbers.setflags(write=False)
            object.__setattr__(self, name, numbers)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.edges, self.special, self.has_missing)

    @property
    def n_intervals(self) -> int:
        return len(self.edges) + 1

    @property
    def missing(self) -> int:
        """The code of a missing number."""
        return self.n_intervals + len(self.special) if self.has_missing else UNSEEN

    @cached_property
    def labels(self) -> tuple[Level, ...]:
        """The name of each level, such as "<= 30", "(30, 45]", "> 45", "-999" and None."""
        edges = list(map(exact_text, self.edges.tolist()))
        inner = [f"({low}, {high}]" for low, high in pairwise(edges)]
        intervals = [f"<= {edges[0]}", *inner, f"> {edges[-1]}"] if edges else ["any number"]
        special = map(exact_text, self.special.tolist())
        return (*intervals, *special, *[None] * self.has_missing)

    @cached_property
    def examples(self) -> Floats:
        """One number that falls in each level, of shape (n_levels,)."""
        last = np.nextafter(self.edges[-1], np.inf) if len(self.edges) else 0.0
        numbers = np.append(self.edges, last)
        inward = np.append(np.full(len(self.edges), -np.inf), np.inf)
        while (is_special := np.isin(numbers, self.special)).any():
            numbers = np.where(is_special, np.nextafter(numbers, inward), numbers)
        return np.concatenate([numbers, self.special, [np.nan] * self.has_missing])

    def cut(self, numbers: Any) -> Floats:
        """Return the code of each number, in the same shape. Infinity stays as it is."""
        codes = np.array(numbers, np.float64, order="C")
        column = codes.reshape(-1, 1)
        Cutter({0: self}, 1).cut(column, column)
        return codes


def exact_text(number: float) -> str:
    """Return the shortest text that reads back as this number, without a final ".0"."""
    return repr(number + 0.0).removesuffix(".0")
