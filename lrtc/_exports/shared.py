"""What both exports need to know of a model."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from typing import Any, Literal

import numpy as np

from .._data.encoding import Encoding
from .._model.tree import SPECIAL, Equations, Terms, Tree
from .._typing import Bools, Floats

# As in the predictor, no probability falls below about exp(-200).
LEAST_EXPONENT = -200.0

NO_NUMBER = "is not a number as training wrote them"
NO_PERCENT = "lacks the % that training had"
NO_THOUSANDS = "has a point that marked thousands in training"


def used_terms(equations: Equations) -> Bools:
    return np.asarray(equations.coef.any(axis=(0, 1)))


def used_features(tree: Tree) -> list[int]:
    weighed = (each.terms.feature[used_terms(each)] for each in (tree.leaves, tree.planes))
    return np.unique(np.concatenate([tree.feature[tree.feature >= 0], *weighed])).tolist()


def special_values(terms: Terms) -> dict[int, list[float]]:
    """Of each feature that has some."""
    owners = terms.feature[terms.level == SPECIAL]
    return {
        int(feature): terms.special[owners == feature].tolist() for feature in np.unique(owners)
    }


def level_effects(equations: Equations) -> Iterator[tuple[int, Floats]]:
    """Each categorical feature that matters, and what each of its levels adds to a score.

    The effects have shape (n_equations, n_outputs, n_levels). An unseen level adds 0.
    """
    terms = equations.terms
    firsts = np.flatnonzero(terms.level == 0).tolist()
    for first, stop in zip(firsts, [*firsts[1:], len(terms)], strict=False):
        coef = equations.coef[:, :, first:stop]
        if coef.any():
            mean = np.einsum("mkj,mj->mk", coef, equations.centre[:, first:stop])
            yield int(terms.feature[first]), coef - mean[:, :, None]


def level_kind(encoding: Encoding, feature: int) -> Literal["text", "double", "integer"]:
    """The type in which a feature's levels can be told apart."""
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


def plain_labels(model: Any) -> list[Any]:
    """A classifier's labels as Python values; none for a regressor."""
    classes = np.asarray(getattr(model, "classes_", []))
    labels = classes.tolist()
    if classes.dtype.kind in "Mm" or not all(map(_is_plain, labels)):
        raise ValueError(
            f"Cannot export labels such as {classes[-1]!r}. Fit on text or on numbers below 2**63."
        )
    return labels


def _is_plain(label: Any) -> bool:
    return isinstance(label, str | float) or (isinstance(label, int) and abs(label) < 2**63)


def checked_text(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError(f"Cannot export {text!r}: it holds a NUL or is not valid Unicode.")
    return text


def escaped(text: str, code_point: str) -> str:
    """A regular expression in ASCII for just this text. ``code_point`` formats an escape."""

    def escape(character: str) -> str:
        if not " " <= character <= "~":
            return code_point.format(ord(character))
        return character if character.isalnum() or character == " " else f"\\{character}"

    return "".join(map(escape, text))


def refusal(encoding: Encoding, feature: int, problem: str) -> str:
    """What an engine says when it meets a cell that it must not score."""
    return checked_text(f'lrtc: a cell of column "{encoding.labels[feature]}" {problem}')


def free_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name
