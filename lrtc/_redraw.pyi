from ._cells import Cells
from ._summary import Distributions
from ._tree import Tree
from ._typing import Floats, Ints

class Redraw:
    def __init__(self, tree: Tree, distributions: Distributions) -> None: ...
    def effects(self, cells: Cells, plus: Ints, minus: Ints) -> Floats: ...
