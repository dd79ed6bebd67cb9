from .._native.workspace import Workspace
from .likelihood import Likelihood

class Posterior(Workspace):
    def __init__(self, likelihood: Likelihood) -> None: ...
