from .._search.attributes import AttributeSearch
from .._typing import Floats, Ints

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
