"""Counts how often the refits find each feature, bend and split of a model again."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from .._config import method
from .._explain.phrases import Phrases
from .._explain.reader import Reader
from .._model.terms import used_features
from .._model.tree import LEAF, PLANE, Tree
from .._typing import Bools, Floats, Ints
from .refits import Refit, Refits

_COLUMNS = ["kind", "feature", "node", "segment", "in_model", "share"]
_COLUMNS += ["threshold", "threshold_lower", "threshold_upper"]
_SPREAD = [0.05, 0.95]


class Recurrence:
    """Compares the structure of a model with that of its refits."""

    def __init__(self, refits: Refits, reader: Reader) -> None:
        self._refits, self._reader, self._tree = refits, reader, reader.tree

    def share_of(self, node: int) -> float:
        """Return the share of the refits that make the split of this node."""
        return float(np.mean(self._matching_nodes(node) >= 0))

    def table(self) -> pd.DataFrame:
        """Return the table of ``Resamples.stability``."""
        lines = [*self._uses("feature"), *self._uses("bend"), *self._own_splits()]
        lines += self._other_splits()
        table = pd.DataFrame([{"segment": ""} | line for line in lines], columns=_COLUMNS)
        numbers = dict.fromkeys(_COLUMNS[-4:], float)
        return table.astype(numbers | {"node": "Int64", "in_model": bool})

    def _uses(self, kind: str) -> Iterator[dict[str, Any]]:
        """Yield a line for each feature that some fit uses, or bends, with the commonest first."""
        find, n_features = _used if kind == "feature" else _bent, self._reader.encoding.n_features
        own = find(self._refits.model, n_features)
        shares = np.mean([find(half, n_features) for half in self._refits.halves], axis=0)
        for j in sorted(np.flatnonzero(own | (shares > 0)), key=lambda j: -shares[j]):
            name = self._reader.encoding.labels[j]
            yield {"kind": kind, "feature": name, "in_model": own[j], "share": shares[j]}

    def _own_splits(self) -> Iterator[dict[str, Any]]:
        tree, phrases = self._tree, Phrases(self._reader)
        for node in np.flatnonzero(tree.feature != LEAF).tolist():
            found = self._matching_nodes(node)
            line = self._split_line(tree.feature[node], found) | {"node": node, "in_model": True}
            threshold = _threshold(self._refits.model, node)
            yield line | {"segment": phrases.rule(node), "threshold": threshold}

    def _other_splits(self) -> list[dict[str, Any]]:
        """List the features that refits split on and the model does not, by their highest split."""
        trees = [half.tree for half in self._refits.halves]
        features = np.unique(np.concatenate([tree.feature for tree in trees]))
        lines = []
        for feature in np.setdiff1d(features, [LEAF, *self._tree.feature]):
            found = [next(iter(np.flatnonzero(tree.feature == feature)), -1) for tree in trees]
            lines.append(self._split_line(feature, np.array(found)) | {"in_model": False})
        return sorted(lines, key=lambda line: -line["share"])

    def _split_line(self, feature: int, found: Ints) -> dict[str, Any]:
        """Describe a split that each refit makes at the node ``found``, or not at all for -1."""
        name = "(plane)" if feature == PLANE else self._reader.encoding.labels[feature]
        line = {"kind": "split", "feature": name, "share": np.mean(found >= 0)}
        pairs = zip(self._refits.halves, found.tolist(), strict=True)
        cuts = np.array([_threshold(half, node) for half, node in pairs if node >= 0])
        if len(cuts := cuts[np.isfinite(cuts)]):
            line["threshold_lower"], line["threshold_upper"] = np.quantile(cuts, _SPREAD)
        return line

    @cached_property
    def _paths(self) -> list[Ints]:
        """For the model and then each refit, the paths of the sampled rows."""
        refits = self._refits
        return [_paths(each, refits.sample.matrix) for each in (refits.model, *refits.halves)]

    def _matching_nodes(self, node: int) -> Ints:
        """Return the node of each refit that makes this node's split, or -1 if it has none.

        That is a split on the same feature, which most of the node's rows reach, and which parts
        them most nearly alike. So it may stand higher or lower in its tree.
        """
        own, *others = self._paths
        depth, feature = self._tree.depth[node], self._tree.feature[node]
        rows = np.flatnonzero(own[depth] == node)
        branch, weights = own[depth + 1, rows], self._refits.sample.weights[rows]
        found = [
            _best_match(half.tree, paths[:, rows], feature, branch, weights)
            for half, paths in zip(self._refits.halves, others, strict=True)
        ]
        return np.array(found)


def _paths(refit: Refit, matrix: Floats) -> Ints:
    """Return each row's node at each depth, of shape (depth + 1, n_rows). Its last one repeats."""
    tree, paths = refit.tree, [refit.ends(matrix)]
    for depth in range(int(tree.depth.max()), 0, -1):
        below = paths[0]
        paths.insert(0, np.where(tree.depth[below] == depth, tree.parent[below], below))
    return np.array(paths)


def _best_match(tree: Tree, paths: Ints, feature: int, branch: Ints, weights: Floats) -> int:
    """Return the node on ``feature`` that parts some rows most like ``branch``, or -1."""
    best, most = -1, method.SAME_SPLIT
    for nodes, children in pairwise(paths) if len(branch) else ():
        node = int(np.bincount(nodes, weights).argmax())
        rows = nodes == node
        if tree.feature[node] == feature and weights[rows].sum() > weights.sum() / 2:
            agreement = _cramers_v(branch[rows], children[rows], weights[rows])
            if agreement > most:
                best, most = node, agreement
    return best


def _cramers_v(first: Ints, second: Ints, weights: Floats) -> float:
    """Return how far two divisions of the same rows agree, from 0 to 1."""
    first, second = (np.unique(each, return_inverse=True)[1] for each in (first, second))
    shares = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(shares, (first, second), weights / weights.sum())
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    return float(
        np.sqrt(((shares - expected) ** 2 / expected).sum() / max(min(shares.shape) - 1, 1))
    )


def _threshold(refit: Refit, node: int) -> float:
    """Return the number at which a node cuts, or NaN for levels and planes."""
    tree, feature = refit.tree, refit.tree.feature[node]
    if (bins := refit.encoding.bins.get(feature)) and len(bins.edges):
        branches = tree.level_branch[tree.level_start[node] :][: bins.n_intervals]
        changes = np.flatnonzero(np.diff(branches))
        return float(bins.edges[changes[0]]) if len(changes) else np.nan
    return float(tree.threshold[node]) if feature >= 0 and tree.level_start[node] < 0 else np.nan


def _used(refit: Refit, n_features: int) -> Bools:
    return np.isin(np.arange(n_features), used_features(refit.tree))


def _bent(refit: Refit, n_features: int) -> Bools:
    """Mark the features whose effect has a bend or a step of its own in some leaf."""
    terms, found = refit.tree.terms, np.zeros(n_features, dtype=bool)
    is_used = refit.tree.leaves.coef[:, :, : terms.n_slopes].any(axis=(0, 1))
    is_ramp = np.isfinite(terms.start) | np.isfinite(terms.stop)
    found[terms.feature[: terms.n_slopes][is_used & is_ramp]] = True
    return found
