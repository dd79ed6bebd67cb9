from ._nodes.design import Design
from ._nodes.model import NodeModel
from ._typing import Floats

class NodeSettings:
    def __init__(
        self,
        *,
        constant: bool = False,
        pooled: bool = False,
        adaptive: bool = False,
        ridge: float = 1.0,
        intercept_ridge: float = 0.0,
        lasso: float = 0.0,
        signs: Floats | None = None,
        smoothing: float = 1.0,
        tol: float = 1e-10,
        max_iter: int = 100,
        is_single: bool = False,
    ) -> None: ...

class NodeSolver:
    def __init__(
        self,
        design: Design,
        settings: NodeSettings,
        parent: NodeModel | None = None,
        start: NodeModel | None = None,
    ) -> None: ...
    def fit(self) -> NodeModel: ...
