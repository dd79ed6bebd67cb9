from ._dataset import Targets, TermTable
from ._node_model import NodeModel
from ._typing import Floats, Ints

class TailTest:
    def __init__(
        self, table: TermTable, targets: Targets, model: NodeModel, rows: Ints, scores: Floats
    ) -> None: ...
    def gain(self, slope: int, start: float, stop: float) -> float: ...

def doubts(
    table: TermTable, targets: Targets, model: NodeModel, rows: Ints, scores: Floats
) -> Floats: ...
