"""What both exports need to know of a model."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from typing import Any, Literal

import numpy as np

from .._encoding import Encoding
from .._tree import Equations, Tree
from .._typing import Bools, Floats, Level

# As in the predictor, no probability falls below about exp(-200).
LEAST_EXPONENT = -200.0


def used_terms(equations: Equations) -> Bools:
    return np.asarray(equations.coef.any(axis=(0, 1)))


def used_features(tree: Tree) -> list[int]:
    weighed = (each.terms.feature[used_terms(each)] for each in (tree.leaves, tree.planes))
    return np.unique(np.concatenate([tree.feature[tree.feature >= 0], *weighed])).tolist()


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


def known_levels(encoding: Encoding, feature: int) -> list[Level]:
    """In code order, without the missing level, whose code is the next if there is one."""
    return [level for level in encoding.levels[feature] or () if level is not None]


def level_kind(encoding: Encoding, feature: int) -> Literal["text", "double", "integer"]:
    """The type in which a feature's levels can be told apart."""
    levels, name = known_levels(encoding, feature), encoding.labels[feature]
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


def free_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name
