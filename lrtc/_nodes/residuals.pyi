from .._training.dataset import Targets, TermTable
from .._typing import Floats, Ints
from .model import NodeModel
from .rows import Rows

class Residuals(Rows):
    def __init__(
        self,
        table: TermTable,
        targets: Targets,
        rows: Ints,
        boost: Floats | None,
        scores: Floats,
        model: NodeModel,
        inherited: Floats | None,
    ) -> None: ...
