from .._training.dataset import Targets, TermTable
from .._typing import Floats, Ints
from .node_model import NodeModel

class TailTest:
    def __init__(
        self, table: TermTable, targets: Targets, model: NodeModel, rows: Ints, scores: Floats
    ) -> None: ...
    def gain(self, slope: int, start: float, stop: float) -> float: ...

def doubts(
    table: TermTable, targets: Targets, model: NodeModel, rows: Ints, scores: Floats
) -> Floats: ...
