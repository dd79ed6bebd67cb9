from .._training.dataset import Targets
from .._typing import Floats
from .sorted import SortedColumns
from .split import Split

class AttributeSearch:
    def __init__(
        self, columns: SortedColumns, targets: Targets, criterion: int, min_leaf: float
    ) -> None: ...
    def best_split(self, table: Floats | None) -> Split | None: ...
