from .._typing import Floats, Ints
from .measures import Measures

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
    @staticmethod
    def measuring(measures: Measures) -> NodeModel: ...
    def along(self, term: int) -> NodeModel: ...
