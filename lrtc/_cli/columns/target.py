"""Reads the column to predict, as classes or as a quantity."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from shlex import quote
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._data.conventions import Style
from ..._data.levels import LARGEST_EXACT_WHOLE
from ..._data.spelling import MISSING, fold
from ..._explain.wording import count
from ..._typing import Bools, Floats
from ..console import listed, remarks
from .column import Column
from .kinds import Kind, use_as_identifier
from .levels import learn_levels
from .marks import RETYPE, NumberColumns

# A target of whole numbers with more values than this is a quantity.
_MOST_NUMBERED_CLASSES = 20
# A word for missing in more of a target's rows than this may be the name of a class.
_DOUBTFUL_SHARE = 0.05


class Target(NamedTuple):
    y: pd.Series
    has_classes: bool
    style: Style
    description: str


def find_unlabelled(
    column: Column, kind: Kind, numbers: NumberColumns, classes: Sequence[str]
) -> Bools:
    """``classes`` are words for missing that the user has called classes."""
    unlabelled = are_unlabelled(column, numbers if kind.name == "numbers" else None, classes)
    if kind.name == "dates" or unlabelled.all():
        raise _unfit(column, "holds dates" if kind.name == "dates" else "is empty")
    if kind.name != "numbers":
        _refuse_doubtful_class(column, classes)
    return unlabelled


def are_unlabelled(target: Column, numbers: NumberColumns | None, classes: Sequence[str]) -> Bools:
    """``numbers`` is given if the target holds them."""
    if numbers is None:
        return target.is_missing(MISSING - set(map(fold, classes)))[target.codes]
    return np.isnan(numbers.learn(target, RETYPE)[0])


def _refuse_doubtful_class(target: Column, classes: Sequence[str]) -> None:
    words = MISSING - target.missing_words - {"", "?", *map(fold, classes)}
    counts = target.counts * target.is_among(words)
    if counts.max() > _DOUBTFUL_SHARE * len(target.rows):
        word = target.values[counts.argmax()].as_py().strip()
        raise ValueError(
            f"The target, {target.name!r}, is {word!r} in {count(counts.max(), 'row')}. Pass "
            f"--keep-class={quote(word)} if that is a class, or --missing={quote(word)} to leave "
            "those rows out."
        )


def read_target(
    column: Column,
    numbers: NumberColumns | None,
    options: Namespace,
    tree: str | None,
    is_asked: bool,
) -> Target:
    """``numbers`` is given if the column holds them, and ``is_asked`` if --numbers names it."""
    values: Any
    if numbers is None:
        values, style, remark = learn_levels(column, options.match_case, options.keep_class)
        has_classes = True
        if tree == "linear":
            raise ValueError(
                f"--tree linear predicts a number, but the target, {column.name!r}, holds "
                f"{listed(values.categories, 3)}. Choose another tree or --target."
            )
    else:
        (values, style), remark = numbers.learn(column), ""
        if has_classes := _are_classes(column.name, values, tree, is_asked):
            values = values.astype(np.int64)
    y = pd.Series(values, name=column.name)
    if y.nunique() < 2:
        raise _unfit(column, "has only one value")
    if has_classes and use_as_identifier(column):
        raise _unfit(column, "has another value in nearly every row")
    return Target(y, has_classes, style, remarks(_describe(y, has_classes), remark))


def _are_classes(name: str, numbers: Floats, tree: str | None, is_quantity: bool) -> bool:
    whole = not (numbers % 1).any() and np.abs(numbers).max() < LARGEST_EXACT_WHOLE
    if tree in ("logistic", "multiway"):
        if not whole:
            raise ValueError(
                f"--tree {tree} predicts classes, but the target, {name!r}, is a quantity. "
                "Pass --tree linear, or name another with --target."
            )
        return True
    if tree == "linear" or is_quantity or not whole:
        return False
    return len(pd.unique(numbers)) <= max(2, min(_MOST_NUMBERED_CLASSES, len(numbers) // 2))


def _unfit(column: Column, problem: str) -> ValueError:
    return ValueError(f"The target, {column.name!r}, {problem}. Name another with --target.")


def _describe(y: pd.Series, has_classes: bool, most: int = 6) -> str:
    if not has_classes:
        return f"a quantity, from {y.min():g} to {y.max():g}"
    counts = y.value_counts()
    shown = [f"{label} ({n:,})" for label, n in counts.head(most).items()]
    return f"{len(counts)} classes: {', '.join(shown + ['...'] * (len(counts) > most))}"
