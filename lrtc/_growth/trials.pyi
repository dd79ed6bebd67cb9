from collections.abc import Callable

from .._leaf import NodeSolver
from .._nodes.model import NodeModel
from .._nodes.rows import Rows
from .._search.split import Split
from .._typing import Floats, Ints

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
