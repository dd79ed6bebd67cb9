"""Reading plain values that nothing vouches for."""

from __future__ import annotations

from typing import Any


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(f"The stored model is damaged: {problem}.")


def entry(section: Any, name: str, *kinds: type) -> Any:
    """``section[name]``, which must be exactly one of ``kinds``."""
    require(type(section) is dict and name in section, f"{name!r} is missing")
    require(type(section[name]) in kinds, f"{name!r} has the wrong type")
    return section[name]


def list_of(values: Any, name: str, *kinds: type) -> list[Any]:
    require(
        type(values) is list and set(map(type, values)) <= set(kinds),
        f"{name!r} holds a value of the wrong type",
    )
    return values
