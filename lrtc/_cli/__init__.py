"""The ``lrtc`` command.

``main`` parses the arguments and calls the function that is named like the subcommand, in the
module that ``arguments.build_parser`` gives for it. ``files/`` reads cells, ``columns/`` makes
features of them, and ``large/`` does both for tables that do not fit in memory.
"""

from __future__ import annotations

import functools
import importlib
import io
import sys
import warnings
from collections.abc import Sequence

from .arguments import build_parser, in_options
from .console import discard, finishing_cleanly, tell

_FAILED, _INTERRUPTED, _BROKEN_PIPE = 1, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    options = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings(), finishing_cleanly():
            warn_once = functools.cache(_warn)  # each batch of a file may repeat it
            warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
            # Imported only now, so that --help does not wait for the numeric libraries.
            module = importlib.import_module(f".{options.module}", __name__)
            getattr(module, options.command)(options)
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        discard(sys.stdout)
        return _BROKEN_PIPE
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        if options.traceback:
            raise
        tell(f"error: {_describe(error)}")
        return _FAILED
    return 0


def _warn(message: str) -> None:
    tell(f"warning: {in_options(message)}")


def _describe(error: Exception) -> str:
    """Return the message for the user, which names options and not Python parameters."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename2 or error.filename}: {error.strerror}."  # not a temporary name
    return "Out of memory." if isinstance(error, MemoryError) else in_options(str(error))
