from .._training.dataset import Targets, TermTable
from .._typing import Floats, Ints

class Rows:
    table: TermTable
    targets: Targets
    rows: Ints
    boost: Floats | None
    n_rows: int
    total_count: float
