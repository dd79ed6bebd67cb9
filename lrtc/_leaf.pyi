from collections.abc import Callable

from ._nodes.linear_model import NodeDesign, NodeModel, Rows
from ._splitter import Split
from ._typing import Floats, Ints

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
        design: NodeDesign,
        settings: NodeSettings,
        parent: NodeModel | None = None,
        start: NodeModel | None = None,
    ) -> None: ...
    def fit(self) -> NodeModel: ...

class Trial:
    split: Split
    branch: Ints
    parts: list[Ints]
    solvers: list[NodeSolver]

def best_trial(
    splits: list[Split],
    sample: Rows,
    parent: NodeModel,
    make_solver: Callable[[Ints, NodeModel, Floats | None], NodeSolver],
) -> Trial: ...
