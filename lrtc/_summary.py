"""What a model keeps of its training table, for its readers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ._training import TrainingSet


@dataclass(frozen=True, eq=False)
class Summary:
    target: str | None  # its name


def summarise(data: TrainingSet, y: Any) -> Summary:
    """``y`` is as the user passed it."""
    name = getattr(y, "name", None)
    return Summary(name if isinstance(name, str) and name else None)
