from collections.abc import Sequence

from .._model.scorer import Scorer
from .._native.cells import Cells
from .._training.dataset import Targets
from .._typing import Bools, Floats, Ints

class HeldOut:
    total_weight: float
    def __init__(
        self,
        cells: Cells,
        targets: Targets,
        rows: Ints,
        shares: Floats,
        floors: Floats | None,
    ) -> None: ...
    def visit(self, places: Ints, own: Scorer, above: Scorer | None) -> Visit: ...
    def latest_loss(self) -> float: ...
    def add_up(
        self, spans: Sequence[tuple[Visit, int, int]], n_choices: int, reference: int = -1
    ) -> Floats: ...

class Visit:
    places: Ints
    rows: Ints
    def part(self, is_kept: Bools) -> Visit: ...
