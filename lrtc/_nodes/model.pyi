from .._typing import Floats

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
