"""What the three exports share: checks on what another program can hold, and their error messages.

An "engine" is the program that runs an export: a database, an ONNX runtime or a PMML evaluator.
"""

from __future__ import annotations

import re
from collections.abc import Container
from typing import Any, Literal

import numpy as np

from .._data.encoding import Encoding
from .._data.numbers import MINUS, NumberReader
from .._data.spelling import BOOLEANS, decoded
from .._model.family import Family
from .._model.tree import Tree
from .._model.view import View
from .._scorecard import Scorecard, scorecard
from .._typing import Bools

# As in the predictor, no probability falls below about exp(-200).
LEAST_EXPONENT = -200.0

# Stands for a text that is no number, among levels that are numbers. No such level is near it.
NO_LEVEL = 2.0**60

# Stands for the logarithm of an exposure of 0, since not every engine has minus infinity. A score
# below half of it predicts 0.
NO_EXPOSURE = -1e300

NO_VALUE = {"exposure": "is missing or negative", "offset": "is missing"}
NO_NUMBER = "is not a number as training wrote them"
NO_PERCENT = "lacks the % that training had"
NO_THOUSANDS = "has a point that marked thousands in training"


def level_kind(encoding: Encoding, feature: int) -> Literal["text", "double", "integer"]:
    """Return the type in which an engine can tell a feature's levels apart, or raise
    ``ValueError``.
    """
    levels, name = encoding.matchers[feature].known, encoding.labels[feature]
    numbers = [level for level in levels if isinstance(level, int | float)]
    if not numbers:
        return "text"
    if len(numbers) < len(levels):
        raise ValueError(f"Cannot export column {name!r}: its levels mix text and numbers.")
    if all(abs(number) < 2**53 for number in numbers):
        return "double"
    if all(isinstance(number, int) and abs(number) < 2**63 for number in numbers):
        return "integer"
    raise ValueError(f"Cannot export column {name!r}: its levels do not fit 64-bit integers.")


def may_be_boolean(view: View) -> Bools:
    """Mark the features that may have been columns of booleans, as far as the model shows.

    Some engines need a different cast for such a column.
    """
    tree, fits = view.tree, np.zeros(view.encoding.n_features, dtype=bool)
    fits[view.used_features] = True
    fits[list(view.special)] = False
    fits[tree.feature[(tree.feature >= 0) & ~np.isin(tree.threshold, (0, 0.5, np.inf))]] = False
    for feature, bins in view.encoding.bins.items():
        fits[feature] &= bins.edges.tolist() in ([], [0], [0.5])
    for equations in (tree.leaves, tree.planes):
        slopes = slice(equations.terms.n_slopes)
        features, centre = equations.terms.feature[slopes], equations.centre[:, slopes]
        mean, scale = centre.clip(0, 1), equations.scale[:, slopes]
        # Of all numbers between 0 and 1, flags have the most variance: mean * (1 - mean).
        spreads = (scale == 0) | (scale >= np.sqrt(mean * (1 - mean) / 2)) | view.had_gaps[features]
        ranges = np.isin([equations.low, equations.high], (-np.inf, 0, 1, np.inf)).all(axis=0)
        like = spreads & ranges & (np.abs(centre - mean) < 1e-9) & (scale < 0.51)
        fits[features[~like.all(axis=0)]] = False
    return fits


def plain_labels(view: View) -> list[Any]:
    """Return a classifier's labels, or an empty list for a regressor.

    Raises ``ValueError`` if an engine cannot hold them.
    """
    classes, labels = np.asarray(getattr(view.model, "classes_", [])), view.classes
    labels = list(map(decoded, labels))
    if classes.dtype.kind in "Mm" or not all(map(_is_plain, labels)):
        raise ValueError(
            f"Cannot export labels such as {classes[-1]!r}. Fit on text or on numbers below 2**63."
        )
    return labels


def chosen_points(view: View, points: Any, target: Any = None) -> Tree | None:
    """Check the argument ``points``. Returns the tree of the card, or None."""
    if points is False or points is None:
        return None
    if points is True:
        return scorecard(view.model, target=target).tree
    if not isinstance(points, Scorecard):
        raise TypeError(f"points must be True, False or a card from scorecard, not {points!r}.")
    if not points.is_of(view.model):
        raise ValueError("points is the card of another model. Make one with scorecard(model).")
    return points.tree


def _is_plain(label: Any) -> bool:
    return isinstance(label, str | float) or (isinstance(label, int) and abs(label) < 2**63)


def checked_text(text: str) -> str:
    """Return the text, or raise ``ValueError`` if it holds a character that no engine accepts."""
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError(f"Cannot export {text!r}: it holds a NUL or is not valid Unicode.")
    return text


def escaped(text: str, code_point: str = r"\x{{{:x}}}") -> str:
    """Write a regular expression, in ASCII, that matches just this text.

    ``code_point`` is the format of an escape for one character.
    """

    def escape(character: str) -> str:
        if not " " <= character <= "~":
            return code_point.format(ord(character))
        return character if character.isalnum() or character == " " else f"\\{character}"

    return "".join(map(escape, text))


def sign_replacements(reader: NumberReader) -> dict[str, str]:
    """Return the replacements, in order, that turn a number as training wrote it into plain
    digits.
    """
    signs = {sign: "-" if sign == MINUS else "" for sign in reader.signs}
    return signs | ({",": "."} if reader.style.mark == "," else {})


def number_words(reader: NumberReader) -> list[str]:
    """List the texts whose letters a cell of numbers may hold, in upper or lower case."""
    return [*reader.words, *BOOLEANS, "e" + reader.signs]


def input_name(encoding: Encoding, feature: int) -> str:
    """Return a column's name, for a format that needs one."""
    if not encoding.columns[feature]:
        raise ValueError("Cannot export a column whose name is empty.")
    return checked_text(encoding.columns[feature])


def unknown_link(family: Family) -> ValueError:
    """Make the error for a link that an export does not know how to write."""
    return ValueError(f"Cannot export a model with the {family.link} link in this format.")


def refusal(encoding: Encoding, feature: int, problem: str) -> str:
    """Write the message with which an engine stops at a cell that it must not score."""
    return checked_text(f'lrtc: a cell of column "{encoding.labels[feature]}" {problem}')


def free_name(name: str, taken: Container[str]) -> str:
    """Add underscores to a name until it is not ``taken``."""
    while name in taken:
        name += "_"
    return name
