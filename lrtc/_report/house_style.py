"""Draws under matplotlib's default settings, whatever the user's are."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib as mpl

# matplotlib reads its settings from one global table, and its caches are not safe in threads.
_ONE_AT_A_TIME = threading.RLock()
# These concern windows and the session, not what a figure looks like.
_NOT_OF_THE_PICTURE = ("backend", "interactive", "toolbar", "webagg.", "figure.max_open_warning")


@contextmanager
def default_settings() -> Iterator[None]:
    """Only the settings that differ are set and put back, so another thread's changes last."""
    with _ONE_AT_A_TIME:
        theirs = {
            name: mpl.rcParams[name]
            for name in mpl.rcParamsDefault
            if not name.startswith(_NOT_OF_THE_PICTURE)
            and mpl.rcParams[name] != mpl.rcParamsDefault[name]
        }
        try:
            mpl.rcParams.update({name: mpl.rcParamsDefault[name] for name in theirs})
            yield
        finally:
            mpl.rcParams.update(theirs)
