"""How many threads a call may use."""

from __future__ import annotations

import os
from functools import cache
from math import prod
from typing import Any

import joblib

from .team import Team

# Under this, asking the system takes a share of the call that threads could not win back.
_CELLS_WORTH_ASKING = 20_000


def team_for(n_jobs: int | None, table: Any) -> Team:
    """The team for a call on a table, which is not checked yet."""
    shape: Any = getattr(table, "shape", ())
    is_small = len(shape) == 2 and isinstance(shape[0], int) and prod(shape) < _CELLS_WORTH_ASKING
    if is_small or n_jobs == 1:
        return Team(1)
    if n_jobs is None:
        return Team(_threads_allowed())
    return Team(n_jobs if n_jobs > 0 else max(_n_cores() + 1 + n_jobs, 1))


def _threads_allowed() -> int:
    """What OpenMP would use, which is how joblib and threadpoolctl give a process its share."""
    limits = [library.num_threads for library in _openmp().lib_controllers]
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked):
        return min([int(asked), *limits])
    is_a_worker = joblib.parallel.get_active_backend()[0].nesting_level  # that was given no share
    return 1 if is_a_worker else min([_n_cores(), *limits])


@cache
def _n_cores() -> int:
    """Within the process's affinity and its container's quota."""
    return int(joblib.cpu_count())


@cache
def _openmp() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")
