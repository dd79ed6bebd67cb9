import numpy as np
from numpy.typing import NDArray

from ._cells import Cells
from ._dataset import Targets
from ._typing import Floats, Ints

def hash_rows(cells: Cells) -> NDArray[np.uint64]: ...
def blended_losses(
    targets: Targets, rows: Ints, own: Floats, parent: Floats, shares: Floats, brier: bool = False
) -> Floats: ...
