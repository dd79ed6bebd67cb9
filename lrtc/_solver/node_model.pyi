from .._typing import Floats, Ints
from .design import Design

class NodeModel:
    intercept: Floats
    coef: Floats
    centre: Floats
    scale: Floats
    low: Floats
    high: Floats
    present: Floats
    offset: Floats | None
    curved: NodeModel | None
    history: list[tuple[float, float]]
    loss: float
    dof: float
    dispersion: float
    converged: bool
    def blended(self, other: NodeModel, share: float) -> NodeModel: ...
    @staticmethod
    def measuring(design: Design) -> NodeModel: ...
    def on_terms(self, source: Ints) -> NodeModel: ...
    def standing_on(self, curved: NodeModel, offset: Floats) -> NodeModel: ...
    def step_from(self, parent: NodeModel) -> Floats: ...
    def along(self, term: int) -> NodeModel: ...
