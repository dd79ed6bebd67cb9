from ._solver.design import Design
from ._solver.node_model import NodeModel
from ._typing import Floats, Ints

class Settings:
    constant: bool
    pooled: bool
    adaptive: bool
    ridge: float
    intercept_ridge: float
    lasso: float
    smoothing: float
    tol: float
    max_iter: int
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

class Solver:
    design: Design
    def __init__(
        self,
        design: Design,
        settings: Settings,
        parent: NodeModel | None = None,
        start: NodeModel | None = None,
    ) -> None: ...
    def solve(self) -> NodeModel: ...
