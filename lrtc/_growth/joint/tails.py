"""Decides whether a feature's line goes on into a long tail, stops short of it, or needs a ramp."""

from __future__ import annotations

import math

import numpy as np

from ..._config import method
from ..._joint.matrix import Segment, TermKind


def straighten_tails(root: Segment, terms: np.ndarray, price: float) -> bool:
    """Replace each tail's ramp by a line that goes on or stops, whichever fits better.

    The ramp stays if its feature has bends or changes, or if it beats both by ``price``, a squared
    z-score. At an infinite price it never stays. The root's coefficients must be described, and
    lines that go on are changed in ``terms``. Returns whether any ramp was replaced.
    """
    own = root.coefficients
    kind, feature = terms["kind"][own["term"]], terms["feature"][own["term"]]
    if not (kind == TermKind.TAIL).any():
        return False
    shaped: set[int] = set()
    if price < math.inf:
        shaped.update(feature[kind > TermKind.TAIL].tolist())
        for segment in root.walk()[1:]:
            shaped.update(terms["feature"][segment.coefficients["term"]].tolist())

    n_before = root.n_used
    for number in np.unique(own["term"][kind == TermKind.TAIL]).tolist():
        tail = terms[number]
        if tail["feature"] in shaped:
            continue
        ramps = _by_output(own[own["term"] == number])
        lines = _by_output(own[(kind == TermKind.LINE) & (feature == tail["feature"])])
        has_line = np.array_equal(lines["output"], ramps["output"])
        if len(lines) and not has_line and price < math.inf:
            continue
        stops, goes_on = departure(ramps, ramps, 0), math.inf
        if has_line:
            line = terms[lines["term"][0]]
            end, limit = ("ceiling", 1) if tail["low"] == line["high"] else ("floor", 0)
            reach = (tail["high"] / 2 - tail["low"] / 2) / (line["high"] / 2 - line["low"] / 2)
            if line[end] == limit:  # else it goes on already
                goes_on = departure(ramps, lines, reach)
        noise = max(ramps["price"].mean() / method.RAMP_PRICE, 1)
        if min(stops, goes_on) <= price * noise:
            own["variance"][own["term"] == number] = 0
            if goes_on < stops:
                line[end] += reach if limit else -reach
    return root.n_used < n_before


def _by_output(coefficients: np.ndarray) -> np.ndarray:
    return coefficients[coefficients["output"].argsort()]


def departure(term: np.ndarray, line: np.ndarray, reach: float) -> float:
    """Test whether a term's rows have another effect than a line would give them.

    ``term`` and ``line`` are described coefficients, one for each output, and the term's rows lie
    ``reach`` widths along the line. Returns the mean squared z-score.
    """
    with np.errstate(all="ignore"):
        factor = reach * term["scale"] / line["scale"]
        excess = term["slope"] - term["curvature"] * factor * line["value"]
        # The errors are added, since the two estimates may err in opposite directions.
        error = np.sqrt(term["curvature"]) + np.abs(factor) * term["curvature"] / np.sqrt(
            line["curvature"] + 1 / line["slab"]
        )
        squares = (excess / (error + 1e-300)) ** 2
    return float(np.nan_to_num(squares.mean(), nan=np.inf))
