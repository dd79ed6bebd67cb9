from collections.abc import Callable

from .._leaf import Solver
from .._search.split import Split
from .._solver.node_model import NodeModel
from .._solver.rows import Rows
from .._typing import Floats, Ints

class Trial:
    split: Split
    branch: Ints
    parts: list[Ints]
    solvers: list[Solver]

def best_trial(
    splits: list[Split],
    sample: Rows,
    parent: NodeModel,
    make_solver: Callable[[Ints, NodeModel, Floats | None], Solver],
) -> Trial: ...
