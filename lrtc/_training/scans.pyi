from collections.abc import Sequence

from .._native.cells import Cells
from .._typing import Floats, Ints

def column_extremes(cells: Cells) -> Floats: ...
def weights_of_values(
    cells: Cells, weights: Floats | None, features: Ints, values: Floats
) -> Floats: ...
def gather_columns(cells: Cells, features: Ints, step: int) -> Floats: ...
def slope_scores(
    cells: Cells,
    rows: Ints,
    features: Sequence[int],
    residuals: Floats,
    weights: Floats,
    strata: Ints,
) -> Floats: ...
def squares_of_runs(scores: Floats, fewest_runs: int) -> Floats: ...
def has_gap(cells: Cells, feature: int, rows: Ints) -> bool: ...
