"""The last steps of a joint model: fits all coefficients together, and keeps those worth reading.

``fitting`` calls ``finish`` on the pruned tree. It also meets ``max_coefficients``.
"""

from __future__ import annotations

import math

import numpy as np

from ..._config import method, tuning
from ..._config.limits import OverBudgetError
from ..._joint.score_tests import TermSums
from ..._joint.solver import Role, Segment, Solver, TermKind
from ..._native.team import map_calls
from .base import JointModel
from .growth import offer_changes


def finish(model: JointModel, was_pruned: bool) -> Solver:
    """Fit a pruned tree as a whole, offer every segment more, and drop what adds nothing.

    ``was_pruned`` says that the matrix's scores may still hold splits that are gone. Returns the
    solver of the last fit.
    """
    segments, settings = model.root.walk(), model.settings

    # 1. Fit all coefficients together.
    if len(segments) > 1:
        model.root.forget_unused()  # each of the base's candidates costs a column in every leaf
        model.solve(n_updates=0, unscored=was_pruned)
    elif was_pruned:
        model.rescore()

    # 2. Offer more candidates, select among them, and learn the priors again.
    model.offer_curves()
    if len(segments) > 1:
        _offer_more_changes(model)
    if not settings.selects:
        for segment in segments[1:]:
            _offer_all_changes(model, segment)
    model.keeps_plain_terms = False
    model.solve(n_updates=2)

    # 3. Shorten the model: drop weak coefficients and tails, and merge levels that are alike.
    if settings.selects:
        solver, base = Solver(model.matrix, [model.root], model.priors), model.root.coefficients
        roles = base["role"].copy()
        base["role"][model.is_required(base) & (base["variance"] > 0)] = Role.FIXED  # so they stay
        solver.describe(_drop_threshold(model))
        base["role"] = roles
        for segment in segments:
            segment.forget_unused()
    is_over_budget = (
        settings.max_coefficients and _count_coefficients(model) > settings.max_coefficients
    )
    if model.straighten_tails() or is_over_budget:
        model.solve(n_updates=0, selects=False, unscored=True)
    if settings.selects:
        if settings.max_coefficients is not None:
            _meet_budget(model, settings.max_coefficients)
        _merge_levels(model)

    # 4. Fit what is left, to the user's tolerance.
    return model.solve(n_updates=0, selects=False, tol=settings.tol, unscored=True)


def _offer_more_changes(model: JointModel) -> None:
    """Offer a few more changes to every segment below the root.

    Only the smaller child of each split is summed. Its sibling's sums are the parent's less those.
    """
    matrix, terms = model.matrix, model.changeable_terms()

    def offer_to_children(pair: tuple[Segment, TermSums]) -> list[tuple[Segment, TermSums]]:
        children = sorted(pair[0].children, key=lambda child: child.n_rows)
        pairs = list(zip(children, pair[1].parted(*children), strict=True))
        for child, sums in pairs:
            offer_changes(model, child, sums)
        return [(child, sums) for child, sums in pairs if child.children]

    level = [(model.root, TermSums(matrix, model.root, terms, with_residuals=True))]
    while level:
        found = map_calls(offer_to_children, level, lambda pair: 8.0 * pair[0].n_rows * len(terms))
        level = [pair for pairs in found for pair in pairs]


def _drop_threshold(model: JointModel) -> float:
    """Return the squared z-score under which a coefficient is dropped.

    Beyond a floor, one per cent more coefficients must take ``LOSS_PER_SIZE`` per cent off the log
    loss, the deviance, or the root mean squared error, in which each row counts for one nat. A
    significant coefficient always stays.
    """
    priors = model.priors
    nats = model.root.loss / priors.dispersion
    if model.data.family.stored.scores_in_target_units:
        nats = priors.total_weight
    worth = 2 * method.LOSS_PER_SIZE * nats / priors.price_factor / _count_coefficients(model)
    return model.settings.drop_factor * min(method.DROP_PRICE + worth, method.SIGNIFICANT)


def _offer_all_changes(model: JointModel, segment: Segment) -> None:
    """Offer a segment the plain terms free of charge, or the best of them if they are very many."""
    plain = model.changeable_terms(np.arange(model.matrix.n_plain, dtype=np.int32))
    sums = TermSums(model.matrix, segment, plain, with_residuals=True)
    sums.offer_changes(segment, model.priors, tuning.MOST_IN_A_BLOCK // 4, 1.0, price=0)
    own = segment.coefficients
    own["price"][own["term"] < model.matrix.n_plain] = 0


def _merge_levels(model: JointModel) -> None:
    """Merge each segment's levels that differ by less than their errors, by Ward's rule."""
    n_levels = model.data.encoding.n_levels
    if n_levels.max() <= 2:
        return
    own, owners = model.root.all_coefficients()
    terms = model.matrix.terms.take(own["term"])
    is_level = (terms["kind"] == TermKind.INDICATOR) & (own["variance"] > 0) & (terms["sign"] == 0)
    is_level &= (n_levels[terms["feature"]] > 2) & ~model.is_required(own)
    if np.count_nonzero(is_level) < 2:
        return

    # Sort the levels by value, within each segment, feature and output.
    places = is_level.nonzero()[0]
    key = owners.astype(np.int64) * len(n_levels) + terms["feature"]
    key = (key * model.matrix.n_outputs + own["output"])[places]
    order = np.lexsort((own["value"][places], key))
    places, key = places[order], key[order]
    weight = (own["precision"] + 1 / np.maximum(own["variance"], 1e-300))[places]
    total, starts = weight * own["value"][places], np.arange(len(places))

    # ``starts`` marks the runs of merged levels. Each round joins the locally closest pairs.
    while len(starts) > 1:
        sizes, sums = np.add.reduceat(weight, starts), np.add.reduceat(total, starts)
        cost = np.diff(sums / sizes) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])
        cost[key[starts[1:]] != key[starts[:-1]]] = np.inf
        beside = np.concatenate([[np.inf], cost, [np.inf]])
        merges = (cost < method.MERGE_PRICE) & (cost < beside[:-2]) & (cost <= beside[2:])
        if not merges.any():
            break
        starts = starts[np.append(True, ~merges)]
    if len(starts) == len(places):
        return

    # The first level of a run is its leader, whose value the others share. The solver takes the
    # nearest coefficient before them for their leader, so the records are put in that order.
    sizes = np.diff(starts, append=len(places))
    levels = own.take(places)
    levels["leader"] = levels["term"][starts].repeat(sizes)
    levels["leader"][starts] = -1
    levels["variance"][starts] = np.add.reduceat(levels["variance"], starts) / sizes
    levels["value"][starts] = np.add.reduceat(total, starts) / np.add.reduceat(weight, starts)
    own[places] = levels
    order = np.append((~is_level).nonzero()[0], places)
    merged, start = own.take(order[owners[order].argsort(kind="stable")]), 0
    for segment in model.root.walk():
        end = start + segment.n_coefficients
        segment.coefficients, start = merged[start:end], end


def _meet_budget(model: JointModel, most: int) -> None:
    """Drop the weakest coefficients in rounds, until at most ``most`` are left.

    A split goes too once it has no coefficient left.
    """
    n_outputs = model.matrix.n_outputs
    if most < n_outputs:
        raise OverBudgetError(f"max_coefficients is {most}, but {n_outputs} classes need one each.")
    least = n_outputs * (1 + sum(segment.is_imposed for segment in model.root.walk()))
    if most < least:
        raise OverBudgetError(f"max_coefficients is {most}, but segments needs {least} intercepts.")
    while (count := _count_coefficients(model)) > most:
        # Dropping a change may save a split's intercept too, so only half of the excess goes.
        _drop_weakest(model, math.ceil(min(method.BUDGET_SHARE * count, (count - most) / 2)))
        _prune_empty_splits(model.root)


def _drop_weakest(model: JointModel, most: int) -> None:
    """Drop up to ``most`` of the weakest coefficients, and fit the others again.

    They go one at a time, so a term stays if it makes up for another that went. The stronger ones
    are held in the model, because each drop can weaken them, and then nearly all would follow.
    """
    segments = model.root.walk()
    solver = Solver(model.matrix, [model.root], model.priors)
    solver.describe()
    records = [segment.coefficients for segment in segments]
    own = np.concatenate(records)
    squares = own["slope"] ** 2 / (own["curvature"] + 1 / np.maximum(own["variance"], 1e-300))
    squares[(own["role"] == Role.FIXED) | (own["variance"] == 0)] = np.inf
    weakest = squares.argsort(kind="stable")[: min(most, np.isfinite(squares).sum())]
    roles = np.full_like(own["role"], Role.FIXED)
    roles[weakest] = own["role"][weakest]
    _set_roles(records, roles)
    solver.describe(squares[weakest].max(initial=0) * (1 + 1e-6) + 1e-12)
    _set_roles(records, own["role"])
    solver.fit(0, method.GROWTH_TOL, method.BUDGET_STEPS, selects=False)
    for segment in segments:
        segment.forget_unused()


def _set_roles(records: list[np.ndarray], roles: np.ndarray) -> None:
    """Write ``roles`` into the records of the segments, which they cover end to end."""
    start = 0
    for own in records:
        own["role"], start = roles[start : start + len(own)], start + len(own)


def _prune_empty_splits(root: Segment) -> None:
    """Remove the splits below which nothing changes, except for the user's own."""
    for segment in reversed(root.walk()):
        if not segment.is_imposed and not any(c.children or c.n_used for c in segment.children):
            segment.children = ()


def _count_coefficients(model: JointModel) -> int:
    """Return an upper bound on the number of coefficients in the finished model.

    A split has an intercept for each output that changes below it. The indicator of a single value
    is stored apart from its feature's slopes, so it needs a coefficient wherever they have one.
    """
    segments, terms = model.root.walk(), model.matrix.terms
    own, owners = model.root.all_coefficients()
    is_change = (own["variance"] > 0) & (owners > 0)
    count = model.root.n_used + np.count_nonzero(own["term"][is_change])
    changed: dict[Segment, set[int]] = {segment: set() for segment in segments}  # in it or below
    outputs = own["output"][is_change].tolist()
    for owner, output in zip(owners[is_change].tolist(), outputs, strict=True):
        changed[segments[owner]].add(output)
    for segment in reversed(segments):
        below = {output for child in segment.children for output in changed[child]}
        changed[segment] |= below
        count += len(below)
    in_base = own["term"][owners == 0]
    points = in_base[terms["kind"][in_base] == TermKind.POINT]
    if len(points):
        features = terms["feature"][np.unique(points)]
        n_points = np.bincount(features, minlength=model.data.cells.n_columns + 1)
        followed = own["term"][owners >= (model.matrix.n_outputs == 1)]
        count += n_points[terms["feature"][followed]].sum()
    return int(count)
