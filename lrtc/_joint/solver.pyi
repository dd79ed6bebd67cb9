from collections.abc import Sequence
from typing import Any

from .matrix import Segment, TermMatrix
from .newton import Newton
from .posterior import Posterior
from .priors import Priors

class Solver(Newton):
    posterior: Posterior
    def __init__(
        self,
        matrix: TermMatrix,
        tops: Sequence[Segment],
        priors: Priors,
        unscored: bool = False,
        ties_outputs: bool = False,
    ) -> None: ...
    def fit(
        self, n_updates: int, tol: float, max_steps: int, selects: bool = True, share: float = 0
    ) -> None: ...
    def rescore(self) -> None: ...
    def follow(self, guide: Any) -> None: ...
    def describe(self, least_z: float = 0) -> None: ...
    def foresee(self) -> float: ...
