"""Divides each feature's values into slots, and describes sets of slots as bins.

A slot is a set of values that a model without slopes cannot tell apart. Points are computed by
slot. A ``Bin`` gives a set of slots in the user's own values, for a program to test or a person to
read.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._data.encoding import Encoding
from .._explain.phrases import range_text
from .._explain.wording import level_text, number
from .._model.regions import Condition, Interval
from .._model.tree import MISSING, SPECIAL
from .._model.view import View
from .._typing import Bools, Floats, Ints, Level

_UNSEEN = "(unseen)"


@dataclass(frozen=True, eq=False)
class Slots:
    """The slots of one feature.

    A number has its intervals, then its special values, then missing. A categorical feature has its
    levels, then unseen.
    """

    edges: Floats | None  # between the intervals; None for a feature with levels of its own
    special: Floats
    cell: Floats  # (n_slots,) a value of the encoded matrix that falls in the slot
    term: Ints  # (n_slots,) the leaves' term that indicates it, or -1
    is_coded: bool  # whether the encoded matrix holds level codes
    has_unseen: bool  # whether the last slot has the code UNSEEN

    def __len__(self) -> int:
        return len(self.cell)

    @property
    def n_intervals(self) -> int:
        return 0 if self.edges is None else len(self.edges) + 1

    @property
    def is_seen(self) -> Bools:
        """Marks every slot but the one for unseen values."""
        return np.arange(len(self)) < len(self) - self.has_unseen

    def allowed_by(self, condition: Condition) -> Bools:
        """Mark the slots that meet a branch's condition."""
        if isinstance(condition, Interval):
            return condition.holds(self.cell)
        return np.append(condition.allowed, condition.takes_other)[: len(self)]

    def shares(self, centre: Floats) -> Floats:
        """Compute each slot's share of the rows whose terms have the means ``centre``.

        The intervals of a number that is not binned have no terms, so the first takes their share.
        """
        shares = np.zeros(len(self))
        shares[self.term >= 0] = centre[self.term[self.term >= 0]]
        shares[0] += 1 - shares.sum()
        return shares

    def effects(self, coef: Floats, centre: Floats) -> Floats:
        """Compute what each slot adds to an equation's score, compared with the average row."""
        is_indicated = self.term >= 0
        terms = self.term[is_indicated]
        effects = np.zeros(len(self))
        effects[is_indicated] = coef[terms]
        effects -= coef[terms] @ centre[terms]
        if self.has_unseen:
            effects[-1] = 0  # an unseen level is the average one
        return effects


def slots_of(view: View, feature: int) -> Slots:
    """Make the slots of a feature."""
    n_levels = view.encoding.n_levels[feature]
    terms = view.tree.terms
    own = np.flatnonzero(terms.feature == feature)
    if n_levels < 0:
        return _number_slots(view, feature, own)
    bins = view.encoding.bins.get(feature)
    has_unseen = bins is None or not bins.has_missing
    term = np.full(n_levels + has_unseen, -1)
    term[: len(own)] = own
    codes = np.arange(len(term), dtype=float)
    edges, special = (None, np.empty(0)) if bins is None else (bins.edges, bins.special)
    return Slots(edges, special, codes, term, True, has_unseen)


def _number_slots(view: View, feature: int, own: Ints) -> Slots:
    """Make the slots of a number that is not binned. The tree's thresholds bound its intervals."""
    tree = view.tree
    terms = view.tree.terms
    edges = np.unique(tree.threshold[(tree.feature == feature) & np.isfinite(tree.threshold)])
    special, missing = (own[terms.level[own] == kind] for kind in (SPECIAL, MISSING))
    cell = np.concatenate([edges, [np.inf], terms.code[special], [np.nan]])
    term = np.concatenate([np.full(len(edges) + 1, -1), special, missing if len(missing) else [-1]])
    return Slots(edges, terms.code[special], cell, term, False, False)


class Bin(NamedTuple):
    """A set of a feature's values.

    It takes a missing value if ``missing``, and any value in ``among``. Of the values that are not
    in ``excluded``, it takes ``low < x <= high``, or all if ``others``.
    """

    low: float = math.nan
    high: float = math.nan
    among: tuple[Level, ...] = ()
    excluded: tuple[Level, ...] = ()
    missing: bool = False
    others: bool = False


class BinWriter:
    """Makes the bins of one feature, and writes them as text.

    Numbers are written in full, so that a reader puts every value in the right bin.
    """

    def __init__(self, encoding: Encoding, feature: int, slots: Slots) -> None:
        self._encoding = encoding
        self._feature = feature
        self._slots = slots
        self._by_presence = encoding.style(feature).by_presence

    def groups(self, points: np.ndarray, allowed: Bools) -> list[Bools]:
        """Group the ``allowed`` slots into the card's lines, and return a mask for each.

        Intervals share a line if they are adjacent and have equal points. The other slots share one
        if they have equal points.
        """
        n = self._slots.n_intervals
        keys = np.where(allowed, points, np.nan)
        runs = np.cumsum(np.append(False, keys[1:] != keys[:-1]))[:n]
        _, first, equals = np.unique(keys[n:], return_index=True, return_inverse=True)
        group: Ints = np.concatenate([runs, n + first[equals]])
        return [group == each for each in np.unique(group[allowed])]

    def bin(self, chosen: Bools) -> Bin:
        """Make the bin of the ``chosen`` slots. The intervals among them must be adjacent."""
        return self._levels(chosen) if self._slots.edges is None else self._numbers(chosen)

    def _numbers(self, chosen: Bools) -> Bin:
        slots = self._slots
        n = self._slots.n_intervals
        assert slots.edges is not None
        low = high = math.nan
        if len(inside := chosen[:n].nonzero()[0]):
            low = float(slots.edges[inside[0] - 1]) if inside[0] else -math.inf
            high = float(slots.edges[inside[-1]]) if inside[-1] < n - 1 else math.inf
        taken = dict(zip(slots.special.tolist(), chosen[n:-1].tolist(), strict=True))
        blanks = self._encoding.number_reader(self._feature).missing_numbers
        taken |= dict.fromkeys(blanks, bool(chosen[-1]))
        among = tuple(x for x, is_in in taken.items() if is_in and not low < x <= high)
        excluded = tuple(x for x, is_in in taken.items() if not is_in and low < x <= high)
        return Bin(low, high, among, excluded, bool(chosen[-1]))

    def _levels(self, chosen: Bools) -> Bin:
        matcher = self._encoding.matchers[self._feature]
        missing = bool(chosen[matcher.null])
        others = bool(chosen[matcher.other])
        if self._by_presence:
            return Bin(missing=missing, others=others)

        def levels(mask: Bools) -> tuple[Level, ...]:
            return tuple(matcher.known[code] for code in mask[: len(matcher.known)].nonzero()[0])

        excluded = levels(~chosen) if others else ()
        return Bin(among=levels(chosen), excluded=excluded, missing=missing, others=others)

    def text(self, bin: Bin, has_full_list: bool) -> str:
        """Write a bin for a line of the card.

        "(unseen)" is clear only if the card lists every level, as ``has_full_list`` says. Otherwise
        a bin that takes unseen levels is written as "any but" the levels that it excludes.
        """
        if self._by_presence:
            return ", ".join(["(filled in)"] * bin.others + [_value(None)] * bin.missing)
        if bin.others and not has_full_list:
            return "any but " + _listed(bin.excluded, not bin.missing)
        if self._slots.edges is None:
            words = [_listed(bin.among, bin.missing), _UNSEEN * bin.others]
        else:
            words = [_interval(bin, ""), _listed(bin.among, bin.missing)]
        return ", ".join(filter(None, words))

    def rule(self, bin: Bin, name: str) -> str:
        """Write a bin as a condition on the feature ``name``, for a segment's rule."""
        if self._slots.edges is None:
            levels, missing = (
                (bin.excluded, not bin.missing) if bin.others else (bin.among, bin.missing)
            )
            if len(levels) + missing == 1:
                return f"{name} {'!' * bin.others}= {_listed(levels, missing)}"
            return f"{name} {'not ' * bin.others}in {{{_listed(levels, missing)}}}"
        tests = [_interval(bin, name), *(f"{name} = {_value(x)}" for x in bin.among)]
        tests = list(filter(None, [*tests, f"{name} is missing" * bin.missing]))
        return tests[0] if len(tests) == 1 else f"({' or '.join(tests)})"


def _value(value: Level) -> str:
    if isinstance(value, float):
        return number(value, None)
    return f'"{value}"' if value == _UNSEEN else level_text(value)


def _listed(values: tuple[Level, ...], missing: bool) -> str:
    return ", ".join(map(_value, [*values, *[None] * missing]))


def _interval(bin: Bin, name: str) -> str:
    """Write a bin's interval with its exceptions, or "" if it has none. ``name`` may be empty."""
    if math.isnan(bin.low):
        return ""
    low, high = _value(bin.low), _value(bin.high)
    if bin.low == -math.inf and bin.high == math.inf:
        text = f"{name} is any number" if name else "any number"
    elif bin.high == math.inf:
        text = range_text(name, low, None)
    elif bin.low == -math.inf:
        text = range_text(name, None, high)
    else:
        text = range_text(name or "x", low, high)
    return text.removeprefix(" ") + f" except {_listed(bin.excluded, False)}" * bool(bin.excluded)
