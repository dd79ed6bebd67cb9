import numpy as np
from numpy.typing import NDArray

from .._native.cells import Cells
from .._typing import Ints

def hash_rows(cells: Cells, features: Ints | None = None) -> NDArray[np.uint64]: ...
