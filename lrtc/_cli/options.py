"""Interprets the options that refer to a model: its classes, its reasons and its scorecard.

The subcommands call these once they know the classes.
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

import lrtc

from .._model.fitted import FittedModel
from .._model.view import labels_of
from .._scorecard import Scorecard
from .arguments import N_REASONS, SCALE, flag
from .console import listed, tell


def find_class(classes: Sequence[Any], text: str | None, option: str) -> Any:
    """Return the class that ``text`` names, or None if ``option`` was not given."""
    if text is None:
        return None
    if not len(classes):
        raise ValueError(f"{option} names a class, but this model predicts a quantity.")
    labels = {str(label): label for label in classes}
    text = text.title() if isinstance(classes[0], bool | np.bool_) else text
    if text not in labels:
        raise ValueError(f"{option} is {text!r}, but the classes are {listed(list(labels))}.")
    return labels[text]


def asked_reasons(classes: Sequence[Any], options: Namespace) -> tuple[int, Any]:
    """Return the number of reasons, and the class of ``--reasons-for`` or None."""
    explained = find_class(classes, options.reasons_for, "--reasons-for")
    return options.reasons or (0 if explained is None else N_REASONS), explained


def picture_options(options: Namespace) -> dict[str, Any]:
    """Return what ``--scale`` adds to the call that draws ``--picture``."""
    if options.picture != "effects" and options.scale != "link":
        raise ValueError("--scale needs --picture effects.")
    return {"scale": options.scale} if options.picture == "effects" else {}


def make_card(model: FittedModel, options: Namespace) -> Scorecard:
    """Return the scorecard with the bad class and the scale that the options give."""
    bad = find_class(labels_of(model), options.bad, "--bad")
    scale = {name: value for name in SCALE if (value := getattr(options, name)) is not None}
    card = lrtc.scorecard(model, target=bad, **scale)
    # The default is the second class in sorted order, and "good" sorts after "bad".
    if bad is None and model.tree_.value[0, 1] > model.tree_.value[0, 0]:
        tell(
            f"warning: The points treat {card.target!r} as the bad class, although it is the more "
            "common one. Name the bad class with --bad."
        )
    return card


def card_if_asked(model: FittedModel, options: Namespace) -> Scorecard | None:
    """Return the scorecard if ``--points`` was given, and else None."""
    if options.points:
        return make_card(model, options)
    if given := [name for name in (*SCALE, "bad") if getattr(options, name) is not None]:
        raise ValueError(f"{flag(given[0])} needs --points.")
    return None
