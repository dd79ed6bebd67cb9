from .._nodes.residuals import Residuals
from .._training.dataset import Targets
from .._typing import Ints

class Statistic:
    chance_gain: float

class Impurity(Statistic):
    def __init__(self, targets: Targets, rows: Ints, criterion: str = "gini") -> None: ...

class ScoreTest(Statistic):
    def __init__(
        self,
        residuals: Residuals,
        ridge: float,
        slope_ridge: float = 1,
        max_slopes: int = 0,
        max_cuts: int = 0,
    ) -> None: ...
