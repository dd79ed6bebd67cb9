from .._native.workspace import Workspace

class Priors(Workspace):
    unit: float
    total_weight: float
    n_used: int
    dispersion: float
    least_price: float
    price_factor: float
    variances: list[float]
    def __init__(
        self, unit: float, total_weight: float, n_groups: int, price_factor: float = 1
    ) -> None: ...
    def scale_to_base(self) -> None: ...
