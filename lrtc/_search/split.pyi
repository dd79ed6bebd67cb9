from .._native.cells import Cells
from .._typing import Ints

class Split:
    feature: int
    threshold: float
    fallback: int
    level_branch: Ints | None
    n_branches: int
    gain: float
    n_levels: int
    n_cuts: float
    def __init__(
        self,
        feature: int,
        threshold: float = 0.0,
        fallback: int = 0,
        level_branch: Ints | None = None,
        n_branches: int = 2,
        gain: float = 0.0,
    ) -> None: ...
    @property
    def luck(self) -> float: ...
    def is_like(self, other: Split) -> bool: ...
    def route(self, cells: Cells, rows: Ints) -> Ints: ...
