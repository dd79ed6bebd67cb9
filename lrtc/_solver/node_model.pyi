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
    offset: Floats | None
    curved: NodeModel | None
    history: list[tuple[float, float]]
    loss: float
    start_loss: float
    dof: float
    dispersion: float
    converged: bool
    def blended(self, other: NodeModel, share: float) -> NodeModel: ...
    @staticmethod
    def measuring(measures: Measures) -> NodeModel: ...
    def on_terms(self, source: Ints) -> NodeModel: ...
    def standing_on(self, curved: NodeModel | None, offset: Floats | None) -> NodeModel: ...
    def after(self, first: NodeModel) -> NodeModel: ...
    def within(self, curved: NodeModel, places: Ints) -> NodeModel: ...
    def step_from(self, parent: NodeModel) -> Floats: ...
    def count_changes(self, parent: NodeModel) -> int: ...
    def along(self, term: int) -> NodeModel: ...
