"""The steps of ``fit``, from the user's arguments to a ``Tree``."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ._assembly import assemble
from ._cells import Cells
from ._dataset import Targets
from ._encoding import learn_encoding
from ._folds import Folds, given_folds, has_own_splits, shuffled_folds
from ._grower import Grower
from ._leaf_models import LeafModels
from ._limits import MAX_ROWS, MAX_TERMS, check_limit
from ._node import Node
from ._pruning import Pruning, grow_by_cross_validation, prune
from ._repeats import Repeats, find_repeats
from ._split_rule import SplitRule
from ._tables import Source
from ._targets import (
    Units,
    as_vector,
    encode_labels,
    read_class_weights,
    read_weights,
    standardise_target,
)
from ._threads import Pool
from ._training import TrainingSet, find_gaps
from ._tree import Tree
from ._typing import Floats, Table

_USUAL_DEPTH = 20


class Fit:
    """One call of ``fit``. ``params`` is the estimator, which this never changes."""

    def __init__(
        self, params: Any, X: Table, y: Any, sample_weight: Any, groups: Any, classify: bool
    ) -> None:
        self.params, self._X = params, X
        source = Source(X)
        n_rows = source.shape[0]
        check_limit(n_rows, MAX_ROWS, "rows")
        check_limit(source.shape[1], MAX_TERMS, "terms (features, hinges and levels)")
        if y is None:
            name = type(params).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        self._y = as_vector(y, n_rows, "y")
        self._groups = None if groups is None else as_vector(groups, n_rows, "groups")
        weights, repeats = read_weights(
            sample_weight, n_rows, params.weight_kind, not isinstance(params.alpha, str)
        )
        self._kept = slice(None) if weights is None or weights.all() else weights > 0
        self.classes: np.ndarray | None = None
        weights = None if weights is None else weights[self._kept]
        read_target = self._read_classes if classify else self._read_numbers
        targets, units, offset = read_target(self._y[self._kept], weights)
        encoding, matrix = learn_encoding(source, params.categorical_features, repeats)
        cells = Cells(matrix if isinstance(self._kept, slice) else matrix[self._kept])
        gaps = find_gaps(cells, encoding)
        self.data = TrainingSet(cells, encoding, targets, gaps, units, offset, params.random_state)
        self._repeats, self.record = Repeats(), None
        if isinstance(params.prune, str) and not has_own_splits(params.cv):
            groups = None if self._groups is None else self._groups[self._kept]
            self._repeats = find_repeats(self.data, groups)
            if isinstance(params.alpha, str) and self._repeats.redundancy > 1:
                self.data = self.data.discounted(self._repeats.redundancy)

    def _read_numbers(self, y: np.ndarray, weights: Floats | None) -> tuple[Targets, Units, Floats]:
        values, units = standardise_target(y, weights)
        return Targets(values, 0, weights), units, np.zeros(1)

    def _read_classes(self, y: np.ndarray, weights: Floats | None) -> tuple[Targets, Units, Floats]:
        """Class weights shift the logits of pooled leaves, and weight the loss of all others."""
        self.classes, codes = encode_labels(y)
        targets = Targets(codes, len(self.classes), weights)
        offset = np.zeros(targets.n_outputs)
        if self.params.class_weight is None:
            return targets, Units(), offset
        totals = targets.totals(np.arange(len(codes), dtype=np.int32))
        costs = read_class_weights(self.params.class_weight, self.classes, totals)
        if self.params.leaf_model != "pooled":
            return Targets(codes, len(self.classes), weights, costs), Units(), offset
        logs = np.log(costs)
        return targets, Units(), logs if len(logs) > 2 else logs[-1:] - logs[0]

    def run(self, make_rule: Callable[[LeafModels], SplitRule]) -> tuple[Tree, Pruning | None]:
        leaves = LeafModels(self.data, self.params)
        rule = make_rule(leaves)
        with Pool(self.params.n_jobs) as pool, _progress(self.params) as on_level:
            if pool.n_threads > 1:
                _ = self.data.seed  # drawn once, before threads can race for it
            grower = Grower(rule, leaves, self.params, pool, on_level)
            root, pruning = self._grow(grower)
            grower.fit_missing_models(root)
        tree = assemble(root, rule, leaves, pruning.share if pruning else 0.0)
        _warn_of_unconverged_leaves(tree, self.params)
        return tree, pruning

    def _grow(self, grower: Grower) -> tuple[Node, Pruning | None]:
        setting = self.params.prune
        if isinstance(setting, str):
            whole = Node.of_rows(self.data.rows, self.data.targets)
            if len(whole.rows) > 1 and grower.can_split(whole):
                return grow_by_cross_validation(grower, self._folds())
            return whole, None
        root = grower.plant(self.data.rows)
        grower.grow(root, [root], grower.max_depth)
        if setting is not None:
            prune(root, setting)
        return root, None

    def _folds(self) -> Folds:
        cv = self.params.cv
        if not has_own_splits(cv):
            return shuffled_folds(self.data, cv or 5, self._repeats.unit_of_row)
        kept = np.zeros(len(self._y), dtype=bool)
        kept[self._kept] = True
        if not hasattr(cv, "split"):
            return given_folds(self.data, cv, kept)
        labels = self._y
        if self.classes is not None:
            labels = np.zeros(len(kept), dtype=np.intp)
            labels[kept] = self.data.targets.values
        return given_folds(self.data, cv.split(self._X, labels, self._groups), kept)


@contextmanager
def _progress(params: Any) -> Iterator[Callable[[], object]]:
    """Counts levels. How many there will be is a guess, so the bar may jump to its end."""
    if not params.verbose:
        yield lambda: None
        return
    from tqdm.auto import tqdm

    levels = params.max_leaf_nodes or params.max_depth or _USUAL_DEPTH
    total = levels * (2 if isinstance(params.prune, str) else 1)
    with tqdm(desc="Growing", unit="level", total=total) as bar:
        yield lambda: bar.update(int(bar.n < total - 1))
        bar.update(total - bar.n)


def _warn_of_unconverged_leaves(tree: Tree, params: Any) -> None:
    leaves = (~tree.converged).nonzero()[0].tolist()
    if leaves:
        names = ", ".join(f"leaf {leaf}" for leaf in leaves)
        warnings.warn(
            f"The model did not converge within max_iter={params.max_iter} in {names}. "
            "Raise max_iter or alpha; convergence_ has each iteration.",
            ConvergenceWarning,
            stacklevel=4,
        )
