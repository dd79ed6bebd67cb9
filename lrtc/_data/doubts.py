"""Warns of columns that can be scored, but that look like a mistake.

``numbers`` and ``blanks`` give these warnings. Code that scores rows of its own turns them off.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Unlike a warnings filter, this leaves other threads alone.
_ARE_MADE_UP = ContextVar("are_made_up", default=False)


def warn_of_column(column: str, problem: str) -> None:
    """Warn that the column has this problem, unless ``made_up_rows`` is active."""
    if not _ARE_MADE_UP.get():
        warnings.warn(f"Column {column!r} {problem}.", stacklevel=2)


@contextmanager
def made_up_rows() -> Iterator[None]:
    """Turn the warnings off in this thread, for rows such as the grid of a picture."""
    token = _ARE_MADE_UP.set(True)
    try:
        yield
    finally:
        _ARE_MADE_UP.reset(token)
