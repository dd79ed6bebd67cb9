from .._training.dataset import Targets, TermTable
from .._typing import Floats, Ints
from .rows import Rows

class Measures(Rows):
    def __init__(
        self,
        table: TermTable,
        targets: Targets,
        rows: Ints,
        by_deviation: bool = ...,
        boost: Floats | None = ...,
    ) -> None: ...
