from .._model.tree import Tree
from .._native.runtime import Cells
from .._typing import Floats, Ints
from .summands import Plan

class Walk:
    def __init__(self, tree: Tree, plan: Plan, n_features: int) -> None: ...

class Background(Walk):
    background_size: int
    def add_background(self, cells: Cells, rows: Ints, groups: Ints, weight: float) -> None: ...
    def close_background(self) -> None: ...

class Game(Background):
    def add_values(self, cells: Cells, order: Ints, group: Ints, out: Floats) -> None: ...
