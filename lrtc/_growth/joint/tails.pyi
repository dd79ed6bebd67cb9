from collections.abc import Sequence

from ..._joint.matrix import Segment, TermMatrix

def straighten_tails(root: Segment, matrix: TermMatrix, price: float) -> bool: ...
def departure(
    root: Segment, of_term: Sequence[int], of_line: Sequence[int], reach: float
) -> float: ...
