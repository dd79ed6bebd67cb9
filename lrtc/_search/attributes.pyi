from .._training.dataset import Targets
from .._typing import Ints

def score_branches(
    targets: Targets, rows: Ints, branch: Ints, n_branches: int
) -> tuple[tuple[float, float, float, float], float]: ...
