from collections.abc import Mapping

import numpy as np

from ..._native.runtime import Cells
from ..._typing import Floats, Ints

def joining_losses(
    heights: Floats,
    weights: Floats,
    excesses: Floats,
    all_shared: Floats,
    all_alone: Floats,
    must_start: np.ndarray,
) -> Floats: ...
def best_partitions(losses: Floats) -> tuple[Floats, Ints]: ...
def extremes_between(
    cells: Cells, thresholds: dict[int, Floats], special: Mapping[int, Floats]
) -> dict[int, Floats]: ...
def level_weights(
    cells: Cells,
    weights: Floats | None,
    equation: Ints,
    n_equations: int,
    features: Ints,
    first_level: Ints,
) -> Floats: ...
