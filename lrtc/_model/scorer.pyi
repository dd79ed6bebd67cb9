from enum import IntEnum

from .._native.runtime import Cells
from .._typing import Floats, Ints
from .tree import Terms, Tree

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

class Output(IntEnum):
    NODES = 0
    SCORES = 1
    PROBABILITIES = 2
    CONTRIBUTIONS = 3

class Predictor:
    def __init__(self, tree: Tree) -> None: ...
    def run(
        self, output: Output, cells: Cells, result: Floats | Ints, mean_score: Floats | None = None
    ) -> bool: ...
