from .._native.cells import Cells
from .._typing import Floats, Ints
from .records import Distributions
from .tree import Tree

class Redraw:
    def __init__(self, tree: Tree, distributions: Distributions) -> None: ...
    def effects(self, cells: Cells, plus: Ints, minus: Ints) -> Floats: ...
