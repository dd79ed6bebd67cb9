class Newton:
    converged: bool
    @property
    def history(self) -> list[tuple[float, float]]: ...
