from .._typing import Ints
from .split import Split
from .statistics import ScoreTest

def best_foreseen(splits: list[Split], test: ScoreTest) -> tuple[Split, Ints]: ...
