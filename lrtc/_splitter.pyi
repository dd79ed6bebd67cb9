from ._sorted import SortedColumns
from ._split import Split
from ._statistics import Statistic

def best_splits(
    columns: SortedColumns, statistic: Statistic, min_leaf: float, n_best: int = 1
) -> list[Split]: ...
