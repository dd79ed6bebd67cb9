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
from ._dependence import Dependence, find_dependence, read_groups
from ._encoding import learn_encoding
from ._fold_record import FoldRecord
from ._folds import Folds, deal, given_folds, has_own_splits, own_folds, share_out
from ._grower import Grower
from ._leaf_models import LeafModels
from ._limits import MAX_ROWS, MAX_TERMS, check_limit
from ._node import Node
from ._order import Order
from ._pruning import Pruning, grow_by_cross_validation, prune
from ._split_rule import SplitRule
from ._tables import Source
from ._targets import (
    Units,
    as_vector,
    checked_weights,
    encode_labels,
    read_class_weights,
    standardise_target,
)
from ._threads import Pool
from ._training import TrainingSet, find_gaps
from ._tree import Tree
from ._typing import Floats, Ints, Table
from ._weighing import Weighing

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
        given = checked_weights(sample_weight, n_rows)
        self._kept = slice(None) if given is None or given.all() else given > 0
        self._weighing = weighing = self._read_weights(given)
        self.classes: np.ndarray | None = None
        read_target = self._read_classes if classify else self._read_numbers
        targets, units, offset = read_target(self._y[self._kept], weighing and weighing.weights)
        are_repeats = weighing and weighing.belief and not (weighing.given % 1).any()
        repeats = given if given is None or are_repeats else np.sign(given)
        encoding, matrix = learn_encoding(source, params.categorical_features, repeats)
        cells = Cells(matrix if isinstance(self._kept, slice) else matrix[self._kept])
        gaps = find_gaps(cells, encoding)
        data = TrainingSet(cells, encoding, targets, gaps, units, offset, params.random_state)
        self._cuts_folds = isinstance(params.prune, str) and not has_own_splits(params.cv)
        self.data, self.dependence = self._discount(self._weigh(data))

    def _read_weights(self, given: Floats | None) -> Weighing | None:
        if given is None or (given[self._kept] == 1).all():
            return None
        kind, alpha = self.params.weight_kind, self.params.alpha
        return Weighing.read(given[self._kept], kind, not isinstance(alpha, str))

    def _weigh(self, data: TrainingSet) -> TrainingSet:
        if self._weighing is None:
            return data
        if self._weighing.scale is not None:
            return data.counting_rows(self._weighing.scale)
        labels = data.targets.values if data.targets.n_classes else None
        self._weighing = self._weighing.seeing(data.cells, labels)
        return data.reweighted(self._weighing.weights) if self._weighing.of_table else data

    def _discount(self, data: TrainingSet) -> tuple[TrainingSet, Dependence]:
        """The rows weighed by their evidence. A numeric ``alpha`` takes them as they are."""
        is_adaptive = isinstance(self.params.alpha, str)
        if not is_adaptive and not isinstance(self.params.prune, str):
            return data, Dependence()
        groups = None if self._groups is None else read_groups(self._groups[self._kept])
        if self._cuts_folds and groups is not None and not groups.any():
            raise ValueError(
                "groups has one distinct value, but cross-validation needs two or more."
            )
        sizes = data.targets.weights if self._weighing and self._weighing.belief else None
        found = find_dependence(data, sizes, groups, searches=self._cuts_folds)
        if not is_adaptive:
            return data, found._replace(copies=1.0, redundancy=1.0)
        if found.redundancy == 1:
            return data, found
        copy_counts = 1 / found.copies if self.params.weight_kind == "count" else 1.0
        return data.discounted(
            found.redundancy, found.redundancy / found.copies, copy_counts
        ), found

    @property
    def record(self) -> FoldRecord:
        found = self.dependence
        key = tuple(self.data.encoding.labels[j] for j in (found.units.key if found.units else ()))
        if not self._cuts_folds:
            kind = "given" if isinstance(self.params.prune, str) else "none"
        elif self._groups is not None:
            kind = "groups"
        else:
            kind = "adjacent" if found.order else "key" if key else "shuffled"
        return FoldRecord(kind, key, float(found.copies), float(found.redundancy))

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
        data, fold_of_row = self.data, None
        pieces = self._weighing and self._weighing.pieces
        if self._cuts_folds and pieces is not None and self.dependence.units is None:
            data, fold_of_row = share_out(data, pieces, self.params.cv or 5)
        leaves = LeafModels(data, self.params)
        rule = make_rule(leaves)
        with Pool(self.params.n_jobs) as pool, _progress(self.params) as on_level:
            if pool.n_threads > 1:
                _ = data.seed  # drawn once, before threads can race for it
            grower = Grower(rule, leaves, self.params, pool, on_level)
            root, pruning = self._grow(grower, fold_of_row)
            grower.fit_missing_models(root)
        tree = assemble(root, rule, leaves, pruning.share if pruning else 0.0)
        _warn_of_unconverged_leaves(tree, self.params)
        return tree, pruning

    def _grow(self, grower: Grower, fold_of_row: Ints | None) -> tuple[Node, Pruning | None]:
        setting, data = self.params.prune, grower.data
        if isinstance(setting, str):
            whole = Node.of_rows(data.rows, data.targets)
            if len(whole.rows) > 1 and grower.can_split(whole):
                return grow_by_cross_validation(grower, self._folds(data, fold_of_row))
            return whole, None
        root = grower.plant(data.rows)
        grower.grow(root, [root], grower.max_depth)
        if setting is not None:
            prune(root, setting)
        return root, None

    def _folds(self, data: TrainingSet, fold_of_row: Ints | None) -> Folds:
        cv, found = self.params.cv, self.dependence
        if self._cuts_folds:
            fold_of_row = deal(data, found, cv or 5) if fold_of_row is None else fold_of_row
            return own_folds(data, fold_of_row, are_periods=found.order == Order.PERIODS)
        kept = np.zeros(len(self._y), dtype=bool)
        kept[self._kept] = True
        copies = found.units.of_row if found.units and self._groups is None else None
        if not hasattr(cv, "split"):
            return given_folds(data, cv, kept, copies)
        labels = self._y
        if self.classes is not None:
            labels = np.zeros(len(kept), dtype=np.intp)
            labels[kept] = self.data.targets.values
        return given_folds(data, cv.split(self._X, labels, self._groups), kept, copies)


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
