from .._native.cells import Cells
from .._typing import Floats, Ints
from .tree import Terms

class Layout:
    def __init__(self, terms: Terms) -> None: ...

class Scorer:
    n_outputs: int
    def __init__(
        self,
        layout: Layout,
        intercept: Floats,
        coef: Floats,
        centre: Floats,
        low: Floats,
        high: Floats,
    ) -> None: ...
    def score_rows(self, cells: Cells, rows: Ints) -> Floats: ...
