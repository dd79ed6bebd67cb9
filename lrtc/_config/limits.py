"""The sizes past which input is refused, so that a fit fails quickly and with a clear message.

``docs/limits.md`` lists them for users.
"""

MAX_RESAMPLES = 10_000
MAX_ROWS = 2**31 - 1024
MAX_CLASSES = 1_000
MAX_LEVELS = 100_000
MAX_DEPTH = 200
MAX_HINGES = 32
MAX_TERMS = 2_000_000
MAX_COEFFICIENTS = 20_000_000  # terms times outputs, in one equation
MAX_DENSIFIED_CELLS = 250_000_000
MAX_CONDITIONS = 200_000  # on the jumps between the leaves of a monotone tree


class OverBudgetError(ValueError):
    """Raised if a model needs more coefficients than ``max_coefficients`` allows."""


def check_limit(count: int, limit: int, what: str) -> None:
    """Raise a ``ValueError`` if ``count`` is over ``limit``. ``what`` names the things counted."""
    if count > limit:
        raise ValueError(f"Too many {what}: {count:,}, where the limit is {limit:,}.")
