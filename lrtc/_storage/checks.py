"""Checks the values in a loaded tree, whose arrays already have the right shapes.

Compiled code trusts its indices, so a damaged model must be refused here, before it can cause a
crash.
"""

from __future__ import annotations

import numpy as np

from .._config.limits import MAX_DEPTH
from .._data.offsets import OffsetColumns
from .._model.pieces import pooled_scale
from .._model.tree import LEAF, MISSING, PLANE, SLOPE, SPECIAL, STOP, Equations, Terms, Tree
from .._typing import Bools, Ints
from .values import require

# No fit comes near these, and past them a reader's arithmetic overflows.
_LARGEST_LOGIT = 1e12
_MOST_DEVIATIONS = 1e150


def check_tree(tree: Tree, n_levels: Ints) -> None:
    """Raise ``ValueError`` unless the tree is safe to use. ``n_levels`` is that of the encoding."""
    _check_links(tree)
    _check_splits(tree, n_levels)
    can_end = _check_branches(tree, n_levels)
    has_equation = tree.equation >= 0
    require(has_equation[can_end].all(), "a row can end at a node with no equation")
    _check_numbering("equation", tree.equation, has_equation, len(tree.statistics.centre))
    _check_numbering("plane", tree.plane, tree.feature == PLANE, len(tree.planes.centre))
    _check_changes(tree)
    with np.errstate(over="ignore", invalid="ignore"):  # in deriving the leaves' equations
        for equations in (tree.leaves, tree.planes):
            _check_terms(equations.terms, n_levels)
            _check_numbers(equations)
    _check_records(tree)
    _check_stand_ins(tree)
    if not tree.family.scores_in_target_units:
        _check_logits(tree)


def check_offsets(tree: Tree, offsets: OffsetColumns) -> None:
    """Raise ``ValueError`` unless the tree's family can take this exposure and offset."""
    require(offsets.exposure is None or tree.family.link == "log", "its link takes no 'exposure'")
    require(offsets.offset is None or tree.family.link != "softmax", "its link takes no 'offset'")


def _check_numbering(name: str, index: Ints, has_one: Bools, count: int) -> None:
    """Check that ``index`` numbers, in order, the ``count`` nodes that have an equation."""
    require(
        np.array_equal(index, _starts(has_one)) and has_one.sum() == count,
        f"{name!r} does not number the equations in order",
    )


def _check_logits(tree: Tree) -> None:
    """Refuse huge logits and logarithms.

    Unlike the scores of squared error, they have no unit that could make them large.
    """
    leaves = tree.leaves
    for logits in (tree.class_offset, leaves.intercept, leaves.coef[..., leaves.terms.n_slopes :]):
        require((np.abs(logits) < _LARGEST_LOGIT).all(), "a logit is impossibly large")


def _check_stand_ins(tree: Tree) -> None:
    """Check that the stand-in for a missing number is not absurdly far from its feature's
    values.
    """
    leaves, n = tree.leaves, tree.leaves.terms.n_slopes
    features = leaves.terms.feature[:n]
    spread = np.zeros(features.max(initial=0) + 1)
    with np.errstate(over="ignore", invalid="ignore"):
        np.maximum.at(spread, features, pooled_scale(tree)[:n])
        distance = np.abs(leaves.terms.fill - leaves.centre[0, :n]) / _MOST_DEVIATIONS
    is_far = (distance > spread[features]) & (spread[features] > 0)
    require(not is_far.any(), "the stand-in for a missing number is impossibly far from its rows")


def _starts(sizes: Ints | Bools, first: int = 0) -> Ints:
    """Return where each item begins when items of these sizes are laid end to end; -1 for an empty
    one.
    """
    return np.where(sizes > 0, first + sizes.cumsum(dtype=np.int64) - sizes, -1)


def _check_links(tree: Tree) -> None:
    """Check that the nodes form a tree in breadth-first order, within the limit on depth."""
    counts, inner = tree.n_children, np.flatnonzero(tree.n_children)
    require(
        (counts >= 0).all()
        and counts.sum(dtype=np.int64) == tree.n_nodes - 1
        and np.array_equal(tree.first_child, _starts(counts, first=1))
        and (tree.first_child[inner] > inner).all(),
        "the nodes are not a tree in breadth-first order",
    )
    last_of_next_level, last = counts.cumsum(), 0
    for _ in range(min(MAX_DEPTH, len(inner))):
        last = int(last_of_next_level[last])
    require(last == tree.n_nodes - 1, f"the tree is deeper than {MAX_DEPTH}")


def _check_splits(tree: Tree, n_levels: Ints) -> None:
    require(
        ((tree.feature >= PLANE) & (tree.feature < len(n_levels))).all(),
        "a split is on a feature that does not exist",
    )
    require(
        np.array_equal(tree.feature == LEAF, tree.n_children == 0),
        "a leaf has children, or a split has none",
    )
    require((tree.threshold > -np.inf).all(), "a threshold is not a number")


def _check_branches(tree: Tree, n_levels: Ints) -> Bools:
    """Check that every branch leads to a child. Returns whether a row can end at each node."""
    inner = tree.feature != LEAF
    sizes = np.where(tree.feature >= 0, n_levels[np.maximum(tree.feature, 0)], -1)
    require((tree.n_children[inner & (sizes < 0)] == 2).all(), "a cut does not have two sides")
    require(
        sizes.all()
        and np.array_equal(tree.level_start, _starts(sizes.clip(0)))
        and sizes.clip(0).sum(dtype=np.int64) == len(tree.level_branch),
        "a categorical split does not have a branch for each level",
    )
    nodes = np.arange(tree.n_nodes)
    owner = np.concatenate([nodes[inner], nodes.repeat(sizes.clip(0))])
    branch = np.concatenate([tree.fallback[inner], tree.level_branch])
    require(((branch >= STOP) & (branch < tree.n_children[owner])).all(), "a branch has no child")
    can_end = ~inner
    can_end[owner[branch == STOP]] = True
    return can_end


def _check_terms(terms: Terms, n_levels: Ints) -> None:
    """Check that the terms are in the order that ``Terms`` states, and match the features."""
    require(
        ((terms.feature >= 0) & (terms.feature < len(n_levels))).all(),
        "a term is of a feature that does not exist",
    )
    ends = np.cumsum([terms.n_slopes, np.count_nonzero(terms.level == MISSING), len(terms.special)])
    sloped, gaps, coded, levelled = np.split(terms.feature, ends)
    n_numeric, kinds = ends[-1], np.repeat([SLOPE, MISSING, SPECIAL], np.diff(ends, prepend=0))
    categorical, counts = np.unique(levelled, return_counts=True)
    require(
        np.array_equal(terms.level[:n_numeric], kinds)
        and n_numeric <= len(terms)
        and (n_levels[terms.feature[:n_numeric]] < 0).all()
        and (np.diff(sloped) >= 0).all()
        and (np.diff(gaps) > 0).all()
        and (np.diff(coded) >= 0).all()
        and (np.diff(levelled) >= 0).all()
        and np.array_equal(counts, n_levels[categorical])
        and np.array_equal(
            terms.level[n_numeric:], np.arange(len(levelled)) - _starts(counts).repeat(counts)
        ),
        "the terms are out of order, or do not match the features",
    )
    require(
        (terms.start < terms.stop).all() and not np.isinf(terms.fill).any(),
        "a slope's interval or fill is impossible",
    )
    ascends = (terms.special[1:] > terms.special[:-1]) | (np.diff(coded) > 0)
    require(np.isfinite(terms.special).all() and ascends.all(), "a special value is impossible")


def _check_numbers(equations: Equations) -> None:
    for name in ("intercept", "coef", "centre"):
        require(np.isfinite(getattr(equations, name)).all(), f"{name!r} is not finite")
    low, high = equations.low, equations.high
    require(((low <= high) & (low < np.inf) & (high > -np.inf)).all(), "a slope's range is empty")
    require((equations.scale >= 0).all(), "'scale' is negative")


def _check_changes(tree: Tree) -> None:
    """Check what ``Tree.leaves`` relies on to derive the leaves' equations."""
    changes, statistics = tree.changes, tree.statistics
    n_rows = tree.n_nodes if tree.has_base else len(statistics.centre)
    require(len(changes.intercept) == n_rows, "'changes' do not fit the tree")
    require(
        all(np.isfinite(each).all() for each in (changes.centre, changes.intercept, changes.table)),
        "'changes' hold a number that is not finite",
    )
    if not tree.has_base:
        return
    require(
        np.isin(tree.n_children, (0, 2)).all()
        and np.array_equal(tree.equation >= 0, tree.feature == LEAF),
        "'changes' do not fit the tree",
    )
    require(
        all((bounds == bounds[0]).all() for bounds in (statistics.low, statistics.high)),
        "the leaves differ in a slope's range, which a base does not allow",
    )


def _check_records(tree: Tree) -> None:
    """Check the offset, and what the nodes record of their training rows and their solver."""
    for name in ("class_offset", "weight", "value"):
        require(np.isfinite(getattr(tree, name)).all(), f"{name!r} is not finite")
    require((tree.weight > 0).all(), "a node has no weight")
    nodes = tree.history[:, 0]
    require(
        len(nodes)
        and np.isin(nodes, np.arange(tree.n_nodes)).all()
        and (np.diff(nodes) >= 0).all(),
        "'history' does not list nodes in order",
    )
