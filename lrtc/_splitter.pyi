from ._native.runtime import Cells
from ._nodes.linear_model import Residuals
from ._training.dataset import Targets
from ._typing import Floats, Ints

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
    def selection_bias(self) -> float: ...
    def is_like(self, other: Split) -> bool: ...
    def route(self, cells: Cells, rows: Ints) -> Ints: ...

def split_rows(rows: Ints, branch: Ints, n_branches: int) -> list[Ints]: ...

class SortedColumns:
    cells: Cells
    rows: Ints
    features: Ints
    n_levels: Ints
    def __init__(self, cells: Cells, rows: Ints, features: Ints, n_levels: Ints) -> None: ...
    def partition(
        self, branch: Ints, left_rows: Ints, right_rows: Ints
    ) -> tuple[SortedColumns, SortedColumns]: ...

class Statistic:
    chance_gain: float

class Impurity(Statistic):
    def __init__(self, targets: Targets, rows: Ints, criterion: str = "gini") -> None: ...

class NodeCutTest(Statistic):
    def __init__(
        self,
        residuals: Residuals,
        ridge: float,
        slope_ridge: float = 1,
        max_slopes: int = 0,
        max_cuts: int = 0,
    ) -> None: ...

class AttributeSearch:
    def __init__(
        self, columns: SortedColumns, targets: Targets, criterion: int, min_leaf: float
    ) -> None: ...
    def best_split(self, table: Floats | None) -> Split | None: ...

class MultiwayNodes:
    n_nodes: int
    n_waiting: int
    depth: int
    n_children: Ints
    feature: Ints
    threshold: Floats
    fallback: Ints
    gain: Floats
    def __init__(
        self,
        search: AttributeSearch,
        max_depth: int,
        least_to_split: float,
        least_in_leaf: float,
        least_gain: float,
    ) -> None: ...
    def deepen(self, totals: Floats, scores: Floats | None) -> bool: ...
    def level_branch(self) -> Ints: ...

def best_splits(
    columns: SortedColumns, statistic: Statistic, min_leaf: float, n_best: int = 1
) -> list[Split]: ...
