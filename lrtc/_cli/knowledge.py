"""Turns the options for signs, segments, special values and bins into a tree's parameters.

``fit`` and ``compare`` call ``apply_knowledge`` after the table has been read, since the options
name its columns and levels.
"""

from __future__ import annotations

import math
import re
from argparse import Namespace
from dataclasses import replace
from typing import Any

import pandas as pd

from .._data.conventions import Conventions
from .._data.levels import UNSEEN, Levels
from .._data.spelling import fold
from .._explain.wording import class_text, level_text
from .columns.dataset import Dataset
from .columns.table import FileTable
from .console import listed, print_text

_MISSING = ("missing", "(missing)")


def apply_knowledge(
    data: Dataset, table: FileTable, options: Namespace, shown: Any
) -> tuple[Dataset, dict[str, Any]]:
    """Return the data with its levels in the given order, and a dict of parameters.

    ``shown`` is the class that the signs refer to, or None for the second class.
    """
    parameters: dict[str, Any] = {"binned": True} if options.binned else {}
    if options.segments_only:
        if not options.segment:
            raise ValueError("--segments-only needs --segment. For one leaf, pass --max-depth 0.")
        parameters["split_features"] = []
    given = ("rising", "falling", "order", "segment", "special", "changes", "bins")
    if not any(getattr(options, name) for name in given):
        return data, parameters
    features = _FeatureOptions(data, table)
    signs = features.signs(options.rising, options.falling)
    data = replace(data, X=features.ordered(options.order, signs))
    found = {
        "segments": [features.segment(text) for text in options.segment],
        "special_values": features.special_values(options.special),
        "change_features": features.find(options.changes, "--changes"),
        "bins": dict(map(features.bins, options.bins)),
        "coef_signs": _of_second_class(signs, data, shown),
    }
    _print_signs(signs, data, shown)
    return data, parameters | {name: value for name, value in found.items() if value}


class _FeatureOptions:
    """Parses the options that name features, and checks them against the data."""

    def __init__(self, data: Dataset, table: FileTable) -> None:
        self._X, self._conventions, self._table = data.X, data.conventions, table

    def signs(self, rising: list[str], falling: list[str]) -> dict[str, int]:
        """Return 1 for each rising column and -1 for each falling one, by name."""
        up, down = self.find(rising, "--rising"), self.find(falling, "--falling")
        if both := [name for name in up if name in down]:
            raise ValueError(f"Column {both[0]!r} cannot be both --rising and --falling.")
        return dict.fromkeys(up, 1) | dict.fromkeys(down, -1)

    def ordered(self, orders: list[str], signs: dict[str, int]) -> pd.DataFrame:
        """Return X with the levels of each ``--order`` as an ordered categorical."""
        X = self._X.copy(deep=False)
        for text in orders:
            names, levels = self._assignment(text, "--order", "grade=low,middle,high")
            for name in names:
                if name not in signs:
                    raise ValueError(f"--order needs --rising or --falling for {name!r}.")
                X[name] = X[name].cat.reorder_categories(
                    self._ordered_levels(name, levels), ordered=True
                )
        for name in signs:
            if len(known := _levels(X[name])) > 2 and not X[name].cat.ordered:
                raise ValueError(
                    f"Column {name!r} has a sign, but its levels have no order: {listed(known)}. "
                    "List them from the lowest up, as in --order COLUMN=low,middle,high."
                )
        return X

    def segment(self, text: str) -> Any:
        """Return one item of ``segments``: a name, or a name with its cuts or groups of levels."""
        names, values = self._split(text, "--segment")
        if len(names) > 1:
            raise ValueError(f"--segment takes one column at a time, not {listed(names)}.")
        name = names[0]
        if values is None:
            return name
        if not _levels(self._X[name]):
            return name, read_numbers(values, name, "--segment", or_missing=True)
        return name, self._groups(name, values, "--segment")

    def bins(self, text: str) -> tuple[str, list[Any]]:
        """Return one item of ``bins``: a name, with its knots or edges or its groups of levels."""
        names, values = self._assignment(text, "--bins", "age=25,40")
        if len(names) > 1:
            raise ValueError(f"--bins takes one column at a time, not {listed(names)}.")
        if not _levels(self._X[names[0]]):
            return names[0], read_numbers(values, names[0], "--bins")
        return names[0], self._groups(names[0], values, "--bins")

    def special_values(self, texts: list[str]) -> dict[str, list[float]]:
        """Return the codes of ``--special``, by column."""
        codes: dict[str, list[float]] = {}
        for text in texts:
            names, values = self._assignment(text, "--special", "months=-1,999")
            for name in names:
                if _levels(self._X[name]):
                    raise ValueError(
                        f"--special is for numbers, but {name!r} is read as levels. To read it as "
                        "numbers, pass --numbers."
                    )
                codes.setdefault(name, []).extend(read_numbers(values, name, "--special"))
        return codes

    def _ordered_levels(self, name: str, text: str) -> list[Any]:
        """Return the levels in the order of ``text``, which must name each of them once."""
        if not (known := _levels(self._X[name])):
            raise ValueError(f"--order is for levels, but {name!r} holds numbers. Add --levels.")
        given = [level for group in self._groups(name, text, "--order") for level in group]
        if len(given) != len(known) or set(given) != set(known):
            raise ValueError(f"--order must list each level of {name!r} once: {listed(known)}.")
        return given

    def _groups(self, name: str, text: str, option: str) -> list[list[Any]]:
        return read_level_groups(text, self._X[name], self._conventions.missing, option)

    def _assignment(self, text: str, option: str, example: str) -> tuple[list[str], str]:
        """Split COLUMNS=VALUES, and refuse it if the values are left out."""
        names, values = self._split(text, option)
        if values is None:
            raise ValueError(f"{option} needs values for {text!r}, as in {option} {example}.")
        return names, values

    def _split(self, text: str, option: str) -> tuple[list[str], str | None]:
        """Split COLUMNS[=VALUES] into names and text. Either side may contain an equals sign."""
        ends = [i for i, character in enumerate(f"{text}=") if character == "="]
        end = max((i for i in ends if self._table.has(text[:i])), default=ends[0])
        return self.find([text[:end]], option), text[end + 1 :] or None

    def find(self, lists: list[str], option: str) -> list[str]:
        """Return the features that an option names."""
        names = [self._table.names[j] for j in self._table.find_all(lists)]
        if absent := [name for name in names if name not in self._X]:
            raise ValueError(f"{option} names {absent[0]!r}, which is the target or is left out.")
        return names


def _levels(column: pd.Series) -> list[Any]:
    """Return the levels of a column, or an empty list if it holds numbers."""
    return column.cat.categories.tolist() if isinstance(column.dtype, pd.CategoricalDtype) else []


def _of_second_class(signs: dict[str, int], data: Dataset, shown: Any) -> dict[str, int]:
    """Return the signs as the library takes them, which is for the second class."""
    is_first = shown is not None and shown == min(data.y.unique())
    return {name: -sign if is_first else sign for name, sign in signs.items()}


def _print_signs(signs: dict[str, int], data: Dataset, shown: Any) -> None:
    """Print each sign with its class and order of levels, since those are easy to get wrong."""
    if not signs or (data.has_classes and data.y.nunique() > 2):  # which the fit refuses
        return
    subject = str(data.y.name)
    if data.has_classes:
        label = max(data.y.unique()) if shown is None else shown
        subject = f"The odds of {class_text(label, subject)}"
    print()
    for direction, verb in ((1, "rise"), (-1, "fall")):
        if names := [_with_order(data.X[name]) for name in signs if signs[name] == direction]:
            print_text(f"{subject} may only {verb} with {', '.join(names)}.")


def _with_order(column: pd.Series) -> str:
    order = " < ".join(map(level_text, _levels(column)))
    return f"{column.name} ({order})" if order else str(column.name)


def read_numbers(text: str, column: str, option: str, or_missing: bool = False) -> list[float]:
    """Parse numbers that are joined by commas. The decimal mark is always a point.

    With ``or_missing``, the word "missing" gives NaN. ``column`` and ``option`` are for messages.
    """

    def read(word: str) -> float:
        if or_missing and fold(word) in _MISSING:
            return math.nan
        try:
            number = float(word[:-1] + "e-2" if word.endswith("%") else word)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise ValueError(f"Column {column!r} holds numbers, but {option} gives it {word!r}.")
        return number

    return [read(word.strip()) for word in text.split(",")]


def read_level_groups(
    text: str, column: pd.Series, missing_words: tuple[str, ...], option: str
) -> list[list[Any]]:
    """Parse text such as "a,b/c" into groups of a column's levels: [["a", "b"], ["c"]].

    The longest match wins, so a level may contain commas and slashes. None stands for missing.
    """
    levels = [*column.cat.categories.tolist(), None]
    matcher = Levels(levels, Conventions(missing=(*missing_words, *_MISSING), other_columns=()), 0)
    pieces = re.split("([,/])", text)  # words, with their separators between them
    groups: list[list[Any]] = [[]]
    while pieces:
        # Among numbers a comma always separates: 1,200 is two levels.
        ends = [1] if matcher.are_numbers else range(len(pieces), 0, -2)
        codes = matcher.read(["".join(pieces[:end]) for end in ends])
        found = [(end, code) for end, code in zip(ends, codes, strict=True) if code != UNSEEN]
        if not found or not "".join(pieces[: found[0][0]]).strip():
            raise ValueError(
                f"{option} names {pieces[0]!r}, but the levels of {column.name!r} are "
                f"{listed(levels[:-1])}."
            )
        end, code = found[0]
        groups[-1].append(levels[code])
        if pieces[end : end + 1] == ["/"]:
            groups.append([])
        pieces = pieces[end + 1 :]
    return groups
