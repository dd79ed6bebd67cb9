"""Rewords the library's messages, so that they name options and not parameters."""

from __future__ import annotations

import re

from .arguments import PARAMETERS, SCALE, flag

_NAMES = [*PARAMETERS, *SCALE, "segments", "binned", "cutoffs", "confidence", "background"]
_NAMES += ["coef_signs", "special_values", "n_bins", "true_risk", "reasons", "sample_weight"]
_PHRASES = {
    "Fit LogisticModelTree(binned=True)": "Run lrtc fit with --binned",
    "set split_features=[]": "pass --segments-only",
}
# Users' text is in quotes, and is passed over.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_PARAMETER = rf"(?<![^\s(])({'|'.join(_NAMES)})(=|(?=[.,:;)]?(?:\s|$)))"
_PATTERN = re.compile("|".join([_QUOTED, _PARAMETER, *map(re.escape, _PHRASES)]))


def in_options(message: str) -> str:
    return _PATTERN.sub(_reworded, message)


def _reworded(match: re.Match[str]) -> str:
    name, equals = match.groups()
    if name is None:
        return _PHRASES.get(match[0], match[0])
    is_plain_word = "_" not in name and not equals and match.start() > 0
    return match[0] if is_plain_word else flag(name) + " " * bool(equals)
