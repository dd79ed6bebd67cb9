from .._model.tree import Terms
from .._native.cells import Cells
from .._typing import Floats, Ints

class Targets:
    values: Floats
    weights: Floats | None
    class_weights: Floats | None
    n_classes: int
    n_outputs: int
    counts_rows: bool
    def __init__(
        self,
        values: Floats,
        n_classes: int,
        weights: Floats | None = None,
        class_weights: Floats | None = None,
        counts_rows: bool = False,
    ) -> None: ...
    def two_sided(self, sides: Floats) -> Targets: ...
    def totals(self, rows: Ints) -> Floats: ...

class TermTable:
    cells: Cells
    terms: Terms
    n_terms: int
    n_slopes: int
    def __init__(
        self,
        cells: Cells,
        terms: Terms,
        entries: tuple[Ints | Floats, ...] | None = None,
        least_spread: Floats | None = None,
    ) -> None: ...
    def with_bounds(self, terms: Terms) -> TermTable: ...
