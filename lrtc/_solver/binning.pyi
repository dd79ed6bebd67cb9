from .._typing import Floats, Ints
from .rows import Rows

class Binning:
    def __init__(
        self, rows: Rows, features: Ints, sample: Floats, weights: Floats | None
    ) -> None: ...
