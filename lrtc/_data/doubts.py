"""Warnings about rows that can be scored, but look like a mistake."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Unlike a warnings filter, this leaves other threads alone.
_ARE_MADE_UP = ContextVar("are_made_up", default=False)


def doubt(column: str, problem: str) -> None:
    if not _ARE_MADE_UP.get():
        warnings.warn(f"Column {column!r} {problem}.", stacklevel=2)


@contextmanager
def made_up_rows() -> Iterator[None]:
    """For rows that the user never gave, such as the grid of a picture."""
    token = _ARE_MADE_UP.set(True)
    try:
        yield
    finally:
        _ARE_MADE_UP.reset(token)
