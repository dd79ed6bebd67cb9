from .._training.dataset import Targets
from .._typing import Floats, Ints

def blended_losses(
    targets: Targets, rows: Ints, own: Floats, parent: Floats, shares: Floats, floors: Floats | None
) -> Floats: ...
