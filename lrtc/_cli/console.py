"""Writes to the terminal, and handles closed pipes and signals.

Every subcommand prints through these functions. They import nothing heavy until they are called.
"""

from __future__ import annotations

import errno
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

_LONGEST_CELL = 40

_CLOSED_PIPE = (errno.EPIPE, errno.EINVAL)  # the second is Windows' word for it


def tell(message: str) -> None:
    """Write one line to standard error."""
    print("lrtc:", _printable(" ".join(message.split())), file=sys.stderr)


def quoted(cell: object) -> str:
    """Return a cell in quotes for a message, shortened if it is long."""
    text = str(cell)
    return repr(text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "...")


def listed(items: Sequence[object], most: int = 12) -> str:
    """Return the first ``most`` items in quotes, joined by commas."""
    return ", ".join([*map(quoted, items[:most]), *["..."] * (len(items) > most)])


def print_text(text: str) -> None:
    """Print a paragraph, wrapped to the width of a page."""
    from .._explain.wording import PAGE_WIDTH, wrapped  # which would slow down --help

    print(*wrapped(_printable(text), PAGE_WIDTH, "  "), sep="\n")


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print left-aligned columns."""
    from .._explain.wording import columns  # which would slow down --help

    for line in columns([[_printable(cell) for cell in row] for row in rows]):
        print(f"  {line}")


def progress(steps: Iterable[Any] | None, action: str, unit: str) -> Any:
    """Return a progress bar, which appears only on a terminal and after half a second."""
    from tqdm import tqdm

    return tqdm(steps, action, unit=f" {unit}", disable=None, delay=0.5, leave=False)


def _printable(text: str) -> str:
    """Escape control codes, so that a file's text cannot control the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def remarks(*each: str | None) -> str:
    """Join the remarks that are not empty with semicolons."""
    return "; ".join(filter(None, each))


class _BrokenPipeGuard:
    """Wraps a stream so that the work goes on if its reader closes it, as ``head`` does."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._call("write", text)
        return len(text)

    def flush(self) -> None:
        self._call("flush")

    def _call(self, method: str, *arguments: str) -> None:
        try:
            getattr(self._stream, method)(*arguments)
        except OSError as error:
            if error.errno not in _CLOSED_PIPE:
                raise
            discard(self._stream)


def discard(stream: TextIO) -> None:
    """Send further output of a stream to the null device, so that the exit can flush it."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def finishing_cleanly() -> Iterator[None]:
    """Keep the command's files whole if its output is cut off or it is told to stop.

    A closed pipe is ignored. SIGTERM and SIGHUP raise SystemExit, which removes unfinished files.
    """
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(_BrokenPipeGuard(sys.stdout)))
        stack.enter_context(redirect_stderr(_BrokenPipeGuard(sys.stderr)))
        is_main = threading.current_thread() is threading.main_thread()
        for number in (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP")):
            if is_main and number and signal.getsignal(number) == signal.SIG_DFL:  # not under nohup
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
