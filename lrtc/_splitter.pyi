from ._search.sorted import SortedColumns
from ._search.split import Split
from ._search.statistics import Statistic

def best_splits(
    columns: SortedColumns, statistic: Statistic, min_leaf: float, n_best: int = 1
) -> list[Split]: ...
