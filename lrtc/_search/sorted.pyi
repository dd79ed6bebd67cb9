from .._native.cells import Cells
from .._typing import Ints

class SortedColumns:
    cells: Cells
    rows: Ints
    features: Ints
    n_levels: Ints
    def __init__(self, cells: Cells, rows: Ints, features: Ints, n_levels: Ints) -> None: ...
    def partition(
        self, branch: Ints, left_rows: Ints, right_rows: Ints
    ) -> tuple[SortedColumns, SortedColumns]: ...
