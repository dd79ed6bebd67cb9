from collections.abc import Sequence

from .._native.workspace import Workspace
from .matrix import Segment, TermMatrix

class Likelihood(Workspace):
    def __init__(
        self,
        matrix: TermMatrix,
        tops: Sequence[Segment],
        unscored: bool = False,
        ties_outputs: bool = False,
    ) -> None: ...
