from .._typing import Matrix

CHECKED: bool

class Workspace: ...

class Cells:
    matrix: Matrix
    n_rows: int
    n_columns: int
    is_sparse: bool
    def __init__(self, matrix: Matrix) -> None: ...
    def all_finite(self) -> bool: ...
