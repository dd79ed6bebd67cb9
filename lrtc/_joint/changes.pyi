from .._native.workspace import Workspace
from .._search.statistics import Statistic
from .._typing import Floats, Ints
from .matrix import Segment, TermMatrix
from .priors import Priors

def noise_of(segment: Segment, matrix: TermMatrix, priors: Priors) -> float: ...
def noise_of_move(segment: Segment, matrix: TermMatrix, before: Floats) -> float: ...
def crossing_costs(
    matrix: TermMatrix, child: Segment, positions: Ints
) -> tuple[Floats, Floats]: ...

class TermSums(Workspace):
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
