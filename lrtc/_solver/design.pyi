from .._training.dataset import Targets, TermTable
from .._typing import Floats, Ints

class Design:
    table: TermTable
    targets: Targets
    rows: Ints
    boost: Floats | None
    n_rows: int
    total_count: float
    def __init__(
        self,
        table: TermTable,
        targets: Targets,
        rows: Ints,
        by_deviation: bool,
        boost: Floats | None = None,
        row_offsets: Floats | None = None,
    ) -> None: ...
    def class_sums(self) -> Floats: ...
