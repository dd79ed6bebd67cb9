from collections.abc import Sequence

from .._native.runtime import Workspace
from .._splitter import Statistic
from .._typing import Floats, Ints
from .solver import Priors, Segment, TermKind, TermMatrix

def noise_of(segment: Segment, matrix: TermMatrix, priors: Priors) -> float: ...
def noise_of_move(segment: Segment, matrix: TermMatrix, before: Floats) -> float: ...
def crossing_costs(
    matrix: TermMatrix, child: Segment, positions: Ints
) -> tuple[Floats, Floats]: ...

class TermSums(Workspace):
    """Sums of terms over a segment, at the scores that the matrix had when this was made."""

    def __init__(
        self, matrix: TermMatrix, segment: Segment, terms: Ints, with_residuals: bool = False
    ) -> None: ...
    def parted(self, first: Segment, second: Segment) -> tuple[TermSums, TermSums]: ...
    def moments(self) -> Floats: ...
    def offer_changes(
        self,
        segment: Segment,
        priors: Priors,
        count: int,
        noise: float,
        with_intercept: bool = False,
        price: float = ...,
    ) -> None: ...

class CutTest(Statistic):
    """The statistic to give the split search. Its `sums` must have been made with residuals."""

    def __init__(
        self,
        matrix: TermMatrix,
        leaf: Segment,
        rows: Segment,
        sums: TermSums,
        priors: Priors,
        noise: float,
        boost: Floats | None = None,
    ) -> None: ...
    @property
    def total_count(self) -> float: ...
    def without_slopes(self) -> Statistic: ...

def knots_of(ordered: Floats, weights: Floats | None) -> tuple[Ints, Floats]: ...

class Curves(Workspace):
    """The candidate terms of all curves. Make it before any split, and call `offer` after fits."""

    def __init__(
        self,
        matrix: TermMatrix,
        lines: Ints,
        ordered: Floats,
        weights: Floats | None,
        knots: Floats,
        finest: TermKind,
    ) -> None: ...
    def offer(self, root: Segment, priors: Priors, first_bend_price: float) -> int: ...

def straighten_tails(root: Segment, matrix: TermMatrix, price: float) -> bool: ...
def departure(
    root: Segment, of_term: Sequence[int], of_line: Sequence[int], reach: float
) -> float: ...
