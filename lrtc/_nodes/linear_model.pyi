from collections.abc import Sequence

from .._model.scorer import Scorer
from .._native.runtime import Cells
from .._training.dataset import Targets, TermTable
from .._typing import Bools, Floats, Ints

class Rows:
    table: TermTable
    targets: Targets
    rows: Ints
    boost: Floats | None
    n_rows: int
    total_count: float

class Measures(Rows):
    def __init__(
        self,
        table: TermTable,
        targets: Targets,
        rows: Ints,
        by_deviation: bool = ...,
        boost: Floats | None = ...,
    ) -> None: ...

class NodeDesign(Measures):
    def class_sums(self, is_single: bool) -> Floats: ...

class NodeModel:
    intercept: Floats
    coef: Floats
    centre: Floats
    scale: Floats
    spread: Floats
    low: Floats
    high: Floats
    present: Floats
    history: list[tuple[float, float]]
    loss: float
    dof: float
    dispersion: float
    converged: bool
    def blended(self, other: NodeModel, share: float) -> NodeModel: ...
    def along(self, term: int) -> NodeModel: ...

class Residuals(Rows):
    def __init__(
        self,
        table: TermTable,
        targets: Targets,
        rows: Ints,
        boost: Floats | None,
        scores: Floats,
        model: NodeModel,
        inherited: Floats | None,
    ) -> None: ...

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
    def visit(self, places: Ints, own: Scorer, above: Scorer | None) -> HeldOutLosses: ...
    def latest_loss(self) -> float: ...
    def add_up(
        self, spans: Sequence[tuple[HeldOutLosses, int, int]], n_choices: int, reference: int = -1
    ) -> Floats: ...

class HeldOutLosses:
    places: Ints
    rows: Ints
    def part(self, is_kept: Bools) -> HeldOutLosses: ...
