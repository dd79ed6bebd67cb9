"""Records how a model's training table was written, so that new rows are read alike.

These records are part of the ``Encoding``, and are saved with the model.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Style(NamedTuple):
    """How one column was written. The defaults describe clean numbers or levels."""

    mark: str = ""  # the decimal mark, if training showed it
    signs: str = ""  # all else that stood among the digits, such as "$,"
    fraction_limit: float = 0.0  # among percentages, a bare number past this has lost its sign
    is_text: bool = False  # numbers, booleans or ids that a plain CSV reader leaves as text
    null_level: str | None = None  # the level that such a reader turns into a null
    by_presence: bool = False  # an identifier, of which only being filled in counts
    blank_share: float = 0.0
    aliases: tuple[tuple[str, str], ...] = ()  # full-width spellings in training, with their levels


PLAIN = Style()


@dataclass(frozen=True)
class Conventions:
    """The styles of a model's features, and the user's own words for missing."""

    styles: Mapping[int, Style] = field(default_factory=dict)  # by feature, unless it is plain
    missing: tuple[str, ...] = ()  # the user's own words, folded
    # The columns of the command's training file that are not features. None for a fit in Python.
    other_columns: tuple[str, ...] | None = None

    @property
    def from_file(self) -> bool:
        """Whether the command fitted the model."""
        return self.other_columns is not None

    def style(self, feature: int) -> Style:
        return self.styles.get(feature, PLAIN)
