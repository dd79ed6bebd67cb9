from collections.abc import Sequence

import numpy as np

from .._typing import Floats, Ints

def count_slots(positions: Ints, n_values: int, repeats: Floats | None) -> list[float]: ...
def interleave(columns: Sequence[tuple[np.ndarray, Floats | None]], n_rows: int) -> Floats: ...
