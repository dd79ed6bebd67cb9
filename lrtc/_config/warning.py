"""Issues warnings that point at the user's own line, however deep in the package they arise."""

from __future__ import annotations

import sys
import traceback
import warnings


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning, attributed to the nearest caller outside the private modules."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    level = next((i for i, name in enumerate(modules, 1) if not name.startswith("lrtc._")), 1)
    warnings.warn(message, category, stacklevel=level)
