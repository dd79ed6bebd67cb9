from ..._joint.solver import Segment
from ..._model.tree import Terms
from ..._native.runtime import Workspace
from ..._typing import Floats
from .terms import PlainTerms

class StoredTerms(Workspace):
    """The terms of the stored tree. Make it after the last fit, from all segments breadth first."""

    terms: Terms
    low: Floats
    high: Floats
    def __init__(self, plain: PlainTerms, segments: list[Segment]) -> None: ...
    def moments(self, leaves: list[Segment]) -> tuple[Floats, Floats]: ...
    def changes(self, centres: Floats) -> tuple[Floats, Floats]: ...
    def with_trends(self, coefficients: Floats, shares: Floats) -> Floats: ...
