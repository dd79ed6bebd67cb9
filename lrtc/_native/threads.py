"""Decides how many threads a call may use, from ``n_jobs`` and the limits on the process.

The threads themselves are in ``team``.
"""

from __future__ import annotations

import os
import threading
from functools import cache
from math import prod
from typing import Any

import threadpoolctl

from . import team
from .team import Team

# Under this, asking the system takes a share of the call that threads could not win back.
_CELLS_WORTH_ASKING = 20_000
_N_PROCESSORS = os.cpu_count() or 1


def team_for(n_jobs: int | None, table: Any) -> Team:
    """Return the team of threads for a call on a table, which need not have been checked.

    A small table gets one thread. Otherwise ``None`` takes all that are allowed, -1 takes all
    cores, and -2 all but one.
    """
    shape: Any = getattr(table, "shape", ())
    is_small = len(shape) == 2 and isinstance(shape[0], int) and prod(shape) < _CELLS_WORTH_ASKING
    if is_small or n_jobs == 1:
        return Team(1)
    if n_jobs is None:
        return Team(_threads_allowed())
    return Team(n_jobs if n_jobs > 0 else max(_n_cores() + 1 + n_jobs, 1))


def _threads_allowed() -> int:
    """Return the number of cores, within any limit that joblib or threadpoolctl set on OpenMP."""
    import joblib  # which loads NumPy, and `import lrtc` must not wait for that

    limits = [library.num_threads for library in _openmp().lib_controllers]
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked):
        limits.append(int(asked))
    elif joblib.parallel.get_active_backend()[0].nesting_level:
        return 1  # a worker that was given no share
    return min([_n_cores(), *limits])


def _n_cores() -> int:
    """Return the number of cores within the process's affinity and its container's quota."""
    if hasattr(os, "sched_getaffinity"):
        return _count_cores(len(os.sched_getaffinity(0)))
    return _count_cores.__wrapped__(None)


@cache
def _count_cores(affinity: int | None) -> int:
    """Count the cores. ``affinity`` is only the cache's key, since the quota is slow to read."""
    import joblib

    return int(joblib.cpu_count())


@cache
def _openmp() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="openmp")


class TeamController(threadpoolctl.LibController):
    """Lets threadpoolctl limit the teams as it does OpenMP, for the calling thread.

    threadpoolctl reaches only the libraries that are loaded when a limit is set, and
    scikit-learn's OpenMP may not be loaded until the first fit.
    """

    user_api = "openmp"
    internal_api = "lrtc"
    filename_prefixes = (os.path.basename(team.__file__).lower(),)
    _limit = threading.local()

    def get_num_threads(self) -> int:
        return getattr(self._limit, "n_threads", _N_PROCESSORS)

    def set_num_threads(self, num_threads: int) -> None:
        self._limit.n_threads = max(num_threads, 1)

    def get_version(self) -> None:
        return None


threadpoolctl.register(TeamController)
