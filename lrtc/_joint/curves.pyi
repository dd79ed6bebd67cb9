from .._native.workspace import Workspace
from .._typing import Floats, Ints
from .matrix import Segment, TermKind, TermMatrix
from .priors import Priors

def knots_of(ordered: Floats, weights: Floats | None) -> tuple[Ints, Floats]: ...

class Curves(Workspace):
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
