"""The steps of ``fit``, from a training set to a ``Tree``."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._config.limits import OverBudgetError
from .._config.settings import FitSettings
from .._config.warning import warn_caller
from .._data.encoding import Encoding
from .._model import records
from .._model.records import FoldRecord, Pruning
from .._model.tree import Tree
from .._native.runtime import Cells
from .._native.team import team_size
from .._refit.orders import after_binning, read_orders
from .._training.dependence import Dependence, find_dependence, read_groups
from .._training.folds import Folds, deal, given_folds, own_folds, share_out
from .._training.intake import Intake, take_in
from .._training.order import Order
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints, Table
from .assembly import assemble
from .binning import bin_model, refuse_sparse
from .binning.landmarks import imposed_bands
from .far_values import warn_of_found_codes, with_caps_in_order
from .grower import Grower
from .joint import fit_joint_model, with_confirmed_codes
from .leaf_models import LeafModels, root_residuals
from .node import Node
from .pruning import prune
from .segments import lay_out_segments
from .signs import MonotoneGrowth
from .sizing import grow_by_cross_validation
from .split_rule import SplitRule

_USUAL_DEPTH = 20


RuleOf = Callable[[Encoding], type[SplitRule]]


class Fitted(NamedTuple):
    tree: Tree
    pruning: Pruning | None
    data: TrainingSet  # in the model's encoding
    y: Any  # as it was passed
    folds: FoldRecord
    orders: tuple[records.Order, ...]
    counts: Floats | None = None  # of all rows, if ``data`` is a sample


def fit_table(settings: FitSettings, classify: bool, rule_of: RuleOf, *table: Any) -> Fitted:
    """``table`` is X, y, the weights and the groups."""
    intake, leaves = take_in(settings, classify, *table), settings.leaves
    if leaves.binned:
        refuse_sparse(intake.data)
    if settings.growth.segments is not None:
        intake = intake._replace(data=_read_at_imposed_cuts(intake.data, settings.growth.segments))
    fit = Fit(settings, intake)
    run = partial(fit.run, rule_of(fit.data.encoding), table[0])
    (tree, pruning), data = run(settings), fit.data
    warn_of_unconverged_leaves(tree, f"max_iter={leaves.max_iter}", "Raise max_iter or alpha; ")
    warn_of_found_codes(tree, data, fit.orders)
    if leaves.binned:
        tree, data, pruning = _binned(tree, data, pruning, settings, run)
    return Fitted(
        tree, pruning, data, table[1], fit.record, after_binning(fit.orders, data.encoding)
    )


def _read_at_imposed_cuts(data: TrainingSet, segments: Any) -> TrainingSet:
    """The training rows as ``predict`` will read them: a float32 0.1 is not above a cut at 0.1."""
    cuts: dict[int, list[float]] = {}
    for bands in imposed_bands(segments, data.encoding):
        cuts.setdefault(bands.feature, []).extend(bands.cuts)
    encoding = data.encoding.with_twins(cuts, {})
    if not encoding.twins:
        return data
    return replace(data, encoding=encoding, cells=Cells(encoding.without_twins(data.cells.matrix)))


def _binned(
    tree: Tree,
    data: TrainingSet,
    pruning: Pruning | None,
    settings: FitSettings,
    run: Callable[[FitSettings], tuple[Tree, Pruning | None]],
) -> tuple[Tree, TrainingSet, Pruning | None]:
    """Bin the tree. If its fewest bins overrun the budget, ``run`` fits a smaller one instead."""
    leaves = settings.leaves
    while True:
        try:
            binned = bin_model(tree, data, settings.growth.segments, leaves.max_coefficients)
            return *binned, pruning
        except OverBudgetError as refusal:
            smaller = replace(leaves, max_coefficients=tree.n_coefficients - 1)
            try:
                tree, pruning = run(replace(settings, leaves=smaller))
            except OverBudgetError:
                raise refusal from None  # which names the user's own budget


class Fit:
    """One call of ``fit``. ``data`` holds the rows, weighed by their evidence."""

    def __init__(self, settings: FitSettings, intake: Intake) -> None:
        self.settings, self._intake = settings, intake
        self.data, self.dependence = intake.data, self._find_dependence()
        copies, redundancy = self.dependence.copies, self.dependence.redundancy
        # The joint model counts copies once, and raises its prices for all other dependence.
        self.is_joint = settings.leaves.is_joint and intake.data.targets.n_classes != 1
        discount = copies if self.is_joint else redundancy
        if discount > 1:
            # Only units and order may raise a leaf minimum; copies may not, however uneven.
            of_copies = min(copies * self.dependence.unevenness, discount)
            row_weight = (1 if settings.weight_kind == "count" else copies) / of_copies
            self.data = intake.data.discounted(discount, discount / of_copies, row_weight)

    def _find_dependence(self) -> Dependence:
        """A numeric ``alpha`` takes the rows as they are, and needs this only for its folds."""
        (data, weighing, kept, _, groups), size = self._intake, self.settings.size
        is_adaptive = self.settings.leaves.is_adaptive
        if not is_adaptive and not size.validates:
            return Dependence()
        codes = None if groups is None else read_groups(groups[kept], self._searches)
        sizes = data.targets.weights if weighing and weighing.belief else None
        residuals = partial(root_residuals, data)
        is_series = size.splits is not None and _goes_forward(size.splits)
        found = find_dependence(data, sizes, codes, residuals, self._searches, is_series)
        return found if is_adaptive else found._replace(copies=1.0, redundancy=1.0)

    @property
    def _searches(self) -> bool:
        """Whether keys and order are sought: not if the user has chosen the folds or the size."""
        return bool(self.settings.size.n_folds or self.settings.size.by_evidence)

    @property
    def record(self) -> FoldRecord:
        found, size = self.dependence, self.settings.size
        key = tuple(self.data.encoding.labels[j] for j in found.key)
        if not self._searches:
            kind = "given" if size.validates else "none"
        elif self._intake.groups is not None:
            kind = "groups"
        else:
            kind = "adjacent" if found.order else "key" if key else "shuffled"
        return FoldRecord(kind, key, float(found.copies), float(found.redundancy))

    def run(
        self, make_rule: type[SplitRule], X: Table, settings: FitSettings
    ) -> tuple[Tree, Pruning | None]:
        """``X`` is as the user passed it, for their splitter and the order of its levels."""
        fold_of_row = None
        self.orders = read_orders(settings.leaves.signs, self.data, X)
        data = with_caps_in_order(self.data, self.orders)
        weighing = self._intake.weighing
        pieces = weighing and weighing.pieces
        if settings.size.n_folds and pieces is not None and self.dependence.units is None:
            data, fold_of_row = share_out(data, pieces, settings.size.n_folds)
        folds = cache(partial(self._folds, data, fold_of_row, X))
        if self.is_joint:
            design_effect = self.dependence.redundancy / self.dependence.copies
            design_effect *= weighing.design_effect if weighing else 1
            grown = partial(self._joint_tree, data, design_effect, folds)
        else:
            own = replace(settings.leaves, signs=self.orders)
            if own.is_adaptive and not own.is_constant:
                data = with_confirmed_codes(data, own)
            grown = partial(self._tree, make_rule, LeafModels(data, own), folds)
        grow = MonotoneGrowth(grown, data, self.orders).best if self.orders else grown
        return grow(settings)

    def _joint_tree(
        self,
        data: TrainingSet,
        design_effect: float,
        folds: Callable[[], Folds],
        settings: FitSettings,
    ) -> tuple[Tree, Pruning | None]:
        if settings.leaves.signs is not None:
            settings = replace(settings, leaves=replace(settings.leaves, signs=self.orders))
        with _progress(settings) as on_level:
            return fit_joint_model(data, settings, design_effect, folds, on_level)

    def _tree(
        self,
        make_rule: type[SplitRule],
        leaves: LeafModels,
        folds: Callable[[], Folds],
        settings: FitSettings,
    ) -> tuple[Tree, Pruning | None]:
        rule = make_rule(leaves, settings)
        with _progress(settings) as on_level:
            if tree := rule.whole_tree(settings, on_level):
                return tree, None
            if team_size() > 1:
                _ = leaves.data.seed  # drawn once, before threads can race for it
            segments = lay_out_segments(rule.data, settings.growth, rule.best_cut)
            root, pruning = self._grow(Grower(rule, settings, on_level, segments), folds)
        return assemble(root, rule, pruning.share if pruning else 0.0), pruning

    def _grow(self, grower: Grower, folds: Callable[[], Folds]) -> tuple[Node, Pruning | None]:
        size, data, pruning = self.settings.size, grower.data, None
        if size.validates:
            root = Node.of_rows(data.rows, data)
            if len(root.rows) > 1 and grower.can_split(root):
                root, pruning = grow_by_cross_validation(grower, folds())
            elif grower.segments:
                root, _ = grower.plant(data.rows)
        else:
            root, frontier = grower.plant(data.rows)
            grower.grow(frontier, grower.max_depth)
            if size.multiplier is not None:
                prune(root, size.multiplier)
        grower.fit_missing_models(root)
        return root, pruning

    def _folds(self, data: TrainingSet, fold_of_row: Ints | None, X: Table) -> Folds:
        size, found, intake = self.settings.size, self.dependence, self._intake
        if size.n_folds:
            fold_of_row = deal(data, found, size.n_folds) if fold_of_row is None else fold_of_row
            return own_folds(data, fold_of_row, are_periods=found.order == Order.PERIODS)
        kept, labels, splits = np.zeros(len(intake.y), dtype=bool), intake.y, size.splits
        kept[intake.kept] = True
        if hasattr(splits, "split"):
            if data.family.classes is not None:
                labels = np.zeros(len(kept), dtype=np.intp)
                labels[kept] = data.targets.values
            splits = splits.split(X, labels, intake.groups)
        copies = found.units.of_row if found.units and intake.groups is None else None
        return given_folds(data, splits, kept, copies)


def _goes_forward(splits: object) -> bool:
    from sklearn.model_selection import TimeSeriesSplit  # slow to import, and seldom needed

    return isinstance(splits, TimeSeriesSplit)


@contextmanager
def _progress(settings: FitSettings) -> Iterator[Callable[[], object]]:
    """Counts levels. How many there will be is a guess, so the bar may jump to its end."""
    if not settings.verbose:
        yield lambda: None
        return
    from tqdm.auto import tqdm

    levels = settings.growth.max_leaves or min(settings.growth.max_depth, _USUAL_DEPTH) or 1
    total = levels * (2 if settings.size.validates else 1)
    with tqdm(desc="Growing", unit="level", total=total) as bar:
        yield lambda: bar.update(int(bar.n < total - 1))
        bar.update(total - bar.n)


def warn_of_unconverged_leaves(tree: Tree, limit: str, advice: str = "") -> None:
    leaves = (~tree.converged).nonzero()[0].tolist()
    if leaves:
        names = ", ".join(f"leaf {leaf}" for leaf in leaves)
        warn_caller(
            f"The model did not converge within {limit} in {names}. "
            f"{advice}convergence_ has each iteration.",
            ConvergenceWarning,
        )
