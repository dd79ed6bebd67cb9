from enum import IntEnum

from .._native.cells import Cells
from .._typing import Floats, Ints
from .tree import Tree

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
