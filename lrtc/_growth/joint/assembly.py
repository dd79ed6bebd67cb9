"""Writes a finished joint model as a ``Tree``, in the user's own units."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..._joint.changes import TermSums
from ..._joint.matrix import COEFFICIENT, Segment, TermKind
from ..._joint.solver import Solver
from ..._model.tree import MISSING, SLOPE, SPECIAL, Changes, Equations, Terms, Tree
from ..._native.team import map_calls
from ..._typing import Floats, Ints
from ..assembly import frozen_tree
from ..node import Node
from .base import JointModel
from .trends import with_trends


def assemble(model: JointModel, solver: Solver, criterion: str) -> Tree:
    """``solver`` made the last fit, whose history every leaf shares."""
    data, segments = model.data, model.root.walk()
    own = np.frombuffer(b"".join(each.coefficients.data for each in segments), COEFFICIENT)
    node = np.arange(len(segments)).repeat([each.n_coefficients for each in segments])
    terms, place, low, high = _stored_terms(model, own["term"])
    nodes = _as_nodes(model, segments, criterion)
    leaves = [each for each in nodes if not each.children]
    centres, scales = _measure(model, terms, place, low, high)
    shares = np.array([leaf.weight for leaf in leaves]) / nodes[0].weight
    centre = 2 * (centres[0] / 2 + shares @ (centres / 2 - centres[0] / 2))

    intercept = np.zeros((len(nodes), model.matrix.n_outputs))
    coef = np.zeros((*intercept.shape, len(terms)))
    _add_coefficients(model, own, node, place, centre, intercept, coef)
    parents = np.arange(len(nodes)).repeat([len(each.children) for each in nodes])
    is_leaf = np.array([not each.children for each in nodes])
    if len(terms.special):
        _make_up_for_points(model, terms, (low, high), centre, intercept, coef)
    _lift_intercepts(nodes, parents, intercept)
    units = data.family.units
    intercept[1:] *= units.unit
    intercept[0], coef = units.of_equation(intercept[0], coef)
    owner, output, term = (each.astype(np.int32) for each in coef.nonzero())
    changes = Changes(centre, intercept.copy(), owner, output, term, coef[owner, output, term])

    for child, parent in enumerate(parents.tolist(), start=1):
        intercept[child] += intercept[parent]
        coef[child] += coef[parent]
    intercept, coef = intercept[is_leaf], coef[is_leaf] + 0.0  # which turns -0.0 into 0.0
    intercept += np.einsum("mkj,mj->mk", coef, centres - centre)
    if not model.settings.clip:
        low, high = terms.start, terms.stop
    elif data.family.has_dispersion and terms.n_slopes:
        low, high = with_trends(model, terms, low, high, coef[:, 0] / units.unit, shares)
    low, high = (side[None].repeat(len(leaves), axis=0) for side in (low, high))
    equations = Equations(terms, intercept, coef, centres, scales, low, high)
    histories = [solver.history if leaf else None for leaf in is_leaf.tolist()]
    converged = ~is_leaf | solver.converged
    return frozen_tree(nodes, data, equations, histories, converged, changes)


def _as_nodes(model: JointModel, segments: list[Segment], criterion: str) -> list[Node]:
    """The segments with their rows and totals. A gain is in nats, or else by CART's criterion."""
    data = model.data
    nodes: dict[Segment, Node] = {}
    for segment in reversed(segments):
        rows, children = model.matrix.order[segment.rows], [nodes[c] for c in segment.children]
        if children:
            totals = sum((child.totals for child in children[1:]), children[0].totals)
        else:
            totals = data.targets.totals(rows)
        node = nodes[segment] = Node(rows, totals, *data.family.weigh(totals), segment.depth)
        node.split, node.children, node.is_imposed = segment.split, children, segment.is_imposed
        node.gain = max(segment.gain, 0.0)
        if children and criterion != "model":
            before, *after = (data.family.impurity(n.totals, criterion) for n in (node, *children))
            node.gain = (before - sum(after)) * data.family.units.squared
    return [nodes[segment] for segment in segments]


def _stored_terms(model: JointModel, in_use: Ints) -> tuple[Terms, Ints, Floats, Floats]:
    """Every plain term, and the ramps and points ``in_use``.

    Returns them, the place there of each of the matrix's terms, and each slope's range. A slope
    that reaches an end of its feature's range is open there.
    """
    plain, data, records = model.terms, model.data, model.matrix.terms
    is_kept = np.arange(len(records)) < model.matrix.n_plain
    is_kept[in_use], is_kept[0] = True, False
    is_indicator = (records["kind"] == TermKind.INDICATOR) | (records["kind"] == TermKind.POINT)
    n_levels, place = data.encoding.n_levels, np.full(len(records), -1)

    ramps = records[is_kept & ~is_indicator]
    opens_down = (ramps["floor"] < 0) | (ramps["low"] <= plain.least[ramps["feature"]])
    opens_up = (ramps["ceiling"] > 1) | (ramps["high"] >= plain.greatest[ramps["feature"]])
    found = zip(
        ramps["feature"].tolist(),
        np.where(opens_down, -np.inf, ramps["low"]).tolist(),
        np.where(opens_up, np.inf, ramps["high"]).tolist(),
        strict=True,
    )
    intervals = list(found)
    # A feature that is constant has a slope all the same, of 0.
    constant = set(np.flatnonzero(plain.least == plain.least).tolist()) | set(plain.codes)
    constant -= set(ramps["feature"].tolist())
    slopes = sorted({*intervals, *((j, -np.inf, np.inf) for j in constant)})
    number = {slope: index for index, slope in enumerate(slopes)}
    place[is_kept & ~is_indicator] = [number[interval] for interval in intervals]
    sloped, start, stop = np.array(slopes).reshape(-1, 3).T.copy()
    sloped = sloped.astype(np.int32)

    flags = (is_kept & is_indicator & (n_levels[records["feature"]] < 0)).nonzero()[0]
    value, flagged = records["low"][flags], records["feature"][flags]
    order = np.lexsort((value, flagged, value == value))
    place[flags[order]] = len(slopes) + np.arange(len(flags))
    value, flagged = value[order], flagged[order]
    fill = plain.fill
    if len(lacking := np.unique(flagged[np.isnan(fill[flagged])])):
        fill = fill.copy()
        fill[lacking] = data.medians(lacking, plain.codes)

    counts = n_levels * (plain.used & (n_levels > 1))
    firsts, levelled = counts.cumsum() - counts, np.arange(len(counts)).repeat(counts)
    levels = (is_kept & (n_levels[records["feature"]] > 0)).nonzero()[0]
    place[levels] = firsts[records["feature"][levels]] + records["low"][levels]
    place[levels] += len(slopes) + len(flags)

    kinds = np.full(len(slopes), SLOPE), np.where(value == value, SPECIAL, MISSING)
    terms = Terms(
        np.concatenate([sloped, flagged, levelled], dtype=np.int32),
        np.concatenate([*kinds, np.arange(len(levelled)) - firsts[levelled]], dtype=np.int32),
        start,
        stop,
        fill[sloped],
        value[value == value],
    )
    least, greatest = (
        np.where(end == end, end, fill)[sloped] for end in (plain.least, plain.greatest)
    )
    return terms, place, np.maximum(start, least), np.minimum(stop, greatest)


def _measure(
    model: JointModel, terms: Terms, place: Ints, low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """Each term's mean and standard deviation in each leaf, from the sums of the matrix's terms.

    The arguments are as ``_stored_terms`` returns them, with -1 as the place of a term not stored.
    """
    own = np.flatnonzero(place >= 0)
    records, stored = model.matrix.terms[own], place[own]
    numbers = np.append(0, own).astype(np.int32)
    leaves = [each for each in model.root.walk() if not each.children]
    found = map_calls(
        lambda leaf: TermSums(model.matrix, leaf, numbers).moments()[:, 1:],
        leaves,
        lambda leaf: 8 * leaf.n_rows * len(numbers),
    )
    mean, deviation = np.stack(found, axis=1)
    deviation[(records["column"] < 0) & (deviation < 1e-6 * np.abs(mean))] = 0  # mere rounding
    is_ramp = stored < terms.n_slopes
    half_low = np.where(is_ramp, records["low"] / 2, 0)
    half_width = np.where(is_ramp, records["high"] / 2 - half_low, 0.5)
    centre, scale = np.zeros((2, len(leaves), len(terms)))
    centre[:, stored] = 2 * (half_low + half_width * mean)
    scale[:, stored] = 2 * (half_width * deviation)
    centre[:, : terms.n_slopes] = centre[:, : terms.n_slopes].clip(low, high)
    firsts = np.flatnonzero((terms.level == 0) & (model.data.encoding.n_levels[terms.feature] == 2))
    centre[:, firsts] = 1 - centre[:, firsts + 1]

    # At a point, the stored slopes read their fill, and the matrix's do not.
    for term, slopes, at_point, at_fill in _points(model, terms, low, high):
        share, old = centre[:, [term]], centre[:, slopes]
        unit = np.maximum(high[slopes] / 2 - low[slopes] / 2, 1e-300)
        before, after = (at_point / 2 - old / 2) / unit, (at_fill / 2 - old / 2) / unit
        shift = share * (after - before)
        square = (scale[:, slopes] / 2 / unit) ** 2 + share * (after**2 - before**2) - shift**2
        centre[:, slopes] = 2 * (old / 2 + shift * unit)
        scale[:, slopes] = 2 * (np.sqrt(square.clip(0)) * unit)
    return centre, scale


def _add_coefficients(
    model: JointModel,
    own: np.ndarray,
    node: Ints,
    place: Ints,
    centre: Floats,
    intercept: Floats,
    coef: Floats,
) -> None:
    """Add the coefficients ``own`` to their nodes' equations, which are about ``centre``."""
    is_intercept = own["term"] == 0
    np.add.at(
        intercept, (node[is_intercept], own["output"][is_intercept]), own["value"][is_intercept]
    )
    own, node = own[~is_intercept], node[~is_intercept]
    records, stored = model.matrix.terms[own["term"]], place[own["term"]]
    is_ramp = (records["kind"] != TermKind.INDICATOR) & (records["kind"] != TermKind.POINT)
    half_low = np.where(is_ramp, records["low"] / 2, 0)
    half_width = np.where(is_ramp, records["high"] / 2 - half_low, 0.5)
    size = own["value"] / own["scale"]
    np.add.at(coef, (node, own["output"], stored), size / 2 / half_width)
    at_centre = (centre[stored] / 2 - half_low) / half_width - own["centre"]
    np.add.at(intercept, (node, own["output"]), size * at_centre)


def _make_up_for_points(
    model: JointModel,
    terms: Terms,
    bounds: tuple[Floats, Floats],
    centre: Floats,
    intercept: Floats,
    coef: Floats,
) -> None:
    """A stored point is a special value, at which slopes read their fill. It takes on the rest."""
    for term, slopes, at_point, at_fill in _points(model, terms, *bounds):
        rest = coef[:, :, slopes] @ (at_point - at_fill)
        coef[:, :, term] += rest
        intercept += rest * centre[term]


def _points(
    model: JointModel, terms: Terms, low: Floats, high: Floats
) -> Iterator[tuple[int, Ints, Floats, Floats]]:
    """Each point's term, its feature's slopes, and their values at the point and at their fill."""
    for term in np.flatnonzero(terms.level == SPECIAL).tolist():
        feature, value = int(terms.feature[term]), terms.code[term]
        if value not in model.terms.codes.get(feature, ()):
            slopes = np.flatnonzero(terms.feature[: terms.n_slopes] == feature)
            bounds = low[slopes], high[slopes]
            yield term, slopes, np.clip(value, *bounds), terms.fill[slopes].clip(*bounds)


def _lift_intercepts(nodes: list[Node], parents: Ints, intercept: Floats) -> None:
    """Move the intercept of each heavier child to its parent, so that a split needs only one."""
    for left in range(len(nodes) - 2, 0, -2):
        heavier = left + (nodes[left + 1].weight > nodes[left].weight * (1 + 1e-9))
        shared = intercept[heavier].copy()
        intercept[parents[left - 1]] += shared
        intercept[left : left + 2] -= shared
