"""Stores a model's ``Encoding``: the names, levels and bins of its features, and how cells are
read.

``form.py`` puts these entries directly in the ``fitted`` section.
"""

from __future__ import annotations

import math
import sys
from types import NoneType
from typing import Any

import numpy as np

from .._data.bins import Bins
from .._data.conventions import PLAIN, Conventions, Style
from .._data.encoding import Encoding
from .._data.numbers import OTHER_MARK, SIGNS
from .._data.offsets import OffsetColumns
from .._typing import Floats
from .values import entry, list_of, require

_STYLE_TYPES: dict[str, tuple[type, ...]] = {
    "mark": (str,),
    "signs": (str,),
    "fraction_limit": (float, int),
    "is_text": (bool,),
    "null_level": (str,),
    "by_presence": (bool,),
    "blank_share": (float, int),
}


def encode_encoding(encoding: Encoding) -> dict[str, Any]:
    """Encode the ``names``, ``levels``, ``conventions``, ``bins`` and offsets' columns."""
    levels = encoding.unbinned.levels
    return {
        "names": encoding.names and [str.__str__(name) for name in encoding.names],
        "levels": [each if each is None else _plain_levels(each) for each in levels],
        "conventions": encoding.conventions and _encode_conventions(encoding.conventions),
        "bins": [_encode_bins(j, bins) for j, bins in encoding.bins.items()],
        **encoding.offsets._asdict(),
    }


def _encode_bins(feature: int, bins: Bins) -> dict[str, Any]:
    return {
        "feature": feature,
        "edges": bins.edges.tolist(),
        "special": bins.special.tolist(),
        "has_missing": bins.has_missing,
    }


def _encode_conventions(conventions: Conventions) -> dict[str, Any]:
    others = conventions.other_columns
    return {
        "styles": [
            {"feature": j} | _encode_style(style) for j, style in conventions.styles.items()
        ],
        "missing": list(conventions.missing),
        "other_columns": None if others is None else list(others),
    }


def _encode_style(style: Style) -> dict[str, Any]:
    """Encode the fields of a style that differ from the defaults."""
    given = {k: v for k, v in style._asdict().items() if v != getattr(PLAIN, k)}
    return given | {"aliases": list(map(list, style.aliases))} if style.aliases else given


def _plain_levels(levels: tuple[Any, ...]) -> list[Any]:
    """Return the levels as a list, with members of an ``IntEnum`` as plain integers."""
    return [int(x) if isinstance(x, int) and not isinstance(x, bool) else x for x in levels]


def decode_encoding(fitted: Any) -> Encoding:
    """Read and check the encoding in a ``fitted`` section."""
    levels = list_of(entry(fitted, "levels", list), "levels", list, NoneType)
    require(levels, "there are no features")
    for each in filter(None, levels):
        list_of(each, "levels", str, int, float, bool, NoneType)
        require(
            len(set(each)) == len(each)
            and None not in each[:-1]
            and all(math.isfinite(level) for level in each if type(level) is float),
            "a feature's levels are repeated or impossible",
        )
    names = entry(fitted, "names", list, NoneType)
    if names is not None:
        names = tuple(list_of(names, "names", str))
        require(len(set(names)) == len(names) == len(levels), "'names' is not one per feature")
    stored = entry(fitted, "conventions", dict, NoneType)
    conventions = None if stored is None else _decode_conventions(stored, levels)
    bins = _decode_bins(entry(fitted, "bins", list), levels)
    offsets = OffsetColumns(*(entry(fitted, x, int, NoneType) for x in OffsetColumns._fields))
    require(
        all(0 <= j < len(levels) and levels[j] is None and j not in bins for j in offsets.roles)
        and (offsets.exposure is None or offsets.exposure != offsets.offset),
        "'exposure' or 'offset' is not a numeric column of its own",
    )
    own = tuple(x if x is None else tuple(x) for x in levels)
    return Encoding(names, own, conventions, offsets=offsets).with_bins(bins)


def _decode_bins(stored: list[Any], levels: list[Any]) -> dict[int, Bins]:
    bins: dict[int, Bins] = {}
    for each in list_of(stored, "bins", dict):
        feature = entry(each, "feature", int)
        require(
            next(reversed(bins), -1) < feature < len(levels) and levels[feature] is None,
            "'bins' does not list numeric features in order",
        )
        edges, special = (_decode_ascending(each, name) for name in ("edges", "special"))
        bins[feature] = Bins(edges, special, entry(each, "has_missing", bool))
    return bins


def _decode_ascending(stored: dict[str, Any], name: str) -> Floats:
    """Read a list of finite numbers that must ascend strictly."""
    listed = list_of(entry(stored, name, list), name, float, int)
    require(all(abs(x) <= sys.float_info.max for x in listed), f"{name!r} is not finite")
    numbers = np.array(listed, np.float64)
    require((numbers[1:] > numbers[:-1]).all(), f"{name!r} does not ascend")
    return numbers


def _decode_conventions(stored: Any, levels: list[Any]) -> Conventions:
    styles = {}
    for each in list_of(entry(stored, "styles", list), "styles", dict):
        feature = entry(each, "feature", int)
        require(0 <= feature < len(levels), "a style is of a feature that does not exist")
        styles[feature] = _decode_style(each, levels[feature] or [])
    others = entry(stored, "other_columns", list, NoneType)
    return Conventions(
        styles,
        tuple(list_of(entry(stored, "missing", list), "missing", str)),
        None if others is None else tuple(list_of(others, "other_columns", str)),
    )


def _decode_style(stored: dict[str, Any], levels: list[Any]) -> Style:
    style = Style(
        **{k: entry(stored, k, *kinds) for k, kinds in _STYLE_TYPES.items() if k in stored}
    )
    aliases = list_of(
        entry(stored, "aliases", list) if "aliases" in stored else [], "aliases", list
    )
    style = style._replace(aliases=tuple(tuple(list_of(x, "aliases", str)) for x in aliases))
    require(
        all(len(pair) == 2 and pair[1] in levels for pair in style.aliases)
        and style.mark in OTHER_MARK
        and set(style.signs) <= set(SIGNS + OTHER_MARK[style.mark])
        and 0 <= style.fraction_limit <= sys.float_info.max
        and 0 <= style.blank_share <= 1
        and (style.null_level is None or style.null_level in levels)
        and (not style.by_presence or levels[1:] == [None]),
        "a feature's style is impossible",
    )
    return style
