"""Complete each estimator's docstring, so that a parameter is described only once.

This runs when the class is defined. ``help``, the reference and ``docs/parameters.md`` all read
the completed text.
"""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import TypeVar

from sklearn.base import ClassifierMixin

_Class = TypeVar("_Class", bound=type)

_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+) : .*(?:\n(?: .*)?$)*", re.MULTILINE)
_DEFAULT = re.compile(r"(?<=, default=).*")


def documented(like: type | None = None) -> Callable[[_Class], _Class]:
    """Return a decorator that lists all parameters and fitted attributes in a class's docstring.

    Those that the class does not describe take their text from ``like``, or from their property.
    """

    def complete(cls: _Class) -> _Class:
        if cls.__doc__:  # python -OO strips them
            own = _sections(cls)
            inherited = _sections(like) if like else {}
            filled = {
                "": own.pop(""),
                "Parameters": _parameters(cls, _entries("Parameters", inherited, own)),
                "Attributes": _attributes(cls, _entries("Attributes", inherited, own)),
            }
            cls.__doc__ = _joined(filled | {k: v for k, v in own.items() if k not in filled})
        return cls

    return complete


def _sections(described: object) -> dict[str, str]:
    """Split a docstring by heading. The opening paragraphs have the heading ""."""
    parts = ["", *_HEADING.split(inspect.cleandoc(described.__doc__ or ""))]
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))


def _entries(heading: str, *docstrings: dict[str, str]) -> dict[str, str]:
    """Return the entries of one section by name. A later docstring overrides an earlier one."""
    text = "\n".join(sections.get(heading, "") for sections in docstrings)
    return {entry[1]: entry[0].rstrip() for entry in _ENTRY.finditer(text)}


def _parameters(cls: type, entries: dict[str, str]) -> str:
    """Write the Parameters section, in the order and with the defaults of the signature."""
    return "\n".join(
        _with_default(entries[name], parameter.default)
        for name, parameter in inspect.signature(cls).parameters.items()
        if name in entries
    )


def _with_default(entry: str, default: object) -> str:
    text = f'"{default}"' if isinstance(default, str) else repr(default)
    return _DEFAULT.sub(lambda _: text, entry, count=1)


def _attributes(cls: type, entries: dict[str, str]) -> str:
    """Write the Attributes section, with an entry for each fitted property too."""
    if not issubclass(cls, ClassifierMixin):
        entries.pop("classes_", None)
    for name in dir(cls):
        if re.fullmatch(r"[a-z]\w*_", name) and name not in entries:
            sections = _sections(getattr(cls, name))
            kind = sections.get("Returns", "").partition("\n")[0]
            entries[name] = f"{name} : {kind}\n{textwrap.indent(sections[''], '    ')}"
    return "\n".join(entries[name] for name in sorted(entries))


def _joined(sections: dict[str, str]) -> str:
    blocks = (f"{k}\n{'-' * len(k)}\n{text}" if k else text for k, text in sections.items())
    return "\n\n".join(blocks) + "\n"
